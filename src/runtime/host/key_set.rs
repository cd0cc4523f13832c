//! A join's build keys, as a bitmap that the host tests its probe rows against.

use arrow::array::{Array, ArrayData, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::ArrowNativeType;

use crate::column::Type;

/// A hashed bitmap then lets through at most one in so many of the keys that it lacks.
const BITS_PER_KEY: u64 = 64;
/// So many bits stay in a core's cache.
const CACHED_BITS: u64 = 1 << 23;
/// 2^64 over the golden ratio, for Fibonacci hashing.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// It goes by an integer's low 64 bits. Dense keys have a bit each. Others share bits by a hash,
/// which makes it a Bloom filter.
pub struct KeySet {
    min: i64,
    spread: u64,
    multiplier: u64,
    shift: u32,
    words: Vec<u64>,
}

impl KeySet {
    pub fn new(keys: &Int64Array) -> Self {
        let extremes = |(min, max): (i64, i64), key: i64| (min.min(key), max.max(key));
        let (min, max) = keys.iter().flatten().fold((i64::MAX, i64::MIN), extremes);
        let (spread, wanted) = (max.abs_diff(min), BITS_PER_KEY * keys.len().max(1) as u64);
        let (bits, multiplier, shift) = match spread < wanted.max(CACHED_BITS) {
            true => (spread + 1, 1, 0),
            false => (wanted.next_power_of_two(), MULTIPLIER, (wanted - 1).leading_zeros()),
        };
        let words = vec![0; bits.div_ceil(u64::BITS.into()) as usize];
        let mut set = Self { min, spread, multiplier, shift, words };
        for key in keys.iter().flatten() {
            let (word, bit) = set.place(key.abs_diff(min));
            set.words[word] |= bit;
        }
        set
    }

    /// Whether a test is likely to wait for memory. Dense keys tend to come in order.
    pub fn misses_cache(&self) -> bool {
        self.multiplier != 1 && self.words.len() as u64 * u64::from(u64::BITS) > CACHED_BITS
    }

    /// False for the rows whose keys it lacks, and either for a NULL. `None` unless they are integers.
    pub fn may_contain(&self, keys: &dyn Array) -> Option<BooleanBuffer> {
        let test = match Type::of_physical(keys.data_type())? {
            Type::I8 => Self::test::<i8>,
            Type::I16 => Self::test::<i16>,
            Type::I32 => Self::test::<i32>,
            Type::I64 | Type::U64 => Self::test::<i64>,
            Type::I128 => Self::test::<i128>,
            Type::U8 => Self::test::<u8>,
            Type::U16 => Self::test::<u16>,
            Type::U32 => Self::test::<u32>,
            Type::Bool | Type::F32 | Type::F64 | Type::Text => return None,
        };
        Some(test(self, &keys.to_data()))
    }

    fn test<T: ArrowNativeType + Into<i128>>(&self, data: &ArrayData) -> BooleanBuffer {
        let keys = &data.buffer::<T>(0)[..data.len()];
        BooleanBuffer::collect_bool(keys.len(), |row| {
            let offset = (keys[row].into() as i64).wrapping_sub(self.min) as u64;
            // No branch depends on the key, so many loads are in flight.
            let (word, bit) = self.place(offset.min(self.spread));
            (offset <= self.spread) & (self.words[word] & bit != 0)
        })
    }

    fn place(&self, offset: u64) -> (usize, u64) {
        let bit = offset.wrapping_mul(self.multiplier) >> self.shift;
        ((bit / u64::from(u64::BITS)) as usize, 1 << (bit % u64::from(u64::BITS)))
    }
}
