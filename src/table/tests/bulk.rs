//! The ways that a bulk insert takes, and its input.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array, PrimitiveArray, UInt32Array};

use super::support::*;
use crate::*;

#[test]
fn one_hot_key_sums_exactly() {
    let rows = scaled(50_000, 20_000_000);
    let mut table = HashTable::<i64, i64, Sum>::with_capacity(gpu(), 1).unwrap();
    table.insert(&vec![-1; rows], &vec![3; rows]).unwrap();
    table.insert(&vec![5; rows], &vec![-2; rows]).unwrap();
    insert_in_kernel(&mut table, &vec![5; 5000], &vec![1; 5000]).unwrap();
    assert_holds(&table, &[(-1, 3 * rows as i64), (5, 5000 - 2 * rows as i64)].into());
}

#[test]
fn a_hot_key_among_many_overflows_its_partition_and_is_still_right() {
    fn check<R: Reduction>(merge: fn(u32, u32) -> u32) {
        let mut keys = scattered(0..scaled(30_000, 600_000));
        keys.iter_mut().step_by(2).for_each(|key| *key = 42);
        let values = scattered(7..keys.len() + 7);
        let mut table = HashTable::<u32, u32, R>::with_capacity(small_gpu(), 0).unwrap();
        assert_eq!(Way::Segments.times_in(|| table.insert(&keys, &values).unwrap()), 1);
        assert_holds(&table, &reduced(keys.into_iter().zip(values), merge));
    }
    check::<Sum>(u32::wrapping_add);
    check::<Replace>(|_, new| new);
    check::<KeepFirst>(|old, _| old);
}

#[test]
fn a_vast_table_is_built_by_segments() {
    let keys: Vec<u64> = (0..scaled(70_000, 20_000_000) as u64).collect();
    let mut table =
        HashTable::<u64, u64, Sum>::with_capacity(gpu(), scaled(250_000, 110_000_000)).unwrap();
    assert_eq!(Way::Segments.times_in(|| table.insert(&keys, &keys).unwrap()), 1);
    assert_eq!(table.len(), keys.len());
    assert!(table.get(&keys).unwrap().iter().eq(keys.iter().map(|&key| Some(key))));
}

/// A hundred million keys on a card, by segments, one by one, and through growth.
#[test]
fn many_keys_are_all_found() {
    fn check<K: TestKey + TestValue>(key: fn(u32) -> K) {
        let count = scaled(20_000, 100_000_000);
        let keys: Vec<K> = scattered(0..count + count / 10).into_iter().map(key).collect();
        let (present, absent) = keys.split_at(count);
        let mut found = vec![0; count];
        for (capacity, part) in [(count, count), (count, count / 40), (0, count / 3)] {
            let table =
                HashTable::<K, K, Replace>::builder().with_capacity(capacity).with_load(0.97);
            let mut table = table.build(gpu()).unwrap();
            let segment_builds = Way::Segments.times_in(|| {
                present.chunks(part).for_each(|part| table.insert(part, part).unwrap());
            });
            assert_eq!((table.len(), segment_builds > 0), (count, part >= count / 3));
            let mut values = vec![K::zeroed(); count];
            table.get_into(present, &mut values, &mut found).unwrap();
            assert!(values == present && !found.contains(&0));
            assert_eq!(table.contains(absent).unwrap().true_count(), 0);
        }
    }
    check(|key| key);
    check(|key| u64::from(key) << 20);
}

#[test]
fn a_table_grows_for_its_keys_and_not_for_its_rows() {
    let distinct = scattered(0..3000);
    let keys = distinct.repeat(16);
    let mut table = HashTable::<u32, u64, Count>::with_capacity(small_gpu(), 0).unwrap();
    table.insert_keys(&keys).unwrap();
    assert!(table.capacity() < 3600, "{}", table.capacity());
    let capacity = table.capacity();
    table.insert_keys(&keys).unwrap();
    assert_eq!(table.capacity(), capacity);
    assert_holds(&table, &distinct.into_iter().map(|key| (key, 32)).collect());
}

#[test]
fn a_run_of_one_tables_entries_spreads_over_another() {
    let keys = scattered(0..20_000);
    let mut first = HashTable::<u32, u32, Sum>::with_capacity(gpu(), 0).unwrap();
    first.insert(&keys, &keys).unwrap();
    let run = first.entries().unwrap().0.slice(0, 1000);
    let mut second = HashTable::<u32, u32, Sum>::with_capacity(gpu(), run.len()).unwrap();
    second.insert(&run, &run).unwrap();
    assert_spread(&second);
}

fn assert_spread<K: Key>(table: &HashTable<K, u32, Sum>) {
    let slots = table.read_buckets(0..table.bucket_count()).unwrap().concat();
    assert!(!slots.iter().any(|slot| matches!(slot, BucketSlot::Entry { distance: 30.., .. })));
}

