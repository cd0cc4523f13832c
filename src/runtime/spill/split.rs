//! Cuts a pipeline in two at a probe, so that its rows can wait on the host in between.

use crate::column::Type;
use crate::functions::intrinsics::HASHED_ROWS;
use crate::ir::{
    Expr, Op, Pipeline, RowCounter, RowVariable, Source, StageId, Step, ValueProperties, intern,
};

pub struct Split {
    pub build: StageId,
    /// Its columns are what the rest needs of each row, and then the key that the index holds.
    pub before: Pipeline,
    /// Reads those columns, but has its steps' old numbers.
    rest: Pipeline,
    /// The old numbers of the rest's first step, and of the probe.
    first: usize,
    probe: usize,
}

/// The build side that `expr` looks up a key in, and that key.
fn lookup(expr: &Expr) -> Option<(StageId, &Expr)> {
    match (&expr.op, &expr.args[..]) {
        (Op::Call(function), [Expr { op: Op::Join(build), .. }, key])
            if *function == &HASHED_ROWS =>
        {
            Some((*build, key))
        }
        _ => expr.args.iter().find_map(lookup),
    }
}

impl Split {
    /// At the last probe of a build side that `is_chosen`.
    pub fn at_probe(pipeline: &Pipeline, is_chosen: impl Fn(StageId) -> bool) -> Option<Split> {
        let (probe, (build, key)) =
            pipeline.steps.iter().enumerate().rev().find_map(|(at, step)| {
                Some((at, lookup(step.leading_expr()?).filter(|&(build, _)| is_chosen(build))?))
            })?;
        let mentions_build = |step: &Step| {
            step.leading_expr().is_some_and(|expr| expr.any(&mut |expr| expr.op == Op::Join(build)))
        };
        let first = pipeline.steps.iter().position(mentions_build)?;
        let (early, late) = pipeline.steps.split_at(first);

        let is_probed_early = |variable| {
            early.iter().any(|step| matches!(*step, Step::Probe { row, .. } if row == variable))
        };
        let is_late = &mut |expr: &Expr| match expr.op {
            Op::Computed(step) => step >= first,
            Op::Row(variable) => variable != RowVariable::SOURCE && !is_probed_early(variable),
            _ => false,
        };
        // Another join's batch will have gone, so its columns are spilled too. Resident ones are read late.
        let mut spilled = Vec::new();
        let mut spill = |expr: &Expr| {
            use Op::{Computed, Materialized, Row, RowNumber, Uploaded};
            let is_value = matches!(
                expr.op,
                Uploaded(_) | RowNumber | Computed(_) | Row(_) | Materialized { .. }
            );
            if !is_value || expr.any(is_late) {
                return None;
            }
            let column = Uploaded(intern(&mut spilled, expr.clone()));
            Some(Expr::reference(expr.ty, column, expr.properties))
        };
        let mut rest = Pipeline { source: Source::Spilled, steps: late.into(), ..pipeline.clone() };
        rest.exprs_mut().for_each(|expr| *expr = expr.replace(&mut spill));

        spilled.push(key.clone());
        let mut before = Pipeline::new(pipeline.source, pipeline.max_rows, spilled);
        before.steps = early.into();
        before.counters.extend(rest.counters.extract_if(.., |counter| counter.steps <= first));
        Some(Split { build, before, rest, first, probe })
    }

    pub fn probe_step(&self) -> &Step {
        &self.rest.steps[self.probe - self.first]
    }

    pub fn has_match(&self) -> Expr {
        let row = match self.probe_step() {
            Step::Probe { row, .. } => Op::Row(*row),
            _ => Op::Computed(self.probe),
        };
        let properties = ValueProperties { range: None, nullable: true, can_fail: false };
        Expr::reference(Type::U32, row, properties).is_not_null()
    }

    /// The second half, with these steps straight after the probe.
    pub fn after(&self, added: Vec<Step>) -> Pipeline {
        let (mut pipeline, shift) = (self.rest.clone(), added.len());
        let place = self.probe - self.first + 1;
        pipeline.steps.splice(place..place, added);
        for RowCounter { steps, .. } in &mut pipeline.counters {
            *steps = *steps - self.first + if *steps > self.probe { shift } else { 0 };
        }
        let mut renumber = |expr: &Expr| {
            let Op::Computed(old) = expr.op else { return None };
            let new = old - self.first + if old > self.probe { shift } else { 0 };
            Some(Expr::reference(expr.ty, Op::Computed(new), expr.properties))
        };
        pipeline.exprs_mut().for_each(|expr| *expr = expr.replace(&mut renumber));
        pipeline
    }
}
