//! Joins keys that are already on the device, in your own cudarc context and on your own stream.

use std::error::Error;
use std::sync::Arc;

use datafusion_cuda::cudarc::driver::{CudaContext, CudaStream};
use datafusion_cuda::{Gpu, JoinKind, Multimap};

/// The most pairs at a time, however many the join has.
const CHUNK: usize = 1 << 16;

fn main() -> Result<(), Box<dyn Error>> {
    Gpu::open(0)?; // an error without a driver, where cudarc would panic
    let stream = CudaContext::new(0)?.new_stream()?;
    for (order, customer) in join(&stream, &[30, 10, 20], &[10, 10, 40, 30])? {
        println!("order {order} is from customer {customer}");
    }
    Ok(())
}

/// Returns a probe row and a build row for each match.
fn join(
    stream: &Arc<CudaStream>,
    build: &[i64],
    probe: &[i64],
) -> Result<Vec<(u32, u32)>, Box<dyn Error>> {
    let gpu = Gpu::from_context(stream.context().clone())?;
    let (build, probe) = (stream.clone_htod(build)?, stream.clone_htod(probe)?);
    let mut probe_rows = stream.alloc_zeros::<u32>(CHUNK)?;
    let mut build_rows = stream.alloc_zeros::<u32>(CHUNK)?;

    let map = Multimap::build(&gpu, &build)?;
    let mut matches = map.probe(&probe, JoinKind::Inner)?;
    let mut pairs = Vec::new();
    while matches.remaining() > 0 {
        let count = matches.retrieve(&mut probe_rows, &mut build_rows)?;
        // An engine would gather its columns here, with a kernel on the same stream.
        let probe_rows = stream.clone_dtoh(&probe_rows.slice(..count))?;
        pairs.extend(probe_rows.into_iter().zip(stream.clone_dtoh(&build_rows.slice(..count))?));
    }
    Ok(pairs)
}

#[cfg(feature = "testing")]
#[test]
fn joining_the_callers_buffers() {
    if datafusion_cuda::GpuOptions::default().open_for_tests(7).name() == "emulator" {
        return eprintln!("skipped: the emulator has no cudarc buffers");
    }
    let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
    assert_eq!(join(&stream, &[30, 10, 20], &[10, 10, 40, 30]).unwrap(), [(0, 1), (1, 1), (3, 0)]);

    let mut pairs = join(&stream, &[7; 400], &[7; 500]).unwrap();
    pairs.sort_unstable();
    assert!(pairs.into_iter().eq((0..500).flat_map(|probe| (0..400).map(move |row| (probe, row)))));
}
