//! What `EXPLAIN ANALYZE` shows of a Parquet scan, beside DataFusion's own bytes and pruning.

use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, Time};

/// Times add up over tasks, which run side by side.
pub struct ScanMetrics {
    pub output_rows: Count,
    /// By testing the filter's columns first.
    pub rows_skipped: Count,
    pub column_chunks_on_gpu: Count,
    pub column_chunks_on_cpu: Count,
    /// To read footers, and to prune.
    pub open_time: Time,
    pub row_filter_time: Time,
    pub fetch_time: Time,
    pub cpu_decode_time: Time,
    /// To copy pages to pinned memory, and to decompress those that the device cannot.
    pub stage_time: Time,
    /// To upload, decompress and decode.
    pub gpu_decode_time: Time,
}

impl ScanMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet) -> Self {
        let count = |name| MetricBuilder::new(set).global_counter(name);
        let time = |name| MetricBuilder::new(set).subset_time(name, 0);
        Self {
            output_rows: MetricBuilder::new(set).output_rows(0),
            rows_skipped: count("rows_skipped"),
            column_chunks_on_gpu: count("column_chunks_on_gpu"),
            column_chunks_on_cpu: count("column_chunks_on_cpu"),
            open_time: time("open_time"),
            row_filter_time: time("row_filter_time"),
            fetch_time: time("fetch_time"),
            cpu_decode_time: time("cpu_decode_time"),
            stage_time: time("stage_time"),
            gpu_decode_time: time("gpu_decode_time"),
        }
    }
}
