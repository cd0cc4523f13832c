//! The header-only `View`, on memory that no Rust table manages.

use super::support::*;
use crate::*;

/// `run` is one phase. Each tile handles a row; what comes of it goes to `results`, three words a row.
const PHASES: &str = r#"
enum Phase : u32 { CLEAR, INSERT, UPDATE, ERASE, GET, PULL_BACK, VACATE };

extern "C" __global__ void run(u32 phase, void* memory, u64 slots, const u64* keys, u64 count, u64* results) {
  const Table table(memory, Table::buckets_for(slots));
  if (phase == CLEAR)
    return table.clear(grid_rank(), grid_size());
  if (phase == PULL_BACK)
    return pull_keys_back(table);
  if (phase == VACATE)
    return vacate_tombstones(table);
  Table::Tile::for_each_index(count, [&](u64 row) {
    const Table::Key key = keys[row];
    u64 result[3] = {};
    if (phase == INSERT) {
      if (const auto insertion = table.insert(key, 3); insertion.handed_back())
        result[0] = 1, result[1] = insertion.pair.key(), result[2] = insertion.pair.value();
    } else if (phase == GET) {
      if (const auto found = table.get(key))
        result[0] = 1, result[1] = found.index, result[2] = found.value;
    } else {
      result[0] = phase == UPDATE ? table.update(key, 1000) : table.erase(key);
    }
    // Every lane has the result, so they take turns.
    if (Table::Tile::rank() == row % Options::LANES)
      memcpy(results + 3 * row, result, sizeof(result));
  });
}"#;

const PRELUDE: &str = "#include \"dfcuda/table.cuh\"\nusing namespace dfcuda;\n";

fn check_shape(word: &str, policy: &str, options: &str) {
    let [clear, insert, update, erase, get, pull_back, vacate] = [0u32, 1, 2, 3, 4, 5, 6];
    let source = format!(
        "{PRELUDE}#include \"dfcuda/table/tombstones.cuh\"\n\
         struct Options : {policy} {{ static constexpr u32 PROBE_CAP = 2; {options} }};\n\
         using Table = View<{word}, {word}, Sum, Options>; {PHASES}"
    );
    let kernel = compile(&source, "run");
    let (slots, mut memory) = (256usize, vec![0u128; 400]);
    let mut run = |phase: u32, keys: &[u64]| {
        let mut results = vec![[0u64; 3]; keys.len()];
        let arguments = kernel.arguments().value(phase).output(&mut memory).value(slots);
        unsafe { arguments.input(keys).value(keys.len()).output(&mut results).launch(3, 64) }
            .unwrap();
        results
    };
    let all_ones = if word == "u32" { u32::MAX.into() } else { u64::MAX };
    let distinct: Vec<u64> = (0..330).chain([all_ones]).collect();
    let twice: Vec<u64> = distinct.iter().flat_map(|&key| [key, key]).collect();

    // There are more keys than slots. What is handed back and what is stored add up to the input.
    run(clear, &[]);
    let handed_back: Vec<_> =
        run(insert, &twice).into_iter().filter(|result| result[0] == 1).collect();
    let stored = run(get, &distinct);
    let pairs = distinct.iter().zip(&stored).map(|(&key, result)| (key, result[2]));
    let totals = reduced(
        pairs.chain(handed_back.iter().map(|result| (result[1], result[2]))),
        u64::wrapping_add,
    );
    assert_eq!(totals, distinct.iter().map(|&key| (key, 6)).collect(), "{source}");
    let present = stored.iter().filter(|result| result[0] == 1).count();
    assert!(present > 200 && !handed_back.is_empty());

    run(update, &distinct);
    let erased = run(erase, &twice[..200]).iter().filter(|result| result[0] == 1).count();
    assert_eq!(erased, stored[..100].iter().filter(|result| result[0] == 1).count());
    for (row, (&[found, index, value], now)) in stored.iter().zip(run(get, &distinct)).enumerate() {
        assert_eq!(now, if found == 1 && row >= 100 { [1, index, value + 1000] } else { [0; 3] });
    }

    // An owner drops the tombstones. The keys that are left stay, and new ones find room.
    let values = |results: Vec<[u64; 3]>| Vec::from_iter(results.iter().map(|result| result[2]));
    run(erase, &distinct[..300]);
    let before = values(run(get, &distinct));
    run(pull_back, &[]);
    run(vacate, &[]);
    assert_eq!(values(run(get, &distinct)), before);
    let refused = run(insert, &distinct[..40]).iter().filter(|result| result[0] == 1).count();
    assert!(refused < 5, "{refused} {source}");
}

