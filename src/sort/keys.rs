//! The columns that rows are sorted by, and the kernels that read them.

use std::collections::VecDeque;

use arrow::compute::SortOptions;

use super::args::{self, KEY_PARTS, KeyColumn, KeyField, PartRange, SortArgs};
use crate::column::Type;
use crate::column::args::MaterializedColumn;
use crate::device::{Buffer, Module, Stream};
use crate::error::Result;
use crate::table::Offsets;

pub(super) const SOURCE: &str = "#include \"dfcuda/sort/rounds.cuh\"\n";
pub const SORT_SOURCES: [&str; 2] = [SOURCE, Offsets::SOURCE];

pub struct SortColumn {
    pub column: MaterializedColumn,
    pub ty: Type,
    pub options: SortOptions,
}

pub struct Keys {
    pub(super) stream: Stream,
    pub(super) rows: usize,
    columns: Vec<KeyColumn>,
    on_device: Buffer,
}

impl Keys {
    /// # Safety
    /// The columns are those of a `RowStore` on `stream` with this many rows. They and their
    /// strings outlive the result.
    pub unsafe fn new(stream: &Stream, columns: &[SortColumn], rows: usize) -> Result<Self> {
        let describe = |&SortColumn { column, ty, options }| KeyColumn {
            column,
            kind: match ty {
                Type::Bool | Type::U8 | Type::U16 | Type::U32 | Type::U64 => args::KEY_UNSIGNED,
                Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::I128 => args::KEY_SIGNED,
                Type::F32 | Type::F64 => args::KEY_FLOAT,
                Type::Text => args::KEY_TEXT,
            },
            descending: options.descending.into(),
            nulls_first: options.nulls_first.into(),
        };
        let columns = Vec::from_iter(columns.iter().map(describe));
        let on_device = Buffer::queued(stream, &columns)?;
        Ok(Self { stream: stream.clone(), rows, columns, on_device })
    }

    /// For a kernel over all the rows.
    pub(super) fn args(&self) -> SortArgs {
        SortArgs {
            keys: self.on_device.address(),
            key_count: self.columns.len() as u64,
            count: self.rows as u64,
            ..SortArgs::default()
        }
    }

    /// With so many threads for each row.
    ///
    /// # Safety
    /// The arguments come from [`Self::args`], and have the buffers that the kernel uses.
    pub(super) unsafe fn launch(
        &self,
        kernel: &'static str,
        threads: usize,
        args: SortArgs,
    ) -> Result<()> {
        let kernels = Module::load(self.stream.gpu(), SOURCE)?;
        // SAFETY: the caller's promise, and the one made to `new`.
        unsafe { kernels.launch(&self.stream, kernel, threads * args.count as usize, &args) }
    }

    /// The bits that tell rows apart, the most significant first. A string's bytes are one field.
    pub(super) fn fields(&self) -> Result<VecDeque<KeyField>> {
        let count = self.columns.len() * KEY_PARTS as usize;
        let ranges =
            Buffer::queued(&self.stream, &vec![PartRange { min: u64::MAX, max: 0 }; count])?;
        let args = SortArgs { report: ranges.address(), ..self.args() };
        // SAFETY: there is a range for each part.
        unsafe { self.launch("measure_keys", 1, args) }?;

        let (mut ranges, mut fields) = (ranges.read(count)?.into_iter(), VecDeque::new());
        for (key, column) in (0..).zip(&self.columns) {
            for (part, PartRange { min, max }) in (0..KEY_PARTS).zip(&mut ranges) {
                let bits = u64::BITS - max.saturating_sub(min).leading_zeros();
                fields.extend((bits > 0).then_some(KeyField {
                    base: min,
                    key,
                    part,
                    shift: 0,
                    bits,
                }));
            }
            if column.kind == args::KEY_TEXT {
                fields.push_back(KeyField { key, part: KEY_PARTS, ..KeyField::default() });
            }
        }
        Ok(fields)
    }
}
