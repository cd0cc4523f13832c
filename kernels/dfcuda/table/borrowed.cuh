// A table that a Rust program lends to its own kernel. It is a View that keeps the owner's books,
// and whose inserts hand nothing back.
#pragma once

#include "dfcuda/table/overflow.cuh"

namespace dfcuda {

template <class Table> class Borrowed {
public:
  using Key = typename Table::Key;
  using Value = typename Table::Value;

  DFCUDA_FN explicit Borrowed(Loan loan) : loan(loan) {}

  template <u32 LANES> DFCUDA_FN auto with_lanes() const {
    return Borrowed<decltype(view().template with_lanes<LANES>())>(loan);
  }

  DFCUDA_FN u64 capacity() const { return view().capacity(); }
  DFCUDA_FN u64 slot_count() const { return view().slot_count(); }

  // A pair that finds no place goes to the overflow buffer, and is in the table after the launch.
  template <class Watch = NoCounters>
  DFCUDA_FN void insert(Key key, Value value, Watch&& watch = {}) const {
    Ticketed<Watch> ticketed{watch, loan};
    auto [outcome, pair] = view().insert(key, value, ticketed);
    if (outcome == Outcome::HandedBack && ticketed.has_ticket)
      outcome = insert_past_cap(view(), pair, loan.changes);
    count(&Changes::filled, outcome == Outcome::Filled);
    if (outcome == Outcome::HandedBack && Tile::rank() == 0)
      set_aside(loan.overflow, pair);
  }

  template <class Watch = NoCounters>
  [[nodiscard]] DFCUDA_FN Placement<Value> insert_if_absent(Key key, Value value,
                                                            Watch&& watch = {}) const {
    give_indices();
    const Placement<Value> placement = view().insert_if_absent(key, value, watch);
    count(&Changes::filled, placement && !placement.existed);
    return placement;
  }

  template <class Watch = NoCounters>
  DFCUDA_FN Lookup<Value> get(Key key, Watch&& watch = {}) const {
    give_indices();
    return view().get(key, watch);
  }

  DFCUDA_FN bool update(Key key, Value value) const { return view().update(key, value); }

  DFCUDA_FN bool erase(Key key) const {
    const bool erased = view().erase(key);
    count(&Changes::erased, erased);
    return erased;
  }

  template <class Visit> DFCUDA_FN void visit_slot(u64 index, Visit visit) const {
    view().visit_slot(index, visit);
  }

private:
  using Tile = typename Table::Tile;
  static constexpr bool KEYS_MOVE = Table::Options::KEYS_MOVE;

  // An insert evicts only once a free slot is promised to it. So the overflow buffer never gets a
  // pair from before the launch, which would be lost if the table could not grow.
  template <class Watch> struct Ticketed {
    Watch& watch;
    const Loan& loan;
    bool has_ticket = false;

    DFCUDA_FN void probed() { watch.probed(); }
    DFCUDA_FN void swapped(bool won) { watch.swapped(won); }
    DFCUDA_FN bool admits_key() {
      if (KEYS_MOVE && !has_ticket)
        has_ticket =
            Tile::once([&] { return fetch_add(&loan.changes->tickets, u64(1)); }) < loan.tickets;
      return !KEYS_MOVE || has_ticket;
    }
  };

  Loan loan;

  DFCUDA_FN Table view() const { return Table(loan.table); }

  DFCUDA_FN void count(u64 Changes::* counter, bool happened) const {
    if (happened && Tile::rank() == 0)
      fetch_add(&(loan.changes->*counter), u64(1));
  }

  DFCUDA_FN void give_indices() const {
    if (!KEYS_MOVE && !loan.changes->indices_given)
      loan.changes->indices_given = 1;
  }
};

} // namespace dfcuda
