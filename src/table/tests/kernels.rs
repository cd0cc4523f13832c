//! A table lent to a user's kernel.

use std::collections::{HashMap, HashSet};

use super::support::*;
use crate::*;

type Cache = HashTable<u64, u32, KeepFirst, Linear>;
const NO_INDEX: u64 = u64::MAX;

/// Returns each key's index, and how many of them were new. Each thread also looks its key up.
fn place(cache: &mut Cache, keys: &[u64]) -> (Vec<u64>, usize) {
    let source = cache.cuda_declaration("Cache")
        + r#"using namespace dfcuda;
             extern "C" __global__ void place(Cache cache, const u64* keys, u64 count, u64* indices, u32* counts) {
               for_each_index(count, [&](u64 row) {
                 const auto placed = cache.insert_if_absent(keys[row], u32(row));
                 const auto found = cache.get(keys[row]);
                 indices[row] = placed.index;
                 atomicAdd(&counts[0], u32(placed && !placed.existed));
                 atomicAdd(&counts[1], u32(found.index != placed.index || (found && found.value != placed.value)));
               });
             }"#;
    let kernel = compile(&source, "place");
    let (mut indices, mut counts) = (vec![0; keys.len()], [0u32; 2]);
    let arguments = kernel.arguments().view(cache.view(0)).input(keys).value(keys.len());
    unsafe { arguments.output(&mut indices).output(&mut counts).launch(4, 64) }.unwrap();
    assert_eq!(counts[1], 0, "a lookup beside the inserts disagreed");
    (indices, counts[0] as usize)
}

#[test]
fn a_users_kernel_has_the_declarations_that_the_librarys_do_without() {
    let source = r#"#ifndef DFCUDA_EMULATOR
        __device__ float sample(cudaTextureObject_t texture) { return tex1Dfetch<float>(texture, 0); }
        #endif
        extern "C" __global__ void mark(unsigned* mark) { *mark = 7; }"#;
    let (kernel, mut mark) = (compile(source, "mark"), [0u32]);
    unsafe { kernel.arguments().output(&mut mark).launch(1, 1) }.unwrap();
    assert_eq!(mark, [7]);
}

#[test]
fn a_kernel_may_have_all_of_a_blocks_shared_memory_and_no_more() {
    let source = r#"extern "C" __global__ void add(unsigned* sum) {
        #ifndef DFCUDA_EMULATOR
        __shared__
        #endif
        volatile unsigned char fixed[32 << 10];
        volatile unsigned char* dynamic = dfcuda::shared_memory();
        fixed[*sum] = 3, dynamic[*sum] = 4;
        *sum = fixed[*sum] + dynamic[*sum];
    }"#;
    let (kernel, mut sum) = (compile(source, "add"), [(32u32 << 10) - 1]);
    unsafe { kernel.arguments().output(&mut sum).shared_bytes(32 << 10).launch(1, 1) }.unwrap();
    assert_eq!(sum, [7]);
    for bytes in [1 << 20, 1 << 32, usize::MAX] {
        let error = unsafe { kernel.arguments().output(&mut sum).shared_bytes(bytes).launch(1, 1) };
        assert!(error.unwrap_err().to_string().contains("Ask for at most"));
    }
}

#[test]
fn a_linear_table_gives_lasting_indices_and_then_grows_only_on_reserve() {
    let mut cache = Cache::with_capacity(gpu(), 300).unwrap();
    let keys: Vec<u64> = (0..2000).map(|row| (row % 200u64).wrapping_sub(1)).collect();
    let (indices, new) = place(&mut cache, &keys);
    assert_eq!((new, cache.len()), (200, 200));
    assert_eq!(indices, indices[..200].repeat(10));
    assert_eq!(indices.iter().collect::<HashSet<_>>().len(), 200);
    assert!(indices.iter().all(|&index| (index as usize) < cache.slot_count()));

    let others: Vec<u64> = (1000..1200).collect();
    let error = cache.insert(&others, &[0; 200]).unwrap_err();
    assert!(error.to_string().contains("its slot indices are in use"), "{error}");
    assert_eq!(error.progress().unwrap().inserted, 100);
    assert_eq!(cache.erase(&others).unwrap(), 100);
    assert_eq!(place(&mut cache, &keys), (indices, 0));

    cache.reserve(0).unwrap();
    cache.insert(&others, &[0; 200]).unwrap();
    assert_eq!(cache.len(), 400);
}

