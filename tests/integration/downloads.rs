use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType::{self, *};

use crate::support::{Pair, Run, config, many_rows, metric};
use crate::tables::STRINGS;

const STRING_TYPES: [DataType; 6] = [Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView];

/// `id` numbers the rows. `c0`, `c1` and so on have the values in each of the types.
async fn pair(values: ArrayRef, types: &[DataType]) -> Pair {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..values.len() as i64));
    let typed =
        types.iter().enumerate().map(|(at, ty)| (format!("c{at}"), cast(&values, ty).unwrap()));
    let rows = RecordBatch::try_from_iter(typed.chain([("id".into(), ids)])).unwrap();
    let config = config().with_batch_size(500);
    Pair::with_config(config).with_twin_tables(&rows).await
}

fn strings(rows: usize, string: impl Fn(usize) -> String) -> ArrayRef {
    Arc::new(StringArray::from_iter((0..rows).map(|row| (row % 11 > 0).then(|| string(row)))))
}

/// All the rows of a table, and some NULLs from an outer join.
async fn download(pair: &Pair, table: &str) -> Run {
    let sql = format!("SELECT t.* FROM {table} t RIGHT JOIN {table} u ON t.id = u.id + 3");
    let run = pair.check(&sql).await;
    let mut arrays = run.batches.iter().flat_map(RecordBatch::columns);
    arrays.try_for_each(|array| array.to_data().validate_full()).unwrap();
    run
}

fn bytes_per_row(run: &Run) -> usize {
    metric(run.plan.as_ref(), "bytes_downloaded") / run.rows()
}

#[tokio::test]
async fn a_cached_dictionary_comes_as_codes() {
    // Fewer entries than a batch has rows, and more.
    for entries in [STRINGS.len(), 3000] {
        let entry = |at: usize| {
            STRINGS[at % STRINGS.len()].repeat(1 + at / STRINGS.len() % 3) + &"0".repeat(at / 42)
        };
        let pair = pair(strings(many_rows(), |row| entry(row % entries)), &STRING_TYPES).await;
        let run = download(&pair, "cached").await;
        assert!(bytes_per_row(&run) <= 3 * STRING_TYPES.len() + 5, "{}", bytes_per_row(&run));
        pair.check("SELECT c0, c2, c5, count(*) FROM cached GROUP BY ALL").await;
    }
}

#[tokio::test]
async fn other_strings_come_end_to_end() {
    let accented = |row: usize| STRINGS[row % STRINGS.len()].to_owned();
    let ascii = |row: usize| row.to_string().repeat(20)[..row % 19].to_owned();
    let one_long = |row| if row == 1000 { "long".repeat(5000) } else { String::new() };
    for string in [accented, ascii, one_long] {
        let pair = pair(strings(many_rows(), string), &STRING_TYPES).await;
        let run = download(&pair, "host").await;
        assert!(bytes_per_row(&run) <= 20 * STRING_TYPES.len() + 9, "{}", bytes_per_row(&run));
    }
}

#[tokio::test]
async fn a_batch_keeps_no_large_dictionary_alive() {
    let entry =
        |row| if row == 1 { "long".repeat(1 << 18) } else { format!("a short one, {}", row % 5) };
    let run = download(&pair(strings(many_rows(), entry), &[Utf8View]).await, "cached").await;
    let sizes = run.batches.iter().map(RecordBatch::get_array_memory_size);
    assert_eq!(sizes.filter(|&size| size > 1 << 20).count(), 0, "the row with it has no match");
}

#[tokio::test]
async fn cached_integers_come_as_narrow_as_their_range_allows() {
    for (bits, beyond, bytes) in
        [(8, 0, 1), (8, 1, 2), (16, 0, 2), (16, 1, 4), (32, 0, 4), (32, 1, 8)]
    {
        let half = 1i64 << (bits - 1);
        let values = [Some(-half), None, Some(half - 1 + beyond), Some(-1)].repeat(300);
        let types = [Int32, Int64, Decimal128(30, 0), Date64];
        let run = download(&pair(Arc::new(Int64Array::from(values)), &types).await, "cached").await;
        assert!(bytes_per_row(&run) <= types.len() * (bytes + 1) + 3, "{}", bytes_per_row(&run));
    }
    let tiny = Arc::new(Int64Array::from(vec![-128, 127, -1, 0, -128, 127]));
    download(&pair(tiny, &[Int8, Int16, UInt8, Float32]).await, "cached").await;
}

#[tokio::test]
async fn batches_that_all_cores_make_stay_in_order() {
    let values = strings(many_rows(), |row| format!("a long string, {}", row % 7));
    let pair = pair(values, &[Utf8, Utf8View]).await;
    for table in ["cached", "host"] {
        let sql = format!(
            "SELECT t.id, t.c0, u.c1 FROM {table} t JOIN {table} u USING (id) ORDER BY 1 DESC"
        );
        assert!(pair.compare(&sql, Some(&[0])).await.has("GpuSortExec"));
    }
}
