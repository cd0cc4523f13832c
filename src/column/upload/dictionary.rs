//! Gives a chunk's distinct strings one-byte codes, if there are at most 256.

use arrow::array::builder::make_view;

/// Strings up to this long fit whole in an Arrow view.
const INLINE_BYTES: u32 = 12;
/// Sixteen slots for each possible entry, so that the first probe nearly always hits.
const SLOT_BITS: u32 = 12;
const VACANT: u16 = u16::MAX;

pub struct Dictionary<'a> {
    slots: Box<[u16; 1 << SLOT_BITS]>,
    /// A short string's view, or a long one's length, first four and last eight bytes.
    fingerprints: [u128; 256],
    pub entries: Vec<&'a [u8]>,
}

impl<'a> Dictionary<'a> {
    pub fn new() -> Self {
        Self { slots: Box::new([VACANT; _]), fingerprints: [0; _], entries: Vec::new() }
    }

    /// `None` if the string is new and the dictionary is full.
    #[inline]
    pub fn code_of_bytes(&mut self, bytes: &'a [u8]) -> Option<u8> {
        self.code_of_view(make_view(bytes, 0, 0), || bytes)
    }

    /// As [`Self::code_of_bytes`], but a short string that is already known is never fetched.
    #[inline(always)]
    pub fn code_of_view(&mut self, view: u128, bytes: impl Fn() -> &'a [u8]) -> Option<u8> {
        if view as u32 <= INLINE_BYTES {
            return self.find_or_add(view, |_| true, bytes);
        }
        let bytes = bytes();
        let tail = bytes.last_chunk().map_or(0, |tail| u64::from_le_bytes(*tail));
        let fingerprint = u128::from(tail) << 64 | u128::from(view as u64);
        self.find_or_add(fingerprint, |entry| entry == bytes, || bytes)
    }

    #[inline(always)]
    fn find_or_add(
        &mut self,
        fingerprint: u128,
        is_same: impl Fn(&[u8]) -> bool,
        bytes: impl Fn() -> &'a [u8],
    ) -> Option<u8> {
        let folded = fingerprint as u64 ^ ((fingerprint >> 64) as u64).rotate_left(7);
        let mut slot = (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
        while self.slots[slot] != VACANT {
            let code = self.slots[slot] as u8;
            if self.fingerprints[usize::from(code)] == fingerprint
                && is_same(self.entries[usize::from(code)])
            {
                return Some(code);
            }
            slot = (slot + 1) % self.slots.len();
        }
        let code = u8::try_from(self.entries.len()).ok()?;
        self.slots[slot] = code.into();
        self.fingerprints[usize::from(code)] = fingerprint;
        self.entries.push(bytes());
        Some(code)
    }
}