#[test]
fn a_full_cache_says_that_it_stored_nothing() {
    let mut cache = Cache::with_capacity(gpu(), 30).unwrap();
    let (indices, new) = place(&mut cache, &(0..100).collect::<Vec<_>>());
    assert_eq!((new, cache.len()), (30, 30));
    assert_eq!(indices.iter().filter(|&&index| index == NO_INDEX).count(), 100 - new);
    assert_invariants(&cache);
}

#[test]
fn threads_that_race_for_the_last_slots_are_not_refused() {
    let mut cache = Cache::with_capacity(gpu(), 30).unwrap();
    let (indices, new) = place(&mut cache, &(0..3000).map(|row| row / 8 % 30).collect::<Vec<_>>());
    assert!(new == 30 && !indices.contains(&NO_INDEX));
}

#[test]
fn a_linear_table_that_kernels_fill_sheds_its_tombstones() {
    let mut table = HashTable::<u32, u32, Sum, Linear>::with_capacity(gpu(), 300).unwrap();
    for round in 0..6 {
        let keys = scattered(100 * round..100 * (round + 1));
        insert_in_kernel(&mut table, &keys, &keys).unwrap();
        assert_eq!(table.erase(&keys).unwrap(), 100);
    }
    let slots = table.read_buckets(0..table.bucket_count()).unwrap().concat();
    assert!(slots.iter().filter(|&&slot| slot == BucketSlot::Vacant).count() >= 100);
}

#[test]
fn every_table_of_a_launch_reports_every_pair_that_it_lacks() {
    let fixed =
        || HashTable::<u32, u32, Sum>::builder().with_capacity(3).with_growth(Growth::Fixed);
    let [mut a, mut b] = [fixed(), fixed()].map(|table| table.build(gpu()).unwrap());
    let source = a.cuda_declaration("Table")
        + r#"extern "C" __global__ void fill(Table a, Table b) { a.insert(threadIdx.x, 1); b.insert(threadIdx.x, 1); }"#;
    let kernel = compile(&source, "fill");
    let error = unsafe { kernel.arguments().view(a.view(8)).view(b.view(2)).launch(1, 8) };
    let Err(Error::Several(errors)) = error else { panic!("{error:?}") };
    let lacking = errors.iter().map(|error| match error {
        Error::NotAbsorbed { argument, keys, dropped, .. } => (*argument, keys.len(), *dropped),
        other => panic!("{other}"),
    });
    assert_eq!(lacking.collect::<Vec<_>>(), [(0, 5, 0), (1, 2, 3)]);
}

#[test]
fn pairs_that_a_kernel_cannot_place_are_absorbed() {
    fn check<P: Policy>(probe_cap: usize) {
        let table = HashTable::<u64, u64, Count, P>::builder().with_capacity(200);
        let mut table = table.with_probe_cap(probe_cap).build(small_gpu()).unwrap();
        let keys: Vec<u64> = (0..9000).map(|row| row % 3000).collect();
        table.insert_keys(&keys[..100]).unwrap();
        insert_in_kernel(&mut table, &keys, &keys).unwrap();
        assert_holds(&table, &(0..3000).map(|key| (key, 3 + u64::from(key < 100))).collect());
    }
    for probe_cap in [1, 16] {
        check::<RobinHood>(probe_cap);
        check::<Linear>(probe_cap);
    }
}

