//! Writes the statements that run on a tile of rows, in which a value is its low 64 bits.
//!
//! A part of an expression that has no tiled form becomes a statement for each row, which hands its
//! value to the tile.

use std::collections::HashMap;

use super::expr::Writer;
use super::library::{Call, LIBRARY};
use super::only_match::OnlyMatch;
use super::operands::{Arg, is_narrow, is_operand, simplified, takes};
use super::overload::Param;
use crate::codegen::args::{self, Entry, IN_FRAME, Instruction};
use crate::column::Type;
use crate::ir::{Expr, Op, RowVariable, Step};

/// The low bits of their result depend only on the low bits of their arguments.
const MODULAR: [&str; 3] = ["add", "subtract", "multiply"];
/// The cell through which a value passes to or from a statement for each row.
const HANDOVER: u32 = IN_FRAME;
/// The steps' results leave so many cells to the expressions after them.
const TEMPORARY_CELLS: usize = 3;

/// Whether a part may run row by row. Within a branch none may, since a statement cannot end there.
#[derive(Clone, Copy, PartialEq)]
enum Parts {
    Any,
    Tiled { nesting: u32 },
}

pub struct TileWriter<'a> {
    pub by_row: &'a mut Writer,
    statements: Vec<Instruction>,
    /// Since the last statement.
    code: Vec<Instruction>,
    spare: Vec<u32>,
    /// The cells of the row variables.
    rows: HashMap<usize, u32>,
}

impl<'a> TileWriter<'a> {
    pub fn new(by_row: &'a mut Writer) -> Self {
        let spare = (HANDOVER + 1..IN_FRAME + args::TILE_CELLS).rev().collect();
        Self { by_row, statements: Vec::new(), code: Vec::new(), spare, rows: HashMap::new() }
    }

    /// Writes the selection, and returns the places among the steps of the filters that it took.
    pub fn selection(&mut self, filters: &[(usize, &Expr)]) -> Vec<usize> {
        let mut selected = Vec::new();
        // Those with no branch are short, and may leave the others no row.
        for nesting in [args::MAX_TILE_NESTING, 0] {
            for &(index, test) in filters {
                if !selected.contains(&index) && self.attempt(test, Parts::Tiled { nesting }) {
                    self.push(args::OP_FILTER, 0, 0);
                    selected.push(index);
                }
            }
        }
        let length = self.code.len() as u32;
        self.push(args::OP_NOTHING, 0, 0);
        let program = &mut self.by_row.program;
        program.args.selection = args::List { position: program.add_code(&self.code), length };
        self.code.clear();
        selected
    }

    /// Returns whether it took the step.
    pub fn step(&mut self, index: usize, step: &Step) -> bool {
        match step {
            Step::Filter(test) => {
                self.expr(test);
                self.push(args::OP_FILTER, 0, 0);
                // The warp leaves the tile between statements.
                self.end_statement();
            }
            Step::Effect(call) => self.expr(call),
            Step::Compute(expr) if is_narrow(expr) && self.spare.len() > TEMPORARY_CELLS => {
                self.expr(expr);
                let cell = self.store();
                self.by_row.tiled.insert(index, (cell, expr.ty));
            }
            _ => return false,
        }
        true
    }

    /// Has the next statement for each row take this unsigned value, in the operand `to`.
    pub fn hand_over(&mut self, value: &Expr, to: u32) {
        self.expr(value);
        self.push(args::OP_STORE, HANDOVER, 0);
        self.by_row.push(args::OP_FROM_TILE, HANDOVER, to);
    }

    /// Makes a statement for each row of what `by_row` has written since the last.
    pub fn for_each_row(&mut self, operation: u32, b: u32) {
        self.end_statement();
        let mut statement = self.by_row.take_statement(operation, b, 0);
        self.by_row.add_imports(&mut statement);
        self.statements.extend(statement);
    }

    /// Hands a narrow value to the sink.
    pub fn give(&mut self, value: &Expr, operation: u32, to: Entry) {
        self.expr(value);
        let a = value.ty.is_signed_integer().into();
        self.code.push(Instruction { operation, a, b: to.position, c: to.kind });
    }

    pub fn finish(mut self) {
        self.end_statement();
        self.statements.push(Instruction { operation: args::DO_END, ..Instruction::default() });
        self.by_row.program.args.tiled = self.by_row.program.add_code(&self.statements);
    }

    fn end_statement(&mut self) {
        if !self.code.is_empty() {
            self.push(args::OP_NOTHING, 0, 0);
            let (operation, a) = (args::DO_TILE, self.code.len() as u32);
            self.statements.push(Instruction { operation, a, b: 0, c: 0 });
            self.statements.append(&mut self.code);
        }
    }

    fn expr(&mut self, expr: &Expr) {
        if !self.attempt(expr, Parts::Any) {
            self.by_row.expr(expr);
            self.for_each_row(args::DO_KEEP, HANDOVER);
            self.push(args::OP_LOAD, HANDOVER, 0);
        }
    }

    /// Writes nothing if it fails, which is never after a part has ended a statement.
    fn attempt(&mut self, expr: &Expr, parts: Parts) -> bool {
        let (length, spare) = (self.code.len(), self.spare.clone());
        let (statements, constants) = (self.statements.len(), self.by_row.program.constants.len());
        let is_written = self.tiled(expr, parts).is_some();
        if !is_written {
            assert_eq!(self.statements.len(), statements, "a statement cannot be taken back");
            self.by_row.program.truncate(constants);
            self.code.truncate(length);
            self.spare = spare;
        }
        is_written
    }

    fn part(&mut self, expr: &Expr, parts: Parts) -> Option<()> {
        if parts != Parts::Any {
            return self.tiled(expr, parts);
        }
        self.expr(expr);
        Some(())
    }

