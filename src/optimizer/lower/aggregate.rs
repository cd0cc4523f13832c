//! Lowers an aggregate, choosing how a row finds its group.

use super::build_side::sorted_column;
use super::flow::{Flow, source_row};
use super::keys::{Packing, offset_within};
use super::measures::StateBuilder;
use crate::column::Type;
use crate::ir::{
    Addressing, Expr, Function, Grouping, Op, Pipeline, Program, Reduction, RowCounter, Sink,
    Source, Stage, Step, Variable,
};

/// A hashed slot is larger and half of them are empty, so direct slots may be this sparse.
const DIRECT_SLOTS_PER_GROUP: usize = 6;
/// So few cost nothing to clear and scan.
const FREE_DIRECT_SLOTS: usize = 1 << 16;
/// One thread adds up a run.
const LONGEST_RUN: usize = 128;
/// Each is copied into all that use it.
const MOST_STEPS_IN_A_RUN: usize = 8;

impl Program {
    /// The result has the keys, then the measures. Without keys it has exactly one row.
    /// `expected_groups` is a guess, which only speed depends on.
    pub fn aggregate(&mut self, flow: Flow, grouping: &Grouping, expected_groups: usize) -> Flow {
        let Grouping { keys, measures, seeds, .. } = grouping;
        let mut builder = StateBuilder::new(&flow, !keys.is_empty() && seeds.is_empty());
        let results: Vec<_> = measures.iter().map(|measure| builder.add(measure)).collect();
        let flow = flow.project(&[&keys[..], &builder.arguments].concat());

        let runs = self.runs(&flow, grouping, &builder);
        let mut groups =
            runs.unwrap_or_else(|| self.accumulate(flow, grouping, builder, expected_groups));
        let reads = groups.columns.split_off(keys.len());
        for result in results {
            let result = groups.compute(result.bind(&reads));
            groups.columns.push(result);
        }
        groups.into()
    }

    /// Here and below, `flow` has the keys, then the builder's arguments. The result has the keys,
    /// then the builder's reads.
    fn accumulate(
        &mut self,
        flow: Flow,
        grouping: &Grouping,
        mut builder: StateBuilder,
        expected_groups: usize,
    ) -> Pipeline {
        let Grouping { keys, seeds, enough_groups, .. } = grouping;
        let (mut flow, keys) = match seeds[..] {
            [] => flow.defer_keys(keys.len()),
            _ => (flow.clone(), flow.columns()[..keys.len()].to_vec()),
        };
        let mut stored_keys = flow.columns();
        stored_keys.truncate(stored_keys.len() - builder.arguments.len());
        let most_rows = flow.most_rows().saturating_add(seeds.len() as u64);

        // Slots cannot be counted, and if they overflow the rows must come again.
        let suits_slots = flow.is_repeatable()
            && builder.is_self_contained()
            && seeds.is_empty()
            && enough_groups.is_none();
        let packing = Packing::of(&stored_keys, true).filter(|_| suits_slots && !keys.is_empty());
        let addressing = match &packing {
            Some(packing) => self.slots_for(packing, &builder, most_rows, expected_groups),
            None if keys.is_empty() => Addressing::Single,
            None => Addressing::Numbered,
        };
        let rows = matches!(addressing, Addressing::Direct(_)).then(|| builder.count_rows());

        // The inputs cannot fail, and some must wait until the row's group is known.
        let inputs = Vec::from_iter(builder.accumulators.iter().map(|(_, input)| input.clone()));
        let is_read =
            |at| inputs.iter().any(|input| input.any(&mut |part| part.as_column() == Some(at)));
        for pipeline in &mut flow.pipelines {
            // Spilling evaluates every column, and what only that would read may have been freed.
            let arguments = pipeline.columns[stored_keys.len()..].iter_mut().enumerate();
            for (_, unread) in arguments.filter(|&(at, _)| !is_read(at)) {
                *unread = Expr::null(unread.ty);
            }
            if let Some(packing) = &packing {
                let keys = Vec::from_iter(pipeline.columns.drain(..stored_keys.len()));
                pipeline.columns.insert(0, packing.pack(&keys));
            }
            pipeline.inputs.clone_from(&inputs);
        }
        for seed in seeds {
            stored_keys
                .iter_mut()
                .zip(seed)
                .for_each(|(key, seed)| key.properties = key.properties.or(seed.properties));
            let inputs = inputs.iter().map(|input| Expr::null(input.ty)).collect();
            let seed = Pipeline::new(Source::Rows(1), 1, seed.clone());
            flow.pipelines.insert(0, Pipeline { inputs, ..seed });
        }
        let columns =
            stored_keys.iter().filter(|_| packing.is_none()).map(|key| (key.ty, key.properties));
        let stage = self.add_stage(Stage {
            pipelines: flow.pipelines,
            columns: columns.collect(),
            sink: Sink::Aggregate(builder.lay_out(addressing, *enough_groups)),
        });

        let (mut stored_keys, row) = (self.read(stage), Variable::SOURCE.row());
        let read = |column, ty| {
            Expr::new(ty, Op::Stored { stage, column, nullable: false }, [row.clone()])
        };
        let reads = (stored_keys.len()..)
            .zip(&builder.reads)
            .map(|(column, known)| read(column, known.1.ty));
        let reads: Vec<_> = reads.collect();
        let most_groups =
            packing.as_ref().map_or(u64::MAX, |packing| packing.greatest.saturating_add(1));
        let most_groups = if keys.is_empty() { 1 } else { most_groups.min(most_rows) };
        let mut groups = Pipeline::new(Source::Stage(stage), most_groups, Vec::new());
        if let Some(packing) = packing {
            let vacant = Expr::number(Type::U64, u64::MAX.into());
            let (is_used, packed) = match rows {
                Some(rows) => (
                    Expr::number(Type::I64, 0).less_than(rows.bind(&reads)),
                    row.converted(Type::U64),
                ),
                None => {
                    let held = read(reads.len(), Type::U64);
                    let is_used = held.clone().equals(vacant.clone()).inverted();
                    (is_used, vacant.if_else(row.equals(Expr::count(0)), held))
                }
            };
            groups.steps.push(Step::Filter(is_used));
            let packed = groups.compute(packed);
            stored_keys =
                packing.unpack(&packed).into_iter().map(|key| groups.compute(key)).collect();
        }
        groups.columns = keys.iter().map(|key| key.bind(&stored_keys)).chain(reads).collect();
        groups
    }

