//! The tables of `kernels/dfcuda/text/letter_case.cuh`. They come from Rust's own functions, which
//! DataFusion calls too.

use std::sync::LazyLock;

use super::args::{CASE_CASED, CASE_IGNORABLE, CASE_RECORD_BYTES, CASE_VALUE_AT};

pub static LOWER: LazyLock<Vec<u8>> = LazyLock::new(|| mappings(char::to_lowercase));
pub static UPPER: LazyLock<Vec<u8>> = LazyLock::new(|| mappings(char::to_uppercase));

/// Rust tells a character's class only by what it does to a sigma after it.
pub static CLASSES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let ends_word = |before: &[char]| {
        String::from_iter(before.iter().chain(&['Σ'])).to_lowercase().ends_with('ς')
    };
    let mut classes = Vec::from_iter(characters().map(|it| match ends_word(&['a', it]) {
        true if ends_word(&[it]) => (it, CASE_CASED),
        true => (it, CASE_IGNORABLE),
        false => (it, 0),
    }));
    classes.dedup_by_key(|(_, class)| *class);
    classes.into_iter().flat_map(|(first, class)| record(first, class, "")).collect()
});

/// Without the planes of ideographs and of private use, in which none has a case or is ignored for it.
fn characters() -> impl Iterator<Item = char> {
    ('\0'..='\u{20000}').chain('\u{e0000}'..='\u{e0fff}')
}

fn mappings<I: Iterator<Item = char>>(map: fn(char) -> I) -> Vec<u8> {
    let changed = characters().filter(|&it| it == '\0' || map(it).ne([it]));
    let changed = changed.map(|it| (it, String::from_iter(map(it))));
    changed.flat_map(|(from, to)| record(from, to.len() as u8, &to)).collect()
}

fn record(character: char, value: u8, text: &str) -> [u8; CASE_RECORD_BYTES as usize] {
    let (mut record, at) = ([0; _], CASE_VALUE_AT as usize);
    character.encode_utf8(&mut record);
    record[at] = value;
    record[at + 1..][..text.len()].copy_from_slice(text.as_bytes());
    record
}
