//! Where a row's partition and peers lie among a window's sorted rows, and arithmetic on positions.

use crate::column::Type;
use crate::functions::arithmetic::{ADD, SUBTRACT};
use crate::ir::{Expr, Frame, WindowOp};

/// An offset beyond this leaves any partition, and still overflows nothing.
const MAX_OFFSET: i128 = 1 << 40;

/// The runs of rows that have the same values of this many first keys.
#[derive(Clone, Copy)]
pub struct RunsBy(pub usize);

impl RunsBy {
    pub fn at(self, position: Expr) -> Expr {
        WindowOp::RunAt(self.0).of([position])
    }

    pub fn start_of(self, run: Expr) -> Expr {
        WindowOp::RunStart(self.0).of([run])
    }

    /// The positions of the row's own.
    pub fn own(self) -> Frame {
        let run = self.at(position());
        Frame { begin: self.start_of(run.clone()), end: self.start_of(shifted(run, 1)) }
    }
}

pub fn position() -> Expr {
    WindowOp::Position.of([])
}

/// The position must be a row's.
pub fn value_at(value: Expr, position: Expr) -> Expr {
    WindowOp::ValueAt.of([value, position])
}

/// The first position in the row's own `run` at which `test` is true of `value`, or the run's end.
pub fn search(run: Frame, value: Expr, test: impl FnOnce(Expr) -> Expr) -> Expr {
    WindowOp::Search.of([run.begin, run.end, test(value_at(value, WindowOp::Candidate.of([])))])
}

pub fn shifted(position: Expr, offset: i128) -> Expr {
    let offset = Expr::number(Type::I64, offset.clamp(-MAX_OFFSET, MAX_OFFSET));
    plus(position, offset)
}

pub fn plus(a: Expr, b: Expr) -> Expr {
    Expr::call(&ADD, a.ty, [a, b])
}

pub fn minus(a: Expr, b: Expr) -> Expr {
    Expr::call(&SUBTRACT, a.ty, [a, b])
}

/// `from + offset`, kept within `bounds`, which `from` is in.
pub fn shifted_within(from: Expr, offset: i128, Frame { begin, end }: Frame) -> Expr {
    let moved = shifted(from, offset);
    match offset {
        ..0 => begin.clone().if_else(moved.clone().less_than(begin), moved),
        _ => end.clone().if_else(end.less_than(moved.clone()), moved),
    }
}
