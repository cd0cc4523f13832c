//! Every type, encoding, codec, page size and pattern of NULLs.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::{cast, nullif};
use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit, i256};
use datafusion::parquet::arrow::ArrowSchemaConverter;
use datafusion::parquet::basic::{Compression, Encoding, Type as Physical};
use datafusion::parquet::data_type::{ByteArray, ByteArrayType, Int64Type, Int96, Int96Type};
use datafusion::parquet::file::properties::{
    WriterProperties, WriterPropertiesBuilder, WriterVersion,
};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;

use super::{ALL_OF_T, assert_decoded_on_gpu, decoded, register, write};
use crate::random::Dice;
use crate::support::{DEVICE, Pair, Run, config, tiny_gpu};

fn types() -> Vec<DataType> {
    use DataType::*;
    let mut types = vec![Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
    types.extend([Float32, Float64, Date32, Date64, Duration(TimeUnit::Microsecond)]);
    types.extend([Time32(TimeUnit::Millisecond), Time64(TimeUnit::Nanosecond)]);
    types.push(Timestamp(TimeUnit::Microsecond, Some("UTC".into())));
    types.extend([Decimal128(9, 2), Decimal128(18, 0), Decimal128(20, 3), Decimal128(38, 0)]);
    types.extend([Utf8, LargeUtf8, Binary, Dictionary(Int32.into(), Utf8.into())]);
    types.extend([Float16, Decimal256(76, 0), Decimal256(45, 5), FixedSizeBinary(5)]);
    types.extend([Interval(IntervalUnit::YearMonth), Interval(IntervalUnit::DayTime)]);
    types
}

/// Numbers of any size, with repeats and runs.
fn numbers(dice: &mut Dice, rows: usize) -> Vec<i64> {
    let (bits, run) = (dice.pick(&[0, 1, 3, 9, 17, 31, 64]), dice.pick(&[1, 1, 1, 12, 700]));
    let (is_ascending, mut last) = (dice.one_in(4), 0i64);
    let next = |row: usize| {
        if row.is_multiple_of(run) {
            let step = (dice.below(usize::MAX) as i64).checked_shr(64 - bits).unwrap_or(0);
            last = if is_ascending { last.wrapping_add(step.wrapping_abs()) } else { step };
        }
        last
    };
    (0..rows).map(next).collect()
}

fn column(dice: &mut Dice, data_type: &DataType, rows: usize) -> ArrayRef {
    let numbers = numbers(dice, rows).into_iter();
    let array: ArrayRef = match *data_type {
        DataType::Boolean => Arc::new(BooleanArray::from_iter(numbers.map(|x| Some(x & 1 == 1)))),
        DataType::Decimal128(precision, _) => {
            let wide = numbers.map(|x| i128::from(x) * i128::from(x | 1).abs());
            let values = wide.map(|x| x % 10i128.pow(precision.into()));
            Arc::new(Decimal128Array::from_iter_values(values).with_data_type(data_type.clone()))
        }
        DataType::Decimal256(..) => {
            let values = numbers.map(|x| i256::from(x) * i256::from(x | 1).wrapping_abs());
            Arc::new(Decimal256Array::from_iter_values(values).with_data_type(data_type.clone()))
        }
        _ if data_type.is_primitive() || *data_type == DataType::FixedSizeBinary(5) => {
            let width = data_type.primitive_width().unwrap_or(5);
            let bytes =
                Vec::from_iter(numbers.flat_map(|x| x.to_le_bytes().into_iter().take(width)));
            let data = ArrayData::builder(data_type.clone()).len(rows).add_buffer(bytes.into());
            make_array(data.align_buffers(true).build().unwrap())
        }
        _ => {
            let repeats = dice.pick(&[1, 1, 3, 12]);
            let text = |x: i64| match x.unsigned_abs() % 997 {
                0 => String::new(),
                5 => "long é ".repeat(900),
                odd => format!(
                    "{}{x}",
                    ["", "naïve ", "日本語 ", "😀 "][odd as usize % 4].repeat(repeats)
                ),
            };
            let text = numbers
                .enumerate()
                .map(|(row, x)| text(if row > 50 && x % 997 == 5 { 6 } else { x }));
            cast(&StringArray::from_iter_values(text), data_type).unwrap()
        }
    };
    let (odds, run, mut is_null) = (dice.pick(&[1, 2, 50]), dice.pick(&[1, 1, 90]), false);
    let nulls = (0..rows).map(|row| {
        is_null = if row % run == 0 { dice.one_in(odds) } else { is_null };
        Some(is_null)
    });
    let nulls = BooleanArray::from_iter(nulls);
    if dice.one_in(2) { array } else { nullif(&array, &nulls).unwrap() }
}

fn properties(dice: &mut Dice, batch: &RecordBatch) -> WriterPropertiesBuilder {
    use Compression::*;
    use Encoding::*;
    let page_rows = dice.pick(&[33, 500, 1 << 20]);
    let mut properties = WriterProperties::builder()
        .set_writer_version(dice.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_max_row_group_row_count(Some(dice.pick(&[batch.num_rows() / 3 + 1, 1 << 20])))
        .set_write_batch_size(page_rows.min(200))
        .set_data_page_row_count_limit(page_rows)
        .set_dictionary_page_size_limit(dice.pick(&[600, 1 << 20]))
        .set_write_page_header_statistics(dice.one_in(2));
    let others =
        [ZSTD(Default::default()), GZIP(Default::default()), BROTLI(Default::default()), LZ4];
    for column in ArrowSchemaConverter::new().convert(&batch.schema()).unwrap().columns() {
        let encodings: &[_] = match column.physical_type() {
            Physical::BOOLEAN => &[PLAIN, RLE],
            Physical::INT32 | Physical::INT64 => &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
            Physical::BYTE_ARRAY => &[PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
            Physical::FIXED_LEN_BYTE_ARRAY => &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
            _ => &[PLAIN, BYTE_STREAM_SPLIT],
        };
        let codecs = [UNCOMPRESSED, SNAPPY, SNAPPY, LZ4_RAW, LZ4_RAW, dice.pick(&others)];
        properties = properties
            .set_column_encoding(column.path().clone(), dice.pick(encodings))
            .set_column_dictionary_enabled(column.path().clone(), dice.one_in(2))
            .set_column_compression(column.path().clone(), dice.pick(&codecs));
    }
    properties
}

#[tokio::test(flavor = "multi_thread")]
async fn random_files_read_back_as_datafusion_reads_them() {
    let cases = std::env::var("DFCUDA_CASES").unwrap_or("0..16".into());
    let [first, end] =
        <[&str; 2]>::from(cases.split_once("..").unwrap()).map(|n| n.parse().unwrap());
    let (ample, short) = (Pair::new(), Pair::on(tiny_gpu(), config()));
    let dir = tempfile::tempdir().unwrap();
    for case in first..end {
        println!("case {case}");
        let dice = &mut Dice(case);
        // Chunks of a few dozen rows begin and end within pages.
        let (pair, most) = match case % 4 {
            0 => (&short, 300),
            _ => (&ample, if *DEVICE == "cuda" { 20_000 } else { 2500 }),
        };
        let rows = 1 + dice.below(most);
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
        let columns = types().into_iter().enumerate().map(|(at, data_type)| {
            let array = column(dice, &data_type, rows);
            let is_nullable = array.logical_null_count() > 0 || dice.one_in(2);
            (format!("c{at}"), array, is_nullable)
        });
        let columns = [("id".into(), ids, false)].into_iter().chain(columns);
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let path = dir.path().join(format!("{case}.parquet"));
        write(&path, &batch, properties(dice, &batch));
        register(pair, &path).await;
        let run = pair.check(ALL_OF_T).await;
        // The CPU has floats that their statistics call constant, and pages too large for the budget.
        let [on_gpu, on_cpu] = decoded(&run);
        assert!(run.rows() == rows && on_gpu > 2 * on_cpu, "{on_gpu} and {on_cpu}");
    }
}

#[tokio::test]
async fn long_matches_literals_and_pages_decompress() {
    let (pair, dir, dice) = (Pair::new(), tempfile::tempdir().unwrap(), &mut Dice(1));
    let noise = Vec::from_iter((0..70_000).map(|_| dice.below(256) as u8));
    let values = [noise.clone(), vec![0; 200_000], b"abc".repeat(5000), noise[..3000].repeat(9)];
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..4)) as ArrayRef),
        ("bytes", Arc::new(BinaryArray::from_iter_values(values))),
    ]);
    for codec in [Compression::SNAPPY, Compression::LZ4_RAW] {
        let path = dir.path().join(format!("{codec}.parquet"));
        write(&path, batch.as_ref().unwrap(), WriterProperties::builder().set_compression(codec));
        register(&pair, &path).await;
        assert_decoded_on_gpu(&pair.check(ALL_OF_T).await);
    }
}

