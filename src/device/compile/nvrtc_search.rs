//! Finds NVRTC in a CUDA toolkit, a conda environment or a pip install.

use std::env;
use std::iter;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::nvrtc::Nvrtc;
use crate::error::{Error, Result};

const OLDEST_MAJOR: i32 = 12;
const PREFIX_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"];
const FOLDERS_IN_PREFIX: [&str; 3] = ["lib64", "lib", "lib/python*/site-packages/nvidia/*/lib"];

pub fn find_nvrtc(driver_major: i32, architecture: i32) -> Result<Nvrtc> {
    let (candidates, places): (Box<dyn Iterator<Item = PathBuf>>, _) =
        match env::var_os("DFCUDA_NVRTC") {
            Some(path) => (Box::new(iter::once(path.into())), "DFCUDA_NVRTC"),
            None => (
                Box::new(installed(driver_major)),
                "CUDA_HOME, the conda environment, the library path, /usr/local/cuda and \
                 Python's site-packages",
            ),
        };
    let mut rejected = String::new();
    // NVRTC opens these by name, which fails outside the library path unless they are open.
    let builtins = |dir: &Path| matching(dir, "libnvrtc-builtins.so.*");
    for path in candidates {
        let reason = match Nvrtc::load(&path, builtins, architecture) {
            Ok(nvrtc) => match why_unusable(&nvrtc, driver_major, architecture) {
                Some(reason) => reason,
                None => return Ok(nvrtc),
            },
            Err(error) if path.exists() => format!("did not load: {error}"),
            Err(_) => continue,
        };
        rejected += &format!("{} {reason}.\n", path.display());
    }
    let package = if driver_major == 12 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
    Err(Error::NoCompiler(format!(
        "NVRTC was not found (looked in {places}).\n{rejected}\
         Install the CUDA toolkit, or run: pip install {package}"
    )))
}

fn why_unusable(nvrtc: &Nvrtc, driver_major: i32, architecture: i32) -> Option<String> {
    let major = nvrtc.version.0;
    if !(OLDEST_MAJOR..=driver_major).contains(&major) {
        return Some(format!("is for CUDA {major}, and the driver for CUDA {driver_major}"));
    }
    (!nvrtc.supported.contains(&architecture))
        .then(|| format!("cannot compile for sm_{architecture}"))
}

/// Lazy, so that Python starts only when NVRTC is nowhere else.
fn installed(driver_major: i32) -> impl Iterator<Item = PathBuf> {
    let in_prefix = |prefix: PathBuf| FOLDERS_IN_PREFIX.map(|dir| libraries(&prefix, dir)).concat();
    let on_library_path = (OLDEST_MAJOR..=driver_major).rev();
    (PREFIX_VARIABLES.into_iter().filter_map(env::var_os).map(PathBuf::from).flat_map(in_prefix))
        .chain(on_library_path.map(|major| format!("libnvrtc.so.{major}").into()))
        .chain(libraries(Path::new("/usr/local"), "cuda*/lib64"))
        .chain(
            iter::once_with(python_path).flatten().flat_map(|dir| libraries(&dir, "nvidia/*/lib")),
        )
}

fn python_path() -> Vec<PathBuf> {
    let script = "import sys; print(*filter(None, sys.path), sep='\\n')";
    let output = Command::new("python3").args(["-c", script]).output();
    let stdout = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&stdout).lines().map(PathBuf::from).collect()
}

fn libraries(root: &Path, folder_pattern: &str) -> Vec<PathBuf> {
    matching(root, &format!("{folder_pattern}/libnvrtc.so.[0-9][0-9]"))
}

/// Nothing under a relative root: libraries are never loaded from the working directory.
fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    if root.is_relative() {
        return Vec::new();
    }
    let root = glob::Pattern::escape(&root.to_string_lossy());
    glob::glob(&format!("{root}/{pattern}")).into_iter().flatten().flatten().collect()
}
