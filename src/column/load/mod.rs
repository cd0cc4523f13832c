//! Builds a resident column from pieces that arrive in any order, on many threads.
//!
//! A column's encoding depends on all its rows. So each piece waits on the device in a narrow form
//! of its own, and is measured and packed there at the end.

mod numbering;
mod pack;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use parking_lot::Mutex;

use self::numbering::Numbering;
use self::pack::{Pieces, UploadedPiece};
use super::{Chunk, Encoding, ResidentColumn, Statistics, Type, upload};
use crate::Result;
use crate::device::Stream;

const SOURCE: &str = "#include \"dfcuda/column/pack.cuh\"\n#include \"dfcuda/column/survey.cuh\"\n";

/// A partition, and a place within it. Pieces are joined in this order.
type Place = (usize, usize);

pub struct ColumnLoader {
    stream: Stream,
    data_type: DataType,
    ty: Type,
    numbering: Numbering,
    pieces: Mutex<BTreeMap<Place, UploadedPiece>>,
}

impl ColumnLoader {
    pub const MAX_ROWS: usize = super::store::MAX_ROWS;

    /// `None` for a type that the device cannot hold.
    pub fn new(stream: &Stream, data_type: &DataType) -> Option<Self> {
        Some(Self {
            stream: stream.clone(),
            data_type: data_type.clone(),
            ty: Type::of(data_type)?,
            numbering: Numbering::new(),
            pieces: Mutex::default(),
        })
    }

    /// Uploads column `index` of `batches`, which have at least one row.
    pub fn add(&self, place: Place, batches: &[RecordBatch], index: usize) -> Result<()> {
        let (_, arrays) = upload::column(batches, index, &self.data_type)?;
        let numbers = (self.ty == Type::Text).then(|| self.numbering.number(&arrays)).flatten();
        let is_numbered = numbers.is_some();
        let arrays = numbers.map_or(arrays, |numbers| vec![Arc::new(numbers)]);

        let batch = |array: &ArrayRef| RecordBatch::try_from_iter([("", Arc::clone(array))]);
        let batches = arrays.iter().map(batch).collect::<Result<Vec<_>, _>>()?;
        let mut chunk =
            Chunk::upload(self.stream.gpu(), &[arrays[0].data_type().clone()], &batches)?;
        // Or else each waiting piece would keep a stream to itself.
        chunk.memory.move_to(&self.stream);
        let nulls = arrays.iter().map(|array| array.null_count()).sum();
        self.pieces.lock().insert(place, UploadedPiece { chunk, nulls, is_numbered });
        Ok(())
    }

    /// On return the column is complete, so any stream may read it.
    pub fn finish(self) -> Result<ResidentColumn> {
        let (stream, ty) = (&self.stream, self.ty);
        let pieces = Pieces::new(stream, self.pieces.into_inner().into_values().collect());
        assert!(pieces.rows() <= Self::MAX_ROWS);
        let (entries, is_complete) = self.numbering.into_entries();
        let column = match ty {
            Type::Text if is_complete && !entries.is_empty() => {
                dictionary(stream, pieces, entries)?
            }
            Type::Text => survey::complete(stream, pieces.pack_strings(&entries)?)?,
            _ => survey::complete(stream, pieces.pack_numbers(ty)?)?,
        };
        stream.synchronize()?;
        Ok(column)
    }
}

/// Its entries are sorted, so that the codes do not depend on which piece came first.
fn dictionary(stream: &Stream, pieces: Pieces, entries: Vec<Box<[u8]>>) -> Result<ResidentColumn> {
    let mut sorted: Vec<_> = entries.into_iter().zip(0..).collect();
    sorted.sort_unstable();
    let (entries, numbers): (Vec<_>, Vec<usize>) = sorted.into_iter().unzip();
    let mut codes_by_number = vec![0; entries.len()];
    for (code, number) in (0..).zip(numbers) {
        codes_by_number[number] = code;
    }

    let mut codes = survey::complete(stream, pieces.pack_codes(&codes_by_number)?)?;
    let (rows, nulls, distinct) = (codes.rows, codes.statistics.nulls, entries.len());
    // Each entry is some row's value.
    let is_unique = distinct == rows;
    codes.statistics = Statistics { distinct, is_unique, ..codes.statistics };
    let entries = Arc::new(pack::distinct_strings(stream, &entries)?);
    Ok(ResidentColumn {
        ty: Type::Text,
        rows,
        encoding: Encoding::Dictionary { codes: Arc::new(codes), entries },
        statistics: Statistics { nulls, distinct, is_unique, ..Statistics::default() },
    })
}
