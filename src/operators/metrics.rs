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

use crate::runtime::Report;

pub struct RegionMetrics {
    set: ExecutionPlanMetricsSet,
    /// Of the operators below the top whose rows are counted.
    fused: Vec<ExecutionPlanMetricsSet>,
    pipelines: Vec<Arc<PipelineMetric>>,
    queue_time: Time,
    compile_time: Time,
    kernel_launches: Count,
    kernel_time: Time,
    arrow_bytes_read: Count,
    bytes_uploaded: Count,
    upload_time: Time,
    bytes_downloaded: Count,
    download_time: Time,
    peak_device_memory: Gauge,
    parts_spilled: Count,
    bytes_overflowed: Count,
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
            kernel_time: time("kernel_time"),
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

    pub fn record(&mut self, report: Report) {
        let mut own = Work::default();
        match report {
            Report::Queued(time) => self.queue_time.add_duration(time),
            Report::Prepared(time) => self.compile_time.add_duration(time),
            Report::Overflowed(bytes) => self.bytes_overflowed.add(bytes),
            Report::Counted { operator, rows } => {
                MetricBuilder::new(&self.fused[operator]).output_rows(0).add(rows as usize);
            }
            Report::Started(strategy) => {
                let metric =
                    Arc::new(PipelineMetric(Mutex::new(Work { strategy, ..Work::default() })));
                let name = format!("pipeline_{:02}", self.pipelines.len() + 1).into();
                MetricBuilder::new(&self.set)
                    .build(MetricValue::Custom { name, value: metric.clone() });
                self.pipelines.push(metric);
            }
            Report::Compiled(time) => own.compile_time = time,
            Report::Launched(time) => {
                self.kernel_launches.add(1);
                own.kernel_time = time;
            }
            Report::Awaited(time) => own.kernel_time = time,
            Report::Uploaded { arrow_bytes, device_bytes, time } => {
                self.arrow_bytes_read.add(arrow_bytes);
                self.bytes_uploaded.add(device_bytes);
                self.upload_time.add_duration(time);
                own.uploaded = (device_bytes, time);
            }
            Report::Downloaded { bytes, time } => {
                self.bytes_downloaded.add(bytes);
                self.download_time.add_duration(time);
                own.downloaded = (bytes, time);
            }
            Report::Spilled(parts) => {
                self.parts_spilled.add(parts);
                own.parts_spilled = parts;
            }
            Report::Held(bytes) => {
                self.peak_device_memory.set_max(bytes);
                own.peak_memory = bytes;
            }
        }
        if !own.kernel_time.is_zero() {
            self.kernel_time.add_duration(own.kernel_time);
        }
        if let Some(pipeline) = self.pipelines.last() {
            pipeline.0.lock().add(&own);
        }
    }
}

#[derive(Debug, Default)]
struct PipelineMetric(Mutex<Work>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Work {
    strategy: String,
    compile_time: Duration,
    kernel_time: Duration,
    uploaded: (usize, Duration),
    downloaded: (usize, Duration),
    peak_memory: usize,
    parts_spilled: usize,
}

impl Work {
    fn add(&mut self, other: &Self) {
        if self.strategy.is_empty() {
            self.strategy.clone_from(&other.strategy);
        }
        self.compile_time += other.compile_time;
        self.kernel_time += other.kernel_time;
        for (own, other) in
            [(&mut self.uploaded, other.uploaded), (&mut self.downloaded, other.downloaded)]
        {
            *own = (own.0 + other.0, own.1 + other.1);
        }
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        self.parts_spilled += other.parts_spilled;
    }
}

impl PipelineMetric {
    fn work_of(metric: &dyn CustomMetricValue) -> Option<Work> {
        metric.as_any().downcast_ref::<Self>().map(|metric| metric.0.lock().clone())
    }
}

impl fmt::Display for PipelineMetric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let work = self.0.lock();
        let time = |time: Duration| human_readable_duration(time.as_nanos() as u64);
        let (compile, kernel) = (time(work.compile_time), time(work.kernel_time));
        write!(f, "{{{}: compile {compile}, kernel {kernel}", work.strategy)?;
        for (name, (bytes, spent)) in [("uploaded", work.uploaded), ("downloaded", work.downloaded)]
        {
            if bytes > 0 {
                write!(f, ", {name} {} in {}", human_readable_size(bytes), time(spent))?;
            }
        }
        if work.parts_spilled > 0 {
            write!(f, ", {} parts spilled", work.parts_spilled)?;
        }
        write!(f, ", peak {}}}", human_readable_size(work.peak_memory))
    }
}

impl CustomMetricValue for PipelineMetric {
    fn new_empty(&self) -> Arc<dyn CustomMetricValue> {
        Arc::new(Self::default())
    }

    fn aggregate(&self, other: Arc<dyn CustomMetricValue>) {
        let other = Self::work_of(other.as_ref()).unwrap_or_default();
        self.0.lock().add(&other);
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn is_eq(&self, other: &Arc<dyn CustomMetricValue>) -> bool {
        Self::work_of(self) == Self::work_of(other.as_ref())
    }
}