#[tokio::test]
async fn int96_timestamps_and_byte_array_decimals_are_read() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("spark.parquet");
    let schema =
        "message m { required int64 id; optional int96 at; optional binary d (DECIMAL(38, 2)); }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer =
        SerializedFileWriter::new(File::create(&path).unwrap(), schema, Default::default())
            .unwrap();
    let (mut group, levels) = (writer.next_row_group().unwrap(), Some(&[1, 0, 1, 1, 1][..]));
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(&[0, 1, 2, 3, 4], None, None).unwrap();
    column.close().unwrap();
    // The last is too late for nanoseconds, and wraps.
    let times =
        [[0, 0, 2_440_588], [123_456_789, 20_000, 2_460_000], [7, 0, 2_400_000], [1, 1, 5_373_484]];
    let times = times.map(|words| Int96::from(words.to_vec()));
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&times, levels, None).unwrap();
    column.close().unwrap();
    let decimals = [vec![1], vec![0xff, 0x01], vec![0x12; 16], vec![0x80; 9]].map(ByteArray::from);
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&decimals, levels, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();

    for unit in [None, Some("s"), Some("ms"), Some("us")] {
        let mut config = config();
        config.options_mut().execution.parquet.coerce_int96 = unit.map(Into::into);
        let pair = Pair::with_config(config);
        register(&pair, &path).await;
        assert_decoded_on_gpu(&pair.check(ALL_OF_T).await);
    }
}

