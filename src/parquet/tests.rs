//! Pages with random damage give an error, or else what Arrow's reader gives.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use bytes::Bytes;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::basic::{Compression, Encoding, ZstdLevel};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::decode::Batch;
use super::page::Page;
use super::{BatchBuilder, ColumnChunk, Format, PageRun, zstd_frame};
use crate::column::args::{Encoded, TextView};
use crate::device::{Gpu, GpuOptions, Stream};
use crate::error::{Error, Result};

const MUTATIONS_PER_FILE: u64 = 20;

/// Each value's bytes, as wide as the device holds them.
type Values = Vec<Option<Vec<u8>>>;

fn pick<T: Clone>(rng: &mut TestRng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())].clone()
}

/// A column, and the encodings that it may have apart from a dictionary.
fn column(rng: &mut TestRng) -> (ArrayRef, Vec<Encoding>) {
    use Encoding::*;
    let (rows, nulls) = (rng.random_range(1..300), pick(rng, &[0.0, 0.0, 0.3]));
    let spread = pick(rng, &[1, 5, 1000, i64::MAX]);
    let numbers = (0..rows).map(|_| (!rng.random_bool(nulls)).then(|| rng.random_range(0..spread)));
    let numbers = Vec::from_iter(numbers).into_iter();
    let (array, encodings): (ArrayRef, &[_]) = match rng.random_range(0..6) {
        0 => (Arc::new(BooleanArray::from_iter(numbers.map(|x| x.map(|x| x % 2 == 1)))), &[RLE]),
        1 => (Arc::new(Int64Array::from_iter(numbers)), &[DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]),
        2 => {
            let narrow = Int32Array::from_iter(numbers.map(|x| x.map(|x| x as i32)));
            (Arc::new(narrow), &[DELTA_BINARY_PACKED])
        }
        3 => {
            let wide = Decimal128Array::from_iter(numbers.map(|x| x.map(|x| -i128::from(x))));
            (Arc::new(wide), &[DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT])
        }
        _ => {
            let text = StringArray::from_iter(numbers.map(|x| x.map(|x| format!("né {x} 😀"))));
            (Arc::new(text), &[DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY])
        }
    };
    (array, [&[PLAIN], encodings].concat())
}

