//! Scalar functions against stock DataFusion, bit for bit, over the edges of their domains.

mod dictionaries;
mod new_strings;
mod numbers;
mod patterns;
mod strings;
mod text_casts;
mod time;
mod zones;

use datafusion_cuda::GpuCacheExt;

use crate::expressions::{check, select};
use crate::support::Pair;

/// Each form, with each of the values in place of `#`.
fn each(forms: &[&str], values: &[&str]) -> Vec<String> {
    forms.iter().flat_map(|form| values.iter().map(|value| form.replace('#', value))).collect()
}

async fn check_all(pair: &Pair, groups: &[Vec<String>]) {
    check(pair, &Vec::from_iter(groups.iter().flatten().map(String::as_str))).await;
}

/// For the many cases that would each cost a compilation.
async fn interpreted(pair: Pair) -> Pair {
    pair.gpu.sql("SET gpu.kernels = 'interpreted'").await.unwrap();
    pair
}

/// Replaces the table by one with more columns.
async fn extended(pair: Pair, columns: &str) -> Pair {
    let create = format!("CREATE TABLE wider AS SELECT *, {columns} FROM t");
    for ctx in [&pair.stock, &pair.gpu] {
        for sql in [&create, "DROP TABLE t", "CREATE TABLE t AS SELECT * FROM wider"] {
            ctx.sql(sql).await.unwrap().collect().await.unwrap();
        }
    }
    pair
}

/// Over a cached table, a group's key is packed into the range that its function promises.
async fn check_ranges(pair: Pair, keys: &[&str]) {
    let pair = interpreted(pair).await;
    pair.gpu.cache_on_gpu("t").await.unwrap();
    for key in keys {
        let run = pair.check(&format!("SELECT {key}, count(*) FROM t GROUP BY 1")).await;
        assert!(!run.explained().contains("__cpu_"), "{}", run.explained());
    }
}

async fn check_on_cpu(pair: Pair, exprs: &[&str]) {
    let pair = interpreted(pair).await;
    for expr in exprs {
        assert!(pair.check(&select(&[expr])).await.has("ProjectionExec"), "{expr}");
    }
}
