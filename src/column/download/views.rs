//! Arrow's view arrays, made in one pass. Its builder and its checks take longer than the download.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BinaryViewArray, MAX_INLINE_VIEW_LEN, StringArray, StringViewArray,
    make_view,
};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::error::ArrowError;

const INLINE_BYTES: usize = MAX_INLINE_VIEW_LEN as usize;

pub struct Views {
    views: ScalarBuffer<u128>,
    /// What those point into that are too long to be inline.
    data: Vec<Buffer>,
    /// False if that is not known.
    are_utf8: bool,
}

impl Views {
    /// Each of the strings is empty or lies in the heap, which is under 4 GiB.
    pub fn within<'a>(heap: &Buffer, strings: impl Iterator<Item = &'a [u8]>) -> Self {
        let offset = |string: &[u8]| string.as_ptr().addr() - heap.as_ptr().addr();
        Self { data: vec![heap.clone()], ..Self::new(strings, offset) }
    }

    /// The strings are under 4 GiB together.
    pub fn of_copies<'a>(strings: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let lengths = strings.clone().filter(|string| is_long(string)).map(<[u8]>::len);
        let mut data = Vec::with_capacity(lengths.sum());
        let views = Self::new(strings, |string| {
            data.extend_from_slice(string);
            data.len() - string.len()
        });
        Self { data: Vec::from_iter((!data.is_empty()).then(|| Buffer::from_vec(data))), ..views }
    }

    /// They point into the array's bytes.
    pub fn of_packed(array: &BinaryArray) -> Self {
        let (bytes, mut longest) = (array.values().as_slice(), 0);
        let views = Vec::from_iter(array.offsets().windows(2).map(|bounds| {
            let (start, length) = (bounds[0] as usize, (bounds[1] - bounds[0]) as usize);
            longest = longest.max(length);
            view_at(bytes, start, length)
        }));
        let data = Vec::from_iter((longest > INLINE_BYTES).then(|| array.values().clone()));
        Self { views: views.into(), data, are_utf8: false }
    }

    /// It checks all the bytes at once, which is faster than a string at a time.
    pub fn of_packed_strings(array: &BinaryArray) -> Result<Self, ArrowError> {
        if !array.values().is_ascii() {
            StringArray::try_from_binary(array.clone())?;
        }
        Ok(Self { are_utf8: true, ..Self::of_packed(array) })
    }

    fn new<'a>(
        strings: impl Iterator<Item = &'a [u8]>,
        mut offset: impl FnMut(&[u8]) -> usize,
    ) -> Self {
        let mut are_ascii = true;
        let views = strings.map(|string| {
            are_ascii &= string.is_ascii();
            make_view(string, 0, if is_long(string) { offset(string) as u32 } else { 0 })
        });
        Self { views: Vec::from_iter(views).into(), data: Vec::new(), are_utf8: are_ascii }
    }

    pub fn into_binary(self, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(self.binary(nulls))
    }

    pub fn into_strings(self, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
        let strings: StringViewArray = match (self.are_utf8, self.binary(nulls)) {
            // SAFETY: they have been checked.
            (true, binary) => unsafe { binary.to_string_view_unchecked() },
            (false, binary) => binary.to_string_view()?,
        };
        Ok(Arc::new(strings))
    }

    fn binary(self, nulls: Option<NullBuffer>) -> BinaryViewArray {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        // SAFETY: each view was made of a string at its offset in the data.
        unsafe { BinaryViewArray::new_unchecked(self.views, self.data, nulls) }
    }
}

fn is_long(string: &[u8]) -> bool {
    string.len() > INLINE_BYTES
}

/// As [`make_view`], but by one load and a mask, with no branch on the length.
#[inline]
fn view_at(bytes: &[u8], start: usize, length: usize) -> u128 {
    const PREFIX_BYTES: usize = 4;
    let Some(&word) = bytes[start..].first_chunk() else {
        return make_view(&bytes[start..][..length], 0, start as u32);
    };
    let (kept, offset) = if length > INLINE_BYTES { (PREFIX_BYTES, start) } else { (length, 0) };
    let prefix = u128::from_le_bytes(word) & MASKS[kept];
    length as u128 | prefix << 32 | (offset as u128) << 96
}

/// Each keeps as many low bytes as its index.
const MASKS: [u128; INLINE_BYTES + 1] = {
    let (mut masks, mut bytes) = ([0; INLINE_BYTES + 1], 1);
    while bytes <= INLINE_BYTES {
        masks[bytes] = (1 << (8 * bytes)) - 1;
        bytes += 1;
    }
    masks
};
