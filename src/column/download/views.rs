//! Arrow's view arrays, made in one pass. Its builder and its checks take longer than the download.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, MAX_INLINE_VIEW_LEN, StringViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::error::ArrowError;

pub struct Views {
    views: ScalarBuffer<u128>,
    /// What those point into that are too long to be inline.
    data: Vec<Buffer>,
    are_ascii: bool,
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

    fn new<'a>(
        strings: impl Iterator<Item = &'a [u8]>,
        mut offset: impl FnMut(&[u8]) -> usize,
    ) -> Self {
        let mut are_ascii = true;
        let views = strings.map(|string| {
            are_ascii &= string.is_ascii();
            make_view(string, 0, if is_long(string) { offset(string) as u32 } else { 0 })
        });
        Self { views: Vec::from_iter(views).into(), data: Vec::new(), are_ascii }
    }

    pub fn into_binary(self, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(self.binary(nulls))
    }

    pub fn into_strings(self, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
        let strings: StringViewArray = match (self.are_ascii, self.binary(nulls)) {
            // SAFETY: ASCII is UTF-8.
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
    string.len() > MAX_INLINE_VIEW_LEN as usize
}
