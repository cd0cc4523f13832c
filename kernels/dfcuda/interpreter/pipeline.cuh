// Runs any pipeline from a small program. It shares its cursors and its sinks' states with the
// kernel that is generated for the same pipeline, so either can go on where the other has stopped.
#pragma once

#include "dfcuda/interpreter/evaluate.cuh"

namespace dfcuda::sql {

struct Args : PipelineArgs {
  InterpreterArgs own;
};

struct Loop {
  Matches matches;
  bool is_open;
};
static_assert(sizeof(Loop) <= LOOP_BYTES && CURSOR_BYTES_PER_LOOP == sizeof(Span) + sizeof(u64));

// The lanes of a warp go through the statements together, and one whose row is out waits.
class Interpreter {
public:
  DFCUDA_FN Interpreter(const Args& args, u8* frame)
      : args(args), program(args.own.program), machine{&args, args.own.constants, frame},
        at(args, loops_in(frame, program.loops)), states(args, args.own) {
    for (u32 word = 0; word < program.zeroed_bytes / sizeof(u64); ++word)
      reinterpret_cast<u64*>(frame)[word] = 0;
  }

  DFCUDA_FN void run() {
    if (program.state.method)
      states.open();
    for (bool has_row; Warp::any(has_row = next_row());)
      run_statements(has_row);
    const Entry* counters = machine.constant<Entry>(program.counters.position);
    for (u32 index = 0; index < program.counters.length; ++index)
      add_to_counter(args.counters + index,
                     counter(counters[index].position) - at.repeats[counters[index].kind]);
    if (program.state.method)
      states.flush();
  }

private:
  const Args& args;
  const ProgramArgs& program;
  Machine machine;
  BasicCursor<AnyLoops> at;
  const InterpretedStates states;

  static DFCUDA_FN AnyLoops loops_in(u8* frame, u32 count) {
    Span* spans = reinterpret_cast<Span*>(frame + count * LOOP_BYTES);
    return {spans, reinterpret_cast<u64*>(spans + count + 1), int(count)};
  }

  DFCUDA_FN Loop& loop(u32 depth) const {
    return *reinterpret_cast<Loop*>(machine.frame + depth * LOOP_BYTES);
  }
  DFCUDA_FN u64& counter(u32 position) const {
    return *reinterpret_cast<u64*>(machine.frame + position);
  }

  DFCUDA_FN bool next_row() {
    const auto select = [&](Candidates& candidates) {
      const Instruction* test = machine.constant<Instruction>(program.selection.position);
      for (u32 left = program.selection.length; left > 0; --left, test += 1 + test->a)
        candidates = select_rows(machine, test + 1, test + 1 + test->a, candidates);
    };
    const bool has_row = program.selection.length > 0 ? at.next(select) : at.next();
    machine.row = at.row;
    return has_row;
  }

  DFCUDA_FN void run_statements(bool is_in) {
    // Where the innermost open loop takes its next row.
    const Instruction* again = nullptr;
    for (const Instruction* next = machine.constant<Instruction>(program.statements); next;) {
      const Instruction statement = *next;
      if (statement.operation == DO_NEXT_ROW) {
        is_in = next_in_loop(statement);
        const bool goes_on = Warp::any(is_in);
        again = goes_on ? next : statement.a > 0 ? next - statement.a : nullptr;
        next = goes_on ? next + 1 : again;
        continue;
      }
      const Instruction* end = next + 1 + statement.a;
      if (is_in) {
        const Evaluated evaluated =
            next + 1 < end ? evaluate(machine, next + 1, end) : Evaluated{{}, end};
        is_in = evaluated.stop && act(statement, evaluated.value);
      }
      next = Warp::any(is_in) ? end : again;
    }
  }

  DFCUDA_FN bool next_in_loop(Instruction statement) const {
    Loop& own = loop(statement.b);
    const Lambda* accepts = machine.constant<Lambda>(statement.c);
    own.is_open = own.is_open && own.matches.next(Closure<bool>{machine, accepts});
    machine.store(accepts->row, to_value(unless_missing(own.matches.row)));
    return own.is_open;
  }

  // Returns whether the row goes on.
  DFCUDA_FN bool act(Instruction statement, Value x) {
    const auto enter = [&](Place place) {
      return machine.store(statement.b, to_value(place)), true;
    };
    switch (statement.operation) {
    case DO_OPEN_LOOP:
      loop(statement.b) = {Matches(at, statement.b, statement.c, x.as<RowList>().value), true};
      return true;
    case DO_RETRY_IF:
      return is_true(x.as<bool>()) ? (at.retry_at(statement.b), false) : true;
    case DO_PLACE_ROW:
      return enter({nullptr, u32(placed_row(args, at.row))});
    case DO_APPEND_ROW: {
      const u32 row = appended_row(args);
      return row != NO_ROW ? enter({nullptr, row}) : (at.suspend(), false);
    }
    case DO_ONLY_GROUP:
      return enter(states.of_group(0));
    case DO_FIND_SLOT: {
      const Place place = states.of_key(x.low);
      return place.state || place.entry != NO_ROW ? enter(place) : (at.give_up(), false);
    }
    case DO_FIND_GROUP: {
      const u32 group = find_interpreted_group(machine, program.keys, u32(x.low));
      return group != NO_ROW ? enter(states.of_group(group)) : (at.suspend(), false);
    }
    default:
      return false;
    }
  }
};

DFCUDA_PIPELINE_KERNEL(pipeline, Args) {
  u64 local[LOCAL_FRAME_BYTES / sizeof(u64)];
  u8* frame = args.frames ? args.frames + grid_rank() * args.own.program.frame_bytes
                          : reinterpret_cast<u8*>(local);
  Interpreter(args, frame).run();
}

} // namespace dfcuda::sql
