//! Growth, and what happens without it.

use std::collections::HashMap;

use super::support::*;
use crate::*;

/// The error names how many first rows are in, and exactly those have had their effect.
fn assert_stopped<R: Reduction>(
    mut table: HashTable<u32, u32, R>,
    merge: fn(u32, u32) -> u32,
    rows: usize,
) -> Error {
    let earlier = scattered(0..50);
    table.insert(&earlier, &earlier).unwrap();
    let keys: Vec<u32> = scattered(0..rows / 2).into_iter().flat_map(|key| [key, key]).collect();
    let values = scattered(0..rows);
    let error = table.insert(&keys, &values).unwrap_err();
    let Progress { inserted, not_inserted } = error.progress().unwrap();
    assert_eq!(inserted + not_inserted, rows);
    let pairs = earlier.iter().zip(&earlier).chain(keys.iter().zip(&values).take(inserted));
    let expected = reduced(pairs.map(|(&k, &v)| (k, v)), merge);
    assert_eq!(table.len(), expected.len());
    let (keys, values): (Vec<u32>, Vec<u32>) = expected.into_iter().unzip();
    assert!(table.get(&keys).unwrap().iter().eq(values.into_iter().map(Some)));
    error
}

#[test]
fn running_out_of_memory_at_any_point_keeps_the_contents_and_says_which_rows_are_in() {
    let mut partly_inserted = 0;
    for limit in [20_000, 100_000, 120_000, 150_000, 190_000] {
        let gpu = limited(limit, 3).with_l2_bytes(SMALL_L2_BYTES);
        let sums = HashTable::<u32, u32, Sum>::builder().with_load(0.25).build(&gpu).unwrap();
        let error = assert_stopped(sums, u32::wrapping_add, 12_000);
        assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
        assert!(error.to_string().contains("rows were inserted, and the other"), "{error}");
        partly_inserted += usize::from(error.progress().unwrap().inserted > 0);
        let latest = HashTable::<u32, u32, Replace>::builder().with_load(0.25).build(&gpu).unwrap();
        assert_stopped(latest, |_, new| new, 12_000);
        assert!(gpu.peak_memory() <= limit);
    }
    assert!(partly_inserted >= 3);
}

#[test]
fn with_no_memory_to_partition_the_rows_go_in_batch_by_batch() {
    let keys = scattered(0..20_000);
    let gpu = limited(keys.len() * 22, 3).with_l2_bytes(SMALL_L2_BYTES);
    let mut table = HashTable::<u32, u32, Sum>::with_capacity(&gpu, keys.len()).unwrap();
    table.insert(&keys, &keys).unwrap();
    assert!(table.get(&keys).unwrap().iter().eq(keys.iter().map(|&key| Some(key))));
}

#[test]
fn a_fixed_table_takes_exactly_the_rows_that_fit() {
    for rows in [6010, 6200, 20_000] {
        let table = HashTable::<u32, u32, KeepFirst>::builder().with_capacity(3000);
        let table = table.with_growth(Growth::Fixed).build(small_gpu()).unwrap();
        let error = assert_stopped(table, |old, _| old, rows);
        assert!(matches!(error, Error::TableFull { capacity: 3000, .. }), "{error}");
        assert_eq!(error.progress().unwrap().inserted, 6000);
    }
}

#[test]
fn growth_follows_the_factor_and_reserve_grows_a_fixed_table() {
    let builder = || HashTable::<u32, u32, Sum>::builder().with_capacity(300);
    let keys = scattered(0..301);
    let mut tripled = builder().with_growth(Growth::Factor(3.0)).build(gpu()).unwrap();
    tripled.insert(&keys, &keys).unwrap();
    assert_eq!(tripled.capacity(), 900);

    let mut fixed = builder().with_growth(Growth::Fixed).build(gpu()).unwrap();
    fixed.insert(&keys[..300], &keys[..300]).unwrap();
    assert!(matches!(fixed.reserve(usize::MAX), Err(Error::InvalidInput(_))));
    fixed.reserve(30).unwrap();
    fixed.insert(&keys[300..], &keys[300..]).unwrap();
    assert_eq!(fixed.capacity(), 330);
    assert_holds(&fixed, &keys.iter().map(|&key| (key, key)).collect());
}

#[test]
fn a_crowded_table_grows_when_a_key_passes_the_probe_cap() {
    let table = HashTable::<u32, u32, Sum>::builder().with_capacity(600).with_load(0.9);
    let mut table = table.with_probe_cap(1).build(gpu()).unwrap();
    let keys = scattered(0..600);
    table.insert(&keys, &keys).unwrap();
    assert!(table.capacity() >= 1200);
    assert_eq!(table.raw.layout().probe_cap, 1);
    assert_holds(&table, &keys.iter().map(|&key| (key, key)).collect());
}

#[test]
fn erasing_and_inserting_for_ever_does_not_grow_the_table() {
    fn check<P: Policy>(growth: Growth) {
        let table = HashTable::<u32, u32, Sum, P>::builder().with_capacity(300).with_growth(growth);
        let mut table = table.build(gpu()).unwrap();
        for round in 0..20 {
            let keys = scattered(200 * round..200 * (round + 1));
            table.insert(&keys, &keys).unwrap();
            assert_eq!(table.erase(&keys).unwrap(), 200);
        }
        assert_eq!(table.capacity(), 300);
        assert_holds(&table, &HashMap::new());
    }
    check::<RobinHood>(Growth::Factor(2.0));
    check::<Linear>(Growth::Fixed);
}
