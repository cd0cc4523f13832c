//! A sink's part of a kernel's text.

use crate::codegen::sink::{SinkCode, aggregate_args, cuda_name};
use crate::ir::{Expr, GroupMethod, Pipeline, Reduction, StateLayout};

#[derive(Default)]
pub struct SinkText {
    pub declarations: Vec<String>,
    pub prologue: Option<&'static str>,
    /// Lines for each row that gets past the steps. In each, `$` stands for its arguments.
    pub per_row: Vec<(String, Vec<Expr>)>,
    pub epilogue: Option<&'static str>,
}

pub fn text(pipeline: &Pipeline, sink: SinkCode) -> SinkText {
    let store = match sink {
        SinkCode::Discard => return SinkText::default(),
        SinkCode::Aggregate(state, keys) => return aggregate(pipeline, state, keys),
        SinkCode::PlaceRows => "place_row(args, at.row, $);",
        SinkCode::AppendRows => "if (!append_row(args, $)) at.suspend();",
    };
    SinkText { per_row: vec![(store.into(), pipeline.columns.clone())], ..SinkText::default() }
}

fn aggregate(pipeline: &Pipeline, state: &StateLayout, keys: usize) -> SinkText {
    let (inputs, keys) = (aggregate_args(pipeline, keys), pipeline.columns[..keys].to_vec());
    let each = state.accumulators.iter();
    let each = each.map(|it| format!(", Accumulator<{}, {}>", it.offset, cuda_name(it.reduction)));
    let all = format!("Accumulators<{}{}>", state.bytes, each.collect::<String>());
    let is_hashed = matches!(state.method, GroupMethod::Hashed { .. });
    let plain = |line: &str| (line.to_owned(), Vec::new());
    let (states, per_row) = match state.method {
        GroupMethod::Single => {
            let find = vec![plain("const u32 group = 0;")];
            (format!("Totals<{all}>"), add_to_group(find, state, inputs))
        }
        GroupMethod::Numbered => {
            let find = vec![
                ("const u32 group = find_group(args, $);".into(), keys),
                plain("if (group == NO_ROW) { at.suspend(); continue; }"),
            ];
            (all, add_to_group(find, state, inputs))
        }
        GroupMethod::Direct(_) | GroupMethod::Hashed { .. } => {
            let add = ("if (!states.add($)) at.give_up();".into(), [keys, inputs].concat());
            (format!("Slots<{all}, {is_hashed}>"), vec![add])
        }
    };
    let mut declarations = vec![
        format!("using States = {states};"),
        "DFCUDA_KERNEL(reset_states, ResetArgs) { States::reset(args); }".into(),
    ];
    let drain = "DFCUDA_KERNEL(drain_partitions, PipelineArgs) { States::drain(args); }";
    declarations.extend(is_hashed.then(|| drain.into()));
    let (prologue, epilogue) = (Some("States states(args);"), Some("states.flush();"));
    SinkText { declarations, prologue, per_row, epilogue }
}

/// After `lines`, which set `group`.
fn add_to_group(
    mut lines: Vec<(String, Vec<Expr>)>,
    state: &StateLayout,
    inputs: Vec<Expr>,
) -> Vec<(String, Vec<Expr>)> {
    lines.extend(state.accumulators.iter().enumerate().filter_map(|(index, each)| {
        let line = format!("u8* const shift{index} = states.state_of(group) + {};", each.offset);
        (each.reduction == Reduction::VarianceShift).then_some((line, Vec::new()))
    }));
    lines.push(("states.add(group, $);".into(), inputs));
    lines
}
