use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::LazyLock;

use arrow::array::Array;
use arrow::datatypes::ArrowNativeType;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

pub use crate::table::raw::ways::Way;
use crate::*;

/// With this, about a thousand keys are too many to combine.
pub const SMALL_L2_BYTES: usize = 32 << 10;

pub fn gpu() -> &'static Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| GpuOptions::default().open_for_tests(1));
    &GPU
}

/// The device, such that a few thousand keys take the paths that millions would.
pub fn small_gpu() -> &'static Gpu {
    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| GpuOptions::default().open_for_tests(2).with_l2_bytes(SMALL_L2_BYTES));
    &GPU
}

pub fn limited(bytes: usize, seed: u64) -> Gpu {
    GpuOptions::default().with_memory_limit(bytes).open_for_tests(seed)
}

pub fn compile(source: &str, name: &str) -> Kernel {
    Kernel::compile(gpu(), source, name).unwrap()
}

pub fn is_emulated() -> bool {
    gpu().name() == "emulator"
}

/// A size for the emulator, and one for a card.
pub fn scaled(emulated: usize, real: usize) -> usize {
    if is_emulated() { emulated } else { real }
}

/// `PROPTEST_CASES` makes the run longer.
pub fn for_seeded<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let cases =
        if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { cases };
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Config::default()
    };
    let run = |value| {
        check(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, run).unwrap();
}

pub trait TestKey: Key + ArrowNativeType + Eq + Hash {}
impl<T: Key + ArrowNativeType + Eq + Hash> TestKey for T {}

pub trait TestValue: Value + ArrowNativeType + Debug {}
impl<T: Value + ArrowNativeType + Debug> TestValue for T {}

pub fn listed<T: ArrowNativeType>(array: impl Array) -> Vec<Option<T>> {
    let data = array.to_data();
    (0..data.len()).map(|row| data.is_valid(row).then(|| data.buffer(0)[row])).collect()
}

/// Distinct, and in no order that a hash would keep.
pub fn scattered(numbers: std::ops::Range<usize>) -> Vec<u32> {
    numbers.map(|number| (number as u32).wrapping_mul(2_654_435_761)).collect()
}

pub fn reduced<K: Eq + Hash + Copy, V: Copy>(
    pairs: impl IntoIterator<Item = (K, V)>,
    merge: impl Fn(V, V) -> V,
) -> HashMap<K, V> {
    let mut map = HashMap::new();
    for (key, value) in pairs {
        map.entry(key).and_modify(|held| *held = merge(*held, value)).or_insert(value);
    }
    map
}

/// The table has exactly these entries, to the bit, and lookups and its layout agree.
#[track_caller]
pub fn assert_holds<K: TestKey, V: TestValue, R: Reduction, P: Policy>(
    table: &HashTable<K, V, R, P>,
    expected: &HashMap<K, V>,
) {
    assert_eq!(table.len(), expected.len());
    let (keys, values) = table.entries().unwrap();
    let keys: Vec<K> = listed(keys).into_iter().flatten().collect();
    assert_eq!(keys.iter().collect::<HashSet<_>>().len(), expected.len(), "a key is listed twice");
    let found = listed::<V>(table.get(&keys).unwrap());
    for ((key, listed), found) in keys.iter().zip(listed::<V>(values)).zip(found) {
        let wanted = expected.get(key).copied();
        let bits = |value: Option<V>| value.map(|value| bytemuck::bytes_of(&value).to_vec());
        assert!(bits(listed) == bits(wanted), "{key:?} has {listed:?}, not {wanted:?}");
        assert!(bits(found) == bits(wanted), "looking up {key:?} gave {found:?}");
    }
    assert_invariants(table);
}

/// No key lies past a vacant slot, nor under Robin Hood past an occupant that is nearer its home.
#[track_caller]
pub fn assert_invariants<K: Key, V: Value, R: Reduction, P: Policy>(table: &HashTable<K, V, R, P>) {
    let buckets = table.read_buckets(0..table.bucket_count()).unwrap();
    let passable_at = |slot: &BucketSlot<K, V>| match *slot {
        BucketSlot::Vacant => 0,
        BucketSlot::Entry { distance, .. } if P::KEYS_MOVE => distance + 1,
        _ => usize::MAX,
    };
    let passable: Vec<_> =
        buckets.iter().map(|slots| slots.iter().map(passable_at).min().unwrap()).collect();
    let mut entries = 0;
    for (bucket, slots) in buckets.iter().enumerate() {
        for slot in slots {
            let BucketSlot::Entry { distance, .. } = *slot else { continue };
            entries += 1;
            for there in 0..distance {
                let passed = (bucket + buckets.len() - distance + there) % buckets.len();
                assert!(there < passable[passed], "bucket {passed} hides a key in bucket {bucket}");
            }
        }
    }
    // One key may be in the spare slot.
    assert!(entries == table.len() || entries + 1 == table.len(), "{entries} slots are in use");
}

/// Inserts each pair from a thread of its own, through a view.
pub fn insert_in_kernel<K: Key, V: Value, R: Reduction, P: Policy>(
    table: &mut HashTable<K, V, R, P>,
    keys: &[K],
    values: &[V],
) -> Result<()> {
    let source = table.cuda_declaration("Table")
        + r#"extern "C" __global__ void insert(Table table, const Table::Key* keys,
                                               const Table::Value* values, dfcuda::u64 count) {
               dfcuda::for_each_index(count, [&](auto row) { table.insert(keys[row], values[row]); });
             }"#;
    let kernel = Kernel::compile(table.raw.stream().gpu(), &source, "insert").unwrap();
    let arguments = kernel.arguments().view(table.view(keys.len())).input(keys).input(values);
    unsafe { arguments.value(keys.len()).launch(scaled(4, 512) as u32, 64) }
}