/// `DFCUDA_PARQUET_DIR` names a folder of other writers' files.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a folder of files"]
async fn each_file_in_a_folder_gives_datafusions_rows_or_its_refusal() {
    let entries = fs::read_dir(std::env::var("DFCUDA_PARQUET_DIR").unwrap()).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "parquet"));
    paths.sort();
    let mut on_gpu = 0;
    for path in paths {
        let (pair, name) = (Pair::new(), path.to_str().unwrap());
        if pair.stock.register_parquet("t", name, Default::default()).await.is_err() {
            println!("{name}: DataFusion cannot open it");
            continue;
        }
        register(&pair, &path).await;
        let sql = "SELECT *, count(*) FROM t GROUP BY ALL";
        if let Err(error) = Run::new(&pair.stock, sql).await {
            assert!(
                Run::new(&pair.gpu, sql).await.is_err(),
                "{name}: only DataFusion says {error}"
            );
            println!("{name}: both refuse it");
            continue;
        }
        let run = pair.compare(sql, Some(&[])).await;
        let chunks = run.has("GpuParquetScanExec").then(|| decoded(&run));
        println!("{name}: {} rows; column chunks on the GPU and the CPU: {chunks:?}", run.rows());
        on_gpu += chunks.map_or(0, |[on_gpu, _]| on_gpu);
    }
    assert!(on_gpu > 0);
}
