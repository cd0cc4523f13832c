//! Writes an IN list as a search of the kernel's literals.

use super::bindings::Bindings;
use crate::ir::{Literal, Scalar};

/// A longer list is bisected.
const MOST_SCANNED: usize = 32;

impl Bindings {
    pub fn in_list(&mut self, value: &str, list: &[Literal]) -> String {
        let sorted = (list.len() > MOST_SCANNED).then(|| sorted(list)).flatten();
        let search = if sorted.is_some() { "in_sorted_list" } else { "in_list" };
        let first = self.literals(sorted.as_deref().unwrap_or(list));
        format!("{search}({value}, args.bound.literals + {first}, {})", list.len())
    }
}

/// NULLs first, then by bits or bytes. `None` if a value is not known yet.
fn sorted(list: &[Literal]) -> Option<Vec<Literal>> {
    let known = list.iter().map(|item| match item {
        Literal::Known(scalar) => Some(scalar.clone()),
        Literal::Deferred(_) => None,
    });
    let mut scalars: Vec<Scalar> = known.collect::<Option<_>>()?;
    scalars.sort_unstable();
    Some(scalars.into_iter().map(Literal::Known).collect())
}
