//! The mistakes that concurrent hash tables are known to make.

use std::collections::HashMap;

use super::support::*;
use crate::*;

fn crowded<R: Reduction, P: Policy>(keys: usize) -> HashTable<u32, u32, R, P> {
    let table = HashTable::builder().with_capacity(keys).with_load(0.97).with_growth(Growth::Fixed);
    table.with_probe_cap(usize::MAX).build(gpu()).unwrap()
}

fn pairs<'a>(keys: &'a [u32], values: &'a [u32]) -> impl Iterator<Item = (u32, u32)> + 'a {
    keys.iter().copied().zip(values.iter().copied())
}

/// Evicting any occupant but the one nearest its home hides some keys, and stores others twice.
#[test]
fn eviction_loses_and_duplicates_nothing_at_load_097() {
    let keys = scattered(0..scaled(12_000, 1_000_000));
    let mut table = crowded::<Sum, RobinHood>(keys.len());
    // In batches, so that keys go in one by one and not by segments.
    for part in keys.chunks(keys.len() / 20) {
        table.insert(part, part).unwrap();
    }
    assert_holds(&table, &pairs(&keys, &keys).collect());
}

/// A native add to a slot whose key has just been evicted would land on another key.
#[test]
fn a_sum_follows_its_key_while_others_evict_it() {
    let distinct = scattered(0..scaled(3000, 300_000));
    let keys: Vec<u32> = (0..6 * distinct.len()).map(|row| distinct[row % (1 + row / 6)]).collect();
    let values = scattered(0..keys.len());
    let mut table = crowded::<Sum, RobinHood>(distinct.len());
    insert_in_kernel(&mut table, &keys, &values).unwrap();
    assert_holds(&table, &reduced(pairs(&keys, &values), u32::wrapping_add));
}

/// An old pair that is being carried must not land on top of a newer one.
#[test]
fn order_decides_between_values_while_keys_are_evicted() {
    fn check<R: Reduction>(pick: fn(u32, u32) -> u32) {
        let step = scaled(300, 30_000);
        let distinct = scattered(0..10 * step);
        let (mut bulk, mut lent) =
            (crowded::<R, RobinHood>(10 * step), crowded::<R, RobinHood>(10 * step));
        let mut history = Vec::new();
        for round in 1..=10 {
            // The earlier keys again, among new ones that push them on.
            let keys: Vec<u32> =
                distinct[..round * step].iter().copied().step_by(round.div_ceil(4)).collect();
            let values = vec![round as u32; keys.len()];
            let twice = [keys.clone(), keys.clone()].concat();
            let others = vec![0; keys.len()];
            let in_order =
                if pick(1, 2) == 2 { [others, values.clone()] } else { [values.clone(), others] };
            bulk.insert(&twice, &in_order.concat()).unwrap();
            insert_in_kernel(&mut lent, &keys, &values).unwrap();
            history.extend(pairs(&keys, &values));
        }
        let expected = reduced(history, pick);
        assert_holds(&bulk, &expected);
        assert_holds(&lent, &expected);
    }
    check::<Replace>(|_, new| new);
    check::<KeepFirst>(|old, _| old);
}

/// A value that is set after its key is claimed would overwrite what a faster thread merged.
#[test]
fn threads_that_race_for_a_new_key_all_count() {
    fn check<R: Reduction, P: Policy>(lift: fn(u32) -> u32, merge: fn(u32, u32) -> u32) {
        let keys: Vec<u32> = (0..scaled(8000, 800_000) as u32).map(|row| row / 16).collect();
        let values = scattered(1..keys.len() + 1);
        let mut table = HashTable::<u32, u32, R, P>::with_capacity(gpu(), keys.len()).unwrap();
        insert_in_kernel(&mut table, &keys, &values).unwrap();
        assert_holds(&table, &reduced(pairs(&keys, &values).map(|(k, v)| (k, lift(v))), merge));
    }
    check::<Min, RobinHood>(|value| value, u32::min);
    check::<Min, Linear>(|value| value, u32::min);
    check::<Count, RobinHood>(|_| 1, u32::wrapping_add);
    check::<Count, Linear>(|_| 1, u32::wrapping_add);
}

