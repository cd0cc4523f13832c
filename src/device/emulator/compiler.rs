//! Compiles kernel text to a shared object with the host's C++ compiler.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs, io};

use crate::device::nvrtc::Nvrtc;
use crate::device::{COMMON_OPTIONS, HEADERS, nvrtc_search};
use crate::{Error, Result};

const OPTIONS: [&str; 9] = [
    "-DDFCUDA_EMULATOR",
    "-O1",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-exceptions",
    "-nodefaultlibs",
];
/// Stands in for the driver's version when NVRTC only checks.
const NEWEST_CUDA_MAJOR: i32 = 13;

pub struct HostCompiler {
    program: OsString,
    identity: String,
    /// With `DFCUDA_CHECK_SM=75,90`, each kernel must also compile for those cards.
    cross_check: Option<(Nvrtc, Vec<i32>)>,
}

impl HostCompiler {
    pub fn find() -> Result<Self> {
        let program = env::var_os("CXX").unwrap_or_else(|| "c++".into());
        let version = Command::new(&program).arg("--version").output().map_err(|error| {
            Error::NoCompiler(format!(
                "the emulator needs a C++ compiler, and {} did not start: {error}. \
                 Install g++ or clang, or set CXX",
                program.display()
            ))
        })?;
        let version = String::from_utf8_lossy(&version.stdout);
        let mut identity =
            format!("{version} {} {COMMON_OPTIONS:?} {OPTIONS:?}", env::consts::ARCH);
        let mut cross_check = None;
        if let Ok(list) = env::var("DFCUDA_CHECK_SM") {
            let architectures: Result<Vec<i32>, _> = list.split(',').map(str::parse).collect();
            let architectures = architectures
                .map_err(|error| Error::InvalidInput(format!("DFCUDA_CHECK_SM: {error}")))?;
            let nvrtc = nvrtc_search::find(NEWEST_CUDA_MAJOR, &architectures)?;
            identity.extend(architectures.iter().map(|&sm| nvrtc.identity(sm)));
            cross_check = Some((nvrtc, architectures));
        }
        Ok(Self { program, identity, cross_check })
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn compile(&self, source: &str) -> Result<Vec<u8>> {
        if let Some((nvrtc, architectures)) = &self.cross_check {
            for &architecture in architectures {
                nvrtc.compile(source, architecture)?;
            }
        }
        self.run(source).map_err(|error| Error::Compile(error.to_string()))
    }

    fn run(&self, source: &str) -> io::Result<Vec<u8>> {
        let dir = tempfile::tempdir()?;
        for (name, text) in HEADERS.iter().copied().chain([("kernel.cpp", source)]) {
            let path = dir.path().join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, text)?;
        }
        let output = Command::new(&self.program)
            .current_dir(&dir)
            .args(COMMON_OPTIONS)
            .args(OPTIONS)
            .args(["-I.", "kernel.cpp", "-o", "kernel.so", "-lm", "-lc", "-lgcc"])
            .output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        fs::read(dir.path().join("kernel.so"))
    }
}
