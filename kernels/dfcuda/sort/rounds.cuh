// A sort by keys of any length. Each round sorts the rows that are still tied by one word: the
// number of their tie, then the next bits of their keys.
#pragma once

#include "dfcuda/reduction.cuh"
#include "dfcuda/sort/keys.cuh"
#include "dfcuda/sort/radix.cuh"

namespace dfcuda {

// The whole sort of a few rows: a warp counts those that come before each.
DFCUDA_KERNEL(rank_rows, SortArgs) {
  Warp::for_each_index(args.count, [&](u32 row) {
    u32 earlier = 0;
    for (u32 other = Warp::rank(); other < args.count; other += WARP_LANES)
      earlier += compare_rows(args, other, row) < int(other < row);
    if (const u32 place = Warp::sum(earlier); Warp::rank() == 0)
      args.order[place] = row;
  });
}

// Reports a PartRange for each part of each key.
DFCUDA_KERNEL(measure_keys, SortArgs) {
  for (u32 key = 0; key < args.key_count; ++key) {
    PartRange own[KEY_PARTS];
    DFCUDA_UNROLL
    for (PartRange& range : own)
      range = {~u64(0), 0};
    const KeyColumn column = args.keys[key];
    for_each_index(args.count, [&](u32 row) {
      const NormalizedKey normalized = normalize(column, row);
      DFCUDA_UNROLL
      for (u32 part = 0; part < KEY_PARTS; ++part)
        if (const u64 value = normalized.parts[part]; part == 0 || normalized.valid)
          own[part] = {lesser(own[part].min, value), greater(own[part].max, value)};
    });
    PartRange* all = reinterpret_cast<PartRange*>(args.report) + key * KEY_PARTS;
    DFCUDA_UNROLL
    for (u32 part = 0; part < KEY_PARTS; ++part) {
      Min<u64>::apply(&all[part].min, own[part].min);
      Max<u64>::apply(&all[part].max, own[part].max);
    }
  }
}

DFCUDA_FN u32 tied_row(const SortArgs& args, u64 at) {
  return args.places ? args.order[args.places[at]] : u32(at);
}
DFCUDA_FN u32 tie_of(const SortArgs& args, u64 at) { return args.ties ? args.ties[at] : 0; }

// Reports where tied rows first differ in the string of the first field.
DFCUDA_KERNEL(find_difference, SortArgs) {
  const KeyColumn key = args.keys[args.fields->key];
  u64 least = NO_DIFFERENCE;
  for_each_index(args.count, [&](u64 at) {
    if (at > 0 && least > args.fields->base && tie_of(args, at - 1) == tie_of(args, at)) {
      const Text a = text_of(key, tied_row(args, at - 1)), b = text_of(key, tied_row(args, at));
      least = lesser(least, first_difference(a, b, args.fields->base));
    }
  });
  Min<u64>::apply(args.report, least);
}

// Reports the bits that are set in any word, and those that are clear in any.
DFCUDA_KERNEL(make_words, SortArgs) {
  u64 set = 0, clear = 0;
  for_each_index(args.count, [&](u64 at) {
    const u32 row = args.rows[at] = tied_row(args, at);
    u64 word = tie_of(args, at);
    // In two steps, since a field may take the whole word.
    for (const KeyField* field = args.fields; field != args.fields + args.field_count; ++field)
      word = word << 1 << (field->bits - 1) | field_of(*field, args.keys[field->key], row);
    args.words[at] = word;
    set |= word, clear |= ~word;
  });
  update(&args.report[0], [&](u64 held) { return held | set; });
  update(&args.report[1], [&](u64 held) { return held | clear; });
}

DFCUDA_KERNEL(place_rows, SortArgs) {
  for_each_index(args.count, [&](u64 at) { args.order[args.places[at]] = args.rows[at]; });
}

// After a round. The low half counts the rows that are still tied, and the high half their ties.
DFCUDA_KERNEL(mark_ties, SortArgs) {
  for_each_index(args.count, [&](u64 at) {
    const bool follows = at > 0 && args.words[at - 1] == args.words[at];
    const bool leads = at + 1 < args.count && args.words[at + 1] == args.words[at];
    args.marks[at] = u64(leads && !follows) << 32 | (leads || follows);
  });
}

// After the marks' prefix sum.
DFCUDA_KERNEL(list_ties, SortArgs) {
  for_each_index(args.count, [&](u64 at) {
    if (const u64 before = args.marks[at], after = args.marks[at + 1]; after != before) {
      args.next_places[u32(before)] = args.places ? args.places[at] : u32(at);
      args.next_ties[u32(before)] = u32(after >> 32) - 1;
    }
  });
}

// These two find the runs of equal keys among sorted rows, with a prefix sum between them.
DFCUDA_KERNEL(mark_runs, SortArgs) {
  for_each_index(args.count, [&](u64 at) {
    args.marks[at] = at == 0 || compare_rows(args, args.order[at - 1], args.order[at]) != 0;
  });
}

DFCUDA_KERNEL(list_runs, SortArgs) {
  for_each_index(args.count, [&](u64 at) {
    const u64 before = args.marks[at], after = args.marks[at + 1];
    args.run_numbers[at] = u32(after - 1);
    if (after != before)
      args.run_starts[before] = u32(at);
    if (at + 1 == args.count)
      args.run_starts[after] = u32(args.count);
  });
}

} // namespace dfcuda
