//! Records whose answer SQL leaves open, and where the GPU may give another than the recorded one.

use std::fmt;

#[derive(Clone, Copy)]
pub enum Open {
    Ties,
    Limit,
    CpuMemory,
}

/// Files and lines of the crate's version in `Cargo.lock`.
const OPEN: &[(Open, &str)] = &[
    (Open::Ties, "group_by.slt:5190 join.slt.part:743 join.slt.part:751 lateral_join.slt:106"),
    (Open::Limit, "joins.slt:4402 join_limit_pushdown.slt:146 join_limit_pushdown.slt:167"),
    (Open::CpuMemory, "ordered_aggregate_spill.slt:69"),
];

impl Open {
    pub fn at(location: &str) -> Option<Self> {
        OPEN.iter()
            .find(|(_, list)| list.split_whitespace().any(|at| at == location))
            .map(|open| open.0)
    }

    /// What must hold all the same. `None` stands for an error.
    pub fn allows(self, stock: Option<Vec<Vec<String>>>, gpu: Option<Vec<Vec<String>>>) -> bool {
        match (self, stock, gpu) {
            (Self::Ties, Some(mut stock), Some(mut gpu)) => {
                stock.sort();
                gpu.sort();
                stock == gpu
            }
            (Self::Limit, Some(stock), Some(gpu)) => stock.len() == gpu.len(),
            (Self::CpuMemory, _, gpu) => gpu.is_some(),
            _ => false,
        }
    }
}

impl fmt::Display for Open {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Ties => "its ORDER BY has ties",
            Self::Limit => "its LIMIT may keep any rows",
            Self::CpuMemory => "it expects the CPU's operator to run out of memory",
        })
    }
}
