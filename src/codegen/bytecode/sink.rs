//! Writes a pipeline's sink: a statement that finds the row's place, then the values that go there.

use super::expr::{HASH_SO_FAR, Writer};
use super::operands::is_narrow;
use super::tile::TileWriter;
use crate::codegen::args::{self, Entry, Instruction, StateArgs};
use crate::codegen::sink::{SinkCode, aggregate_args};
use crate::column::Type;
use crate::functions::intrinsics::HASH_WITH_NULLS;
use crate::ir::{Expr, GroupMethod, Op, Pipeline, StateLayout};

pub struct Sink<'a> {
    /// The statement's operation, the keys that it needs, and the operand that gets the place.
    find: u32,
    keys: &'a [Expr],
    place: u32,
    /// The instruction that takes each value, and the column or the accumulator that it goes to.
    give: u32,
    values: Vec<(Expr, Entry)>,
}

impl<'a> Sink<'a> {
    pub fn of(pipeline: &'a Pipeline, code: SinkCode, writer: &mut Writer) -> Option<Self> {
        let find = match code {
            SinkCode::Discard => return None,
            SinkCode::AppendRows => args::DO_APPEND_ROW,
            SinkCode::PlaceRows => args::DO_PLACE_ROW,
            SinkCode::Aggregate(state, keys) => {
                return Some(Self::aggregate(pipeline, state, keys, writer));
            }
        };
        let value = |(position, column): (u32, &Expr)| {
            (column.clone(), Entry { position, kind: column.ty as u32 })
        };
        let (place, values) = (writer.program.new_cell(), (0..).zip(&pipeline.columns).map(value));
        Some(Self { find, keys: &[], place, give: args::OP_STORE_COLUMN, values: values.collect() })
    }

    fn aggregate(
        pipeline: &'a Pipeline,
        state: &StateLayout,
        keys: usize,
        writer: &mut Writer,
    ) -> Self {
        let accumulators = Vec::from_iter(
            state
                .accumulators
                .iter()
                .map(|each| Entry { position: each.offset as u32, kind: each.reduction.number() }),
        );
        let (method, find) = match state.method {
            GroupMethod::Single => (args::GROUPS_NUMBERED, args::DO_ONLY_GROUP),
            GroupMethod::Numbered => (args::GROUPS_NUMBERED, args::DO_FIND_GROUP),
            GroupMethod::Direct(_) => (args::GROUPS_DIRECT, args::DO_FIND_SLOT),
            GroupMethod::Hashed { .. } => (args::GROUPS_HASHED, args::DO_FIND_SLOT),
        };
        let (place, list) = (writer.program.new_cell(), writer.program.add_list(&accumulators));
        writer.state = (place, accumulators.iter().map(|each| each.position).collect());
        writer.program.args.state =
            StateArgs { accumulators: list, bytes: state.bytes as u32, method };
        let values = aggregate_args(pipeline, keys).into_iter().zip(accumulators).collect();
        Self { find, keys: &pipeline.columns[..keys], place, give: args::OP_ACCUMULATE, values }
    }

    /// Returns the statement that finds the place. The values are left to the next.
    pub fn write(&self, writer: &mut Writer) -> Vec<Instruction> {
        self.write_key(writer);
        let find = writer.take_statement(self.find, self.place, 0);
        for (value, to) in &self.values {
            writer.expr(value);
            let (operation, a) = (self.give, self.place);
            writer.code.push(Instruction { operation, a, b: to.position, c: to.kind });
        }
        find
    }

    /// Returns whether it could.
    pub fn write_tiled(&self, tile: &mut TileWriter) -> bool {
        let mut reads_place = |part: &Expr| matches!(part.op, Op::VarianceShift(_));
        if !self.values.iter().all(|(value, _)| is_narrow(value) && !value.any(&mut reads_place)) {
            return false;
        }
        match self.find {
            args::DO_FIND_SLOT => tile.hand_over(&self.keys[0], self.place),
            _ => self.write_key(tile.by_row),
        }
        tile.for_each_row(self.find, self.place);
        self.values.iter().for_each(|(value, to)| tile.give(value, self.give, *to));
        true
    }

    /// Leaves a packed key in the accumulator, or else the keys' hash, and those where a group is
    /// looked for by them.
    fn write_key(&self, writer: &mut Writer) {
        if self.find == args::DO_FIND_SLOT {
            writer.expr(&self.keys[0]);
        } else if self.find == args::DO_FIND_GROUP {
            let (mut entries, mut kept) = (Vec::new(), Vec::new());
            for (number, key) in (0..HASH_SO_FAR).rev().zip(self.keys) {
                let position = writer.keep(key);
                writer.computed.insert(number, position);
                entries.push(Entry { position, kind: key.ty as u32 });
                kept.push(Expr::reference(key.ty, Op::Computed(number), key.properties));
            }
            writer.program.args.keys = writer.program.add_list(&entries);
            writer.expr(&Expr::call(&HASH_WITH_NULLS, Type::U32, kept));
        }
    }
}
