//! The `args.cuh` of `kernels/dfcuda/table/` and `bulk/`, as `build.rs` translates them.

include!(concat!(env!("OUT_DIR"), "/table_args.rs"));
include!(concat!(env!("OUT_DIR"), "/bulk_args.rs"));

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

    pub fn slice(self, key_bytes: usize, value_bytes: usize, start: usize, count: usize) -> Self {
        let skip = |column, bytes| if column == 0 { 0 } else { column + (start * bytes) as u64 };
        Self {
            keys: skip(self.keys, key_bytes),
            values: skip(self.values, value_bytes),
            validity: skip(self.validity, 1),
            first_value: self.first_value + start as u64 * self.value_step,
            count: count as u64,
            ..self
        }
    }
}
