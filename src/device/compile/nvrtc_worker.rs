//! A program that compiles one source with NVRTC. `build.rs` builds it by itself, so it has only `std`.
//!
//! Its arguments are libraries to open, of which NVRTC is the last, then `--`, then NVRTC's options.
//! It reads one message: the source, then each header's name and text, all ending in NULs. It
//! answers with two: the cubin, which is empty after a failure, and the log.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::{env, mem, ptr, thread};

type Program = *mut c_void;
type Strings = *const *const c_char;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn dlerror() -> *const c_char;
    safe fn _exit(status: c_int) -> !;
}
const RTLD_LAZY: c_int = 1;

pub fn send(to: &mut impl Write, message: &[u8]) -> io::Result<()> {
    to.write_all(&message.len().to_ne_bytes())?;
    to.write_all(message)?;
    to.flush()
}

pub fn receive(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; _];
    from.read_exact(&mut length)?;
    let mut message = vec![0; usize::from_ne_bytes(length)];
    from.read_exact(&mut message)?;
    Ok(message)
}

#[allow(dead_code, reason = "the library uses only the messages")]
fn main() -> io::Result<()> {
    let request = receive(&mut io::stdin())?;
    // Once the parent has ended, nobody wants the answer.
    thread::spawn(|| _exit(io::stdin().read(&mut [0]).is_err().into()));
    let args = env::args_os().skip(1).map(|arg| CString::new(arg.into_vec()));
    let args = args.collect::<Result<Vec<_>, _>>()?;
    let (cubin, log) = match compile(&args, &request) {
        Ok(cubin) => (cubin, String::new()),
        Err(error) => (Vec::new(), error.to_string()),
    };
    send(&mut io::stdout(), &cubin)?;
    send(&mut io::stdout(), log.as_bytes())?;
    _exit(0)
}

/// A cubin, unlike PTX, loads on any driver of the same major version.
fn compile(args: &[CString], request: &[u8]) -> io::Result<Vec<u8>> {
    type Create =
        extern "C" fn(&mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int;
    type Compile = extern "C" fn(Program, c_int, Strings) -> c_int;

    let mut args = args.iter();
    let libraries = args.by_ref().take_while(|arg| **arg != c"--");
    // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of the caller.
    let opened = libraries.map(|path| unsafe { dlopen(path.as_ptr(), RTLD_LAZY) });
    let nvrtc = Nvrtc(opened.fold(ptr::null_mut(), |_, last| last));
    if nvrtc.0.is_null() {
        // SAFETY: after a failure it is a C string.
        return Err(io::Error::other(unsafe { CStr::from_ptr(dlerror()) }.to_string_lossy()));
    }
    let options = Vec::from_iter(args.map(|option| option.as_ptr()));
    let mut strings = request.split_inclusive(|&byte| byte == 0).map(|it| it.as_ptr().cast());
    let source = strings.next().ok_or(io::ErrorKind::InvalidInput)?;
    let headers = std::iter::from_fn(|| strings.next().zip(strings.next()));
    let (names, texts): (Vec<_>, Vec<_>) = headers.unzip();

    let (mut program, name) = (ptr::null_mut(), c"kernel.cu".as_ptr());
    let create: Create = nvrtc.function(c"nvrtcCreateProgram")?;
    let count = names.len() as c_int;
    check(create(&mut program, source, name, count, texts.as_ptr(), names.as_ptr()))?;
    let compile: Compile = nvrtc.function(c"nvrtcCompileProgram")?;
    if compile(program, options.len() as c_int, options.as_ptr()) == 0 {
        return nvrtc.output(program, c"nvrtcGetCUBINSize", c"nvrtcGetCUBIN");
    }
    let log = nvrtc.output(program, c"nvrtcGetProgramLogSize", c"nvrtcGetProgramLog")?;
    Err(io::Error::other(CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy()))
}

struct Nvrtc(*mut c_void);

impl Nvrtc {
    /// `F` is its signature in nvrtc.h.
    fn function<F>(&self, name: &CStr) -> io::Result<F> {
        // SAFETY: the library is open.
        let address = unsafe { dlsym(self.0, name.as_ptr()) };
        if address.is_null() {
            return Err(io::Error::other(format!("NVRTC lacks {name:?}")));
        }
        // SAFETY: `F` is a pointer to that function.
        Ok(unsafe { mem::transmute_copy(&address) })
    }

    fn output(&self, program: Program, size: &CStr, get: &CStr) -> io::Result<Vec<u8>> {
        let size: extern "C" fn(Program, &mut usize) -> c_int = self.function(size)?;
        let get: extern "C" fn(Program, *mut u8) -> c_int = self.function(get)?;
        let mut length = 0;
        check(size(program, &mut length))?;
        let mut bytes = vec![0; length];
        check(get(program, bytes.as_mut_ptr()))?;
        Ok(bytes)
    }
}

fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::other(format!("NVRTC returned error {status}"))),
    }
}
