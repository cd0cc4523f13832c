//! Random tables. Each has a small integer `n`, then `c0`, `c1` and so on of random types.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{
    Field, Int32Type, IntervalMonthDayNano, IntervalUnit, TimeUnit,
};

use super::Dice;

fn dictionary(keys: DataType, values: DataType) -> DataType {
    Dictionary(keys.into(), values.into())
}

pub fn columns(dice: &mut Dice) -> Vec<DataType> {
    #[rustfmt::skip]
    let types = [
        Boolean, Int8, Int16, Int32, Int64, Int64, UInt8, UInt16, UInt32, UInt64,
        Float16, Float32, Float64, Float64,
        Decimal32(7, 2), Decimal64(15, 3), Decimal128(15, 2), Decimal128(30, 4), Decimal256(50, 2),
        Date32, Date64, Time32(TimeUnit::Second), Time64(TimeUnit::Nanosecond),
        Timestamp(TimeUnit::Second, None), Timestamp(TimeUnit::Nanosecond, None),
        Timestamp(TimeUnit::Microsecond, Some("+02:00".into())),
        Duration(TimeUnit::Millisecond), Interval(IntervalUnit::MonthDayNano),
        Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView, FixedSizeBinary(2),
        dictionary(Int32, Utf8), dictionary(UInt16, LargeUtf8), dictionary(Int16, Int64),
        DataType::new_list(Int32, true),
        Struct(vec![Field::new("x", Int32, true), Field::new("y", Utf8, true)].into()),
    ];
    (0..3).map(|_| dice.pick(&types)).collect()
}

/// Every value that a column of this type may have, the extremes among them.
fn pool(data_type: &DataType) -> ArrayRef {
    let extremes =
        [7, 8, 15, 16, 31, 32, 63, 64].into_iter().flat_map(|bits| [(1 << bits) - 1, -(1 << bits)]);
    let integers =
        || Vec::<i128>::from_iter((-3..9).chain([86_399, -86_401]).chain(extremes.clone()));
    let whole = |to: &DataType| {
        let wide = Decimal128Array::from(integers()).with_precision_and_scale(38, 0).unwrap();
        cast(&wide, to).unwrap()
    };
    let strings = || {
        let long = "a string that is too long to fit in a view";
        StringArray::from(vec![
            "",
            "a",
            "A",
            "ab",
            "b",
            "é",
            "日本",
            "%",
            "'\\",
            "a\0",
            long,
            &long[..41],
        ])
    };
    match data_type {
        Boolean => Arc::new(BooleanArray::from(vec![false, true])),
        Float16 | Float32 | Float64 => {
            let special = [
                0.0,
                -0.0,
                f64::NAN,
                -f64::NAN,
                f64::INFINITY,
                f64::NEG_INFINITY,
                f64::MAX,
                5e-324,
            ];
            let floats =
                Float64Array::from_iter_values(special.into_iter().chain([0.1, -2.5, 1.0, 1000.0]));
            cast(&floats, data_type).unwrap()
        }
        &(Decimal32(precision, _)
        | Decimal64(precision, _)
        | Decimal128(precision, _)
        | Decimal256(precision, _)) => {
            let most = 10i128.pow(precision.min(38).into()) - 1;
            let digits = Decimal128Array::from_iter_values((-3..9).chain([
                100,
                12_345,
                most,
                -most,
                most / 7,
            ]));
            let scale = match *data_type {
                Decimal32(_, scale)
                | Decimal64(_, scale)
                | Decimal128(_, scale)
                | Decimal256(_, scale) => scale,
                _ => unreachable!(),
            };
            cast(&digits.with_precision_and_scale(38, scale).unwrap(), data_type).unwrap()
        }
        Date32 | Time32(_) | Time64(_) | Date64 | Timestamp(..) => {
            let unit = if data_type.primitive_width() == Some(4) { 1 } else { 1_000_003 };
            let is_time = matches!(data_type, Time32(_) | Time64(_));
            let moments = [0, 1, 59, 60, 365, 11_016, 86_399, -1, -366, -25_567]
                .into_iter()
                .filter(|&n| n >= 0 || !is_time);
            let moments = Int64Array::from_iter_values(moments.map(|n| n * unit));
            cast(&cast(&moments, if unit == 1 { &Int32 } else { &Int64 }).unwrap(), data_type)
                .unwrap()
        }
        Duration(_) => {
            cast(&whole(&Int32), &Int64).and_then(|ticks| cast(&ticks, data_type)).unwrap()
        }
        Interval(_) => {
            let interval = |n: i32| IntervalMonthDayNano::new(n % 2, n % 3 - 1, i64::from(n) - 4);
            Arc::new(IntervalMonthDayNanoArray::from_iter_values((0..9).map(interval)))
        }
        Utf8 | LargeUtf8 | Utf8View => cast(&strings(), data_type).unwrap(),
        Binary | LargeBinary | BinaryView => cast(
            &BinaryArray::from_vec(vec![b"", b"\0", b"\xff\xfe", b"a", &[0x80; 30], &[0x80; 31]]),
            data_type,
        )
        .unwrap(),
        FixedSizeBinary(_) => Arc::new(
            FixedSizeBinaryArray::try_from_iter([[0, 0], [0, 255], [255, 0]].iter()).unwrap(),
        ),
        Dictionary(_, values) => pool(values),
        List(_) => {
            let lists =
                [vec![], vec![None], vec![Some(1)], vec![Some(1), None], vec![Some(1), Some(-2)]];
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists.map(Some)))
        }
        Struct(fields) => {
            let members = vec![whole(&Int32).slice(12, 12), Arc::new(strings()) as _];
            Arc::new(StructArray::new(fields.clone(), members, None))
        }
        _ => whole(data_type),
    }
}

