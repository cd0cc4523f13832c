//! Describes a region, an operator at a time, with columns in the positions that operators use.

use std::sync::Arc;

use super::cost::Choice;
use super::estimate::{Column, HOST_DISTINCT};
use super::plan::{JoinNode, Node, Plan};
use crate::Gpu;
use crate::column::{ResidentColumn, Type};
use crate::ir::{
    Expr, Grouping, Interval, Join, JoinKind, Keep, Measure, Op, Program, TopK, ValueProperties,
};

pub struct Planner {
    /// By id.
    pub(super) columns: Vec<Column>,
    /// The bytes that may go to what has a place for each possible key.
    pub(super) room: usize,
}

pub struct Rows {
    plan: Plan,
    /// Each is a plain column of the plan.
    columns: Vec<Expr>,
}

impl Rows {
    /// Has them counted, as those of the operator with this number.
    pub fn count_rows_as(&mut self, operator: usize) {
        self.plan.counted.push(operator);
    }
}

/// A column that a node is about to make: its type, range and estimated distinct values.
type Made = (Type, Option<Interval>, f64);

impl Planner {
    pub fn new(gpu: &Gpu) -> Self {
        Self { columns: Vec::new(), room: gpu.budget().available_to_query() }
    }

    pub fn scan(
        &mut self,
        rows: usize,
        columns: &[Arc<ResidentColumn>],
        keeps_order: bool,
    ) -> Rows {
        let made = columns.iter().map(|column| {
            let statistics = &column.statistics;
            (column.ty, statistics.range.as_ref().map(Interval::from), statistics.distinct as f64)
        });
        let exprs = self.new_columns(made);
        for (expr, column) in exprs.iter().zip(columns) {
            self.columns[id_of(expr)].resident = Some(Arc::clone(column));
        }
        self.rows(
            Node::Scan { rows, columns: columns.into(), keeps_order },
            Vec::new(),
            Vec::new(),
            exprs,
        )
    }

    /// Give `rows` only for an input that may be read sooner or later than DataFusion would.
    pub fn host(&mut self, input: usize, types: Vec<Type>, rows: Option<usize>) -> Rows {
        let exprs = self.new_columns(types.iter().map(|&ty| (ty, None, HOST_DISTINCT)));
        self.rows(Node::Host { input, types, rows }, Vec::new(), Vec::new(), exprs)
    }

    pub fn filter(&self, Rows { plan, columns }: Rows, predicate: &Expr) -> Rows {
        Rows { plan: self.filtered(plan, predicate.bind(&columns)), columns }
    }

    pub fn project(&mut self, Rows { plan, columns }: Rows, exprs: &[Expr]) -> Rows {
        let mut columns: Vec<_> = exprs.iter().map(|expr| expr.bind(&columns)).collect();
        let (mut computed, mut new_ids) = (Vec::new(), Vec::new());
        for column in columns.iter_mut().filter(|column| column.as_column().is_none()) {
            let new = self.new_columns([self.made_by(column)]).remove(0);
            new_ids.push(id_of(&new));
            computed.push(std::mem::replace(column, new));
        }
        let plan = if computed.is_empty() {
            plan
        } else {
            self.plan(Node::Compute(computed), vec![plan], new_ids)
        };
        Rows { plan, columns }
    }

    /// As `Flow::repeat`.
    pub fn repeat(&mut self, Rows { plan, columns }: Rows, numbers: &[u64]) -> Rows {
        let number = self.new_columns([(Type::U64, None, numbers.len() as f64)]);
        self.rows(Node::Repeat(numbers.into()), vec![plan], columns, number)
    }

    pub fn aggregate(&mut self, Rows { plan, columns }: Rows, grouping: &Grouping) -> Rows {
        let mut grouping = grouping.clone();
        grouping.exprs_mut().for_each(|expr| *expr = expr.bind(&columns));
        let groups = self.groups(&grouping, plan.estimate.rows);
        let mut made: Vec<_> = grouping.keys.iter().map(|key| self.made_by(key)).collect();
        if !grouping.seeds.is_empty() {
            made.iter_mut().for_each(|key| key.1 = None);
        }
        made.extend(grouping.measures.iter().map(|measure| match measure {
            Measure::CountRows | Measure::Count(_) => {
                (Type::I64, Some(Interval::new(0, i64::MAX.into())), groups)
            }
            Measure::Sum(value) => {
                let range = value.properties.range.and_then(|range| range.summed(u64::MAX));
                (value.ty, range.filter(|range| range.fits(value.ty)), groups)
            }
            Measure::Min(value) | Measure::Max(value) | Measure::Pick { value, .. } => {
                self.made_by(value)
            }
            Measure::BitAnd(_) | Measure::BitOr(_) | Measure::BitXor(_) => {
                (Type::U64, None, groups)
            }
            Measure::SquaredDeviations { .. } => (Type::F64, None, groups),
        }));
        let exprs = self.new_columns(made);
        self.rows(Node::Aggregate(grouping), vec![plan], Vec::new(), exprs)
    }

