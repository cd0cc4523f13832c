//! Tables near their memory limit.

use std::collections::HashMap;

use proptest::prelude::*;

use super::support::*;
use crate::*;

const KIB: usize = 1 << 10;

#[test]
fn an_emptied_table_with_no_memory_for_a_second_takes_keys_for_ever() {
    let mut table =
        HashTable::<u64, i64, Sum>::with_capacity(&limited(1024 * KIB, 5), 30_000).unwrap();
    for round in 0..35 {
        let keys = Vec::from_iter(1000 * round..1000 * (round + 1));
        table.insert(&keys, &[1; 1000]).unwrap();
        assert_eq!(table.erase(&keys).unwrap(), 1000);
    }
    assert_holds(&table, &HashMap::new());
}

#[test]
fn dropping_tombstones_in_place_keeps_every_key() {
    fn check<K: TestKey, P: Policy>(load: f64, bucket_bytes: usize, erased_share: usize) {
        let table = HashTable::<K, i32, Sum, P>::builder().with_load(load).with_capacity(400);
        let table = table.with_bucket_bytes(bucket_bytes).with_growth(Growth::Fixed);
        let bytes = (400.0 / load) as usize * 2 * size_of::<K>();
        let mut table = table.build(&limited(bytes * 19 / 10, 5)).unwrap();
        let (mut expected, mut unused) = (HashMap::new(), (0..).map(K::usize_as));
        for round in 0..4 {
            let keys: Vec<K> = unused.by_ref().take(table.capacity() - table.len()).collect();
            table.insert(&keys, &vec![round - 1; keys.len()]).unwrap();
            expected.extend(keys.iter().map(|&key| (key, round - 1)));
            assert_holds(&table, &expected);
            let erased = expected.extract_if(|key, _| {
                (key.as_usize() + round as usize).is_multiple_of(erased_share)
            });
            table.erase(&Vec::from_iter(erased.map(|pair| pair.0))).unwrap();
        }
    }
    let loads = prop_oneof![Just(1.0), 0.6..1.0];
    for_seeded(6, (loads, prop_oneof![Just(2), 2..60usize]), |(load, erased_share)| {
        check::<u64, RobinHood>(load, 32, erased_share);
        check::<u32, RobinHood>(load, 64, erased_share);
        check::<u32, Linear>(load, 32, erased_share);
    });
}

#[test]
fn slices_that_are_larger_than_the_memory_go_batch_by_batch() {
    let mut table =
        HashTable::<u64, i64, Sum>::with_capacity(&limited(1024 * KIB, 5), 100).unwrap();
    let keys: Vec<u64> = (0..70_000).map(|row| row % 100).collect();
    table.insert(&keys, &vec![1; keys.len()]).unwrap();
    assert_eq!((table.len(), table.capacity()), (100, 100));
    assert!(table.get(&keys).unwrap().iter().all(|value| value == Some(700)));

    let mut latest =
        HashTable::<u64, u64, Replace>::with_capacity(&limited(16 * KIB, 5), 100).unwrap();
    let rows = Vec::from_iter(0..5000);
    latest.insert(&keys[..5000], &rows).unwrap();
    assert_holds(&latest, &(0..100).map(|key| (key, 4900 + key)).collect());
    assert!(latest.contains(&rows).unwrap().values().set_indices().eq(0..100));
    assert_eq!(latest.erase(&Vec::from_iter((50..5000).rev())).unwrap(), 50);
}

#[test]
fn when_doubling_does_not_fit_a_table_grows_once_by_what_does() {
    for kind in [CapacityKind::AnySize, CapacityKind::Prime] {
        let gpu = limited(4096 * KIB / 20, 5);
        let table = HashTable::<u64, i64, Sum>::builder().with_capacity_kind(kind);
        let mut table = table.with_capacity(3500).build(&gpu).unwrap();
        let (keys, full) = (Vec::from_iter(0..7000), table.capacity());
        table.insert(&keys[..full], &vec![1; full]).unwrap();
        let mut capacities = Vec::new();
        for part in keys[full..].chunks(10).take(5) {
            table.insert(part, &[1; 10]).unwrap();
            capacities.push(table.capacity());
        }
        assert!(capacities[0] > 6200 && capacities == [capacities[0]; 5], "{capacities:?}");

        let rest = &keys[table.len()..];
        assert!(table.insert(rest, &vec![1; rest.len()]).unwrap_err().progress().is_some());
        assert_holds(&table, &keys[..capacities[0]].iter().map(|&key| (key, 1)).collect());
    }
}

#[test]
fn a_full_wide_table_takes_any_number_of_rows_with_the_keys_that_it_has() {
    let mut table =
        WideTable::<[u64; 2], [u64; 2]>::with_capacity(&limited(56 * KIB, 5), 1000).unwrap();
    let keys: Vec<[u64; 2]> = (0..5000).map(|row| [row % 1000, 1]).collect();
    let values: Vec<[u64; 2]> = (0..5000).map(|row| [row; 2]).collect();
    table.insert(&keys, &values).unwrap();
    let latest: Vec<_> = values[4000..].iter().copied().map(Some).collect();
    assert_eq!(table.get(&keys).unwrap(), latest.repeat(5));
    assert!(table.index().get(&keys).unwrap().iter().eq((0..5000).map(|row| Some(row % 1000))));
    let mut listed = vec![[0; 2]; 1000];
    table.values_into(&mut listed).unwrap();
    assert_eq!(listed, values[4000..]);

    let error = table.insert(&[keys[0], [7, 7]], &values[..2]).unwrap_err();
    assert_eq!(error.progress().unwrap().inserted, 1);
}

#[test]
fn when_doubling_does_not_fit_an_index_grows_by_what_does() {
    let mut index = KeyIndex::<[u64; 4]>::with_capacity(&limited(100 * KIB, 5), 1000).unwrap();
    let keys: Vec<[u64; 4]> = (0..2000).map(|row| [row; 4]).collect();
    index.insert(&keys[..1000]).unwrap();
    let inserted = index.insert(&keys[1000..]).unwrap_err().progress().unwrap().inserted;
    assert!(inserted > 600, "{inserted}");
    assert_eq!(index.keys().unwrap(), keys[..1000 + inserted]);
}

#[test]
fn a_multimap_needs_memory_for_its_lists_and_distinct_keys_alone() {
    let gpu = limited(80 * KIB, 5);
    let keys: Vec<u64> = (0..4000).map(|row| row % 100).collect();
    let map = Multimap::build(&gpu, &keys).unwrap();
    assert_eq!(map.count(&keys.repeat(3), JoinKind::Inner).unwrap(), 12_000 * 40);

    let probes = Vec::from_iter((0..1500).rev());
    let mut matches = map.probe(&probes, JoinKind::Inner).unwrap();
    let (mut probe_rows, mut build_rows) = (vec![0; 4000], vec![0; 4000]);
    assert_eq!(matches.retrieve(&mut probe_rows, &mut build_rows).unwrap(), 4000);
    let mut pairs = Vec::from_iter(build_rows.into_iter().zip(probe_rows));
    pairs.sort_unstable();
    assert!(pairs.into_iter().eq((0..4000).map(|row| (row, 1499 - row % 100))));
}
