//! Seeded tables of every supported type, with NULLs and extreme values.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub const STRINGS: [&str; 14] = [
    "",
    "a",
    "ab",
    "a%b",
    "a_b",
    "a\\b",
    "ab\\",
    "é",
    "naïve 🦀 crab",
    "line\nbreak",
    "twelve bytes",
    "thirteen byte",
    "same ends, with this middle, same ends",
    "same ends, with that middle, same ends",
];

struct Draw {
    rng: TestRng,
    rows: usize,
}

impl Draw {
    /// One row in eight is NULL.
    fn column<T: Copy, A: FromIterator<Option<T>> + Array + 'static>(
        &mut self,
        values: &[T],
    ) -> ArrayRef {
        let mut below = |bound: usize| self.rng.next_u32() as usize % bound;
        Arc::new(
            (0..self.rows)
                .map(|_| (below(8) > 0).then(|| values[below(values.len())]))
                .collect::<A>(),
        )
    }

    fn decimals(&mut self, values: &[i128], precision: u8, scale: i8) -> ArrayRef {
        let column = self.column::<_, Decimal128Array>(values);
        let column: &Decimal128Array = column.as_primitive();
        Arc::new(column.clone().with_precision_and_scale(precision, scale).unwrap())
    }
}

/// `id` numbers the rows, and `k` is one of `keys` values.
pub fn mixed(seed: u8, rows: usize, keys: i64) -> RecordBatch {
    let mut draw = Draw { rng: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), rows };
    let (infinity, big) = (f64::INFINITY, 10i128.pow(37));
    let floats = [0.0, -0.0, 1.5, -2.5, 1e-310, 1e300, infinity, -infinity, f64::NAN, -f64::NAN];
    let days = [0, -1, 59, 11016, 11017, -25509, 19782, -719528, -719529, 2932896, 10591, 10592];
    let to = |column: ArrayRef, ty| cast(&column, &ty).unwrap();
    let columns = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64)) as ArrayRef),
        ("k", draw.column::<_, Int64Array>(&Vec::from_iter(-1..keys - 1))),
        ("small", draw.column::<_, Int32Array>(&[-7, -2, -1, 1, 2, 3, 5, 100])),
        ("flag", draw.column::<_, BooleanArray>(&[true, false])),
        ("i8", draw.column::<_, Int8Array>(&[i8::MIN, -1, 0, 1, i8::MAX])),
        ("i16", draw.column::<_, Int16Array>(&[i16::MIN, -1, 0, 300, i16::MAX])),
        ("i32", draw.column::<_, Int32Array>(&[i32::MIN, -1, 0, 16_777_217, i32::MAX])),
        ("i64", draw.column::<_, Int64Array>(&[i64::MIN, -1, 0, (1 << 53) + 1, i64::MAX])),
        ("u8", draw.column::<_, UInt8Array>(&[0, 1, 128, u8::MAX])),
        ("u16", draw.column::<_, UInt16Array>(&[0, 1, u16::MAX - 1, u16::MAX])),
        ("u32", draw.column::<_, UInt32Array>(&[0, 1, u32::MAX - 1, u32::MAX])),
        ("u64", draw.column::<_, UInt64Array>(&[0, 1, 1 << 63, u64::MAX])),
        ("f32", draw.column::<_, Float32Array>(&floats.map(|float| float as f32))),
        ("f64", draw.column::<_, Float64Array>(&floats)),
        ("plain", draw.column::<_, Float64Array>(&[0.125, 0.5, 2.5, 0.1, 12345.678, 99.995])),
        ("price", draw.decimals(&[-99_999, -150, -5, 1, 5, 149, 250, 999_999_999_999_999], 15, 2)),
        ("rate", draw.decimals(&[-12_345, 1, 5000, 30_000, 999_999], 6, 4)),
        ("huge", draw.decimals(&[-big, -(1 << 64), -1, 0, (1 << 64) - 1, 1 << 64, big + 1], 38, 3)),
        ("day", draw.column::<_, Date32Array>(&days)),
        (
            "moment",
            to(
                draw.column::<_, Int64Array>(&[-1, 0, 1 << 50]),
                DataType::Timestamp(TimeUnit::Microsecond, Some("+02:00".into())),
            ),
        ),
        ("text", draw.column::<_, StringArray>(&STRINGS)),
        ("large", draw.column::<_, LargeStringArray>(&STRINGS)),
        ("viewed", draw.column::<_, StringViewArray>(&STRINGS)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .unwrap()
}

/// Two partitions of slices at odd offsets, with an empty batch among them.
pub fn scattered(batch: &RecordBatch) -> Vec<Vec<RecordBatch>> {
    let rows = batch.num_rows();
    let cuts = [0, rows / 7, rows / 7, rows / 2 + 1, rows];
    let slices: Vec<_> = cuts.windows(2).map(|cut| batch.slice(cut[0], cut[1] - cut[0])).collect();
    slices.chunks(2).map(<[_]>::to_vec).collect()
}
