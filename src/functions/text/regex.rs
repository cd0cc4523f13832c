//! Turns a regular expression into a deterministic automaton, with the crate that DataFusion matches by.

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson::NFA;
use regex_automata::util::start;

use super::args::{STATE_ACCEPTED, STATE_REJECTED, STATE_START};
use crate::column::Type;
use crate::ir::{Expr, Function, Selectivity, device_functions, intern};

/// Finding more would take longer than most queries.
pub(super) const MAX_TRANSITIONS: usize = 1 << 15;
const MAX_NFA_BYTES: usize = 1 << 20;

device_functions! {
    MATCHES_REGEX = Function { selectivity: Selectivity::Pattern, ..Function::strict("matches_regex", "bool(Text, Text, u32)") };
}

/// Whether the text has a match anywhere. `None` if the pattern is wrong or too large, or tests for
/// the ends of words.
pub fn is_match(text: Expr, pattern: &str) -> Option<Expr> {
    let dfa = DFA::builder()
        .configure(DFA::config().minimum_cache_clear_count(Some(0)))
        .build_from_nfa(nfa(pattern)?)
        .ok()
        .filter(|dfa| !dfa.get_nfa().look_set_any().contains_word())?;
    let (mut cache, classes) = (dfa.create_cache(), dfa.byte_classes());
    let mut table = Vec::from_iter((0..=u8::MAX).map(|byte| classes.get(byte)));
    let (mut states, mut done) =
        (vec![dfa.start_state(&mut cache, &start::Config::new()).ok()?], 0);
    while let Some(&state) = states.get(done) {
        done += 1;
        if done * classes.alphabet_len() > MAX_TRANSITIONS {
            return None;
        }
        for unit in classes.representatives(..) {
            let next = match unit.as_u8() {
                Some(byte) => dfa.next_state(&mut cache, state, byte),
                None => dfa.next_eoi_state(&mut cache, state),
            };
            let number = match next.ok()? {
                next if next.is_match() => STATE_ACCEPTED,
                next if next.is_dead() || unit.is_eoi() => STATE_REJECTED,
                next => STATE_START + intern(&mut states, next) as u16,
            };
            table.extend(number.to_le_bytes());
        }
    }
    let operands = [text, Expr::text(&table), Expr::count(classes.alphabet_len())];
    Some(Expr::call(&MATCHES_REGEX, Type::Bool, operands))
}

pub(super) fn nfa(pattern: &str) -> Option<NFA> {
    NFA::compiler().configure(NFA::config().nfa_size_limit(Some(MAX_NFA_BYTES))).build(pattern).ok()
}

/// The regular expression for a pattern of `ILIKE`.
pub fn of_ilike(pattern: &str) -> String {
    let (mut regex, mut characters) = (String::from("(?is)^"), pattern.chars());
    while let Some(character) = characters.next() {
        let mut literal = |it: char| regex.push_str(&format!("\\x{{{:x}}}", u32::from(it)));
        match character {
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '\\' => literal(characters.next().unwrap_or(character)),
            _ => literal(character),
        }
    }
    regex + "$"
}
