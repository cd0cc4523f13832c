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

DFCUDA_FN u64 word_at(const SortArgs& args, u64 at) {
  return args.word_bytes == sizeof(u32) ? element<u32>(args.words, at)
                                        : element<u64>(args.words, at);
}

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

// Reports the bits that are set in any word, and those that are clear in any. The number of a tie
// is lost if the fields leave it no room.
DFCUDA_KERNEL(make_words, SortArgs) {
  u64 set = 0, clear = 0;
  for_each_index(args.count, [&](u64 at) {
    const u32 row = args.rows[at] = tied_row(args, at);
    u64 word = tie_of(args, at);
    // In two steps, since a field may take the whole word.
    for (const KeyField* field = args.fields; field != args.fields + args.field_count; ++field)
      word = word << 1 << (field->bits - 1) | field_of(*field, args.keys[field->key], row);
    if (args.word_bytes == sizeof(u32))
      reinterpret_cast<u32*>(args.words)[at] = u32(word);
    else
      reinterpret_cast<u64*>(args.words)[at] = word;
    set |= word, clear |= ~word;
  });
  update(&args.report[0], [&](u64 held) { return held | set; });
  update(&args.report[1], [&](u64 held) { return held | clear; });
}

DFCUDA_KERNEL(place_rows, SortArgs) {
  for_each_index(args.count, [&](u64 at) { args.order[args.places[at]] = args.rows[at]; });
}

// A tie of up to this many rows is sorted by comparing all its pairs.
constexpr u32 SHORT_TIE = 256;

// For words of 8 bytes, if every tie is short.
DFCUDA_KERNEL(rank_in_ties, RankTiesArgs) {
  for_each_index(args.count, [&](u32 at) {
    const u32 begin = args.tie_starts[args.ties[at]], end = args.tie_starts[args.ties[at] + 1];
    const u64 word = args.words[at];
    u32 place = begin;
    for (u32 other = begin; other < end; ++other)
      place += args.words[other] < word || (args.words[other] == word && other < at);
    args.sorted_words[place] = word;
    args.sorted_rows[place] = args.rows[at];
  });
}

// All of a warp's lanes make each call, so some of the last may be past the end.
template <class Body> DFCUDA_FN void for_each_warpful(const SortArgs& args, Body body) {
  Warp::for_each_index((args.count + WARP_LANES - 1) / WARP_LANES,
                       [&](u64 warpful) { body(warpful, warpful * WARP_LANES + Warp::rank()); });
}

// Of the votes of this lane and the earlier ones.
DFCUDA_FN u32 count_so_far(u32 votes) {
  return count_bits(votes << (WARP_LANES - 1 - Warp::rank()));
}

// After a round.
DFCUDA_FN bool are_tied(const SortArgs& args, u64 at, u64 later) {
  return at < later && later < args.count && word_at(args, at) == word_at(args, later) &&
         tie_of(args, at) == tie_of(args, later);
}

struct Tied {
  bool is_tied, is_first;
};

DFCUDA_FN Tied tied_at(const SortArgs& args, u64 at) {
  const bool follows = are_tied(args, at - 1, at), leads = are_tied(args, at, at + 1);
  return {follows || leads, leads && !follows};
}

// A mark's low half counts the rows that are still tied, and its high half their ties. Reports
// whether any tie is long.
DFCUDA_KERNEL(mark_ties, SortArgs) {
  for_each_warpful(args, [&](u64 warpful, u64 at) {
    const Tied own = tied_at(args, at);
    const u32 rows = Warp::vote(own.is_tied), ties = Warp::vote(own.is_first);
    if (Warp::rank() == 0)
      args.marks[warpful] = u64(count_bits(ties)) << 32 | count_bits(rows);
    if (own.is_first && are_tied(args, at, at + SHORT_TIE))
      store_word(args.report, u64(1));
  });
}

// After the marks' prefix sum.
DFCUDA_KERNEL(list_ties, SortArgs) {
  for_each_warpful(args, [&](u64 warpful, u64 at) {
    const Tied own = tied_at(args, at);
    const u64 before = args.marks[warpful];
    const u32 rows = u32(before) + count_so_far(Warp::vote(own.is_tied));
    const u32 ties = u32(before >> 32) + count_so_far(Warp::vote(own.is_first));
    if (own.is_tied) {
      args.next_places[rows - 1] = args.places ? args.places[at] : u32(at);
      args.next_ties[rows - 1] = ties - 1;
    }
    if (own.is_first)
      args.tie_starts[ties - 1] = rows - 1;
    if (at + 1 == args.count)
      args.tie_starts[ties] = rows;
  });
}

// These two find the runs of equal keys among sorted rows, with a prefix sum between them.
DFCUDA_KERNEL(mark_runs, SortArgs) {
  for_each_warpful(args, [&](u64 warpful, u64 at) {
    const u32 starts =
        Warp::vote(at < args.count &&
                   (at == 0 || compare_rows(args, args.order[at - 1], args.order[at]) != 0));
    if (Warp::rank() == 0) {
      args.votes[warpful] = starts;
      args.marks[warpful] = count_bits(starts);
    }
  });
}

DFCUDA_KERNEL(list_runs, SortArgs) {
  for_each_index(args.count, [&](u64 at) {
    const u32 starts = args.votes[at / WARP_LANES] << (WARP_LANES - 1 - at % WARP_LANES);
    const u32 runs = u32(args.marks[at / WARP_LANES]) + count_bits(starts);
    args.run_numbers[at] = runs - 1;
    if (starts >> (WARP_LANES - 1))
      args.run_starts[runs - 1] = u32(at);
    if (at + 1 == args.count)
      args.run_starts[runs] = u32(args.count);
  });
}

} // namespace dfcuda
