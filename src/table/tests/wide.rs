use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;

use bytemuck::Pod;
use proptest::collection::vec;

use super::support::*;
use crate::*;

fn numbers_in_order_of_arrival<K: Pod + Eq + Hash + Debug>(key: fn(i32) -> K) {
    for_seeded(4, vec(vec(-4000..4000i32, 0..6000), 1..4), |rounds| {
        let mut index = KeyIndex::with_capacity(gpu(), 0).unwrap();
        let (mut numbers, mut distinct) = (HashMap::new(), Vec::new());
        for round in rounds {
            let keys: Vec<K> = round.into_iter().map(key).collect();
            let indices = index.insert(&keys).unwrap();
            for (key, &index) in keys.into_iter().zip(indices.values()) {
                let arrive = || {
                    distinct.push(key);
                    distinct.len() as u32 - 1
                };
                assert_eq!(index, *numbers.entry(key).or_insert_with(arrive));
            }
            assert_eq!(index.keys().unwrap(), distinct);
            let probes: Vec<K> = (-500..500).map(key).collect();
            let expected = probes.iter().map(|key| numbers.get(key).copied());
            assert!(index.get(&probes).unwrap().iter().eq(expected));
        }
    });
}

#[test]
fn equal_keys_get_one_dense_index() {
    numbers_in_order_of_arrival(|n| [n & 1, n >> 1 & 7, n >> 4 & 7, n >> 7]);
    numbers_in_order_of_arrival(|n| [0, 0, n as u8]);
    numbers_in_order_of_arrival(|n| i128::from(n) << 64);
}

#[test]
fn keys_with_one_hash_stay_apart() {
    let mix = |mut x: u64| {
        x = (x ^ x >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
        x = (x ^ x >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        x ^ x >> 33
    };
    // The second word cancels the state that the first leaves.
    let keys: Vec<[u64; 2]> = (0..200).map(|word| [word, mix(word + 1).wrapping_neg()]).collect();
    let source = r#"#include "dfcuda/bulk/wide_item.cuh"
        extern "C" __global__ void hash(const dfcuda::Wide<dfcuda::u64, 2>* keys, unsigned* hashes) {
          hashes[threadIdx.x] = keys[threadIdx.x].hash();
        }"#;
    let (kernel, mut hashes) = (compile(source, "hash"), [0u32; 200]);
    unsafe { kernel.arguments().input(&keys).output(&mut hashes).launch(1, 200) }.unwrap();
    assert_eq!(hashes, [hashes[0]; 200]);

    let mut index = KeyIndex::with_capacity(gpu(), 0).unwrap();
    index.insert(&keys[..50]).unwrap();
    assert!(
        index.insert(&keys.repeat(2)).unwrap().values().iter().copied().eq((0..200).chain(0..200))
    );
}

/// A value stored field by field would mix the fields of two rows.
#[test]
fn a_wide_value_is_one_rows_whole() {
    fn check<R: WideReduction>(pick: fn([u32; 5], [u32; 5]) -> [u32; 5]) {
        let mut table = WideTable::<[i32; 4], [u32; 5], R>::with_capacity(gpu(), 0).unwrap();
        let rows = scaled(5000, 600_000) as u32;
        let pairs: Vec<_> = (0..2 * rows)
            .map(|row| ([0, -1, 2, (row % (7 + row / rows * 9)) as i32], [row; 5]))
            .collect();
        for part in pairs.chunks(rows as usize) {
            let (keys, values): (Vec<_>, Vec<_>) = part.iter().copied().unzip();
            table.insert(&keys, &values).unwrap();
        }
        let expected = reduced(pairs, pick);
        let keys = table.index().keys().unwrap();
        assert_eq!(HashMap::from_iter(keys.iter().copied().zip(table.values().unwrap())), expected);
        assert_eq!(table.get(&[keys[3], [1; 4]]).unwrap(), [Some(expected[&keys[3]]), None]);

        table.clear().unwrap();
        table.insert(&keys[3..5], &[[1; 5], [2; 5]]).unwrap();
        let (mut listed, mut values) = ([[0; 4]; 2], [[9; 5]; 3]);
        table.index().keys_into(&mut listed).unwrap();
        table.values_into(&mut values).unwrap();
        assert_eq!((&listed[..], values), (&keys[3..5], [[1; 5], [2; 5], [9; 5]]));
    }
    check::<Replace>(|_, new| new);
    check::<KeepFirst>(|old, _| old);
}

#[test]
fn a_wide_table_that_cannot_grow_has_whole_first_rows() {
    let rows = scaled(20_000, 1_500_000);
    let gpu = limited(rows * 40, 4);
    let mut table = WideTable::<[u64; 2], [u64; 2]>::with_capacity(&gpu, 0).unwrap();
    let keys: Vec<[u64; 2]> = (0..rows as u64).map(|row| [row, 1]).collect();
    let inserted = table.insert(&keys, &keys).unwrap_err().progress().unwrap().inserted;
    assert!(inserted > 0);
    assert_eq!(table.index().keys().unwrap(), keys[..inserted]);
    assert_eq!(table.values().unwrap(), keys[..inserted]);
}

#[test]
fn an_index_that_cannot_grow_gives_the_indices_of_the_rows_that_went_in() {
    let rows = scaled(20_000, 1_500_000);
    let gpu = limited(rows * 30, 4);
    let (keys, mut indices) = (Vec::from_iter(0..rows as u128), vec![7; rows]);
    let error =
        KeyIndex::with_capacity(&gpu, 0).unwrap().insert_into(&keys, &mut indices).unwrap_err();
    let (written, left) = indices.split_at(error.progress().unwrap().inserted);
    assert!(!written.is_empty() && written.iter().copied().eq(0..written.len() as u32));
    assert!(left.iter().all(|&index| index == 7));
}

#[test]
fn keys_of_no_size_or_past_the_limit_are_refused() {
    assert!(KeyIndex::<()>::with_capacity(gpu(), 1).is_err());
    let error = KeyIndex::<[u64; 256]>::with_capacity(gpu(), 1).unwrap_err();
    assert_eq!(error.to_string(), "a wide key or value takes 1 to 1024 bytes, not 2048");
}