fn check_shapes(policy: &str) {
    let shape =
        |bytes, lanes| format!("static constexpr u32 BUCKET_BYTES = {bytes}, LANES = {lanes};");
    check_shape("u32", policy, "static constexpr u64 EMPTY = 7;");
    check_shape("u32", policy, &shape(32, 4));
    check_shape("u32", policy, &(shape(64, 2) + "using Capacity = Prime; using Hash = Identity;"));
    check_shape("u32", policy, &shape(128, 16));
    check_shape("u64", policy, &(shape(32, 2) + "static constexpr u64 EMPTY = 0;"));
    check_shape("u64", policy, &(shape(128, 1) + "using Capacity = PowerOfTwo;"));
    check_shape("u64", policy, &shape(128, 8));
    check_shape("u64", policy, &shape(16, 1));
}

#[test]
fn robin_hood_loses_nothing_in_any_shape() {
    check_shapes("RobinHood");
}

#[test]
fn linear_loses_nothing_in_any_shape() {
    check_shapes("Linear");
}

#[test]
fn each_block_counts_in_a_table_in_shared_memory() {
    for table in ["View<u32, u32, Count>", "View<u64, u64, Count, Linear>"] {
        let source = format!(
            r#"{PRELUDE} using Table = {table};
            extern "C" __global__ void count(u32* counts) {{
              const Table table = reinterpret_cast<SharedTable<Table, 120>*>(shared_memory())->clear();
              for (u32 row = thread_rank(); row < 1000; row += block_size())
                if (table.insert(row % (block_rank() + 98), 0).handed_back())
                  counts[0] = 0;
              block_barrier();
              for (u32 slot = thread_rank(); slot < table.slot_count(); slot += block_size())
                table.visit_slot(slot, [&](u64 key, u32 count) {{ counts[block_rank() * 100 + key] += count; }});
            }}"#
        );
        let (kernel, mut counts) = (compile(&source, "count"), [0u32; 300]);
        unsafe { kernel.arguments().output(&mut counts).shared_bytes(2048).launch(3, 64) }.unwrap();
        let expected =
            |index| (0..1000).filter(|row| row % (index / 100 + 98) == index % 100).count() as u32;
        assert_eq!(counts, std::array::from_fn(expected));
    }
}

#[test]
fn counters_count_probes_and_swaps_and_take_no_space_when_off() {
    let source = r#"struct Options : RobinHood { using Hash = Identity; using Capacity = PowerOfTwo; };
        using Table = View<u32, u32, Sum, Options>;
        static_assert(sizeof(Table) == sizeof(TableMemory) && __is_empty(NoCounters));
        extern "C" __global__ void count(void* memory, Counters* counted) {
          const Table table(memory, 8);
          table.clear(0, 1);
          // Key 1 takes bucket 1, and the fifth key from bucket 0 joins it there.
          const u32 keys[] = {1, 0, 8, 16, 24, 32};
          for (const u32 key : keys)
            (void)table.insert(key, 1, counted[0]);
          table.get(32, counted[1]);
        }"#;
    let kernel = compile(&[PRELUDE, source].concat(), "count");
    let (mut memory, mut counted) = ([0u128; 17], [[0u64; 3]; 2]);
    unsafe { kernel.arguments().output(&mut memory).output(&mut counted).launch(1, 1) }.unwrap();
    assert_eq!(counted, [[7, 6, 0], [2, 0, 0]]);
}

/// Each block fills a small table, then gives the same keys new values among keys that crowd them.
#[test]
fn a_later_write_wins_and_lost_swaps_are_counted() {
    let source = r#"using Table = View<u32, u32, Replace>;
        extern "C" __global__ void replace(u64* totals) {
          const Table table = reinterpret_cast<SharedTable<Table, 128>*>(shared_memory())->clear();
          const u32 key = grid_rank();
          const bool is_old = thread_rank() % 2;
          Counters counters;
          if (is_old)
            (void)table.insert(key, 1);
          block_barrier();
          (void)table.insert(key, 2, counters);
          block_barrier();
          fetch_add(&totals[0], u64(table.get(key).value != 2));
          fetch_add(&totals[1], counters.lost_swaps);
        }"#;
    let (kernel, mut totals) = (compile(&[PRELUDE, source].concat(), "replace"), [0u64; 2]);
    unsafe { kernel.arguments().output(&mut totals).shared_bytes(2048).launch(100, 124) }.unwrap();
    let [stale, lost_swaps] = totals;
    assert!(stale == 0 && lost_swaps > 0, "{totals:?}");
}

