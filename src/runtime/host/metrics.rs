//! What `EXPLAIN ANALYZE` shows: on a region's top operator, totals and each pipeline; on the
//! others, their rows.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{human_readable_duration, human_readable_size};
use datafusion::physical_plan::metrics::{
    Count, CustomMetricValue, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricValue, Time,
};
use parking_lot::Mutex;

pub struct RegionMetrics {
    set: ExecutionPlanMetricsSet,
    /// Of the operators below the top whose rows are counted.
    fused: Vec<ExecutionPlanMetricsSet>,
    pipelines: Vec<Arc<PipelineMetric>>,
    pub queue_time: Time,
    pub compile_time: Time,
    kernel_launches: Count,
    pub interpreted_launches: Count,
    kernel_time: Time,
    pub rows_filtered_early: Count,
    arrow_bytes_read: Count,
    bytes_uploaded: Count,
    upload_time: Time,
    bytes_downloaded: Count,
    download_time: Time,
    peak_device_memory: Gauge,
    parts_spilled: Count,
    pub bytes_overflowed: Count,
}

impl RegionMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet, fused: Vec<ExecutionPlanMetricsSet>) -> Self {
        let count = |name| MetricBuilder::new(set).global_counter(name);
        let time = |name| MetricBuilder::new(set).subset_time(name, 0);
        Self {
            set: set.clone(),
            fused,
            pipelines: Vec::new(),
            queue_time: time("queue_time"),
            compile_time: time("compile_time"),
            kernel_launches: count("kernel_launches"),
            interpreted_launches: count("interpreted_launches"),
            kernel_time: time("kernel_time"),
            rows_filtered_early: count("rows_filtered_early"),
            arrow_bytes_read: count("arrow_bytes_read"),
            bytes_uploaded: count("bytes_uploaded"),
            upload_time: time("upload_time"),
            bytes_downloaded: count("bytes_downloaded"),
            download_time: time("download_time"),
            peak_device_memory: MetricBuilder::new(set).global_gauge("peak_device_memory"),
            parts_spilled: count("parts_spilled"),
            bytes_overflowed: count("bytes_overflowed"),
        }
    }

    pub fn add_output_rows(&self, operator: usize, rows: u64) {
        MetricBuilder::new(&self.fused[operator]).output_rows(0).add(rows as usize);
    }

    /// What is recorded from now on counts for this pipeline too.
    pub fn start_pipeline(&mut self, description: String) {
        let totals = PipelineTotals { description, ..PipelineTotals::default() };
        let metric = Arc::new(PipelineMetric(Mutex::new(totals)));
        let name = format!("pipeline_{:02}", self.pipelines.len() + 1).into();
        MetricBuilder::new(&self.set).build(MetricValue::Custom { name, value: metric.clone() });
        self.pipelines.push(metric);
    }

    pub fn record_compilation(&self, compile_time: Duration) {
        self.add(PipelineTotals { compile_time, ..PipelineTotals::default() });
    }

    pub fn record_kernels(&self, launches: usize, kernel_time: Duration) {
        self.kernel_launches.add(launches);
        self.kernel_time.add_duration(kernel_time);
        self.add(PipelineTotals { kernel_time, ..PipelineTotals::default() });
    }

    /// The time runs from asking for the chunk to having processed it.
    pub fn record_upload(&self, arrow_bytes: usize, device_bytes: usize, time: Duration) {
        self.arrow_bytes_read.add(arrow_bytes);
        self.bytes_uploaded.add(device_bytes);
        self.upload_time.add_duration(time);
        self.add(PipelineTotals { uploaded: (device_bytes, time), ..PipelineTotals::default() });
    }

    pub fn record_download(&self, bytes: usize, time: Duration) {
        self.bytes_downloaded.add(bytes);
        self.download_time.add_duration(time);
        self.add(PipelineTotals { downloaded: (bytes, time), ..PipelineTotals::default() });
    }

    pub fn record_spill(&self, parts_spilled: usize) {
        self.parts_spilled.add(parts_spilled);
        self.add(PipelineTotals { parts_spilled, ..PipelineTotals::default() });
    }

    /// Of the whole device.
    pub fn record_peak_memory(&self, peak_memory: usize) {
        self.peak_device_memory.set_max(peak_memory);
        self.add(PipelineTotals { peak_memory, ..PipelineTotals::default() });
    }

    fn add(&self, more: PipelineTotals) {
        if let Some(pipeline) = self.pipelines.last() {
            pipeline.0.lock().add(&more);
        }
    }
}

#[derive(Debug, Default)]
struct PipelineMetric(Mutex<PipelineTotals>);

#[derive(Clone, Debug, Default, PartialEq)]
struct PipelineTotals {
    description: String,
    compile_time: Duration,
    kernel_time: Duration,
    /// Bytes, and the time that they took.
    uploaded: (usize, Duration),
    downloaded: (usize, Duration),
    peak_memory: usize,
    parts_spilled: usize,
}

impl PipelineTotals {
    fn add(&mut self, other: &Self) {
        if self.description.is_empty() {
            self.description.clone_from(&other.description);
        }
        let sum = |a: (usize, Duration), b: (usize, Duration)| (a.0 + b.0, a.1 + b.1);
        self.compile_time += other.compile_time;
        self.kernel_time += other.kernel_time;
        self.uploaded = sum(self.uploaded, other.uploaded);
        self.downloaded = sum(self.downloaded, other.downloaded);
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        self.parts_spilled += other.parts_spilled;
    }
}

impl PipelineMetric {
    fn totals_of(metric: &dyn CustomMetricValue) -> Option<PipelineTotals> {
        metric.as_any().downcast_ref::<Self>().map(|metric| metric.0.lock().clone())
    }
}

impl fmt::Display for PipelineMetric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let totals = self.0.lock();
        let time = |time: Duration| human_readable_duration(time.as_nanos() as u64);
        let (compile, kernel) = (time(totals.compile_time), time(totals.kernel_time));
        write!(f, "{{{}: compile {compile}, kernel {kernel}", totals.description)?;
        for (name, (bytes, spent)) in
            [("uploaded", totals.uploaded), ("downloaded", totals.downloaded)]
        {
            if bytes > 0 {
                write!(f, ", {name} {} in {}", human_readable_size(bytes), time(spent))?;
            }
        }
        if totals.parts_spilled > 0 {
            write!(f, ", {} parts spilled", totals.parts_spilled)?;
        }
        write!(f, ", peak {}}}", human_readable_size(totals.peak_memory))
    }
}

impl CustomMetricValue for PipelineMetric {
    fn new_empty(&self) -> Arc<dyn CustomMetricValue> {
        Arc::new(Self::default())
    }

    fn aggregate(&self, other: Arc<dyn CustomMetricValue>) {
        let other = Self::totals_of(other.as_ref()).unwrap_or_default();
        self.0.lock().add(&other);
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn is_eq(&self, other: &Arc<dyn CustomMetricValue>) -> bool {
        Self::totals_of(self) == Self::totals_of(other.as_ref())
    }
}
