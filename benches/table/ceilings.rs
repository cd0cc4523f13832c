//! What the card's memory allows any hash table.

use anyhow::Result;
use datafusion_cuda::Kernel;

use crate::Card;

const THREADS: usize = 1 << 27;
const BLOCK_THREADS: usize = 256;

const SOURCE: &str = r#"
#include "dfcuda/atomic.cuh"
#include "dfcuda/hash.cuh"
using namespace dfcuda;

extern "C" __global__ void copy(u128* memory, u64 bytes) {
  const u64 half = bytes / 32;
  for_each_index(half, [&](u64 i) { memory[half + i] = memory[i]; });
}
template <class T> DFCUDA_FN T* anywhere(T* memory, u64 bytes) {
  return memory + (mix(u32(grid_rank())) & (bytes / sizeof(T) - 1));
}
extern "C" __global__ void read(u64* memory, u64 bytes) {
  if (*anywhere(memory, bytes) == ~u64(0))
    *memory = 0;
}
extern "C" __global__ void add(u64* memory, u64 bytes) { fetch_add(anywhere(memory, bytes), 1ull); }
extern "C" __global__ void swap(u64* memory, u64 bytes) {
  u64* word = anywhere(memory, bytes);
  if (compare_and_swap(word, load_relaxed(word), grid_rank()) == ~u64(0))
    *memory = 0;
}"#;

pub fn print(card: &Card) -> Result<()> {
    let mut memory = card.stream.alloc_zeros::<u8>(1 << 30)?;
    let mut seconds = |name, bytes: usize, threads: usize| {
        let kernel = Kernel::compile(&card.gpu, SOURCE, name)?;
        card.time(|| {
            let arguments = kernel.arguments().output(&mut memory).value(bytes);
            // SAFETY: each kernel stays within the first `bytes`.
            unsafe { arguments.launch((threads / BLOCK_THREADS) as u32, BLOCK_THREADS as u32) }
        })
    };
    println!(
        "\n| Ceiling, billions a second | Random read | Atomic add | Read and swap |\n|---|--:|--:|--:|"
    );
    for mebibytes in [16, 1024] {
        print!("| In {mebibytes} MiB |");
        for name in ["read", "add", "swap"] {
            print!(" {:.1} |", THREADS as f64 / seconds(name, mebibytes << 20, THREADS)? / 1e9);
        }
        println!();
    }
    let copied = f64::from(1 << 30) / seconds("copy", 1 << 30, 1 << 24)? / 1e9;
    println!("\nA copy reads and writes {copied:.0} GB/s.");
    Ok(())
}
