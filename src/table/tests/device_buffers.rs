//! A caller's cudarc buffers and streams. Only a card has those.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};

use super::support::*;
use crate::*;

const ROWS: usize = 3_000_000;

fn caller() -> Option<(Gpu, Arc<CudaStream>)> {
    if is_emulated() {
        eprintln!("skipped: the emulator has no cudarc buffers");
        return None;
    }
    let context = CudaContext::new(0).unwrap();
    // Without cudarc's own events, only the library's ordering can make these tests pass.
    unsafe { context.disable_event_tracking() };
    Some((Gpu::from_context(context.clone()).unwrap(), context.new_stream().unwrap()))
}

/// Queues a long while of work on the caller's stream.
fn keep_busy(stream: &Arc<CudaStream>) {
    let mut memory = stream.alloc_zeros::<u8>(1 << 28).unwrap();
    (0..200).for_each(|_| stream.memset_zeros(&mut memory).unwrap());
}

#[test]
fn calls_are_ordered_on_the_buffers_stream_and_copy_nothing() {
    let Some((gpu, stream)) = caller() else { return };
    let host_keys = scattered(0..ROWS);
    let source = stream.clone_htod(&host_keys).unwrap();
    let mut table = HashTable::<u32, u32, Replace>::with_capacity(&gpu, ROWS).unwrap();
    let (mut values, mut found) =
        (stream.alloc_zeros::<u32>(ROWS).unwrap(), stream.alloc_zeros::<u8>(ROWS).unwrap());
    // The first round compiles, which would hide a missing wait.
    for _ in 0..2 {
        let mut keys = stream.alloc_zeros::<u32>(ROWS).unwrap();
        keep_busy(&stream);
        table.clear_on(&stream).unwrap();
        stream.memcpy_dtod(&source, &mut keys).unwrap();
        table.insert(&keys, &keys.as_view()).unwrap();
        assert_eq!(table.len(), ROWS);

        keep_busy(&stream);
        stream.memset_zeros(&mut values).unwrap();
        table.get_into(&keys.slice(1..), &mut values.slice_mut(1..), &mut found).unwrap();
        let still_running =
            unsafe { cudarc::driver::sys::cuStreamQuery(stream.cu_stream()) }.result().is_err();
        assert!(still_running, "the lookup waited for the device");
        stream.memset_zeros(&mut keys).unwrap();
        assert!(stream.clone_dtoh(&values).unwrap() == host_keys);
    }

    let gpu = Gpu::from_context(stream.context().clone()).unwrap();
    let table =
        HashTable::<u32, u32, Sum>::builder().with_stream(stream.clone()).build(&gpu).unwrap();
    table.contains_into(&source, &mut found).unwrap();
    assert!(!stream.clone_dtoh(&found).unwrap().contains(&1));
    assert!(gpu.peak_memory() < 1000);
}

#[test]
fn entries_and_dense_indices_are_written_to_device_buffers() {
    let Some((gpu, stream)) = caller() else { return };
    let keys = stream.clone_htod(&[7u64, 9, 7]).unwrap();
    let mut table = HashTable::<u64, u32, Count>::with_capacity(&gpu, 0).unwrap();
    table.insert_keys(&keys).unwrap();
    let (mut listed, mut counts) = (stream.alloc_zeros(2).unwrap(), stream.alloc_zeros(3).unwrap());
    table.entries_into(&mut listed, &mut counts).unwrap();
    let entries =
        stream.clone_dtoh(&listed).unwrap().into_iter().zip(stream.clone_dtoh(&counts).unwrap());
    assert_holds(&table, &entries.collect());

    KeyIndex::with_capacity(&gpu, 0).unwrap().insert_into(&keys, &mut counts).unwrap();
    assert_eq!(stream.clone_dtoh(&counts).unwrap(), [0, 1, 0]);
}

#[test]
fn a_buffer_from_another_context_is_refused() {
    let Some((gpu, _)) = caller() else { return };
    let keys =
        CudaContext::new_non_primary(0, 0).unwrap().default_stream().clone_htod(&[1u32]).unwrap();
    let error = Multimap::build(&gpu, &keys).unwrap_err();
    assert!(error.to_string().contains("another CUDA context"), "{error}");
}
