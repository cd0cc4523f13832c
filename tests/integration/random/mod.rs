//! Random schemas, data, batches and queries, against stock DataFusion.
//!
//! Case `n` is always the same. `DFCUDA_CASES=100..5000` runs others than the usual few.

mod data;
mod promises;
mod queries;
mod tree_data;
mod trees;

use std::ops::Range;

use datafusion::arrow::datatypes::DataType;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_cuda::{Gpu, GpuCacheExt, GpuKernels, GpuOptions};
use futures::StreamExt;

use crate::support::{Pair, Run, crowd, gpu, kernels, open, tiny_gpu};

/// Compiling takes most of the time, so each schema and query meets several sets of data.
const CASES_PER_QUERY: u64 = 4;

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (x ^ x >> 31) as usize % bound
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

#[derive(Clone)]
enum Memory {
    Ample(Gpu),
    /// Each case has a tiny GPU, which is nearly full.
    Short,
}

impl Memory {
    fn gpu(&self) -> Gpu {
        if let Self::Ample(gpu) = self { gpu.clone() } else { tiny_gpu() }
    }

    fn crowd(&self, gpu: &Gpu) -> impl Send + use<> {
        matches!(self, Self::Short).then(|| crowd(gpu))
    }
}

/// The number of parts spilled. `None` if stock DataFusion cannot answer, or the GPU had nothing
/// to do.
type Outcome = Option<usize>;

async fn check_case(memory: Memory, number: u64) -> Outcome {
    check_query(memory, number, queries::query, kernels()).await
}

async fn check_query(
    memory: Memory,
    number: u64,
    write: fn(&mut Dice, &[DataType], bool) -> String,
    kernels: GpuKernels,
) -> Outcome {
    let dice = &mut Dice((number / CASES_PER_QUERY) << 32);
    let columns = data::columns(dice);
    let partitions = dice.pick(&[1, 1, 1, 2, 2, 16]);
    let sql = write(dice, &columns, partitions == 1);
    let cached: &[&str] = dice.pick(&[&[][..], &[], &[], &[], &[], &["a"], &["b"], &["a", "b"]]);

    let dice = &mut Dice(!number << 32);
    let config = SessionConfig::new()
        .with_target_partitions(partitions)
        .with_batch_size(dice.pick(&[7, 8192]))
        .set_usize(
            "datafusion.optimizer.hash_join_single_partition_threshold",
            dice.pick(&[0, 1 << 20]),
        );
    let (gpu, scale) = (memory.gpu(), if let Memory::Short = memory { 4 } else { 1 });
    let pair = Pair::on(gpu.clone(), config);
    pair.use_kernels(&kernels.to_string()).await;
    for name in ["a", "b"] {
        pair.register(name, data::table(dice, &columns, partitions, scale));
    }
    for name in cached {
        pair.gpu.cache_on_gpu(*name).await.unwrap();
    }
    let _crowd = memory.crowd(&gpu);
    let context = format!("case {number}: {sql}\n{columns:?}, cached: {cached:?}");
    agrees(&pair, &sql, Some(&[]), &context).await
}

async fn agrees(pair: &Pair, sql: &str, sorted_by: Option<&[usize]>, context: &str) -> Outcome {
    let (stock, query) = (pair.stock.clone(), sql.to_owned());
    let Ok(Ok(expected)) = tokio::spawn(async move { Run::new(&stock, &query).await }).await else {
        return None;
    };
    let run = Run::new(&pair.gpu, sql).await.unwrap_or_else(|error| panic!("{context}\n{error}"));
    if let Err(difference) = run.answer(sorted_by).check(&expected.answer(sorted_by)) {
        panic!("{context}\n{difference}\n{}", run.explained());
    }
    let is_on_cpu = leaves_work_on_cpu(run.plan.as_ref());
    assert!(!is_on_cpu || sorted_by.is_none(), "{context}\n{}", run.explained());
    run.has("Gpu").then(|| run.parts_spilled())
}

/// A limit on the CPU may keep the operators below it there.
fn leaves_work_on_cpu(plan: &dyn ExecutionPlan) -> bool {
    let is_limit = plan.fetch().is_some() || plan.name() == "GlobalLimitExec";
    (!is_limit || plan.name().starts_with("Gpu"))
        && (["HashJoinExec", "AggregateExec"].contains(&plan.name())
            || plan.children().iter().any(|child| leaves_work_on_cpu(child.as_ref())))
}

async fn check_cases<F>(memory: Memory, usual: Range<u64>, check_case: fn(Memory, u64) -> F)
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let asked = std::env::var("DFCUDA_CASES").ok().map(|range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    let cores = std::thread::available_parallelism().unwrap().get();
    let cases = futures::stream::iter(asked.unwrap_or(usual));
    let outcomes = cases.map(|number| tokio::spawn(check_case(memory.clone(), number)));
    let outcomes: Vec<_> =
        outcomes.buffer_unordered(CASES_PER_QUERY as usize * cores).collect().await;

    let failed = outcomes.iter().filter(|outcome| outcome.is_err()).count();
    let passed = outcomes.iter().filter(|outcome| matches!(outcome, Ok(Some(_)))).count();
    let spilled = outcomes.iter().filter(|outcome| matches!(outcome, Ok(Some(1..)))).count();
    let cases = outcomes.len();
    println!(
        "{passed} cases ran on the GPU and agreed, {spilled} in parts; {failed} failed, of {cases}"
    );
    assert!(failed == 0 && 4 * passed >= 3 * cases);
    assert!(if let Memory::Short = memory { 4 * spilled >= cases } else { spilled == 0 });
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_agree_with_stock() {
    check_cases(Memory::Ample(gpu()), 0..160, check_case).await;
}

/// Each has many kernels, so few are compiled.
#[tokio::test(flavor = "multi_thread")]
async fn queries_that_sort_agree_with_stock() {
    let one_case = |memory, number| {
        let kernels = if number % 64 == 0 { kernels() } else { GpuKernels::Interpreted };
        check_query(memory, number * CASES_PER_QUERY, queries::sorting_query, kernels)
    };
    check_cases(Memory::Ample(gpu()), 0..200, one_case).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn colliding_hashes_change_no_answer() {
    let gpu = open(GpuOptions::default().with_colliding_hashes());
    check_cases(Memory::Ample(gpu), 160..220, check_case).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn short_memory_changes_no_answer() {
    check_cases(Memory::Short, 0..80, check_case).await;
}

/// With `DFCUDA_CHECK_SM`, this shows that no generated kernel crashes NVRTC.
#[tokio::test(flavor = "multi_thread")]
async fn each_query_compiles() {
    let one_case = |memory, query| check_case(memory, query * CASES_PER_QUERY);
    check_cases(Memory::Ample(gpu()), 0..16, one_case).await;
}