/// Every value that is written has equal halves, so one that differs is a mix of two.
#[test]
fn sixteen_bytes_are_never_seen_half_written() {
    let source = r#"using Table = View<u64, u64, Max, Linear>;
        extern "C" __global__ void race(u128* word, void* memory, u32* torn) {
          const Table table(memory, 512);
          for (u64 round = 0; round < 8; ++round) {
            update(word, [&](u128 seen) {
              fetch_add(&torn[0], u32(u64(seen) != u64(seen >> 64)));
              return seen + (u128(1) << 64 | 1);
            });
          }
          for (u64 key = 0; key < 200; ++key) {
            const auto found = table.get(key);
            fetch_add(&torn[1], u32(found && found.value != key));
            fetch_add(&torn[1], u32(table.insert_if_absent(key, key).value != key));
          }
        }"#;
    let kernel = compile(&[PRELUDE, source].concat(), "race");
    let (mut word, mut memory, mut torn) = ([0u128], [u128::MAX; 1025], [0u32; 2]);
    let arguments = kernel.arguments().output(&mut word).output(&mut memory).output(&mut torn);
    let blocks = scaled(2, 64) as u32;
    unsafe { arguments.launch(blocks, 32) }.unwrap();
    assert_eq!((torn, word), ([0, 0], [u128::from(blocks * 32 * 8) * (1 << 64 | 1)]));
}

fn compiler_message(declarations: &str, body: &str) -> String {
    let source = format!(
        "{PRELUDE} {declarations}\nextern \"C\" __global__ void use(Table table) {{ {body} }}"
    );
    Kernel::compile(gpu(), &source, "use").err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn wrong_parameters_fail_with_a_readable_assertion() {
    let with = |option| {
        format!(
            "struct O : RobinHood {{ static constexpr u32 {option}; }}; using Table = View<u64, u64, Sum, O>;"
        )
    };
    let ordered = |rule| format!("using Table = View<u32, u32, {rule}, RobinHood>;");
    for (declarations, body, expected) in [
        ("using Table = View<u16>;".into(), "", "a key is an integer of 4 or 8 bytes"),
        ("using Table = View<f32>;".into(), "", "a key is an integer of 4 or 8 bytes"),
        ("using Table = View<u32, u128>;".into(), "", "for a wider one, store an index"),
        ("struct S { short a, b; }; using Table = View<S>;".into(), "", "a key is an integer"),
        ("struct S { int a; }; using Table = View<u32, S>;".into(), "", "a value is a number"),
        (
            with("X = 0; struct Hash { static DFCUDA_FN u16 hash(u64) { return 0; } }"),
            "",
            "a hash returns an unsigned",
        ),
        (with("BUCKET_BYTES = 48"), "", "BUCKET_BYTES is 32, 64, 128"),
        (with("LANES = 4"), "", "at most the number of slots in a bucket"),
        (with("LANES = 0"), "", "LANES is a power of two"),
        (with("PROBE_CAP = 0"), "", "PROBE_CAP is at least one bucket"),
        (with("LANES = 1"), "(void)table.insert_if_absent(1, 2);", "needs the Linear policy"),
        (ordered("Replace"), "(void)table.insert(1, 2);", "need the Linear policy"),
        (ordered("KeepFirst"), "(void)table.reinsert({});", "need the Linear policy"),
    ] {
        let message = compiler_message(&declarations, body);
        assert!(message.contains(expected), "{declarations}: {message}");
    }
}

#[test]
fn ignoring_what_insert_hands_back_is_a_warning() {
    let strict = "using Table = View<>;\n\
                  #ifdef __CUDACC__\n#pragma nv_diag_error 2809\n\
                  #else\n#pragma GCC diagnostic error \"-Wunused-result\"\n#endif";
    assert!(compiler_message(strict, "table.insert(1, 2);").contains("nodiscard"));
    assert_eq!(compiler_message(strict, "(void)table.insert(1, 2);"), "");
}
