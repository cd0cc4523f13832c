//! The programs in `examples/`.

#![allow(dead_code, reason = "each example has a main")]

use datafusion_cuda::GpuOptions;
use datafusion_cuda::cudarc::driver::CudaContext;

use crate::support::{DEVICE, Run, open};

#[path = "../../examples/count_keys.rs"]
mod count_keys;
#[path = "../../examples/device_join.rs"]
mod device_join;
#[path = "../../examples/kernel_cache.rs"]
mod kernel_cache;
#[path = "../../examples/own_plan.rs"]
mod own_plan;
#[path = "../../examples/unique_coordinates.rs"]
mod unique_coordinates;

#[test]
fn counting_keys() {
    assert_eq!(count_keys::most_common(&open(GpuOptions::default())).unwrap(), (25, 10_000));
}

#[test]
fn removing_duplicate_coordinates() {
    let points = [[0.1, 0.2, 0.3], [-4.0, 0.5, 2.5], [0.9, 0.9, 0.0]];
    let found = unique_coordinates::voxelise(&open(GpuOptions::default()), &points).unwrap();
    assert_eq!(found, (vec![[0, 0, 0, 0], [0, -4, 0, 2]], vec![0, 1, 0]));
}

#[test]
fn a_cache_in_a_kernel() {
    let gpu = open(GpuOptions::default());
    let found = kernel_cache::collatz_steps(&gpu, &[27, 97, 27, 1, 97, 27]).unwrap();
    assert_eq!(found, (vec![111, 118, 111, 0, 118, 111], 3));

    let more_than_fit: Vec<u64> = (1..=1500).collect();
    let (steps, cached) = kernel_cache::collatz_steps(&gpu, &more_than_fit).unwrap();
    assert!((1000..1010).contains(&cached));
    assert!((1..=750).all(|key| steps[2 * key - 1] == steps[key - 1] + 1));
}

#[test]
fn joining_the_callers_buffers() {
    if *DEVICE != "cuda" {
        return eprintln!("skipped: the emulator has no cudarc buffers");
    }
    let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
    let pairs = device_join::join(&stream, &[30, 10, 20], &[10, 10, 40, 30]).unwrap();
    assert_eq!(pairs, [(0, 1), (1, 1), (3, 0)]);

    let mut pairs = device_join::join(&stream, &[7; 400], &[7; 500]).unwrap();
    pairs.sort_unstable();
    assert!(pairs.into_iter().eq((0..500).flat_map(|probe| (0..400).map(move |row| (probe, row)))));
}

#[tokio::test]
async fn a_plan_built_by_hand() {
    let plan = own_plan::sales_by_city(&open(GpuOptions::default())).unwrap();
    let batches =
        datafusion::physical_plan::collect(plan.clone(), Default::default()).await.unwrap();
    let run = Run { plan, batches };
    run.assert_on_gpu();
    assert!(
        run.rows() == 2
            && run.table().contains("| Oslo | 60 ")
            && run.table().contains("| Lima | 5 ")
    );
}
