//! Writes an expression as calls into `kernels/dfcuda/sql`, and notes what it will need passed.

use super::expr::{Op, Row, intern};
use super::program::StageId;
use super::{Expr, Literal};

/// What a kernel's argument arrays must hold, in order.
#[derive(Default)]
pub struct Bindings {
    pub stored: Vec<(StageId, usize)>,
    pub joins: Vec<StageId>,
    pub literals: Vec<Literal>,
}

impl Bindings {
    /// The number in the names of a join's variables, and its index among the arguments.
    pub fn join(&mut self, build: StageId) -> usize {
        intern(&mut self.joins, build)
    }

    /// A function that says whether a build row meets `condition`.
    pub fn acceptor(&mut self, build: StageId, condition: &Expr) -> String {
        format!("[&](u32 row{}) {{ return is_true({}); }}", self.join(build), self.expr(condition))
    }

    pub fn exprs(&mut self, exprs: &[Expr]) -> Vec<String> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn expr(&mut self, expr: &Expr) -> String {
        let ty = expr.ty.cuda_name();
        let args = &expr.args;
        match &expr.op {
            Op::Column(_) => unreachable!("columns are bound when a pipeline is built"),
            Op::Literal(literal) => {
                format!(
                    "literal<{ty}>(args.literals[{}])",
                    self.literals(std::slice::from_ref(literal))
                )
            }
            Op::Null => format!("null<{ty}>()"),
            Op::One => format!("some<{ty}>(1)"),
            Op::Call(function) => {
                let status = if function.can_fail { "args.status, " } else { "" };
                format!("{}<{ty}>({status}{})", function.name, self.exprs(args).join(", "))
            }
            Op::And => self.connective("both", args),
            Op::Or => self.connective("either", args),
            Op::Case => {
                let branch = |branch: &[String]| match branch {
                    [condition, result] => format!("is_true({condition}) ? {result} : "),
                    default => default.concat(),
                };
                format!("({})", self.exprs(args).chunks(2).map(branch).collect::<String>())
            }
            Op::InList(list) => {
                let (value, first) = (self.expr(&args[0]), self.literals(list));
                format!("in_list({value}, args.literals + {first}, {})", list.len())
            }
            Op::RowNumber => "some(args.rows_before + at.row)".into(),
            Op::Uploaded(column) => format!("decode<{ty}>(args.chunk, {column}, at.row)"),
            Op::Stored { stage, column, row } => {
                let column = intern(&mut self.stored, (*stage, *column));
                let (load, row) = match row {
                    Row::Source => ("load", "at.row".into()),
                    Row::Match => ("load", format!("row{}", self.join(*stage))),
                    Row::OptionalMatch => ("load_or_null", format!("row{}", self.join(*stage))),
                };
                format!("{load}<{ty}>(args.stored[{column}], {row})")
            }
            Op::Fetch(column) => {
                let (reader, a) = column.reader();
                let words = [a.values, a.nulls, a.bytes, a.least_low, a.least_high];
                let words = words.map(|word| Literal::Known(super::Scalar::Bits(word.into())));
                let at = self.literals(&words);
                let word = |n| format!("args.literals[{}].low", at + n);
                let [values, nulls, bytes, low, high] = [0, 1, 2, 3, 4].map(word);
                format!(
                    "{reader}(Resident{{(u8*){values}, (u8*){nulls}, (u8*){bytes}, {low}, {high}}}, {})",
                    self.expr(&args[0])
                )
            }
            Op::Computed(step) => format!("value{step}"),
            Op::HasMatch(build) => {
                let (join, hash) = (self.join(*build), self.expr(&args[0]));
                format!(
                    "any_match(args.joins[{join}], {hash}, {})",
                    self.acceptor(*build, &args[1])
                )
            }
            Op::Pivot(index) => format!("Pivot::settle(pivot{index}, {})", self.expr(&args[0])),
            Op::WasMatched(build) => {
                format!("was_matched(args.joins[{}], at.row)", self.join(*build))
            }
            Op::NotInIsUnknown(build) => {
                format!(
                    "not_in_is_unknown(args.joins[{}], {})",
                    self.join(*build),
                    self.expr(&args[0])
                )
            }
        }
    }

    fn connective(&mut self, name: &str, args: &[Expr]) -> String {
        format!("{name}({}, [&] {{ return {}; }})", self.expr(&args[0]), self.expr(&args[1]))
    }

    /// Returns the index of the first.
    pub fn literals(&mut self, literals: &[Literal]) -> usize {
        self.literals.extend_from_slice(literals);
        self.literals.len() - literals.len()
    }
}
