//! NVRTC, loaded by path. cudarc's own loader tries only one major version, and no pip install.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::mem::{self, ManuallyDrop};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use libloading::Library;

use super::compiler::{COMMON_OPTIONS, Compiler};
use super::nvrtc_process;
use crate::error::{Error, Result};

/// The first line of a user's source. Others compile without CUDA's textures and runtime types.
pub const ALL_OF_CUDA: &str = "// May use all that CUDA declares.\n";
/// The first line of a source whose long `switch` statements must not become trees of comparisons.
pub const JUMP_TABLES: &str = "// Needs jump tables.\n";
/// It has the options for those two.
const FIRST_WITH_OPTIONS: (i32, i32) = (12, 4);

pub struct Nvrtc {
    /// Its own file comes last.
    libraries: Vec<PathBuf>,
    pub version: (i32, i32),
    pub supported: Vec<i32>,
    /// The one of those that it compiles for.
    architecture: i32,
}

// SAFETY, for each call below: the signatures are those of nvrtc.h, and the list has the length that
// NVRTC reported.
impl Nvrtc {
    /// `companions` finds the libraries that it needs, in the folder where it turns out to be.
    pub fn load(
        path: &Path,
        companions: impl FnOnce(&Path) -> Vec<PathBuf>,
        architecture: i32,
    ) -> Result<Self> {
        // SAFETY: it is NVIDIA's library, whose initialisers ask nothing of the caller.
        let library = unsafe { Library::new(path) };
        // Unloading runs its destructors, which `exit` may be running on another thread.
        let library = ManuallyDrop::new(library.map_err(|it| Error::NoCompiler(it.to_string()))?);
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        type Integers = unsafe extern "C" fn(*mut c_int) -> c_int;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        let version = function::<Version>(&library, "nvrtcVersion")?;
        check(unsafe { version(&mut major, &mut minor) })?;
        check(unsafe { function::<Integers>(&library, "nvrtcGetNumSupportedArchs")?(&mut count) })?;
        let mut supported = vec![0; count as usize];
        let list = function::<Integers>(&library, "nvrtcGetSupportedArchs")?;
        check(unsafe { list(supported.as_mut_ptr()) })?;

        let file = file_of(version as *const c_void).unwrap_or(path.into());
        let mut libraries = file.parent().map(companions).unwrap_or_default();
        libraries.push(file);
        Ok(Self { libraries, version: (major, minor), supported, architecture })
    }

    fn options(&self, source: &str) -> Vec<String> {
        // Fused multiply-add would round differently from the CPU.
        let own = ["--fmad=false", "--device-int128", "--device-as-default-execution-space"];
        let mut options = Vec::from_iter(COMMON_OPTIONS.into_iter().chain(own).map(String::from));
        options.push(format!("--gpu-architecture=sm_{}", self.architecture));
        if std::env::var_os("DFCUDA_NO_CAS128").is_some() {
            options.push("-DDFCUDA_NO_CAS128".into());
        }
        if self.version >= FIRST_WITH_OPTIONS {
            options.extend((!source.starts_with(ALL_OF_CUDA)).then(|| "--minimal".into()));
            options
                .extend(source.starts_with(JUMP_TABLES).then(|| "--jump-table-density=25".into()));
        }
        options
    }
}

impl Compiler for Nvrtc {
    fn identity(&self) -> String {
        let ((major, minor), architecture) = (self.version, self.architecture);
        format!("NVRTC {major}.{minor}, for sm_{architecture}\n{:?}", self.options(""))
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        nvrtc_process::compile(&self.libraries, &self.options(source), source)
    }
}

fn function<F: Copy>(library: &Library, name: &str) -> Result<F> {
    // SAFETY: each caller gives the function's signature in nvrtc.h, and the library stays loaded.
    let symbol = unsafe { library.get(name) };
    symbol.map(|symbol| *symbol).map_err(|_| Error::NoCompiler(format!("it lacks {name}")))
}

/// A child process may not find a library by the name that this one did.
fn file_of(function: *const c_void) -> Option<PathBuf> {
    // SAFETY: zeros are null pointers, and on success the name is a loaded library's C string.
    let name = unsafe {
        let mut found = mem::zeroed();
        (libc::dladdr(function, &mut found) != 0).then(|| CStr::from_ptr(found.dli_fname))
    };
    path::absolute(OsStr::from_bytes(name?.to_bytes())).ok()
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(Error::Compile(format!("NVRTC returned error {status}"))),
    }
}
