//! The two automata that find a regular expression's matches and groups without backtracking.
//!
//! The first reads a string from its end, and notes at each byte which of the NFA's transitions can
//! still lead to a match. The second then follows the most preferred of those, as a backtracking
//! search would in the end.

use std::collections::{HashMap, HashSet};

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::look::Look;
use regex_automata::util::primitives::StateID;

use super::args::{MAX_GROUPS, STATE_ACCEPTED, STATE_REJECTED, STATE_START};
use super::regex::MAX_TRANSITIONS;

/// Each transition may take a walk over all of them.
const MAX_NFA_STATES: usize = 512;

/// The tables that `kernels/dfcuda/text/args.cuh` describes.
pub struct Automata {
    pub backward: Vec<u8>,
    pub classes: usize,
    pub forward: Vec<u8>,
    pub forward_states: usize,
}

/// A state of the backward automaton: the NFA's states that can read the next byte and go on to
/// a match, each with the forward state that it goes to. `None` at the string's end.
type Live = Option<Vec<(StateID, usize)>>;

impl Automata {
    /// `None` if they would be too large, or the pattern tests for the ends of words or lines.
    pub fn of(nfa: &NFA) -> Option<Self> {
        let other_looks = nfa.look_set_any().remove(Look::Start).remove(Look::End);
        if !other_looks.is_empty() || nfa.states().len() > MAX_NFA_STATES {
            return None;
        }
        let bytes = nfa.byte_classes().representatives(..).filter_map(|unit| unit.as_u8());
        let bytes = Vec::from_iter(bytes);
        let (origins, transitions) = transitions(nfa, &bytes)?;
        let mut backward = Vec::from_iter((0..=u8::MAX).map(|byte| nfa.byte_classes().get(byte)));
        let (mut forward, mut states, mut numbers) = (Vec::new(), vec![None], HashMap::new());
        let mut done = 0;
        while let Some(live) = states.get(done) {
            done += 1;
            if states.len() * bytes.len().max(origins.len()) > MAX_TRANSITIONS {
                return None;
            }
            let steps =
                origins.iter().enumerate().map(|(at, &from)| step(nfa, from, at == 0, live));
            let steps = Vec::from_iter(steps);
            forward.extend(steps.iter().flatten().flat_map(|half| half.to_le_bytes()));
            for class in &transitions {
                let before =
                    class.iter().copied().filter(|&(_, to)| steps[to][0] != STATE_REJECTED);
                let number = numbers.entry(Vec::from_iter(before)).or_insert_with_key(|before| {
                    states.push(Some(before.clone()));
                    states.len() - 1
                });
                backward.extend((*number as u16).to_le_bytes());
            }
        }
        Some(Self { backward, classes: bytes.len(), forward, forward_states: origins.len() })
    }
}

type Transitions = Vec<Vec<(StateID, usize)>>;

/// The NFA's state for each forward state, and for each of the bytes the transitions that read it.
fn transitions(nfa: &NFA, bytes: &[u8]) -> Option<(Vec<StateID>, Transitions)> {
    // Only the first of these is at the string's start.
    let (mut origins, mut numbers) = (vec![nfa.start_anchored(); 2], HashMap::new());
    let mut transitions = vec![Vec::new(); bytes.len()];
    for (at, state) in nfa.states().iter().enumerate() {
        for (class, &byte) in transitions.iter_mut().zip(bytes) {
            let target = match state {
                State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
                State::Sparse(sparse) => sparse.matches_byte(byte),
                State::Dense(dense) => dense.matches_byte(byte),
                _ => None,
            };
            let Some(target) = target else { continue };
            let number = numbers.entry(target).or_insert_with(|| {
                origins.push(target);
                origins.len() - 1
            });
            class.push((StateID::new(at).ok()?, *number));
        }
    }
    Some((origins, transitions))
}

/// The next forward state, and the groups' bounds that lie on the way to it, a bit for each.
fn step(nfa: &NFA, from: StateID, is_start: bool, live: &Live) -> [u16; 2] {
    let (mut pending, mut seen) = (vec![(from, 0)], HashSet::new());
    while let Some((id, bounds)) = pending.pop() {
        if !seen.insert(id) {
            continue;
        }
        match nfa.state(id) {
            State::Match { .. } => return [STATE_ACCEPTED, bounds],
            State::Look { look: Look::Start, next } if is_start => pending.push((*next, bounds)),
            State::Look { look: Look::End, next } if live.is_none() => {
                pending.push((*next, bounds))
            }
            State::Union { alternates } => {
                pending.extend(alternates.iter().rev().map(|&next| (next, bounds)));
            }
            State::BinaryUnion { alt1, alt2 } => pending.extend([(*alt2, bounds), (*alt1, bounds)]),
            State::Capture { next, group_index, slot, .. } => {
                let is_kept = group_index.as_usize() < MAX_GROUPS.into();
                pending.push((*next, if is_kept { bounds | 1 << slot.as_usize() } else { bounds }));
            }
            _ => {
                let live = live.as_deref().unwrap_or_default();
                if let Ok(at) = live.binary_search_by_key(&id, |&(reader, _)| reader) {
                    return [STATE_START + live[at].1 as u16, bounds];
                }
            }
        }
    }
    [STATE_REJECTED, 0]
}
