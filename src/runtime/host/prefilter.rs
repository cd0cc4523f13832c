//! Drops rows of a CPU plan before they are uploaded, where that spares reading most of their bytes.
//!
//! Its tests are terms of the filter above the input, and the keys of joins further up. The device
//! applies those again, so each chunk is free to use only the tests that pay on a sample of its rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, InListExpr};
use datafusion::physical_plan::metrics::Count;

use super::key_set::KeySet;

const SAMPLE_ROWS: usize = 512;

// Costs are for one value, in the bytes that a core would read and narrow in that time.
const STRING_COST: usize = 32;
const LOOKUP_COST: usize = 4;
const IN_LIST_COST: usize = 16;
const CACHE_MISS_COST: usize = 48;
/// It filters only if it expects to take at most this fraction of the time.
const MAX_COST_RATIO: f64 = 0.75;

pub struct Prefilter {
    schema: Arc<Schema>,
    tests: Vec<Test>,
    rows_dropped: Count,
}

struct Test {
    kind: Kind,
    cost: usize,
}

enum Kind {
    Term(PhysicalExprRef),
    Keys { column: usize, keys: Arc<KeySet> },
}

impl Prefilter {
    /// No row that is dropped for one of the `terms` may matter, or be able to fail the query.
    pub fn new(schema: Arc<Schema>, terms: &[PhysicalExprRef], rows_dropped: Count) -> Self {
        let test = |term: &PhysicalExprRef| {
            Some(Test { cost: term_cost(term, &schema)?, kind: Kind::Term(Arc::clone(term)) })
        };
        Self { tests: terms.iter().filter_map(test).collect(), schema, rows_dropped }
    }

    pub fn add_keys(&mut self, column: usize, keys: Arc<KeySet>) {
        let lookup = if keys.misses_cache() { CACHE_MISS_COST } else { LOOKUP_COST };
        let cost = read_cost(self.schema.field(column).data_type()) + lookup;
        self.tests.push(Test { kind: Kind::Keys { column, keys }, cost });
    }

    /// Of one chunk's batches. None of those that it returns is empty.
    pub fn apply(&self, batches: Vec<RecordBatch>) -> Vec<RecordBatch> {
        let tests = self.choose(&batches[0].slice(0, batches[0].num_rows().min(SAMPLE_ROWS)));
        let filter = |batch: RecordBatch| {
            let passes = tests.iter().filter_map(|test| test.passes(&batch));
            // The sample need not be like the rest.
            let passes = passes.reduce(|a, b| &a & &b).filter(|it| self.cost_ratio(0, it) < 1.0);
            let passes = passes.map(|passes| BooleanArray::new(passes, None));
            let kept = passes.and_then(|passes| filter_record_batch(&batch, &passes).ok());
            self.rows_dropped.add(kept.as_ref().map_or(0, |it| batch.num_rows() - it.num_rows()));
            Some(kept.unwrap_or(batch)).filter(|kept| kept.num_rows() > 0)
        };
        batches.into_iter().filter_map(filter).collect()
    }

    /// Greedily: it adds the test that saves the most, for as long as one saves anything.
    fn choose(&self, sample: &RecordBatch) -> Vec<&Test> {
        let tried = self.tests.iter().filter_map(|test| Some((test, test.passes(sample)?)));
        let mut others = Vec::from_iter(tried);
        let (mut chosen, mut spent) = (Vec::new(), 0);
        let mut kept = BooleanBuffer::new_set(sample.num_rows());
        loop {
            let with =
                |(test, passes): &(&Test, _)| self.cost_ratio(spent + test.cost, &(&kept & passes));
            let best = others.iter().map(with).zip(0..).min_by(|a, b| a.0.total_cmp(&b.0));
            let ratio = self.cost_ratio(spent, &kept);
            let Some((_, at)) = best.filter(|&(lower, _)| lower < ratio) else {
                return if ratio <= MAX_COST_RATIO { chosen } else { Vec::new() };
            };
            let (test, passes) = others.swap_remove(at);
            (spent, kept) = (spent + test.cost, &kept & &passes);
            chosen.push(test);
        }
    }

    /// The time to test all rows and upload those that are `kept`, over that to upload all.
    fn cost_ratio(&self, test_cost: usize, kept: &BooleanBuffer) -> f64 {
        let fields = self.schema.fields();
        let row_cost: usize = fields.iter().map(|field| read_cost(field.data_type())).sum();
        let gathered = kept.count_set_bits() * (row_cost + CACHE_MISS_COST * fields.len());
        (test_cost * kept.len() + gathered) as f64 / (row_cost * kept.len()) as f64
    }
}

impl Test {
    /// An error is left to the upload or the device to report.
    fn passes(&self, batch: &RecordBatch) -> Option<BooleanBuffer> {
        match &self.kind {
            Kind::Keys { column, keys } => keys.may_contain(batch.columns().get(*column)?),
            Kind::Term(term) => {
                let result = term.evaluate(batch).ok()?.into_array(batch.num_rows()).ok()?;
                let (values, nulls) = (result.as_boolean_opt()?.values(), result.nulls());
                Some(nulls.map_or_else(|| values.clone(), |nulls| values & nulls.inner()))
            }
        }
    }
}

fn read_cost(data_type: &DataType) -> usize {
    let other = if *data_type == DataType::Boolean { 1 } else { STRING_COST };
    data_type.primitive_width().unwrap_or(other)
}

/// `None` if it reads a dictionary, all of whose entries Arrow would test for each batch.
fn term_cost(term: &PhysicalExprRef, schema: &Schema) -> Option<usize> {
    let mut cost = 0;
    let visit = term.apply(|part| {
        if part.is::<Column>() {
            match part.data_type(schema)? {
                DataType::Dictionary(..) => return Ok(TreeNodeRecursion::Stop),
                data_type => cost += read_cost(&data_type),
            }
        }
        cost += if part.is::<InListExpr>() { IN_LIST_COST } else { 0 };
        Ok(TreeNodeRecursion::Continue)
    });
    (visit.ok()? == TreeNodeRecursion::Continue).then_some(cost)
}