/// All keys start at the last bucket, so every probe wraps. Growing would not separate them.
#[test]
fn keys_that_all_collide_wrap_around_and_raise_the_cap() {
    fn check<P: Policy>(count: usize) {
        let table =
            HashTable::<u64, i64, Sum, P>::builder().with_capacity(4 * count).with_probe_cap(8);
        let hash = unsafe { HashFunction::expression("~0ull") };
        let table = table.with_hash(hash).with_capacity_kind(CapacityKind::AnySize);
        let mut table = table.build(small_gpu()).unwrap();
        let (keys, capacity) = ((0..count as u64).collect::<Vec<_>>(), table.capacity());
        for _ in 0..2 {
            table.insert(&keys, &vec![1; count]).unwrap();
        }
        assert_eq!(table.erase(&keys[..10]).unwrap(), 10);
        assert_holds(&table, &keys[10..].iter().map(|&key| (key, 2)).collect());
        assert_eq!(table.contains(&[0, 10, u64::MAX - 1]).unwrap().true_count(), 1);
        assert_eq!(table.capacity(), capacity);
        assert!(table.raw.layout().probe_cap > 8);
    }
    for count in [100, 800] {
        check::<RobinHood>(count);
        check::<Linear>(count);
    }
}

#[test]
fn the_key_that_looks_like_the_empty_marker_is_a_key_like_any_other() {
    fn check<P: Policy>() {
        let mut table = HashTable::<u32, u32, Sum, P>::with_capacity(small_gpu(), 4).unwrap();
        assert_eq!(listed::<u32>(table.get(&[u32::MAX, 0]).unwrap()), [None, None]);
        table.insert(&[u32::MAX, 0, u32::MAX], &[u32::MAX - 1, 5, 1]).unwrap();
        let mut expected = HashMap::from([(u32::MAX, u32::MAX), (0, 5)]);
        assert_holds(&table, &expected);

        let more = scattered(1..5000);
        assert_eq!(Way::Segments.times_in(|| table.insert(&more, &more).unwrap()), 1);
        expected.extend(pairs(&more, &more));
        assert_holds(&table, &expected);

        assert_eq!(table.erase(&[u32::MAX, u32::MAX]).unwrap(), 1);
        assert_eq!(listed::<u32>(table.get(&[u32::MAX]).unwrap()), [None]);
        insert_in_kernel(&mut table, &[u32::MAX; 100], &[1; 100]).unwrap();
        expected.insert(u32::MAX, 100);
        assert_holds(&table, &expected);
    }
    check::<RobinHood>();
    check::<Linear>();
}

/// With no vacant slot left, probes must still end; and 0 is a value, not "absent".
#[test]
fn a_table_with_every_slot_in_use_answers_and_refuses() {
    fn check<P: Policy>(slots: usize) {
        let table = HashTable::<u32, u32, Sum, P>::builder().with_capacity(slots).with_load(1.0);
        let mut table = table.with_growth(Growth::Fixed).build(small_gpu()).unwrap();
        assert_eq!(table.slot_count(), slots + 1);
        let keys = scattered(0..slots);
        table.insert(&keys, &vec![0; slots]).unwrap();
        assert_eq!(listed(table.get(&[keys[1], 1]).unwrap()), [Some(0u32), None]);

        let error = table.insert(&[keys[1], 1, keys[2]], &[7, 7, 7]).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!(
                "the table is full at {slots} keys, and its growth is fixed, so only `reserve` can \
                 make room. The first 1 rows were inserted, and the other 2 were not"
            )
        );
        let expected = keys.iter().map(|&key| (key, if key == keys[1] { 7 } else { 0 }));
        assert_holds(&table, &expected.collect());
    }
    for slots in [4, 256, 2048] {
        check::<RobinHood>(slots);
        check::<Linear>(slots);
    }
}