/// How one column's values are spread.
#[derive(Clone, Copy)]
struct Spread {
    nulls_in_ten: usize,
    is_skewed: bool,
}

fn column(dice: &mut Dice, data_type: &DataType, spread: Spread, rows: usize) -> ArrayRef {
    let (pool, skipped) = (pool(data_type), dice.pick(&[0, 0, 3, 9]));
    let mut draw = |_| {
        let index = if spread.is_skewed && !dice.one_in(5) { 1 } else { dice.below(pool.len()) };
        (dice.below(10) >= spread.nulls_in_ten).then_some(index as u32)
    };
    let indices: UInt32Array = (0..skipped + rows).map(&mut draw).collect();
    // Each batch gets a dictionary of its own here.
    cast(&take(&pool, &indices, None).unwrap(), data_type).unwrap().slice(skipped, rows)
}

/// Partitions of batches, some of them empty and some slices.
pub fn table(
    dice: &mut Dice,
    columns: &[DataType],
    most_partitions: usize,
    scale: usize,
) -> Vec<Vec<RecordBatch>> {
    let spread =
        |_| Spread { nulls_in_ten: dice.pick(&[0, 0, 1, 1, 5, 10]), is_skewed: dice.one_in(4) };
    let spreads: Vec<_> = columns.iter().map(spread).collect();
    let most_rows = scale * dice.pick(&[1, 4, 30, 30, 30, 90]);
    let batch = |dice: &mut Dice| {
        let rows = dice.below(most_rows);
        let small: Int32Array =
            (0..rows).map(|_| Some(dice.below(12) as i32 - 3).filter(|&n| n < 8)).collect();
        let others = columns.iter().zip(&spreads).enumerate();
        let others = others
            .map(|(at, (ty, &spread))| (format!("c{at}"), column(dice, ty, spread, rows), true));
        let small = ("n".to_owned(), Arc::new(small) as _, true);
        RecordBatch::try_from_iter_with_nullable([small].into_iter().chain(others)).unwrap()
    };
    (0..=dice.below(most_partitions))
        .map(|_| (0..=dice.below(3)).map(|_| batch(dice)).collect())
        .collect()
}