    fn tiled(&mut self, expr: &Expr, parts: Parts) -> Option<()> {
        let expr @ Expr { ty, op, args, .. } = simplified(expr);
        let nesting = if let Parts::Tiled { nesting } = parts { nesting } else { 0 };
        let within = |levels| {
            let nesting = nesting + levels;
            (nesting <= args::MAX_TILE_NESTING).then_some(Parts::Tiled { nesting })
        };
        if let Some(OnlyMatch { candidate, test }) = OnlyMatch::of(expr) {
            return match test {
                None => self.part(candidate, parts),
                Some((row, accepted)) => self.with_row(row, candidate, &accepted, within(0)?),
            };
        }
        match op {
            _ if [expr].into_iter().chain(args).any(|it| it.ty == Type::Text) => return None,
            _ if is_operand(expr) => {
                let operand = self.operand(expr);
                self.push(args::OP_LOAD, operand, 0);
            }
            Op::And => self.connective("both", false, args, [within(0)?, within(1)?])?,
            Op::Or => self.connective("either", true, args, [within(0)?, within(1)?])?,
            Op::Case => self.case(args, [within(1)?, within(2)?])?,
            Op::RowNumber => self.push(args::OP_ROW_NUMBER, 0, 0),
            Op::Row(_) => self.push(args::OP_SOURCE_ROW, 0, 0),
            _ => {
                let (name, args) = self.by_row.as_call(expr)?;
                self.call(&name, *ty, &args, parts)?;
            }
        }
        Some(())
    }

    fn operand(&mut self, expr: &Expr) -> u32 {
        match simplified(expr).op {
            Op::Computed(step) => self.by_row.tiled[&step].0,
            Op::Row(RowVariable(row)) => self.rows[&row],
            _ => self.by_row.operand(expr),
        }
    }

    fn call(&mut self, name: &str, ty: Type, args: &[Arg], parts: Parts) -> Option<()> {
        let fits = |Call { overload, tile_number, .. }: &Call| match ty {
            _ if tile_number.is_none() => false,
            Type::I128 if MODULAR.contains(&name) => overload.result == Param::Value(Type::I64),
            _ => takes(overload, ty, args),
        };
        let Call { overload, tile_number, .. } = LIBRARY.choose(name, args, fits)?;
        let others = overload.params.iter().zip(args).enumerate();
        let others = others.filter(|&(at, _)| overload.own != Some(at)).map(|(_, other)| other);
        let others = Vec::from_iter(others.filter(|(param, _)| **param != Param::SOURCE_ROW));
        let computed =
            others.iter().filter(|(_, arg)| matches!(arg, Arg::Expr(it) if !is_operand(it)));
        // A pointer is the same for all rows, and so must be a constant.
        if computed.clone().any(|(param, _)| param.ty().is_none())
            || computed.count() > self.spare.len()
        {
            return None;
        }

        let (mut operands, mut cells) = ([0; 3], Vec::new());
        for (at, (_, &arg)) in others.into_iter().enumerate() {
            operands[at] = match arg {
                Arg::Expr(expr) if is_operand(expr) => self.operand(expr),
                Arg::Expr(expr) => {
                    self.part(expr, parts)?;
                    cells.push(self.store());
                    cells[cells.len() - 1]
                }
                Arg::Word(word) => word,
                Arg::Accumulator => unreachable!("it is the call's own"),
            };
        }
        if let Some(Arg::Expr(expr)) = overload.own.map(|own| args[own]) {
            self.part(expr, parts)?;
        }
        let [a, b, c] = operands;
        self.code.push(Instruction { operation: (*tile_number)?, a, b, c });
        self.spare.extend(cells);
        Some(())
    }

    /// `body`, in which `row` stands for `value`.
    fn with_row(
        &mut self,
        row: RowVariable,
        value: &Expr,
        body: &Expr,
        parts: Parts,
    ) -> Option<()> {
        self.tiled(value, parts)?;
        let cell = self.spare.pop()?;
        self.push(args::OP_STORE, cell, 0);
        self.rows.insert(row.0, cell);
        self.tiled(body, parts)?;
        self.spare.push(cell);
        Some(())
    }

    fn connective(
        &mut self,
        name: &str,
        decisive: bool,
        args: &[Expr],
        parts: [Parts; 2],
    ) -> Option<()> {
        self.tiled(&args[0], parts[0])?;
        let left = self.spare.pop()?;
        self.push(args::OP_STORE, left, 0);
        self.push(args::OP_UNLESS, 0, decisive.into());
        self.tiled(&args[1], parts[1])?;
        self.push(args::OP_LEAVE, 0, 0);
        self.spare.push(left);
        self.call(name, Type::Bool, &[Arg::Accumulator, Arg::Word(left)], parts[0])
    }

    fn case(&mut self, args: &[Expr], [untaken, taken]: [Parts; 2]) -> Option<()> {
        let ((branches, default), merged) = (args.as_chunks(), self.spare.pop()?);
        self.push(args::OP_ENTER, 0, 0);
        for [condition, result] in branches {
            self.tiled(condition, untaken)?;
            self.push(args::OP_WHEN, 0, 0);
            self.tiled(result, taken)?;
            self.push(args::OP_MERGE, merged, 0);
        }
        self.tiled(&default[0], untaken)?;
        self.push(args::OP_MERGE, merged, 0);
        self.spare.push(merged);
        Some(())
    }

    /// Returns the cell that then holds the accumulator.
    fn store(&mut self) -> u32 {
        let cell = self.spare.pop().expect("the caller has counted them");
        self.push(args::OP_STORE, cell, 0);
        cell
    }

    fn push(&mut self, operation: u32, a: u32, b: u32) {
        self.code.push(Instruction { operation, a, b, c: 0 });
    }
}
