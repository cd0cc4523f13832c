//! Compiles kernel text for the emulator: to a shared object, with the host's C++ compiler.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};

use super::compiler::{COMMON_OPTIONS, Compiler, HEADERS};
use super::nvrtc::Nvrtc;
use super::nvrtc_search::find_nvrtc;
use crate::device::backend::emulator::Faults;
use crate::error::{Error, Result};

const OPTIONS: [&str; 10] = [
    "-DDFCUDA_EMULATOR",
    // Its check would refuse a jump to another fiber's stack.
    "-U_FORTIFY_SOURCE",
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
    version: String,
    /// With `DFCUDA_CHECK_SM=75,90`, each kernel must also compile for those cards.
    cross_checks: Vec<Nvrtc>,
    faults: Arc<Faults>,
}

impl HostCompiler {
    pub fn find(faults: Arc<Faults>) -> Result<Self> {
        let program = env::var_os("CXX").unwrap_or_else(|| "c++".into());
        let version = Command::new(&program).arg("--version").output().map_err(|error| {
            Error::NoCompiler(format!(
                "the emulator needs a C++ compiler, and {} did not start: {error}. \
                 Install g++ or clang, or set CXX",
                program.display()
            ))
        })?;
        let version = String::from_utf8_lossy(&version.stdout).into();
        let list = env::var("DFCUDA_CHECK_SM").ok();
        let cross_checks = list.iter().flat_map(|list| list.split(',')).map(|architecture| {
            let invalid = |error| Error::InvalidInput(format!("DFCUDA_CHECK_SM: {error}"));
            find_nvrtc(NEWEST_CUDA_MAJOR, architecture.parse().map_err(invalid)?)
        });
        Ok(Self { program, version, cross_checks: cross_checks.collect::<Result<_>>()?, faults })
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

impl Compiler for HostCompiler {
    fn identity(&self) -> String {
        let cross_checks: String = self.cross_checks.iter().map(Compiler::identity).collect();
        let (version, machine) = (&self.version, env::consts::ARCH);
        format!("{version} {machine} {COMMON_OPTIONS:?} {OPTIONS:?}{cross_checks}")
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.faults.check("compile")?;
        for nvrtc in &self.cross_checks {
            nvrtc.compile(source)?;
        }
        self.run(source).map_err(|error| Error::Compile(error.to_string()))
    }
}
