//! Random sequences of calls, against `HashMap`.

use std::collections::HashMap;

use arrow::buffer::NullBuffer;
use proptest::collection::vec;
use proptest::prelude::*;

use super::support::*;
use crate::CapacityKind::{AnySize, PowerOfTwo, Prime};
use crate::*;

#[derive(Clone, Debug)]
enum Call {
    Insert(Vec<(i64, i64)>),
    /// Values that are multiples of 5 are NULL.
    InsertWithNulls(Vec<(i64, i64)>),
    Erase(Vec<i64>),
    Reserve(usize),
    Clear,
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    let extreme = || prop_oneof![Just(i64::MIN), Just(i64::MAX), -2..3i64];
    let mixed = || prop_oneof![extreme(), -300..300i64, -4000..4000i64, any::<i64>()];
    let pairs = || {
        let value = || prop_oneof![1 => extreme(), 6 => any::<i64>()];
        prop_oneof![
            vec((mixed(), value()), 0..300),
            vec((mixed(), value()), 3000..6000),
            vec((-20..20i64, value()), 2000..3000),
            vec((any::<i64>(), value()), 1500..4000),
        ]
    };
    let call = prop_oneof![
        6 => pairs().prop_map(Call::Insert),
        2 => pairs().prop_map(Call::InsertWithNulls),
        3 => vec(mixed(), 0..2000).prop_map(Call::Erase),
        1 => (0..5000usize).prop_map(Call::Reserve),
        1 => Just(Call::Clear),
    ];
    vec(call, 3..7)
}

struct Model<K, V> {
    shape: (usize, CapacityKind),
    key: fn(i64) -> K,
    value: fn(i64) -> V,
    /// What a value counts as, before it is merged.
    lift: fn(V) -> V,
    merge: fn(V, V) -> V,
}

impl<K: TestKey, V: TestValue<Array: Input<V>>> Model<K, V> {
    fn check<R: Reduction, P: Policy>(&self) {
        let load = prop_oneof![Just(0.3), Just(0.75), Just(0.97)];
        let settings = (load, prop_oneof![1..4usize, Just(1024)], prop_oneof![Just(0), Just(9000)]);
        let segment_builds = Way::Segments.times_in(|| {
            for_seeded(5, (settings, calls()), |((load, probe_cap, capacity), calls)| {
                let table = HashTable::<K, V, R, P>::builder()
                    .with_bucket_bytes(self.shape.0)
                    .with_capacity_kind(self.shape.1)
                    .with_load(load)
                    .with_probe_cap(probe_cap)
                    .with_capacity(capacity);
                self.run(table.build(small_gpu()).unwrap(), calls);
            });
        });
        assert!(segment_builds > 0);
    }

    fn run<R: Reduction, P: Policy>(&self, mut table: HashTable<K, V, R, P>, calls: Vec<Call>) {
        let mut expected = HashMap::new();
        for call in calls {
            match &call {
                Call::Insert(pairs) | Call::InsertWithNulls(pairs) => {
                    let is_valid = |value| matches!(call, Call::Insert(_)) || value % 5 != 0;
                    let keys: Vec<K> = pairs.iter().map(|pair| (self.key)(pair.0)).collect();
                    let values = pairs.iter().map(|pair| (self.value)(pair.1)).collect();
                    let nulls: NullBuffer = pairs.iter().map(|pair| is_valid(pair.1)).collect();
                    table.insert(&keys, &V::array(values, Some(nulls))).unwrap();
                    let valid = keys.into_iter().zip(pairs).filter(|row| is_valid(row.1.1));
                    let lifted = valid.map(|(key, pair)| (key, (self.lift)((self.value)(pair.1))));
                    expected = reduced(expected.into_iter().chain(lifted), self.merge);
                }
                Call::Erase(keys) => {
                    let keys: Vec<K> = keys.iter().copied().map(self.key).collect();
                    let present = keys.iter().filter(|key| expected.remove(key).is_some()).count();
                    assert_eq!(table.erase(&keys).unwrap(), present);
                }
                &Call::Reserve(more) => {
                    table.reserve(more).unwrap();
                    assert!(table.capacity() >= table.len() + more);
                }
                Call::Clear => {
                    table.clear().unwrap();
                    expected.clear();
                }
            }
            assert!(table.len() <= table.capacity());
            assert_holds(&table, &expected);
            let probes: Vec<K> = (-400..400).map(self.key).collect();
            let wanted = probes.iter().map(|key| Some(expected.contains_key(key)));
            assert!(table.contains(&probes).unwrap().iter().eq(wanted));
        }
    }
}

struct BitXor;
unsafe impl CustomReduction for BitXor {
    const EXPRESSION: &str = "held ^ incoming // a comment must not swallow what follows";
}

/// Any bits, so there are NaNs and subnormals.
fn any_f32(bits: i64) -> f32 {
    f32::from_bits(bits as u32)
}

macro_rules! models {
    ($($name:ident: <$k:ty, $v:ty, $r:ty>, $shape:expr, $value:expr, $lift:expr, $merge:expr;)*) => {$(
        mod $name {
            use super::*;

            const MODEL: Model<$k, $v> =
                Model { shape: $shape, key: |key| key as $k, value: $value, lift: $lift, merge: $merge };

            #[test]
            fn robin_hood() {
                MODEL.check::<$r, RobinHood>();
            }

            #[test]
            fn linear() {
                MODEL.check::<$r, Linear>();
            }
        }
    )*};
}

models! {
    sum: <u32, u32, Sum>, (32, AnySize), |v| v as u32, |v| v, u32::wrapping_add;
    wide_sum: <u64, i64, Sum>, (64, Prime), |v| v, |v| v, i64::wrapping_add;
    // Small whole numbers add up exactly in any order.
    float_sum: <i32, f32, Sum>, (128, PowerOfTwo), |v| (v % 99) as f32, |v| v, |a, b| a + b;
    min: <i32, i64, Min>, (128, AnySize), |v| v, |v| v, i64::min;
    float_max: <i64, f32, Max>, (32, PowerOfTwo), any_f32, |v| v, |a, b| std::cmp::max_by(a, b, f32::total_cmp);
    count: <u32, f64, Count>, (32, Prime), |v| v as f64, |_| 1.0, |a, b| a + b;
    replace: <u32, f32, Replace>, (64, Prime), any_f32, |v| v, |_, new| new;
    keep_first: <i64, u64, KeepFirst>, (32, AnySize), |v| v as u64, |v| v, |old, _| old;
    custom: <i32, i32, BitXor>, (64, AnySize), |v| v as i32, |v| v, |a, b| a ^ b;
}
