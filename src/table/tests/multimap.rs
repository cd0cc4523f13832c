use arrow::array::{Int64Array, UInt32Array};
use proptest::collection::vec;
use proptest::prelude::*;

use super::support::*;
use crate::*;

const KINDS: [JoinKind; 4] = [JoinKind::Inner, JoinKind::Left, JoinKind::Semi, JoinKind::Anti];

fn nested_loops<K: PartialEq>(
    build: &[Option<K>],
    probe: &[Option<K>],
    kind: JoinKind,
) -> Vec<(u32, u32)> {
    let mut pairs = Vec::new();
    for (probe_row, key) in (0..).zip(probe) {
        let mut rows: Vec<u32> =
            (0..).zip(build).filter(|row| key.is_some() && row.1 == key).map(|row| row.0).collect();
        match kind {
            JoinKind::Left | JoinKind::Anti if rows.is_empty() => rows.push(NO_ROW),
            JoinKind::Semi => rows.truncate(1),
            JoinKind::Anti => rows.clear(),
            _ => {}
        }
        pairs.extend(rows.into_iter().map(|row| (probe_row, row)));
    }
    pairs
}

fn retrieved(mut matches: Matches, chunk: usize) -> Vec<(u32, u32)> {
    let (mut pairs, mut probe_rows, mut build_rows) =
        (Vec::new(), vec![0; chunk], vec![0; chunk + 1]);
    while matches.remaining() > 0 {
        let count = matches.retrieve(&mut probe_rows, &mut build_rows).unwrap();
        assert!(count == chunk || matches.remaining() == 0);
        pairs.extend(probe_rows[..count].iter().copied().zip(build_rows.iter().copied()));
    }
    assert_eq!(matches.retrieve(&mut probe_rows, &mut build_rows).unwrap(), 0);
    assert!(pairs.is_sorted_by_key(|pair| pair.0));
    pairs.sort_unstable();
    pairs
}

#[test]
fn every_kind_of_join_agrees_with_nested_loops() {
    let key = || proptest::option::weighted(0.9, prop_oneof![1 => -3..3i64, 20 => -3000..3000i64]);
    let build = prop_oneof![vec(key(), 0..3), vec(key(), 0..300), vec(key(), 2500..3000)];
    for_seeded(8, (build, vec(key(), 0..500), 50..400usize), |(build, probe, chunk)| {
        let wide = Multimap::build(small_gpu(), &Int64Array::from(build.clone())).unwrap();
        let narrowed = |keys: &[Option<i64>]| {
            UInt32Array::from_iter(keys.iter().map(|key| key.map(|key| key as u32)))
        };
        let narrow = Multimap::build(small_gpu(), &narrowed(&build)).unwrap();
        let wide_probe = Int64Array::from(probe.clone());
        for kind in KINDS {
            let expected = nested_loops(&build, &probe, kind);
            assert_eq!(wide.count(&wide_probe, kind).unwrap(), expected.len() as u64);
            assert_eq!(retrieved(wide.probe(&wide_probe, kind).unwrap(), chunk), expected);
            assert_eq!(retrieved(narrow.probe(&narrowed(&probe), kind).unwrap(), chunk), expected);
        }
    });
}

#[test]
fn unique_and_empty_sides_join() {
    for (build, probe) in [(&[5u32, 6, 7][..], &[7, 8, 5][..]), (&[], &[1]), (&[1], &[])] {
        let map = Multimap::build(gpu(), build).unwrap();
        let some = |keys: &[u32]| keys.iter().copied().map(Some).collect::<Vec<_>>();
        for kind in KINDS {
            let expected = nested_loops(&some(build), &some(probe), kind);
            assert_eq!(retrieved(map.probe(probe, kind).unwrap(), 2), expected);
        }
    }
}

#[test]
fn more_results_than_32_bits_count_are_counted_and_come_in_chunks() {
    let keys = vec![9u32; 70_000];
    let map = Multimap::build(gpu(), &keys).unwrap();
    let mut matches = map.probe(&keys, JoinKind::Inner).unwrap();
    assert_eq!(matches.remaining(), 4_900_000_000);
    assert!(matches.retrieve(&mut [], &mut []).is_err());

    let (mut probe_rows, mut build_rows) = (vec![7; 70_001], vec![0; 70_001]);
    matches.retrieve(&mut probe_rows, &mut build_rows).unwrap();
    assert_eq!((probe_rows[69_999], probe_rows[70_000]), (0, 1));
    build_rows[..70_000].sort_unstable();
    assert!(build_rows[..70_000].iter().copied().eq(0..70_000));
}
