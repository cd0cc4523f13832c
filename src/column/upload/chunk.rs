//! Turns Arrow batches into one compressed chunk on the device.

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, new_null_array};
use arrow::datatypes::DataType;

use super::coalesce::ChunkCoalescer;
use super::{numbers, text};
use crate::column::args::Encoded;
use crate::column::physical::to_physical;
use crate::column::size::chunk_bytes;
use crate::column::types::{Type, is_row_encoded};
use crate::device::{Buffer, Gpu, Staging, Stream};
use crate::error::{Error, Result};

/// With less unreserved device memory, prefetched chunks wait on the host.
const MIN_UNRESERVED_BYTES: usize = 1 << 30;

/// Rows on the device: an [`Encoded`] for each column, then the buffers that they point to.
pub struct Chunk<Memory = Buffer> {
    pub memory: Memory,
    pub rows: usize,
    /// The bytes read to make it. The bytes of long strings in views count only if they were copied.
    pub arrow_bytes: usize,
    pub uploaded_bytes: usize,
}

pub enum PrefetchedChunk {
    OnDevice(Chunk),
    OnHost { rows: usize, upload: Upload },
}

type Upload = Box<dyn FnOnce(&Stream) -> Result<Chunk> + Send>;

pub type Chunks = Box<dyn Iterator<Item = Result<PrefetchedChunk>> + Send>;

impl PrefetchedChunk {
    pub fn new(gpu: &Gpu, types: &[DataType], batches: &[RecordBatch]) -> Result<Self> {
        Self::place(gpu, Chunk::stage(Staging::new(gpu)?, types, batches)?)
    }

    /// One chunk, made now. If that would be far too large, several, made as they are asked for.
    pub fn split(gpu: &Gpu, types: &[DataType], batches: Vec<RecordBatch>) -> Result<Chunks> {
        let rows = gpu.properties().chunk_rows;
        match Chunk::stage(Staging::new(gpu)?.with_limit(2 * chunk_bytes(rows)), types, &batches) {
            Err(Error::OutOfMemory { .. }) => {}
            staged => return Ok(Box::new([Self::place(gpu, staged?)].into_iter())),
        }
        let (gpu, types, mut exact) = (gpu.clone(), types.to_vec(), ChunkCoalescer::new(rows));
        let lists = Vec::from_iter(batches.into_iter().flat_map(|batch| exact.push(batch)));
        let lists = lists.into_iter().chain(exact.flush());
        Ok(Box::new(lists.map(move |list| Self::new(&gpu, &types, &list.batches))))
    }

    fn place(gpu: &Gpu, mut staged: Chunk<Staging>) -> Result<Self> {
        Self::with(gpu, staged.rows, move |stream| staged.copy(stream))
    }

    /// Calls `upload` now if the device has room, and else once the chunk is needed.
    pub fn with(
        gpu: &Gpu,
        rows: usize,
        mut upload: impl FnMut(&Stream) -> Result<Chunk> + Send + 'static,
    ) -> Result<Self> {
        if Self::fits_on_device(gpu) {
            match upload(&Stream::new(gpu)?) {
                Err(Error::OutOfMemory { .. }) => {}
                chunk => return chunk.map(Self::OnDevice),
            }
        }
        Ok(Self::OnHost { rows, upload: Box::new(upload) })
    }

    pub fn fits_on_device(gpu: &Gpu) -> bool {
        gpu.budget().unreserved() >= MIN_UNRESERVED_BYTES
    }

    pub fn rows(&self) -> usize {
        let (Self::OnDevice(Chunk { rows, .. }) | Self::OnHost { rows, .. }) = self;
        *rows
    }

    pub fn move_to(self, stream: &Stream) -> Result<Chunk> {
        match self {
            Self::OnHost { upload, .. } => upload(stream),
            Self::OnDevice(mut chunk) => {
                chunk.memory.move_to(stream);
                Ok(chunk)
            }
        }
    }
}

impl Chunk {
    /// Encodes into pinned memory and copies on a stream of its own, so that many threads can
    /// upload while kernels run. The chunk is complete on return.
    pub fn upload(gpu: &Gpu, types: &[DataType], batches: &[RecordBatch]) -> Result<Self> {
        Chunk::stage(Staging::new(gpu)?, types, batches)?.copy(&Stream::new(gpu)?)
    }
}

impl Chunk<Staging> {
    fn stage(mut staging: Staging, types: &[DataType], batches: &[RecordBatch]) -> Result<Self> {
        staging.reserve::<Encoded>(types.len())?;
        let mut arrow_bytes = 0;
        for (index, data_type) in types.iter().enumerate() {
            let (encoded, bytes) = stage_column(batches, index, data_type, &mut staging)?;
            arrow_bytes += bytes;
            staging.slice(0, types.len())[index] = encoded;
        }
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        Ok(Self { uploaded_bytes: staging.len(), memory: staging, rows, arrow_bytes })
    }

    fn copy(&mut self, stream: &Stream) -> Result<Chunk> {
        let len = self.memory.len();
        let memory = Buffer::from_slice::<u8>(stream, self.memory.slice(0, len))?;
        Ok(Chunk { memory, rows: self.rows, arrow_bytes: self.arrow_bytes, uploaded_bytes: len })
    }
}

