// A kernel's handle on a table that the host owns. Every key is legal.
#pragma once

#include "dfcuda/reduction.cuh"
#include "dfcuda/table/linear.cuh"
#include "dfcuda/table/robin_hood.cuh"

namespace dfcuda {

template <class K, class R, class P = RobinHood> struct View {
  using Key = K;
  using Value = typename R::Value;
  using Reduction = R;
  using Policy = P;
  using Slot = dfcuda::Slot<Key, Value>;

  Buckets<Key, Value> buckets;

  DFCUDA_FN explicit View(TableMemory memory) : buckets{memory} {}

  DFCUDA_FN Insertion<Slot> insert(Key key, Value value) const {
    const Slot entry = Slot::of(key, value);
    if (!entry.empty())
      return Policy::template insert<Reduction>(buckets, entry);
    // The key looks like the empty marker. It lives in the spare slot, under any other bits.
    if (compare_and_swap(buckets.spare(), Slot::vacant(), Slot{0, entry.value_bits}).empty())
      return {Outcome::Filled};
    Reduction::apply(buckets.spare()->value_address(), value);
    return {Outcome::Merged};
  }

  DFCUDA_FN Found<Slot> find(Key key) const {
    const typename Slot::Half key_bits = to_bits(key);
    if (key_bits != Slot::MARKER)
      return Policy::find(buckets, key_bits);
    const Slot spare = *buckets.spare();
    return {spare.empty() ? nullptr : buckets.spare(), spare};
  }

  // Slots are numbered from 0; the spare is the last.
  DFCUDA_FN u64 slot_count() const { return index_of(buckets.spare()) + 1; }
  DFCUDA_FN u64 index_of(const Slot* slot) const { return slot - buckets.at(0, 0); }

  // Calls visit(key, value) if the slot is in use.
  template <class Visit> DFCUDA_FN void visit_slot(u64 index, Visit visit) const {
    const Slot* slot = buckets.at(0, 0) + index;
    if (!slot->empty())
      visit(slot == buckets.spare() ? from_bits<Key>(Slot::MARKER) : slot->key(), slot->value());
  }
};

} // namespace dfcuda