    pub fn top_k(&mut self, Rows { plan, columns }: Rows, top: &TopK) -> Rows {
        let mut node = Node::TopK(top.clone());
        node.exprs_mut().into_iter().for_each(|expr| *expr = expr.bind(&columns));
        self.rows(node, vec![plan], columns, Vec::new())
    }

    /// The columns are those that `Program::join` gives. The last two arguments are `JoinNode`'s.
    pub fn join(
        &mut self,
        build: Rows,
        probe: Rows,
        join: &Join,
        bounds: Option<(Vec<usize>, usize)>,
        may_reorder: bool,
    ) -> Rows {
        let (build, build_keys) = self.with_keys(build, &join.build_keys);
        let (probe, probe_keys) = self.with_keys(probe, &join.probe_keys);
        let pair = [&build.columns[..], &probe.columns].concat();
        let filter = join.filter.as_ref().map(|filter| filter.bind(&pair));
        let mark = |keep| Vec::from_iter((keep == Keep::Marked).then_some((Type::Bool, None, 2.0)));
        let (columns, made) = match join.kind {
            _ if join.lists_candidates => (pair, vec![(Type::U64, None, 1.0); 2]),
            JoinKind::Pairs { .. } => (pair, Vec::new()),
            JoinKind::BuildRows(keep) => (build.columns, mark(keep)),
            JoinKind::ProbeRows(keep) => (probe.columns, mark(keep)),
            JoinKind::NotIn => (build.columns, Vec::new()),
        };
        let join = Join { build_keys, probe_keys, filter, ..*join };
        let (node, new) = (
            JoinNode { join, bounds, may_reorder, choice: Choice::default() },
            self.new_columns(made),
        );
        self.rows(Node::Join(node), vec![build.plan, probe.plan], columns, new)
    }

    /// Ends the region by sending these rows to the host.
    pub fn finish(self, Rows { plan, columns }: Rows) -> Program {
        let needed = columns.iter().map(id_of).collect();
        let mut program = Program::new(self.room);
        let plan = self.optimize(self.with_early_joins(plan), &needed);
        let lowered = self.lower(plan, &needed, &mut program);
        program.output(lowered.select(&columns))
    }

    fn with_keys(&mut self, rows: Rows, keys: &[Expr]) -> (Rows, Vec<Expr>) {
        let own = (0..).zip(&rows.columns).map(|(at, column)| Expr::column(column.ty, at));
        let (width, exprs) = (rows.columns.len(), Vec::from_iter(own.chain(keys.to_vec())));
        let mut rows = self.project(rows, &exprs);
        let keys = rows.columns.split_off(width);
        (rows, keys)
    }

    fn made_by(&self, expr: &Expr) -> Made {
        (expr.ty, expr.properties.range, self.distinct(expr))
    }

    fn new_columns(&mut self, made: impl IntoIterator<Item = Made>) -> Vec<Expr> {
        let new = |(ty, range, distinct): Made| {
            // Where a column ends up, an outer join may have made it NULL.
            let properties = ValueProperties {
                range: range.or(Interval::of_type(ty)),
                nullable: true,
                can_fail: false,
            };
            let expr = Expr::standing_for(ty, Op::Column(self.columns.len()), properties);
            self.columns.push(Column {
                expr: expr.clone(),
                distinct: distinct.max(1.0),
                resident: None,
            });
            expr
        };
        made.into_iter().map(new).collect()
    }

    fn rows(&self, node: Node, inputs: Vec<Plan>, kept: Vec<Expr>, new: Vec<Expr>) -> Rows {
        let plan = self.plan(node, inputs, new.iter().map(id_of).collect());
        Rows { plan, columns: [kept, new].concat() }
    }
}

fn id_of(column: &Expr) -> usize {
    column.as_column().expect("it is a plain column")
}
