//! Takes the statistics of a packed column: its order, distinct values and uniqueness.

use super::SOURCE;
use crate::column::args::{SURVEY_REGISTERS, SurveyArgs, SurveyFindings};
use crate::column::{Encoding, ResidentColumn, Type};
use crate::device::{Buffer, Module, Stream};
use crate::table::distinct_from_ranks;
use crate::{Error, Result};

/// The least share of its rows that a unique column is estimated at: six standard errors short.
const MAY_BE_UNIQUE: f64 = 0.95;

/// `column` is no dictionary, belongs to `stream`, and has its range and NULLs. If it turns out to
/// be a sequence, its memory is freed.
pub fn complete(stream: &Stream, mut column: ResidentColumn) -> Result<ResidentColumn> {
    let survey = Survey { stream, column: &column };
    let (rows, mut statistics) = (column.rows, column.statistics.clone());
    let spread = statistics.range.as_ref().map(|range| range.end().abs_diff(*range.start()));
    let is_full = statistics.nulls == 0;

    let order = (is_full && rows > 0 && spread.is_some()).then(|| survey.order()).transpose()?;
    if let Some(order) = order.filter(|order| order.descends == 0) {
        statistics.longest_run = Some(order.longest_run as usize);
        statistics.distinct = order.runs as usize;
        statistics.is_unique = order.longest_run == 1;
        if statistics.is_unique && spread == Some(rows as u128 - 1) && column.ty != Type::Bool {
            column.encoding = Encoding::Sequence;
        }
    } else {
        let values = spread.map_or(u128::MAX, |spread| spread.saturating_add(1));
        let most = values.min((rows - statistics.nulls) as u128) as usize;
        let estimate = survey.estimate_distinct()?;
        statistics.is_unique = most == rows
            && !matches!(column.ty, Type::F32 | Type::F64)
            && estimate >= MAY_BE_UNIQUE * rows as f64 - 1.0
            && survey.is_known_unique(values)?;
        statistics.distinct =
            if statistics.is_unique { rows } else { most.min(estimate.round() as usize) };
    }
    Ok(ResidentColumn { statistics, ..column })
}

struct Survey<'a> {
    stream: &'a Stream,
    column: &'a ResidentColumn,
}

impl Survey<'_> {
    fn order(&self) -> Result<SurveyFindings> {
        // SAFETY: this kernel uses no scratch.
        unsafe { self.run("survey_order", &Buffer::new(self.stream, 0)?) }
    }

    /// HyperLogLog.
    fn estimate_distinct(&self) -> Result<f64> {
        let count = SURVEY_REGISTERS as usize;
        let registers = Buffer::filled(self.stream, count * size_of::<u32>(), 0)?;
        // SAFETY: the scratch has all the registers.
        unsafe { self.run("survey_distinct", &registers) }?;
        Ok(distinct_from_ranks(&registers.read(count)?))
    }

    /// The column has no NULL, and its range has room for `values`. False if memory is short.
    fn is_known_unique(&self, values: u128) -> Result<bool> {
        let slots = self.column.rows + self.column.rows / 2 + 1;
        let (kernel, words, byte) = match values.div_ceil(32) {
            words if words <= slots as u128 => ("find_repeat_in_bitmap", words as usize, 0),
            _ => ("find_repeat_in_table", slots, 0xff),
        };
        let findings = Buffer::filled(self.stream, words * size_of::<u32>(), byte)
            // SAFETY: a range this small is held as offsets, and the bitmap has a bit for each.
            // The table has more vacant slots than there are rows.
            .and_then(|scratch| unsafe { self.run(kernel, &scratch) });
        match findings {
            Err(Error::OutOfMemory { .. }) => Ok(false),
            findings => Ok(findings?.repeats == 0),
        }
    }

    /// # Safety
    /// `scratch` is what the kernel needs.
    unsafe fn run(&self, kernel: &'static str, scratch: &Buffer) -> Result<SurveyFindings> {
        let Self { stream, column } = *self;
        let width = match column.encoding {
            Encoding::Offsets { width, .. } | Encoding::Text { width, .. } => width,
            Encoding::Whole { .. } => column.ty.bytes(),
            Encoding::Sequence | Encoding::Dictionary { .. } => {
                unreachable!("packing makes neither")
            }
        };
        let findings = Buffer::zeroed::<SurveyFindings>(stream)?;
        let args = SurveyArgs {
            column: column.reader().1,
            rows: column.rows as u64,
            width: width as u64,
            is_text: (column.ty == Type::Text).into(),
            scratch: scratch.address(),
            scratch_words: (scratch.len() / size_of::<u32>()) as u64,
            findings: findings.address(),
        };
        // SAFETY: the caller's promise, and the column has that many rows of that width.
        unsafe { Module::load(stream.gpu(), SOURCE)?.launch(stream, kernel, column.rows, &args) }?;
        findings.read_one()
    }
}