    /// If a table is sorted by the one key, the thread at the start of each run adds it up.
    fn runs(
        &mut self,
        flow: &Flow,
        grouping: &Grouping,
        builder: &StateBuilder,
    ) -> Option<Pipeline> {
        let ([scan], [_], []) = (&flow.pipelines[..], &grouping.keys[..], &grouping.seeds[..])
        else {
            return None;
        };
        let columns = inlined_columns(scan)?;
        let (key, arguments) = columns.split_first()?;
        let column = sorted_column(scan, key)?;
        column.statistics.longest_run.filter(|&longest| longest <= LONGEST_RUN)?;

        let (first, variable) = (source_row(column.rows), self.new_variable());
        let offset_at = |row: &Expr| {
            offset_within(Type::U64, key.at(row), key.properties.range.expect("it is sorted"))
        };
        let is_top = first.clone().equals(Expr::count(0));
        let before = Function::SUBTRACT.call(Type::U32, [first.clone(), Expr::count(1)]);
        let before = first.clone().if_else(is_top.clone(), before);
        let starts_run =
            Expr::new(Type::Bool, Op::Or, [is_top, key.at(&before).equals(key.clone()).inverted()]);

        let mut runs = Pipeline::new(scan.source, scan.most_rows, vec![key.clone()]);
        runs.needs.clone_from(&scan.needs);
        runs.counters
            .extend(scan.counters.iter().map(|&counter| RowCounter { steps: 0, ..counter }));
        runs.steps.push(Step::Filter(starts_run));
        let operands =
            [first.clone(), Expr::count(column.rows), variable.lambda(offset_at(&variable.row()))];
        let end = runs.compute(Function::RUN_END.call(Type::U32, operands));
        for &((accumulator, _), _) in &builder.reads {
            let (reduction, input) = &builder.accumulators[accumulator];
            let function = match reduction {
                _ if input.ty == Type::Text || !input.is_of_source_row() => return None,
                Reduction::Sum(_) => Function::RUN_SUM,
                Reduction::Min(_) => Function::RUN_MIN,
                Reduction::Max(_) => Function::RUN_MAX,
                _ => return None,
            };
            let input = variable.lambda(input.bind(arguments).at(&variable.row()));
            let total = runs.compute(function.call(input.ty, [first.clone(), end.clone(), input]));
            runs.columns.push(total);
        }
        builder.is_self_contained().then_some(runs)
    }

    fn slots_for(
        &mut self,
        packing: &Packing,
        builder: &StateBuilder,
        most_rows: u64,
        expected_groups: usize,
    ) -> Addressing {
        let keys = (packing.greatest as usize).saturating_add(1);
        let most = keys.min(most_rows as usize);
        // A guess may be any number, and slots are numbered in 32 bits.
        let expected = expected_groups.min(most).min(u32::MAX as usize);
        let hashed = Addressing::Hashed { expected, most };
        let is_dense = keys <= (DIRECT_SLOTS_PER_GROUP * expected).max(FREE_DIRECT_SLOTS);
        if is_dense
            && keys < u32::MAX as usize
            && self.claim(keys * builder.lay_out(hashed, None).bytes)
        {
            Addressing::Direct(keys)
        } else {
            hashed
        }
    }
}

/// The columns as expressions of the source's row alone, if the steps only compute.
fn inlined_columns(pipeline: &Pipeline) -> Option<Vec<Expr>> {
    let mut values: Vec<Expr> = Vec::new();
    let inlined = |expr: &Expr, values: &[Expr]| {
        let value = &mut |part: &Expr| {
            if let Op::Computed(step) = part.op { Some(values[step].clone()) } else { None }
        };
        Some(expr.replace(value))
            .filter(|expr| expr.is_of_source_row() && !expr.properties.can_fail)
    };
    for step in &pipeline.steps {
        let (Step::Compute(expr), ..MOST_STEPS_IN_A_RUN) = (step, values.len()) else {
            return None;
        };
        values.push(inlined(expr, &values)?);
    }
    pipeline.columns.iter().map(|column| inlined(column, &values)).collect()
}
