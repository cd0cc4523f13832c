//! `SUMMARIZE`: a row of statistics for each column, from one pass over the rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::{cast as cast_array, concat};
use arrow::datatypes::DataType::{self, Float64, Int64, Utf8, Utf8View};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::functions_aggregate::expr_fn::{
    approx_distinct, approx_percentile_cont, avg, count, max, min, stddev,
};
use datafusion::prelude::{DataFrame, Expr, cast, col, lit, when};

/// The aggregate of a column of that type, if it has one.
type Statistic = fn(Expr, &DataType) -> Option<Expr>;

const STATISTICS: [(&str, DataType, Statistic); 10] = [
    ("min", Utf8, |column, of| ordered(column, of).map(min)),
    ("max", Utf8, |column, of| ordered(column, of).map(max)),
    ("approx_unique", Int64, |column, of| hashed(column, of).map(approx_distinct)),
    ("avg", Float64, |column, of| number(column, of).map(avg)),
    ("std", Float64, |column, of| number(column, of).map(stddev)),
    ("q25", Float64, |column, of| quantile(column, of, 0.25)),
    ("q50", Float64, |column, of| quantile(column, of, 0.5)),
    ("q75", Float64, |column, of| quantile(column, of, 0.75)),
    ("count", Int64, |_, _| Some(count(lit(1)))),
    ("null_percentage", Float64, |column, _| {
        when(column.is_null(), lit(100.0)).otherwise(lit(0.0)).ok().map(avg)
    }),
];

fn ordered(column: Expr, of: &DataType) -> Option<Expr> {
    match of {
        // With a cast, figures that had to be read as text may be ordered as text.
        Utf8 => Some(cast(column, Utf8View)),
        _ => (of.is_string() || of.is_primitive() || *of == DataType::Boolean).then_some(column),
    }
}

fn hashed(column: Expr, of: &DataType) -> Option<Expr> {
    if of.is_floating() { Some(cast(column, Utf8)) } else { ordered(column, of) }
}

fn number(column: Expr, of: &DataType) -> Option<Expr> {
    of.is_numeric().then(|| cast(column, Float64))
}

fn quantile(column: Expr, of: &DataType, fraction: f64) -> Option<Expr> {
    Some(approx_percentile_cont(number(column, of)?.sort(true, false), lit(fraction), None))
}

pub async fn summarize(rows: DataFrame) -> Result<RecordBatch> {
    let schema = rows.schema().clone();
    let (mut columns, mut aggregates, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for (at, (column, field)) in schema.columns().into_iter().zip(schema.fields()).enumerate() {
        let (column, of) = match field.data_type() {
            DataType::Dictionary(_, of) => (cast(Expr::Column(column), of.as_ref().clone()), &**of),
            of => (Expr::Column(column), of),
        };
        let name = format!("column_{at}");
        columns.push(column.alias(&name));
        places.push(STATISTICS.map(|(.., statistic)| {
            let place = aggregates.len();
            aggregates.push(statistic(col(&name), of)?.alias(format!("statistic_{place}")));
            Some(place)
        }));
    }
    let batches = rows.select(columns)?.aggregate(Vec::new(), aggregates)?.collect().await?;
    let Some(values) = batches.iter().find(|batch| batch.num_rows() == 1) else {
        return internal_err!("an aggregate without groups gave no row");
    };

    let fields = schema.fields().iter();
    let names = StringArray::from_iter_values(fields.clone().map(|field| field.name()));
    let types = StringArray::from_iter_values(fields.map(|field| field.data_type().to_string()));
    let mut summary: Vec<(_, ArrayRef)> =
        vec![("column_name", Arc::new(names)), ("column_type", Arc::new(types))];
    for (at, (name, data_type, _)) in STATISTICS.iter().enumerate() {
        let cell = |of_column: &[Option<usize>; _]| match of_column[at] {
            Some(place) => Ok(cast_array(values.column(place), data_type)?),
            None => ScalarValue::try_new_null(data_type)?.to_array(),
        };
        let cells = places.iter().map(cell).collect::<Result<Vec<_>>>()?;
        summary.push((name, concat(&Vec::from_iter(cells.iter().map(AsRef::as_ref)))?));
    }
    Ok(RecordBatch::try_from_iter(summary)?)
}