fn write(rng: &mut TestRng) -> (ArrayRef, Vec<u8>, ColumnChunkMetaData) {
    let (array, encodings) = column(rng);
    let zstd = Compression::ZSTD(ZstdLevel::try_new(pick(rng, &[1, 3, 19])).unwrap());
    let codecs = [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::LZ4_RAW, zstd, zstd];
    let properties = WriterProperties::builder()
        .set_writer_version(pick(rng, &[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_compression(pick(rng, &codecs))
        .set_encoding(pick(rng, &encodings))
        .set_dictionary_enabled(rng.random_bool(0.3))
        .build();
    write_with(array, properties)
}

fn write_with(
    array: ArrayRef,
    properties: WriterProperties,
) -> (ArrayRef, Vec<u8>, ColumnChunkMetaData) {
    let batch = RecordBatch::try_from_iter([("c", Arc::clone(&array))]).unwrap();
    let mut file = Vec::new();
    let mut writer = ArrowWriter::try_new(&mut file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    let chunk = writer.close().unwrap().row_group(0).column(0).clone();
    (array, file, chunk)
}

fn pages(
    file: &Bytes,
    chunk: &ColumnChunkMetaData,
    like: &ArrayRef,
) -> Result<Option<ColumnChunk>> {
    let format = Format::of(chunk.column_descr(), like.data_type()).unwrap();
    let (start, length) = chunk.byte_range();
    let bytes = file.slice(start as usize..(start + length) as usize);
    let runs = vec![PageRun { rows: 0..like.len(), bytes }];
    ColumnChunk::parse(&"file".into(), chunk, format, runs, usize::MAX)
}

fn stage(
    gpu: &Gpu,
    file: &Bytes,
    chunk: &ColumnChunkMetaData,
    like: &ArrayRef,
) -> Result<Option<Batch>> {
    let (Some(pages), rows) = (pages(file, chunk, like)?, like.len()) else { return Ok(None) };
    // Pages are uploaded in place or staged.
    let pinned = Vec::from_iter((rows % 2 == 0).then(|| file.clone()));
    let mut builder = BatchBuilder::new(gpu, rows, 1, &[], &[], pinned)?;
    builder.add_column(0, &[(&pages, std::slice::from_ref(&(0..rows)))])?;
    builder.finish(0).map(Some)
}

fn on_device(
    gpu: &Gpu,
    file: &Bytes,
    chunk: &ColumnChunkMetaData,
    like: &ArrayRef,
) -> Result<Option<Values>> {
    stage(gpu, file, chunk, like)?.map(|batch| Ok(decode(gpu, batch)?.1)).transpose()
}

fn decode(gpu: &Gpu, mut batch: Batch) -> Result<(Encoded, Values)> {
    let memory = batch.decode(&Stream::new(gpu)?)?.memory;
    let bytes = memory.read::<u8>(memory.len())?;
    let column: Encoded = bytemuck::pod_read_unaligned(&bytes[..size_of::<Encoded>()]);
    let value = |row: usize| {
        if column.validity != 0 && bytes[column.validity as usize + row / 8] >> (row % 8) & 1 == 0 {
            return None;
        }
        let width = column.width as usize;
        let value = &bytes[column.values as usize + row * width..][..width];
        if column.views == 0 {
            return Some(value.into());
        }
        let code = value.iter().rev().fold(0, |code, &byte| code << 8 | usize::from(byte));
        let mut views = bytes[column.views as usize..].chunks(size_of::<TextView>());
        let view = views.nth(if width == 0 { row } else { code }).unwrap();
        let view: TextView = bytemuck::pod_read_unaligned(view);
        Some(bytes[view.position as usize..][..view.length as usize].into())
    };
    Ok((column, (0..batch.rows).map(value).collect()))
}

fn values(array: &ArrayRef) -> Values {
    let is_boolean = array.data_type() == &DataType::Boolean;
    let data =
        if is_boolean { cast(array, &DataType::UInt8).unwrap() } else { array.clone() }.to_data();
    let value = |row: usize| match data.data_type().primitive_width() {
        Some(width) => data.buffers()[0][row * width..][..width].into(),
        None => array.as_string::<i32>().value(row).into(),
    };
    (0..array.len()).map(|row| array.is_valid(row).then(|| value(row))).collect()
}

/// `None` if it fails, or panics.
fn on_host(file: Bytes) -> Option<Values> {
    let read = || {
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).ok()?.build().ok()?;
        let batches: Vec<_> = reader.collect::<Result<_, _>>().ok()?;
        concat(&Vec::from_iter(batches.iter().map(|batch| batch.column(0).as_ref()))).ok()
    };
    Some(values(&panic::catch_unwind(AssertUnwindSafe(read)).ok()??))
}

enum Outcome {
    Refused,
    Agreed,
    NotCompared,
}

fn check_damaged(
    gpu: &Gpu,
    file: Bytes,
    chunk: &ColumnChunkMetaData,
    like: &ArrayRef,
    case: &str,
) -> Outcome {
    match on_device(gpu, &file, chunk, like) {
        Ok(read) => match read.and_then(|read| Some((read, on_host(file)?))) {
            Some((read, expected)) => {
                assert!(read == expected, "{case}");
                Outcome::Agreed
            }
            None => Outcome::NotCompared,
        },
        Err(Error::InvalidInput(message)) => {
            assert!(message.starts_with("column 'c' of Parquet file file is damaged"), "{case}");
            Outcome::Refused
        }
        Err(error) => panic!("{case}: {error}"),
    }
}

/// `DFCUDA_CASES=0..100000` makes a long run of it.
#[test]
fn damaged_pages_give_an_error_or_what_arrow_reads() {
    let cases = std::env::var("DFCUDA_CASES").unwrap_or("0..2000".into());
    let [first, end] = <[&str; 2]>::from(cases.split_once("..").unwrap())
        .map(|bound| bound.parse::<u64>().unwrap() / MUTATIONS_PER_FILE);
    let (gpu, mut refused, mut compared) = (GpuOptions::default().open_for_tests(1), 0, 0);
    for seed in first..end {
        let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let (array, file, chunk) = write(rng);
        let intact = on_device(&gpu, &file.clone().into(), &chunk, &array).unwrap();
        assert_eq!(intact, Some(values(&array)), "file {seed}");

        let (start, length) = chunk.byte_range();
        for mutation in 0..MUTATIONS_PER_FILE {
            let mut file = file.clone();
            for _ in 0..pick(rng, &[1, 1, 2, 8]) {
                // Lengths and widths are near the start.
                let reach = pick(rng, &[length, length, length.min(64)]);
                let byte = &mut file[(start + rng.random_range(0..reach)) as usize];
                let choices = [0, 0xff, rng.random(), *byte ^ 1 << rng.random_range(0..8)];
                *byte = pick(rng, &choices);
            }
            let case = format!("file {seed}, mutation {mutation}");
            match check_damaged(&gpu, file.into(), &chunk, &array, &case) {
                Outcome::Refused => refused += 1,
                Outcome::Agreed => compared += 1,
                Outcome::NotCompared => {}
            }
        }
    }
    let all = (end - first) * MUTATIONS_PER_FILE;
    println!("of {all} pages, {refused} were refused and {compared} agreed with Arrow's reader");
    assert!(refused > all / 4 && compared > all / 10);
}

/// Several blocks of noise, runs, and near and far repeats, of few byte values or of all.
fn mixed_text(rng: &mut TestRng) -> String {
    let mut text = String::new();
    while text.len() < 300_000 {
        let (alphabet, longest) = (pick(rng, &[1, 3, 16, 128]), pick(rng, &[4, 40, 4000]));
        let (offsets, end) = ([8, 9, 70, 50_000, 150_000], text.len() + pick(rng, &[500, 90_000]));
        while text.len() < end {
            for _ in 0..rng.random_range(0..longest) {
                let bound = rng.random_range(1..=alphabet);
                text.push(char::from(rng.random_range(0..bound)));
            }
            let offset = pick(rng, &offsets) - rng.random_range(0..2);
            for _ in 0..if offset < text.len() { rng.random_range(0..longest + 9) } else { 0 } {
                text.push(text.as_bytes()[text.len() - offset].into());
            }
        }
    }
    text
}

#[test]
fn zstd_frames_of_several_blocks_decompress_at_any_level() {
    let gpu = GpuOptions::default().open_for_tests(1);
    let (mut has_earlier_tree, mut has_earlier_table, mut refused) = (false, false, 0);
    for (seed, level) in (0u64..).zip([1, 1, 2, 3, 3, 5, 9, 12, 16, 19]) {
        let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let text = if seed == 0 { "a".repeat(300_000) } else { mixed_text(rng) };
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(level).unwrap()))
            .set_dictionary_enabled(false);
        let (array, file, chunk) =
            write_with(Arc::new(StringArray::from(vec![text])), properties.build());
        let file = Bytes::from(file);
        let page = Page::parse(&file.slice(chunk.data_page_offset() as usize..)).unwrap();
        let blocks = zstd_frame::blocks(&page.body(), page.uncompressed_bytes).unwrap();
        let batch = stage(&gpu, &file, &chunk, &array).unwrap().unwrap();
        assert_eq!(batch.zstd_blocks.count, blocks.len(), "level {level}");
        for block in &blocks {
            has_earlier_tree |= (1..block.literals_at).contains(&block.tree_at);
            has_earlier_table |= block.match_lengths_at.min(block.offsets_at) < block.modes_at;
        }
        let read = on_device(&gpu, &file, &chunk, &array).unwrap();
        assert!(read == Some(values(&array)), "level {level}");

        let (mut damaged, block) = (file.to_vec(), pick(rng, &blocks));
        let frame = file.element_offset(&page.body()[0]).unwrap();
        let place = pick(rng, &[block.tree_at, block.modes_at]) + rng.random_range(1..12);
        damaged[frame + place as usize] ^= 1 << rng.random_range(0..8);
        let outcome =
            check_damaged(&gpu, damaged.into(), &chunk, &array, &format!("level {level}"));
        refused += usize::from(matches!(outcome, Outcome::Refused));
    }
    assert!(has_earlier_tree && has_earlier_table && refused > 3);
}

#[test]
fn dictionary_strings_stay_codes_across_row_groups() {
    let gpu = GpuOptions::default().open_for_tests(0);
    for (entries, has_dictionary, width) in [(128, true, 1), (129, true, 4), (128, false, 0)] {
        let strings = |prefix| (0..600).map(move |row| format!("{prefix}{}", row % entries));
        let groups = [("a", true), ("b", has_dictionary)].map(|(prefix, is_enabled)| {
            let properties = WriterProperties::builder().set_dictionary_enabled(is_enabled).build();
            let array = Arc::new(StringArray::from_iter_values(strings(prefix)));
            let (array, file, chunk) = write_with(array, properties);
            pages(&file.into(), &chunk, &array).unwrap().unwrap()
        });
        let mut builder = BatchBuilder::new(&gpu, 1200, 1, &[], &[], Vec::new()).unwrap();
        let rows = std::slice::from_ref(&(0..600));
        builder.add_column(0, &groups.each_ref().map(|pages| (pages, rows))).unwrap();
        let (column, found) = decode(&gpu, builder.finish(0).unwrap()).unwrap();
        let expected = strings("a").chain(strings("b")).map(|text| Some(text.into_bytes()));
        assert_eq!((column.width, found), (width, expected.collect()));
    }
}
