//! Tells a caller why operators stayed on the CPU.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, mem};

use datafusion::physical_plan::{ExecutionPlan, displayable};

/// Why a join or aggregate stays on the CPU. Both texts are for people, and may be reworded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CpuReason {
    /// The operator's line in `EXPLAIN`.
    pub operator: String,
    /// What keeps it there.
    pub reason: String,
}

impl fmt::Display for CpuReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  stays on the CPU: {}", self.operator, self.reason)
    }
}

/// Collects the reasons while one query is planned. The standard lock keeps the public
/// `GpuConfig`, which holds it, unwind-safe.
#[derive(Clone, Debug, Default)]
pub struct ReasonLog(Arc<Mutex<Vec<CpuReason>>>);

impl ReasonLog {
    pub fn add(&self, operator: &dyn ExecutionPlan, reason: String) {
        let operator = displayable(operator).one_line().to_string().trim_end().to_owned();
        self.entries().push(CpuReason { operator, reason });
    }

    pub fn take(&self) -> Vec<CpuReason> {
        mem::take(&mut *self.entries())
    }

    fn entries(&self) -> MutexGuard<'_, Vec<CpuReason>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
