// A table that a Rust program lends to its own kernel. It is a View that counts its changes,
// and whose inserts hand nothing back.
#pragma once

#include "dfcuda/table/overflow.cuh"

namespace dfcuda {

template <class Table> class Borrowed {
public:
  using Key = typename Table::Key;
  using Value = typename Table::Value;

  DFCUDA_FN explicit Borrowed(BorrowedArgs args) : args(args) {}

  template <u32 LANES> DFCUDA_FN auto with_lanes() const {
    return Borrowed<decltype(view().template with_lanes<LANES>())>(args);
  }

  DFCUDA_FN u64 slot_count() const { return view().slot_count(); }

  // A pair that finds no place goes to the overflow buffer, and is in the table after the launch.
  template <class Observer = NoCounters>
  DFCUDA_FN void insert(Key key, Value value, Observer&& observer = {}) const {
    if constexpr (Table::LOSES_ORDER) {
      // No key may move during the launch, so new ones wait for the owner.
      if (!view().update(key, value, observer) && Tile::rank() == 0)
        append_overflow(args.overflow, Table::Slot::of(key, value));
    } else {
      SlotReserver<Observer> reserver{observer, args};
      auto [outcome, pair] = view().insert(key, value, reserver);
      if (outcome == Outcome::HandedBack && reserver.has_ticket)
        outcome = insert_past_cap(view(), pair, args.changes);
      reserver.finish(outcome == Outcome::Filled);
      if (outcome == Outcome::HandedBack && Tile::rank() == 0)
        append_overflow(args.overflow, pair);
    }
  }

  template <class Observer = NoCounters>
  [[nodiscard]] DFCUDA_FN Placement<Value> insert_if_absent(Key key, Value value,
                                                            Observer&& observer = {}) const {
    give_indices();
    SlotReserver<Observer> reserver{observer, args};
    const Placement<Value> placement = view().insert_if_absent(key, value, reserver);
    reserver.finish(placement && !placement.existed);
    return placement;
  }

  template <class Observer = NoCounters>
  DFCUDA_FN Lookup<Value> get(Key key, Observer&& observer = {}) const {
    give_indices();
    return view().get(key, observer);
  }

  DFCUDA_FN bool update(Key key, Value value) const { return view().update(key, value); }

  DFCUDA_FN bool erase(Key key) const {
    const bool erased = view().erase(key);
    if (erased && Tile::rank() == 0)
      fetch_add(&args.changes->erased, u64(1));
    return erased;
  }

  template <class Visit> DFCUDA_FN void visit_slot(u64 index, Visit visit) const {
    view().visit_slot(index, visit);
  }

private:
  using Tile = typename Table::Tile;

  // An insert takes a slot only once a free one is promised to it. So the table keeps to its load,
  // and the overflow buffer never gets an evicted pair, which would be lost if it could not grow.
  template <class Observer> struct SlotReserver {
    Observer& observer;
    const BorrowedArgs& args;
    bool has_ticket = false;

    DFCUDA_FN void probed() { observer.probed(); }
    DFCUDA_FN void swapped(bool won) { observer.swapped(won); }
    DFCUDA_FN bool admits_key() {
      return has_ticket = has_ticket || Tile::once([&] { return take(); });
    }

    DFCUDA_FN void finish(bool filled) const {
      if (Tile::rank() == 0 && filled)
        fetch_add(&args.changes->filled, u64(1));
      else if (Tile::rank() == 0 && has_ticket)
        give_back();
    }

  private:
    DFCUDA_FN void give_back() const { fetch_add(&args.changes->tickets, ~u64(0)); }

    // With all tickets out it waits, since those who race for one key give most of them back.
    DFCUDA_FN bool take() const {
      for (Changes* changes = args.changes;; pause()) {
        if (load_relaxed(&changes->tickets) < args.free_slots) {
          if (fetch_add(&changes->tickets, u64(1)) < args.free_slots)
            return true;
          give_back();
        }
        if (load_relaxed(&changes->filled) >= args.free_slots)
          return false;
      }
    }
  };

  BorrowedArgs args;

  DFCUDA_FN Table view() const { return Table(args.table); }

  DFCUDA_FN void give_indices() const {
    if (!Table::Options::KEYS_MOVE && !args.changes->indices_given)
      args.changes->indices_given = 1;
  }
};

} // namespace dfcuda
