//! Tells a caller why operators stayed on the CPU.

/// Why a join or aggregate stays on the CPU. Both texts are for people, and may be reworded.
#[derive(Clone, Debug, derive_more::Display)]
#[non_exhaustive]
#[display("{operator}\n  stays on the CPU: {reason}")]
pub struct CpuReason {
    /// The operator's line in `EXPLAIN`.
    pub operator: String,
    /// What keeps it there.
    pub reason: String,
}