#[test]
fn tiny_floats_add_up_and_are_not_flushed_to_zero() {
    let keys = scattered(0..scaled(500, 20_000)).repeat(40);
    let mut table = HashTable::<u32, f32, Sum, Linear>::with_capacity(gpu(), 0).unwrap();
    table.insert(&keys, &vec![f32::from_bits(1); keys.len()]).unwrap();
    assert_holds(&table, &keys.into_iter().map(|key| (key, f32::from_bits(40))).collect());
}

#[test]
fn dense_keys_under_the_identity_hash_each_lie_at_home() {
    for kind in [CapacityKind::PowerOfTwo, CapacityKind::Prime] {
        let table = HashTable::<u32, u32, Sum>::builder().with_hash(HashFunction::IDENTITY);
        let mut table = table.with_capacity(100).with_capacity_kind(kind).build(gpu()).unwrap();
        let buckets = table.bucket_count();
        assert_eq!(buckets, if kind == CapacityKind::Prime { 37 } else { 64 });
        table.insert(&[5, 5 + buckets as u32], &[1, 1]).unwrap();
        table.erase(&[5]).unwrap();
        let bucket = table.read_buckets(5..6).unwrap().remove(0);
        let entry = BucketSlot::Entry { key: 5 + buckets as u32, value: 1, distance: 0 };
        assert!(bucket[..2].contains(&entry) && bucket[..2].contains(&BucketSlot::Erased));
        assert_eq!(bucket[2..], [BucketSlot::Vacant; 2]);
        assert!(table.read_buckets(0..buckets + 1).is_err());
    }
}

#[test]
fn null_values_are_skipped_and_bad_input_changes_nothing() {
    let mut table = HashTable::<u32, i64, Sum>::with_capacity(gpu(), 8).unwrap();
    let values = Int64Array::from(vec![Some(9), Some(4), None, None]).slice(1, 3);
    table.insert(&[1, 1, 2], &values).unwrap();
    table.insert(&[], &[]).unwrap();

    let null_key = UInt32Array::from(vec![Some(1), None]);
    let errors = [
        table.insert(&null_key, &[1, 2]).err(),
        table.erase(&null_key).err(),
        table.get(&null_key).err(),
        table.contains(&null_key).err(),
    ];
    assert!(errors.iter().all(|e| e.as_ref().unwrap().to_string() == "the key at index 1 is NULL"));
    assert_eq!(table.insert(&[1, 2], &[1]).unwrap_err().to_string(), "2 keys, but 1 values");
    let short = table.get_into(&[1, 2], &mut [0; 2], &mut [0]).unwrap_err();
    assert_eq!(short.to_string(), "2 results, but room for 1");
    assert_holds(&table, &HashMap::from([(1, 4)]));

    let (mut values, mut found) = ([7; 3], [7; 3]);
    table.get_into(&[2, 1], &mut values, &mut found).unwrap();
    assert_eq!((values, found), ([0, 4, 7], [0, 1, 7]));
}

#[test]
fn a_batchs_column_is_an_input_without_naming_its_type() {
    let mut table = HashTable::<i32, i32, Count>::with_capacity(gpu(), 0).unwrap();
    let column: ArrayRef = Arc::new(Int32Array::from(vec![20_000, 1, 20_000]));
    table.insert(column.as_primitive(), column.as_primitive()).unwrap();
    assert_eq!(table.get(&PrimitiveArray::from_iter_values(0..3)).unwrap().null_count(), 2);
    assert_holds(&table, &HashMap::from([(20_000, 2), (1, 1)]));
}

#[test]
fn a_weak_or_narrow_hash_still_spreads_by_default() {
    let narrow = unsafe { HashFunction::expression("dfcuda::mix(dfcuda::u32(key))") };
    let builder = || HashTable::<u64, u32, Sum>::builder().with_capacity(3000);
    for builder in [
        builder().with_hash(HashFunction::IDENTITY),
        builder().with_hash(narrow).with_capacity_kind(CapacityKind::AnySize),
    ] {
        let mut table = builder.build(gpu()).unwrap();
        table.insert(&Vec::from_iter(0..3000), &[1; 3000]).unwrap();
        assert_spread(&table);
    }
}

#[test]
fn wrong_settings_are_refused_with_their_name() {
    let builder = HashTable::<u32, u32, Sum>::builder;
    for (builder, message) in [
        (builder().with_load(0.0), "the load must be above 0"),
        (builder().with_load(1.5), "the load must be above 0"),
        (builder().with_load(f64::NAN), "the load must be above 0"),
        (builder().with_load(1e-300).with_capacity(1), "1 keys are too many"),
        (builder().with_bucket_bytes(48), "a bucket takes 32, 64 or 128 bytes, not 48"),
        (builder().with_probe_cap(0), "the probe cap must be at least 1"),
        (builder().with_growth(Growth::Factor(1.0)), "the growth factor must be"),
        (builder().with_capacity(usize::MAX), "keys are too many"),
        (builder().with_hash(unsafe { HashFunction::expression("kay") }), "kay"),
    ] {
        let error = builder.build(gpu()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
