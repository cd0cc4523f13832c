//! Tells a caller why operators stayed on the CPU.

use std::fmt;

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