#[test]
fn a_table_that_cannot_absorb_returns_the_pairs_and_keeps_its_own() {
    let table = HashTable::<u32, u32, Sum>::builder().with_capacity(300).with_load(0.97);
    let mut table = table.with_probe_cap(2).with_growth(Growth::Fixed).build(gpu()).unwrap();
    let keys = scattered(0..1000);
    table.insert(&keys[..250], &keys[..250]).unwrap();
    let error = insert_in_kernel(&mut table, &keys[250..], &keys[250..]).unwrap_err();
    let Error::NotAbsorbed { keys: left, values, cause, argument: 0, dropped: 0 } = error else {
        panic!("{error}")
    };
    assert!(matches!(*cause, Error::TableFull { progress: None, .. }));
    assert_eq!(&left, &values);

    let mut expected: HashMap<u32, u32> = keys.iter().map(|&key| (key, key)).collect();
    for key in listed::<u32>(left).into_iter().flatten() {
        assert!(!keys[..250].contains(&key) && expected.remove(&key).is_some());
    }
    assert_eq!(expected.len(), table.capacity());
    assert_holds(&table, &expected);
}

#[test]
fn a_kernel_takes_two_tables_and_tiles_of_its_choice() {
    let mut from = HashTable::<u32, f32, Max>::with_capacity(gpu(), 0).unwrap();
    let mut to = HashTable::<u64, u64, Sum>::builder().with_bucket_bytes(128).build(gpu()).unwrap();
    from.insert(&(0..500).collect::<Vec<_>>(), &[2.0; 500]).unwrap();
    let source = from.cuda_declaration("From")
        + &to.cuda_declaration("To")
        + r#"extern "C" __global__ void drain(From from, To to) {
               dfcuda::Tile<8>::for_each_index(500, [&](unsigned key) {
                 const auto tiled = from.with_lanes<4>();
                 to.with_lanes<8>().insert(key % 100, tiled.get(key).value);
               });
             }
             extern "C" __global__ void change(From from) {
               dfcuda::for_each_index(1000, [&](unsigned i) { from.erase(i / 2 + 1); });
             }"#;
    let drain = compile(&source, "drain");
    unsafe { drain.arguments().view(from.view(0)).view(to.view(500)).launch(2, 64) }.unwrap();
    assert_holds(&to, &(0..100).map(|key| (key, 10)).collect());
    let change = compile(&source, "change");
    unsafe { change.arguments().view(from.view(0)).launch(2, 64) }.unwrap();
    assert_holds(&from, &HashMap::from([(0, 2.0)]));
}

#[test]
fn mistakes_in_a_launch_are_errors() {
    let mut table = HashTable::<u32, u32, Sum>::with_capacity(gpu(), 3).unwrap();
    let mut other = HashTable::<u32, u32, Min>::with_capacity(gpu(), 3).unwrap();
    let mut elsewhere = HashTable::<u32, u32, Sum>::with_capacity(small_gpu(), 3).unwrap();
    let source = table.cuda_declaration("Table")
        + r#"extern "C" __global__ void fill(Table table) { table.insert(threadIdx.x, 1); }"#;
    let kernel = compile(&source, "fill");
    let message = |view: TableView| {
        unsafe { kernel.arguments().view(view).launch(1, 32) }.unwrap_err().to_string()
    };
    assert!(message(other.view(32)).contains("lacks this table's cuda_declaration"));
    assert!(message(elsewhere.view(32)).contains("another Gpu"));
    let expected = "19 pairs were not inserted in argument 0: the view allowed for 10";
    assert!(message(table.view(10)).contains(expected));
    assert_eq!(table.len(), 13);
    assert!(unsafe { kernel.arguments().view(table.view(1)).launch(1, 0) }.is_err());

    let error = Kernel::compile(gpu(), "int fill = nonsense;", "fill").unwrap_err();
    assert!(matches!(&error, Error::Compile(log) if log.contains("nonsense")), "{error}");
    assert!(Kernel::compile(gpu(), &source, "misspelt").is_err());
}
