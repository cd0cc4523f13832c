//! NVRTC, loaded by path. cudarc's own loader tries only one major version, and no pip install.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr;

use libloading::{Library, Symbol};

use super::compiler::{COMMON_OPTIONS, Compiler, HEADERS};
use crate::device::exit::{before_exit, is_exiting};
use crate::error::{Error, Result};

/// The first line of a user's source. Others compile without CUDA's textures and runtime types.
pub const ALL_OF_CUDA: &str = "// May use all that CUDA declares.\n";
/// The first line of a source whose long `switch` statements must not become trees of comparisons.
pub const JUMP_TABLES: &str = "// Needs jump tables.\n";
/// It has the options for those two.
const FIRST_WITH_OPTIONS: (i32, i32) = (12, 4);

type Program = *mut c_void;
type Strings = *const *const c_char;

pub struct Nvrtc {
    /// Never unloaded: that runs its destructors, which `exit` may be running on another thread.
    library: ManuallyDrop<Library>,
    pub version: (i32, i32),
    pub supported: Vec<i32>,
    /// The one of those that it compiles for.
    architecture: i32,
}

// SAFETY, for each call below: the signatures are those of nvrtc.h, buffers have the sizes that
// NVRTC reported, and strings outlive the calls that take them.
impl Nvrtc {
    pub fn load(path: &Path, builtins: &[impl AsRef<Path>], architecture: i32) -> Result<Self> {
        // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of the caller.
        let open = |path: &Path| unsafe { Library::new(path) }.map(ManuallyDrop::new);
        // NVRTC opens these by name, which fails outside the library path unless they are open.
        builtins.iter().for_each(|path| _ = open(path.as_ref()));
        let library = open(path).map_err(|error| Error::NoCompiler(error.to_string()))?;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        type Integers = unsafe extern "C" fn(*mut c_int) -> c_int;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        check(unsafe { function::<Version>(&library, "nvrtcVersion")?(&mut major, &mut minor) })?;
        check(unsafe { function::<Integers>(&library, "nvrtcGetNumSupportedArchs")?(&mut count) })?;
        let mut supported = vec![0; count as usize];
        let list = function::<Integers>(&library, "nvrtcGetSupportedArchs")?;
        check(unsafe { list(supported.as_mut_ptr()) })?;
        Ok(Self { library, version: (major, minor), supported, architecture })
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

    /// Compiles to a cubin, which unlike PTX loads on any driver of the same major version.
    fn compile_program(&self, source: &str) -> Result<Vec<u8>> {
        type Create = unsafe extern "C" fn(
            *mut Program,
            *const c_char,
            *const c_char,
            c_int,
            Strings,
            Strings,
        ) -> c_int;
        type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;
        let (source, options) = (CStrings::new([source])?, CStrings::new(self.options(source))?);
        let names = CStrings::new(HEADERS.iter().map(|header| header.0))?;
        let texts = CStrings::new(HEADERS.iter().map(|header| header.1))?;
        let mut program = ptr::null_mut();
        check(unsafe {
            function::<Create>(&self.library, "nvrtcCreateProgram")?(
                &mut program,
                source.pointers[0],
                c"kernel.cu".as_ptr(),
                HEADERS.len() as c_int,
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            )
        })?;
        let cubin = self.build(program, &options);
        check(unsafe { function::<Destroy>(&self.library, "nvrtcDestroyProgram")?(&mut program) })?;
        cubin
    }

    fn build(&self, program: Program, options: &CStrings) -> Result<Vec<u8>> {
        type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
        let compile = function::<Compile>(&self.library, "nvrtcCompileProgram")?;
        type Cancels = extern "C" fn(*mut c_void, *mut c_void) -> c_int;
        type SetFlowCallback = unsafe extern "C" fn(Program, Cancels, *mut c_void) -> c_int;
        extern "C" fn cancels(_: *mut c_void, _: *mut c_void) -> c_int {
            is_exiting().into()
        }
        // Older versions cannot be cancelled.
        if let Ok(set) = function::<SetFlowCallback>(&self.library, "nvrtcSetFlowCallback") {
            check(unsafe { set(program, cancels, ptr::null_mut()) })?;
        }
        let count = options.pointers.len() as c_int;
        if unsafe { compile(program, count, options.pointers.as_ptr()) } == 0 {
            return self.output(program, "CUBIN");
        }
        let log = self.output(program, "ProgramLog")?;
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
        Err(Error::Compile(log.to_string_lossy().into_owned()))
    }

    fn output(&self, program: Program, kind: &str) -> Result<Vec<u8>> {
        type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
        type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;
        let get_size = function::<Size>(&self.library, &format!("nvrtcGet{kind}Size"))?;
        let get = function::<Get>(&self.library, &format!("nvrtcGet{kind}"))?;
        let mut size = 0;
        check(unsafe { get_size(program, &mut size) })?;
        let mut bytes = vec![0; size];
        check(unsafe { get(program, bytes.as_mut_ptr()) })?;
        Ok(bytes)
    }
}

impl Compiler for Nvrtc {
    fn identity(&self) -> String {
        let ((major, minor), architecture) = (self.version, self.architecture);
        format!("NVRTC {major}.{minor}, for sm_{architecture}\n{:?}", self.options(""))
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        before_exit(|| self.compile_program(source))
    }
}

fn function<'l, F>(library: &'l Library, name: &str) -> Result<Symbol<'l, F>> {
    // SAFETY: each caller gives the function's signature in nvrtc.h.
    unsafe { library.get(name) }.map_err(|_| Error::NoCompiler(format!("it lacks {name}")))
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(Error::Compile(format!("NVRTC returned error {status}"))),
    }
}

struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new(strings: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Result<Self> {
        let owned: Result<Vec<_>, _> = strings.into_iter().map(CString::new).collect();
        let owned = owned.map_err(|error| Error::Compile(error.to_string()))?;
        Ok(Self { pointers: owned.iter().map(|string| string.as_ptr()).collect(), _owned: owned })
    }
}
