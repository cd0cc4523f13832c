//! One of a region's inputs, as chunks on the device.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::Count;

use super::batches::BatchReader;
use super::dynamic_filter::{BoundedKey, DynamicFilter};
use super::key_set::KeySet;
use super::metrics::RegionMetrics;
use super::parquet::{ParquetReader, ParquetScan};
use super::prefilter::Prefilter;
use crate::column::PrefetchedChunk;
use crate::device::Gpu;

pub enum InputPlan {
    /// A CPU plan, whose batches are uploaded. Only the rows that pass all the terms need to be.
    Batches {
        plan: Arc<dyn ExecutionPlan>,
        terms: Vec<PhysicalExprRef>,
    },
    Parquet(Arc<ParquetScan>),
}

impl InputPlan {
    /// Has a Parquet scan prune by a new filter on one of its columns.
    pub fn add_filter(&mut self, column: usize) -> DynamicFilter {
        let Self::Parquet(scan) = self else { unreachable!("no other input can be pruned") };
        let key = BoundedKey::of_column(scan, column).expect("the column can be pruned by");
        let filter = DynamicFilterPhysicalExpr::new(vec![Arc::clone(&key.probe)], lit(true));
        let filter = Arc::new(filter);
        *scan = Arc::new(scan.with_filter(filter.clone()));
        DynamicFilter { filter, keys: vec![key], nulls_match: false }
    }
}

enum Reader {
    Batches(BatchReader),
    Parquet(ParquetReader),
}

pub struct Input {
    plan: InputPlan,
    reader: Option<Reader>,
    rows_read: usize,
    /// For its prefilter, each with the column to test.
    join_keys: Vec<(usize, Arc<KeySet>)>,
    rows_filtered: Count,
    /// How many joins are yet to give it their keys.
    pub awaited_keys: usize,
}

impl Input {
    pub fn new(plan: InputPlan, metrics: &RegionMetrics) -> Self {
        let (join_keys, rows_filtered) = (Vec::new(), metrics.rows_filtered_early.clone());
        Self { plan, reader: None, rows_read: 0, join_keys, rows_filtered, awaited_keys: 0 }
    }

    /// `None` if the join has too many.
    pub fn receive_keys(&mut self, column: usize, keys: Option<Arc<KeySet>>) {
        self.awaited_keys -= 1;
        self.join_keys.extend(keys.map(|keys| (column, keys)));
    }

    /// Whether it is known to have more than a chunk's rows. Parquet's footers tell before any is read.
    pub fn is_long(&self, gpu: &Gpu) -> impl Future<Output = bool> + use<> {
        let (rows_read, long) = (self.rows_read, gpu.properties().chunk_rows);
        let rows_found = match &self.reader {
            Some(Reader::Parquet(reader)) => Some(reader.rows_found.clone()),
            _ => None,
        };
        async move {
            match rows_found {
                Some(mut found) => found.wait_for(|&rows| rows >= long).await.is_ok(),
                None => rows_read >= long,
            }
        }
    }

    /// Whether the keys of an earlier input may spare it some of its work.
    pub fn may_be_pruned(&self) -> bool {
        let InputPlan::Parquet(scan) = &self.plan else { return true };
        scan.has_dynamic_filter()
    }

    /// Whether it has no more work to give the CPU, though its chunks may still wait to be read.
    pub fn has_ended(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| match reader {
            Reader::Batches(reader) => reader.has_ended(),
            Reader::Parquet(reader) => reader.has_ended(),
        })
    }

    pub fn start(&mut self, gpu: &Gpu, context: &Arc<TaskContext>) {
        self.reader.get_or_insert_with(|| match &self.plan {
            InputPlan::Batches { plan, terms } => {
                let mut filter = Prefilter::new(plan.schema(), terms, self.rows_filtered.clone());
                self.join_keys.drain(..).for_each(|(column, keys)| filter.add_keys(column, keys));
                Reader::Batches(BatchReader::start(plan, filter, gpu, context))
            }
            InputPlan::Parquet(scan) => {
                Reader::Parquet(ParquetReader::start(Arc::clone(scan), gpu, context))
            }
        });
    }

    /// `None` only once all of it has been read well.
    pub async fn next(&mut self) -> Result<Option<PrefetchedChunk>> {
        let chunk = match self.reader.as_mut().expect("it has started") {
            Reader::Batches(reader) => reader.next().await?,
            Reader::Parquet(reader) => reader.next().await?,
        };
        self.rows_read += chunk.as_ref().map_or(0, PrefetchedChunk::rows);
        Ok(chunk)
    }
}
