//! Decides which row groups make one task.

use super::row_group::RowGroup;

/// A task has at most this fraction of the rows before it, or an uploaded chunk's. So the first
/// chunk comes soon, and a short scan has several tasks.
const RAMP_DIVISOR: usize = 3;
/// The host holds all of a task's pages at once.
const MAX_STORED_BYTES: usize = 32 << 20;
/// A task does the CPU's part on one core.
const MAX_CPU_BYTES: usize = 8 << 20;
const MAX_ROW_GROUPS: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub rows: usize,
    pub stored_bytes: usize,
    pub device_bytes: usize,
    cpu_bytes: usize,
}

impl Size {
    pub fn of(group: &RowGroup) -> Self {
        Self {
            rows: group.rows(),
            stored_bytes: group.stored_bytes(),
            device_bytes: group.device_bytes(),
            cpu_bytes: group.cpu_bytes(),
        }
    }

    /// A footer may claim any size.
    fn plus(self, other: Self) -> Self {
        Self {
            rows: self.rows.saturating_add(other.rows),
            stored_bytes: self.stored_bytes.saturating_add(other.stored_bytes),
            device_bytes: self.device_bytes.saturating_add(other.device_bytes),
            cpu_bytes: self.cpu_bytes.saturating_add(other.cpu_bytes),
        }
    }
}

/// Row groups that wait to make a task.
#[derive(Default)]
pub struct Pending {
    pub groups: Vec<RowGroup>,
    pub size: Size,
}

impl Pending {
    /// `rows_found` came before `group`.
    pub fn has_room(&self, group: &RowGroup, size: Size, rows_found: usize) -> bool {
        let (context, all) = (&group.file.file.context, self.size.plus(size));
        let ramp = (rows_found / RAMP_DIVISOR).max(context.gpu.properties().chunk_rows);
        let formats = |group: &RowGroup| {
            Vec::from_iter(group.file.footer.columns.iter().map(|column| Some(column.as_ref()?.1)))
        };
        all.rows <= ramp.min(context.max_rows)
            && all.device_bytes <= context.max_bytes
            && all.stored_bytes <= MAX_STORED_BYTES
            && all.cpu_bytes <= MAX_CPU_BYTES
            && self.groups.len() < MAX_ROW_GROUPS
            && self.groups.last().is_none_or(|last| formats(last) == formats(group))
    }

    pub fn push(&mut self, group: RowGroup, size: Size) {
        self.groups.push(group);
        self.size = self.size.plus(size);
    }
}
