//! What `EXPLAIN ANALYZE` shows on the top operator of a region, for the whole region.

use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, Time};

use crate::pipeline::Report;

pub struct RegionMetrics {
    compile_time: Time,
    kernel_launches: Count,
    kernel_time: Time,
    arrow_bytes_read: Count,
    bytes_uploaded: Count,
    upload_time: Time,
}

impl RegionMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet) -> Self {
        let count = |name| MetricBuilder::new(set).global_counter(name);
        let time = |name| MetricBuilder::new(set).subset_time(name, 0);
        Self {
            compile_time: time("compile_time"),
            kernel_launches: count("kernel_launches"),
            kernel_time: time("kernel_time"),
            arrow_bytes_read: count("arrow_bytes_read"),
            bytes_uploaded: count("bytes_uploaded"),
            upload_time: time("upload_time"),
        }
    }

    pub fn record(&self, report: Report) {
        match report {
            Report::Compiled(time) => self.compile_time.add_duration(time),
            Report::Launched(time) => {
                self.kernel_launches.add(1);
                self.kernel_time.add_duration(time);
            }
            Report::Uploaded { arrow_bytes, device_bytes, time } => {
                self.arrow_bytes_read.add(arrow_bytes);
                self.bytes_uploaded.add(device_bytes);
                self.upload_time.add_duration(time);
            }
        }
    }
}
