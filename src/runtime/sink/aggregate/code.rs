//! The kernel code that all aggregate sinks share.

use crate::codegen::{SinkCode, Statement};
use crate::column::Type;
use crate::ir::{Expr, Pipeline, Reduction, StateLayout};

pub fn with_states(states_type: &str, per_row: Vec<Statement>) -> SinkCode {
    SinkCode {
        declarations: vec![
            format!("using States = {states_type};"),
            "DFCUDA_KERNEL(reset_states, ResetArgs) { States::reset(args); }".into(),
        ],
        prologue: Some("States states(args);"),
        per_row,
        epilogue: Some("states.flush();"),
        ..SinkCode::default()
    }
}

/// What each accumulator takes in, for a pipeline whose columns start with this many keys.
pub fn aggregate_args(pipeline: &Pipeline, keys: usize) -> Vec<Expr> {
    pipeline.aggregate_args.iter().map(|input| input.bind(&pipeline.columns[keys..])).collect()
}

/// Adds a row to the state with the number `group`.
pub fn add_to_group(
    state: &StateLayout,
    aggregate_args: Vec<Expr>,
) -> impl Iterator<Item = Statement> {
    let shifts = state.accumulators.iter().enumerate().filter_map(|(index, each)| {
        let line = format!("u8* const shift{index} = states.state_of(group) + {};", each.offset);
        (each.reduction == Reduction::VarianceShift).then(|| Statement::plain(line))
    });
    shifts.chain([Statement::new("states.add(group, $);", aggregate_args)])
}

pub fn accumulators(state: &StateLayout) -> String {
    let each = state.accumulators.iter().map(|accumulator| {
        let reduction = match accumulator.reduction {
            Reduction::FloatSum => "FloatSum".into(),
            Reduction::VarianceShift => "VarianceShift".into(),
            Reduction::BitOr => "BitOr".into(),
            Reduction::BitXor => "BitXor".into(),
            Reduction::Min(Type::Text) => "TextExtreme<true>".into(),
            Reduction::Max(Type::Text) => "TextExtreme<false>".into(),
            Reduction::Sum(ty) => format!("Sum<{}>", ty.cuda_name()),
            Reduction::Min(ty) => format!("Min<{}>", ty.cuda_name()),
            Reduction::Max(ty) => format!("Max<{}>", ty.cuda_name()),
        };
        format!(", Accumulator<{}, {reduction}>", accumulator.offset)
    });
    format!("Accumulators<{}{}>", state.bytes, each.collect::<String>())
}
