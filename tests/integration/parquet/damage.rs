//! A damaged file gives an error that names it and the column, and the GPU goes on working.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use datafusion::parquet::file::properties::WriterProperties;

use super::{ALL_OF_T, assert_decoded_on_gpu, register, write};
use crate::support::{Pair, Run, metric};

/// Writes two columns, and lets `damage` change the pages of the second, `name`.
pub fn write_damaged(path: &Path, codec: Compression, damage: fn(&mut [u8])) {
    let names = (0..5000).map(|row| format!("name {}", row % 100));
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..5000)) as ArrayRef),
        ("name", Arc::new(StringArray::from_iter_values(names))),
    ]);
    write(path, &batch.unwrap(), WriterProperties::builder().set_compression(codec));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&fs::File::open(path).unwrap());
    let (start, length) = footer.unwrap().row_group(0).column(1).byte_range();
    let mut bytes = fs::read(path).unwrap();
    damage(&mut bytes[start as usize..][..length as usize]);
    fs::write(path, bytes).unwrap();
}

/// A dictionary page of 2 GiB and one entry, in the place of the first header.
fn claim_two_gibibytes(pages: &mut [u8]) {
    let header =
        [0x15, 4, 0x15, 0xfe, 0xff, 0xff, 0xff, 0x0f, 0x15, 2, 0x4c, 0x15, 2, 0x15, 0, 0, 0];
    pages[..header.len()].copy_from_slice(&header);
}

pub fn fill_the_end(pages: &mut [u8]) {
    pages.iter_mut().rev().take(40).for_each(|byte| *byte = 0xff);
}

#[tokio::test]
async fn the_error_names_the_file_the_column_and_the_cause() {
    use Compression::*;
    let (pair, dir) = (Pair::new(), tempfile::tempdir().unwrap());
    let not_utf8 = |pages: &mut [u8]| {
        pages[pages.windows(4).position(|bytes| bytes == b"name").unwrap()] = 0xc3;
    };
    type Case = (Compression, fn(&mut [u8]), &'static str);
    let cases: [Case; 8] = [
        (UNCOMPRESSED, |pages| pages[..8].fill(0xff), "header"),
        (UNCOMPRESSED, not_utf8, "not UTF-8"),
        (UNCOMPRESSED, fill_the_end, "not in its dictionary"),
        (SNAPPY, fill_the_end, "cannot be decompressed"),
        (LZ4_RAW, fill_the_end, "cannot be decompressed"),
        (ZSTD(Default::default()), |pages| pages[14..24].fill(0), "is damaged"),
        (SNAPPY, claim_two_gibibytes, "claims 2147483647"),
        (ZSTD(Default::default()), claim_two_gibibytes, "claims 2147483647"),
    ];
    for (number, (codec, damage, cause)) in cases.into_iter().enumerate() {
        let path = dir.path().join(format!("bad{number}.parquet"));
        write_damaged(&path, codec, damage);
        register(&pair, &path).await;
        let error = Run::new(&pair.gpu, ALL_OF_T).await.err().expect(cause).to_string();
        let expected = [&format!("bad{number}.parquet"), "column 'name'", cause];
        assert!(expected.iter().all(|part| error.contains(part)), "{cause}: {error}");
        assert_decoded_on_gpu(&pair.check("SELECT id % 7, count(*) FROM t GROUP BY 1").await);
    }
}

/// DataFusion makes no use of that size, and some writers get it wrong.
#[tokio::test]
async fn a_footer_may_be_wrong_about_the_size_of_the_decompressed_pages() {
    let (pair, dir) = (Pair::new(), tempfile::tempdir().unwrap());
    for size in [0, 1 << 40] {
        let path = dir.path().join(format!("{size}.parquet"));
        write_damaged(&path, Compression::ZSTD(Default::default()), |_| {});
        let footer = ParquetMetaDataReader::new().parse_and_finish(&fs::File::open(&path).unwrap());
        let mut footer = footer.unwrap().into_builder();
        let mut groups = footer.take_row_groups();
        for column in groups[0].columns_mut() {
            *column =
                column.clone().into_builder().set_total_uncompressed_size(size).build().unwrap();
        }
        let file = fs::File::options().append(true).open(&path).unwrap();
        ParquetMetaDataWriter::new(file, &footer.set_row_groups(groups).build()).finish().unwrap();
        register(&pair, &path).await;
        let run = pair.check(ALL_OF_T).await;
        assert_decoded_on_gpu(&run);
        assert!(metric(run.plan.as_ref(), "kernel_launches") < 20);
    }
}

#[tokio::test]
async fn a_file_that_is_cut_off_after_planning_is_named() {
    let (pair, dir) = (Pair::new(), tempfile::tempdir().unwrap());
    let path = dir.path().join("cut.parquet");
    write_damaged(&path, Compression::SNAPPY, |_| {});
    register(&pair, &path).await;
    let plan = pair.gpu.sql(ALL_OF_T).await.unwrap().create_physical_plan().await.unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_len(3000).unwrap();
    let error = datafusion::physical_plan::collect(plan, pair.gpu.task_ctx()).await.unwrap_err();
    assert!(error.to_string().contains("cut.parquet"), "{error}");
}