/// Encodes column `index` of the batches. It also returns the bytes that it read of them.
pub fn stage_column(
    batches: &[RecordBatch],
    index: usize,
    data_type: &DataType,
    staging: &mut Staging,
) -> Result<(Encoded, usize)> {
    let (ty, arrays) = plain_column(batches, index, data_type)?;
    let mut encoded = encode_values(&arrays, ty, staging)?;
    if arrays.iter().any(|array| array.null_count() > 0) {
        encoded.validity = write_bits(&arrays, staging, append_validity)?;
    }
    Ok((encoded, bytes_read(&arrays, &encoded)))
}

/// Column `index` of each batch, as physical arrays. It is checked against the schema's type, since a
/// source's batches may differ from its schema, which the kernels trust.
pub fn plain_column(
    batches: &[RecordBatch],
    index: usize,
    expected: &DataType,
) -> Result<(Type, Vec<ArrayRef>)> {
    // DataFusion's placeholder row has untyped NULLs, whatever its schema says.
    let typed = |array: &ArrayRef| match array.data_type() {
        DataType::Null => new_null_array(expected, array.len()),
        _ => array.clone(),
    };
    let arrays: Vec<_> =
        batches.iter().filter_map(|batch| batch.columns().get(index)).map(typed).collect();
    let is_expected = |array: &ArrayRef| match array.data_type() {
        actual if is_row_encoded(actual) || is_row_encoded(expected) => {
            actual.equals_datatype(expected)
        }
        actual => actual == arrays[0].data_type() && Type::of(actual) == Type::of(expected),
    };
    match Type::of(expected) {
        Some(ty) if arrays.len() == batches.len() && arrays.iter().all(is_expected) => {
            Ok((ty, arrays.iter().map(to_physical).collect::<Result<_, _>>()?))
        }
        _ => Err(Error::InvalidInput(format!(
            "column {index} of a batch does not match its plan's schema"
        ))),
    }
}

fn encode_values(arrays: &[ArrayRef], ty: Type, staging: &mut Staging) -> Result<Encoded> {
    let encode = match (ty, ty.bytes()) {
        (Type::Text, _) => return text::encode(arrays, staging),
        (Type::Bool, _) => {
            let values = write_bits(arrays, staging, |bits, array| {
                bits.append_buffer(array.as_boolean().values());
            })?;
            return Ok(Encoded { values, ..Encoded::default() });
        }
        (_, 1) => numbers::encode::<i8>,
        (_, 2) => numbers::encode::<i16>,
        (_, 4) => numbers::encode::<i32>,
        (_, 8) => numbers::encode::<i64>,
        _ => numbers::encode::<i128>,
    };
    encode(&arrays.iter().map(|array| array.to_data()).collect::<Vec<_>>(), staging)
}

fn append_validity(bits: &mut BooleanBufferBuilder, array: &ArrayRef) {
    match array.nulls() {
        Some(nulls) => bits.append_buffer(nulls.inner()),
        None => bits.append_n(array.len(), true),
    }
}

fn write_bits(
    arrays: &[ArrayRef],
    staging: &mut Staging,
    append: fn(&mut BooleanBufferBuilder, &ArrayRef),
) -> Result<u64> {
    let mut bits = BooleanBufferBuilder::new(arrays.iter().map(|array| array.len()).sum());
    arrays.iter().for_each(|array| append(&mut bits, array));
    Ok(staging.append(bits.as_slice())? as u64)
}

fn bytes_read(arrays: &[ArrayRef], encoded: &Encoded) -> usize {
    let copied_in_full = encoded.values == 0;
    let of_array = |array: &ArrayRef| match array.data_type() {
        DataType::Utf8View => {
            let long = copied_in_full.then(|| array.as_string_view().total_buffer_bytes_used());
            array.len() * size_of::<u128>() + long.unwrap_or(0)
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    };
    arrays.iter().map(of_array).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, StringViewArray};

    use super::*;

    fn uploaded_bytes_per_row(array: impl Array + 'static) -> usize {
        let ty = array.data_type().clone();
        let batch = RecordBatch::try_from_iter([("c", Arc::new(array) as ArrayRef)]).unwrap();
        let chunk = Chunk::upload(&crate::GpuOptions::default().open_for_tests(0), &[ty], &[batch])
            .unwrap();
        chunk.memory.len() / chunk.rows
    }

    #[test]
    fn numbers_take_the_width_of_their_range() {
        let with_middle = |middle: i128| {
            let value = |row: i128| 1_000_000_000_000 + if row == 500 { middle } else { row % 100 };
            uploaded_bytes_per_row(Decimal128Array::from_iter_values((0..1000).map(value)))
        };
        assert_eq!([0, -300, 1 << 20, 1 << 40, 1 << 64].map(with_middle), [1, 2, 4, 8, 16]);
    }

    #[test]
    fn repeated_strings_take_one_byte() {
        let strings = (0..1000).map(|row| ["short", "a string too long for a view"][row % 2]);
        assert_eq!(uploaded_bytes_per_row(StringViewArray::from_iter_values(strings)), 1);
    }
}
