//! Counts how often each key occurs, and prints the most common.

use datafusion_cuda::{Count, Gpu, HashTable, Result};

fn main() -> Result<()> {
    let (key, count) = most_common(&Gpu::open(0)?)?;
    println!("{key} occurs {count} times");
    Ok(())
}

/// Of the last two digits of the first 100,000 squares. Ties go to the greater key.
fn most_common(gpu: &Gpu) -> Result<(u64, u32)> {
    let keys: Vec<u64> = (0..100_000).map(|n| n * n % 100).collect();

    let mut counts = HashTable::<u64, u32, Count>::with_capacity(gpu, 100)?;
    counts.insert_keys(&keys)?;

    let (keys, counts) = counts.entries()?;
    let entries = keys.values().iter().copied().zip(counts.values().iter().copied());
    Ok(entries.max_by_key(|&(key, count)| (count, key)).unwrap_or_default())
}

#[cfg(feature = "testing")]
#[test]
fn counting_keys() {
    let gpu = datafusion_cuda::GpuOptions::default().open_for_tests(7);
    assert_eq!(most_common(&gpu).unwrap(), (25, 10_000));
}
