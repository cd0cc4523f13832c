//! Each row's values, as functions of its number. duckdb_operators.py has the same in SQL, which
//! cannot wrap around, so all are made of 32-bit steps.

use crate::cases::{Case, Operator};

/// Each independent stream of numbers has a salt.
#[derive(Clone, Copy)]
enum Salt {
    KeyHigh = 1,
    KeyLow,
    Pick,
    Octave,
    Value,
    Weight,
    Wide,
}

/// For each salt, a bijection.
fn random(number: u32, salt: Salt) -> u32 {
    let step = |x: u32, factor: u32| (x ^ x >> 16).wrapping_mul(factor);
    let x = step(step(number ^ (salt as u32).wrapping_mul(0x9e37_79b9), 0x7feb_352d), 0x846c_a68b);
    x ^ x >> 16
}

fn random_below(limit: u32, number: u32, salt: Salt) -> u32 {
    ((u64::from(random(number, salt)) * u64::from(limit)) >> 32) as u32
}

/// Which of the case's keys a row of facts has.
pub fn key_number(case: &Case, row: u32) -> u32 {
    if !matches!(case.operator, Operator::Join | Operator::JoinRows) && row < case.keys {
        // So that there are exactly as many groups as the case says.
        row
    } else if case.is_zipf {
        // Zipf's law with exponent 1, in steps: each doubling of the rank is as likely as another.
        let octave = 1 << random_below(case.keys.ilog2() + 1, row, Salt::Octave);
        (octave - 1 + random_below(octave, row, Salt::Pick)) % case.keys
    } else {
        random_below(case.keys, row, Salt::Pick)
    }
}

/// Which of its values a wide column has.
pub fn wide_number(values: u32, row: u32) -> u32 {
    random_below(values, row, Salt::Wide)
}

fn key_bits(number: u32) -> u64 {
    u64::from(random(number, Salt::KeyHigh)) << 32 | u64::from(random(number, Salt::KeyLow))
}

/// Distinct for each number, and spread over all 64 bits.
pub fn integer_key(number: u32) -> i64 {
    (key_bits(number) ^ 1 << 63) as i64
}

/// Hexadecimal digits, in the same order as the integer keys.
pub fn string_key(number: u32) -> [u8; 16] {
    let bits = key_bits(number);
    std::array::from_fn(|at| b"0123456789abcdef"[(bits >> (60 - 4 * at) & 15) as usize])
}

/// Microseconds. Each number has an hour, which is before 1970 if its integer key is negative.
pub fn time_key(number: u32, row: u32) -> i64 {
    let hour = i64::from(number) ^ integer_key(number) >> 63;
    (hour * 3600 + value(row) % 3600) * 1_000_000
}

/// 20 bits, and a weight has 10, so no sum overflows.
pub fn value(row: u32) -> i64 {
    (random(row, Salt::Value) >> 12).into()
}

pub fn weight(key_number: u32) -> i64 {
    (random(key_number, Salt::Weight) >> 22).into()
}
