//! Removes duplicate coordinates, as when a point cloud becomes voxels.

use datafusion_cuda::{Gpu, KeyIndex, Result};

/// A batch number, then x, y and z.
type Voxel = [i32; 4];

fn main() -> Result<()> {
    let points = [[0.1, 0.2, 0.3], [-4.0, 0.5, 2.5], [0.9, 0.9, 0.0]];
    let (voxels, voxel_of_point) = voxelise(&Gpu::open(0)?, &points)?;
    println!("{voxels:?}\n{voxel_of_point:?}");
    Ok(())
}

/// Returns the distinct voxels, and each point's index among them.
fn voxelise(gpu: &Gpu, points: &[[f32; 3]]) -> Result<(Vec<Voxel>, Vec<u32>)> {
    let voxel_of = |point: &[f32; 3]| {
        let [x, y, z] = point.map(|position| position.floor() as i32);
        [0, x, y, z]
    };
    let voxels: Vec<Voxel> = points.iter().map(voxel_of).collect();

    let mut index = KeyIndex::with_capacity(gpu, points.len())?;
    let indices = index.insert(&voxels)?;
    Ok((index.keys()?, indices.values().to_vec()))
}

#[cfg(feature = "testing")]
#[test]
fn removing_duplicate_coordinates() {
    let gpu = datafusion_cuda::GpuOptions::default().open_for_tests(7);
    let found = voxelise(&gpu, &[[0.1, 0.2, 0.3], [-4.0, 0.5, 2.5], [0.9, 0.9, 0.0]]).unwrap();
    assert_eq!(found, (vec![[0, 0, 0, 0], [0, -4, 0, 2]], vec![0, 1, 0]));
}
