//! A cache inside a kernel of your own: each distinct key's result is computed once.
//!
//! The table gives a key a lasting slot index, and the results lie in an array at those indices.

use datafusion_cuda::{Gpu, HashTable, KeepFirst, Kernel, Linear, Result};

const SOURCE: &str = r#"
using dfcuda::u32, dfcuda::u64;

__device__ u32 collatz_steps(u64 n) {
  u32 steps = 0;
  for (; n > 1; ++steps)
    n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

// Only the thread that brings a key computes.
extern "C" __global__ void fill(Cache cache, const u64* keys, u64 count, u32* results) {
  for (u64 row = blockIdx.x * blockDim.x + threadIdx.x; row < count; row += gridDim.x * blockDim.x)
    if (const auto placed = cache.insert_if_absent(keys[row], 0); placed && !placed.existed)
      results[placed.index] = collatz_steps(keys[row]);
}

// A key that the full cache had no room for is computed on the spot.
extern "C" __global__ void answer(Cache cache, const u64* keys, u64 count, const u32* results, u32* steps) {
  for (u64 row = blockIdx.x * blockDim.x + threadIdx.x; row < count; row += gridDim.x * blockDim.x) {
    const auto found = cache.get(keys[row]);
    steps[row] = found ? results[found.index] : collatz_steps(keys[row]);
  }
}"#;

fn main() -> Result<()> {
    let keys = [27, 97, 27, 1, 97, 27];
    let (steps, cached) = collatz_steps(&Gpu::open(0)?, &keys)?;
    println!("{keys:?} take {steps:?} steps, and {cached} keys are cached");
    Ok(())
}

/// Returns the steps for each key, and how many keys the cache took.
fn collatz_steps(gpu: &Gpu, keys: &[u64]) -> Result<(Vec<u32>, usize)> {
    let mut cache = HashTable::<u64, u32, KeepFirst, Linear>::with_capacity(gpu, 1000)?;
    let source = cache.cuda_declaration("Cache") + SOURCE;
    let fill = Kernel::compile(gpu, &source, "fill")?;
    let answer = Kernel::compile(gpu, &source, "answer")?;

    // With cudarc buffers in their place, these would stay on the device.
    let mut results = vec![0u32; cache.slot_count()];
    let mut steps = vec![0u32; keys.len()];
    // SAFETY: these are the kernels' arguments, and `results` has an item for each slot.
    unsafe {
        let arguments = fill.arguments().view(cache.view(0)).input(keys).value(keys.len());
        arguments.output(&mut results).launch(4, 128)?;
        let arguments = answer.arguments().view(cache.view(0)).input(keys).value(keys.len());
        arguments.input(&results).output(&mut steps).launch(4, 128)?;
    }
    Ok((steps, cache.len()))
}

#[cfg(feature = "testing")]
#[test]
fn a_cache_in_a_kernel() {
    let gpu = datafusion_cuda::GpuOptions::default().open_for_tests(7);
    let found = collatz_steps(&gpu, &[27, 97, 27, 1, 97, 27]).unwrap();
    assert_eq!(found, (vec![111, 118, 111, 0, 118, 111], 3));

    let more_than_fit: Vec<u64> = (1..=1500).collect();
    let (steps, cached) = collatz_steps(&gpu, &more_than_fit).unwrap();
    assert!((1000..1010).contains(&cached));
    assert!((1..=750).all(|key| steps[2 * key - 1] == steps[key - 1] + 1));
}
