//! Columns of keys and values on the device.

use super::Layout;
use crate::Result;
use crate::device::{Buffer, Stream};
use crate::table::args::{Overflow, Pairs};

impl Pairs {
    pub fn of_ones(keys: u64, count: usize) -> Self {
        Self { keys, first_value: 1, count: count as u64, ..Self::default() }
    }

    /// The same keys, with row numbers from `first` on as their values.
    pub fn numbered_from(self, first: u64) -> Self {
        Self { values: 0, first_value: first, value_step: 1, ..self }
    }

    pub fn len(&self) -> usize {
        self.count as usize
    }

    pub(super) fn slice(self, layout: &Layout, start: usize, count: usize) -> Self {
        let skip = |column, bytes| if column == 0 { 0 } else { column + (start * bytes) as u64 };
        Self {
            keys: skip(self.keys, layout.key_bytes),
            values: skip(self.values, layout.value_bytes),
            validity: skip(self.validity, 1),
            first_value: self.first_value + start as u64 * self.value_step,
            count: count as u64,
            ..self
        }
    }
}

/// Room for pairs.
pub struct PairList {
    pub keys: Buffer,
    pub values: Buffer,
    capacity: usize,
}

impl PairList {
    pub fn new(stream: &Stream, layout: &Layout, capacity: usize) -> Result<Self> {
        let column = |bytes| Buffer::new(stream, capacity.saturating_mul(bytes));
        Ok(Self { keys: column(layout.key_bytes)?, values: column(layout.value_bytes)?, capacity })
    }

    /// For a kernel to append to, with its count at the given address.
    pub fn overflow(&self, count: u64) -> Overflow {
        let (keys, values) = (self.keys.address(), self.values.address());
        Overflow { keys, values, capacity: self.capacity as u64, count }
    }

    pub fn first(&self, count: usize) -> Pairs {
        assert!(count <= self.capacity);
        Pairs { values: self.values.address(), ..Pairs::of_ones(self.keys.address(), count) }
    }
}
