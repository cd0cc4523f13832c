// Reduces a range of rows for each row, with a segment tree. Node i merges nodes 2i and 2i + 1, and
// the nodes from `count` on are the rows' own values. DFCUDA_REDUCTIONS lists the reductions.
#pragma once

#include "dfcuda/sort/args.cuh"
#include "dfcuda/sql/moments.cuh"
#include "dfcuda/sql/reductions.cuh"

namespace dfcuda::sql {

template <class Reduction> struct SegmentTree {
  using Value = typename Reduction::Value;
  using Input = typename Choose<is_same<Value, Compensated>, f64, Value>::Type;

  static DFCUDA_FN_FROM_CUDA13 Value node(const FoldArgs& args, u64 at) {
    if (at < args.count)
      return element<Value>(args.tree, at);
    const Nullable<Input> leaf = load<Input, true>(args.values, some(u32(at - args.count)));
    return leaf.valid ? Value{leaf.value} : Reduction::identity();
  }

  static DFCUDA_FN void build_level(const FoldArgs& args) {
    for_each_index(lesser(args.level, args.count - args.level), [&](u64 index) {
      const u64 at = args.level + index;
      reinterpret_cast<Value*>(args.tree)[at] =
          Reduction::merge(node(args, 2 * at), node(args, 2 * at + 1));
    });
  }

  static DFCUDA_FN void fold(const FoldArgs& args) {
    for_each_index(args.count, [&](u64 row) {
      Value total = Reduction::identity();
      u64 low = args.count + args.begins[row], high = args.count + args.ends[row];
      for (; low < high; low /= 2, high /= 2) {
        if (low % 2)
          total = Reduction::merge(total, node(args, low++));
        if (high % 2)
          total = Reduction::merge(total, node(args, --high));
      }
      reinterpret_cast<Value*>(args.results)[row] = total;
    });
  }
};

template <class Body> DFCUDA_FN void with_tree(const FoldArgs& args, Body body) {
#define DFCUDA_REDUCTION(number, ...)                                                              \
  case number:                                                                                     \
    return body(SegmentTree<__VA_ARGS__>{});
  switch (args.reduction) { DFCUDA_REDUCTIONS }
#undef DFCUDA_REDUCTION
}

DFCUDA_KERNEL(build_level, FoldArgs) {
  with_tree(args, [&](auto tree) { tree.build_level(args); });
}

DFCUDA_KERNEL(fold_frames, FoldArgs) {
  with_tree(args, [&](auto tree) { tree.fold(args); });
}

} // namespace dfcuda::sql
