//! Columns of keys and values on the device.

use super::layout::Layout;
use crate::device::{Buffer, Stream};
use crate::error::Result;
use crate::table::args::{Overflow, Pairs};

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
