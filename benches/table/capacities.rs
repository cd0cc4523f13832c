//! The capacity kinds against a plain `%`, in shared memory, where arithmetic is not hidden by waiting.

use anyhow::{Result, ensure};
use datafusion_cuda::Kernel;

use crate::Card;

const GRID: (u32, u32) = (4096, 256);
const LOOKUPS_PER_THREAD: u32 = 512;
/// A prime near the power of two, so that all kinds have about the same load.
const PRIME_SLOTS: u32 = 2039;

const SOURCE: &str = r#"
#include "dfcuda/table.cuh"
using namespace dfcuda;

struct Remainder : AnySize {
  template <class Word> static DFCUDA_FN Word reduce(Word hash, Extent extent) {
    return hash % Word(extent.buckets);
  }
};
struct Options : RobinHood {
  using Capacity = KIND;
  static constexpr u32 BUCKET_BYTES = 2 * sizeof(KEY);
};

// The size is an argument, so that the compiler cannot turn the division into a multiplication.
extern "C" __global__ void look_up(u32 slots, u32 lookups, u32* wrong) {
  constexpr u32 KEYS = 1024;
  const View<KEY, KEY, Sum, Options> table(shared_memory(), slots);
  table.clear(thread_rank(), block_size());
  block_barrier();
  u32 faults = 0;
  for (u32 key = thread_rank(); key < KEYS; key += block_size())
    faults += table.insert(key + block_rank(), key).handed_back();
  block_barrier();
  for (u32 i = 0; i < lookups; ++i) {
    const u32 key = (i * 77 + thread_rank()) % KEYS;
    const auto found = table.get(key + block_rank());
    faults += !found || found.value != key;
  }
  if (faults)
    fetch_add(wrong, faults);
}"#;

pub fn print(card: &Card) -> Result<()> {
    println!(
        "\n| Lookups in shared memory, billions a second | 32-bit keys | 64-bit keys |\n|---|--:|--:|"
    );
    for kind in ["PowerOfTwo", "AnySize", "Prime", "Remainder"] {
        let slots =
            if kind == "PowerOfTwo" { PRIME_SLOTS.next_power_of_two() } else { PRIME_SLOTS };
        print!("| {kind} |");
        for (key, slot_bytes) in [("u32", 8), ("u64", 16)] {
            let source = format!("#define KIND {kind}\n#define KEY {key}\n{SOURCE}");
            let kernel = Kernel::compile(&card.gpu, &source, "look_up")?;
            let mut wrong = card.stream.alloc_zeros::<u32>(1)?;
            let seconds = card.time(|| {
                let arguments =
                    kernel.arguments().value(slots).value(LOOKUPS_PER_THREAD).output(&mut wrong);
                // SAFETY: the shared memory holds the slots and the spare.
                unsafe {
                    arguments.shared_bytes((slots as usize + 1) * slot_bytes).launch(GRID.0, GRID.1)
                }
            })?;
            ensure!(card.stream.clone_dtoh(&wrong)? == [0], "{kind} gave wrong answers");
            print!(" {:.0} |", f64::from(GRID.0 * GRID.1 * LOOKUPS_PER_THREAD) / seconds / 1e9);
        }
        println!();
    }
    Ok(())
}
