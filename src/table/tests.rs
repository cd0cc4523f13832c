use std::collections::BTreeMap;

use arrow::array::{Array, Int64Array, UInt32Array};
use arrow::datatypes::ArrowNativeType;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::{Error, Gpu};

/// The integers, which serve as both keys and values.
trait Integer: Key + Value + Ord + Arbitrary + ArrowNativeType {}
impl<T: Key + Value + Ord + Arbitrary + ArrowNativeType> Integer for T {}

fn listed<T: Integer>(array: impl Array) -> Vec<Option<T>> {
    let data = array.to_data();
    (0..data.len()).map(|row| data.is_valid(row).then(|| data.buffer(0)[row])).collect()
}

fn table<K: Key, V: Value, R: Reduction, P: Policy>(keys: usize) -> HashTable<K, V, R, P> {
    HashTable::with_capacity(&Gpu::for_tests(), keys).unwrap()
}

fn assert_holds<K: Integer, V: Integer, R: Reduction, P: Policy>(
    table: &HashTable<K, V, R, P>,
    expected: &BTreeMap<K, V>,
) {
    assert_eq!(table.len(), expected.len());
    let (keys, values) = table.entries().unwrap();
    let entries = listed(keys).into_iter().flatten().zip(listed(values).into_iter().flatten());
    assert_eq!(&entries.collect::<BTreeMap<_, _>>(), expected);
    let found = table.get(&expected.keys().copied().collect::<Vec<_>>()).unwrap();
    assert!(listed(found).into_iter().eq(expected.values().map(|&value| Some(value))));
}

/// Rounds of inserts into a tiny table, with probe caps that force pairs to be handed back.
fn agrees_with_a_map<K: Integer, V: Integer, R: Reduction, P: Policy>(
    key_of: fn(i64) -> K,
    reduce: fn(V, V) -> V,
) {
    let key = prop_oneof![-2..3i64, -300..300i64, any::<i64>(), Just(i64::MIN), Just(i64::MAX)];
    let rounds = vec(vec((key.prop_map(key_of), any::<V>()), 0..400), 1..4);
    let config = Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(rounds, 1..4u64), |(rounds, probe_cap)| {
        let mut table = table::<K, V, R, P>(0);
        table.raw.probe_cap = probe_cap;
        let mut expected = BTreeMap::new();
        for round in rounds {
            let (keys, values): (Vec<K>, Vec<V>) = round.iter().copied().unzip();
            table.insert(&keys, &values).unwrap();
            for (key, value) in round {
                expected
                    .entry(key)
                    .and_modify(|held| *held = reduce(*held, value))
                    .or_insert(value);
            }
            assert_holds(&table, &expected);
        }
        let probes: Vec<K> = (-400..400).map(key_of).collect();
        let wanted = probes.iter().map(|key| expected.get(key).copied());
        assert!(listed(table.get(&probes).unwrap()).into_iter().eq(wanted));
        Ok(())
    });
    outcome.unwrap();
}

fn every_reduction_and_slot_size<P: Policy>() {
    agrees_with_a_map::<u32, u32, Sum, P>(|k| k as u32, u32::wrapping_add);
    agrees_with_a_map::<u64, i64, Sum, P>(|k| k as u64, i64::wrapping_add);
    agrees_with_a_map::<i32, i32, Min, P>(|k| k as i32, i32::min);
    agrees_with_a_map::<i32, u64, Min, P>(|k| k as i32, u64::min);
    agrees_with_a_map::<u32, i32, Replace, P>(|k| k as u32, |_, new| new);
    agrees_with_a_map::<i64, u32, Replace, P>(|k| k, |_, new| new);
}

#[test]
fn robin_hood_agrees_with_a_map() {
    every_reduction_and_slot_size::<RobinHood>();
}

#[test]
fn linear_agrees_with_a_map() {
    every_reduction_and_slot_size::<Linear>();
}

/// Evicting any resident but the one nearest its home loses and duplicates keys at this load.
#[test]
fn robin_hood_loses_and_duplicates_nothing_at_load_097() {
    let count = if Gpu::for_tests().name() == "emulator" { 20_000 } else { 1_000_000 };
    let mut table = table::<u32, u32, Min, RobinHood>(0);
    table.raw.max_load = 0.97;
    table.raw.probe_cap = u64::MAX;
    table.raw.reserve(count).unwrap();
    let keys: Vec<u32> = (0..count as u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
    table.insert(&keys, &keys).unwrap();
    assert!(table.capacity() < count + 8, "the table grew");
    assert_holds(&table, &keys.iter().map(|&key| (key, key)).collect());
}

/// Inverts the 64-bit Murmur finaliser.
fn key_with_hash(mut hash: u64) -> u64 {
    hash = (hash ^ hash >> 33).wrapping_mul(0x9cb4_b2f8_1293_37db);
    hash = (hash ^ hash >> 33).wrapping_mul(0x4f74_430c_22a5_4005);
    hash ^ hash >> 33
}

#[test]
fn keys_with_one_home_raise_the_cap_instead_of_growing() {
    fn check<P: Policy>() {
        // Their home is the last bucket, so every probe wraps around.
        let keys: Vec<u64> = (0..600).map(|i| key_with_hash(i << 32 | 0xFFFF_FFFF)).collect();
        let mut table = table::<u64, i64, Sum, P>(5000);
        let (capacity, probe_cap) = (table.capacity(), table.raw.probe_cap);
        for _ in 0..2 {
            table.insert(&keys, &vec![1; keys.len()]).unwrap();
        }
        assert_holds(&table, &keys.iter().map(|&key| (key, 2)).collect());
        assert_eq!(table.capacity(), capacity);
        assert!(table.raw.probe_cap > probe_cap);
    }
    check::<RobinHood>();
    check::<Linear>();
}

#[test]
fn one_hot_key_sums_exactly() {
    let mut table = table::<i64, i64, Sum, RobinHood>(1);
    table.insert(&vec![-1; 50_000], &vec![3; 50_000]).unwrap();
    table.insert(&vec![5; 50_000], &vec![-2; 50_000]).unwrap();
    assert_holds(&table, &[(-1, 150_000), (5, -100_000)].into());
}

#[test]
fn null_values_are_skipped_and_bad_input_changes_nothing() {
    let mut table = table::<u32, i64, Sum, RobinHood>(8);
    let values = Int64Array::from(vec![Some(9), Some(4), None, None]).slice(1, 3);
    table.insert(&[1, 1, 2], &values).unwrap();
    let null_key = table.insert(&UInt32Array::from(vec![Some(1), None]), &[1, 2]).unwrap_err();
    assert_eq!(null_key.to_string(), "the key at index 1 is NULL");
    assert_eq!(table.insert(&[1, 2], &[1]).unwrap_err().to_string(), "2 keys, but 1 values");
    assert_holds(&table, &[(1, 4)].into());
}

#[test]
fn a_table_that_cannot_grow_keeps_its_contents() {
    let gpu = crate::GpuOptions::default().with_memory_limit(100_000).emulate(0).unwrap();
    let mut table = HashTable::<u32, u32, Sum>::with_capacity(&gpu, 10).unwrap();
    table.insert(&[1, 2], &[10, 20]).unwrap();
    let many: Vec<u32> = (0..8000).collect();
    assert!(matches!(table.insert(&many, &many), Err(Error::OutOfMemory { .. })));
    assert_holds(&table, &[(1, 10), (2, 20)].into());
    let absurd = HashTable::<u32, u32, Sum>::with_capacity(&gpu, usize::MAX);
    assert!(matches!(absurd, Err(Error::InvalidInput(_))));
}
