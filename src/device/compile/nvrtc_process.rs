//! Runs each compilation in a child process. NVRTC cannot be stopped at once, and crashes if `exit`
//! runs meanwhile. Within one process it also parses only one source at a time.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::compiler::HEADERS;
use super::nvrtc_worker::{receive, send};
use crate::error::{Error, Result};

const WORKER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/nvrtc_worker"));

/// NVRTC is the last of the `libraries`.
pub fn compile(libraries: &[PathBuf], options: &[String], source: &str) -> Result<Vec<u8>> {
    if source.contains('\0') {
        return Err(Error::Compile("the source has a NUL character".into()));
    }
    let (mut child, mut socket) = start(libraries, options)
        .map_err(|error| Error::Compile(format!("NVRTC's process did not start: {error}")))?;
    let headers = HEADERS.iter().flat_map(|&(name, text)| [name, text]);
    let request = String::from_iter([source].into_iter().chain(headers).flat_map(|it| [it, "\0"]));
    let answer = send(&mut socket, request.as_bytes())
        .and_then(|()| Ok((receive(&mut socket)?, receive(&mut socket)?)));
    drop(socket);
    // Waiting fails in a program that ignores its children, so the status only explains a failure.
    let status = child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
    match answer {
        Ok((cubin, _)) if !cubin.is_empty() => Ok(cubin),
        Ok((_, log)) => Err(Error::Compile(String::from_utf8_lossy(&log).into())),
        Err(_) => Err(Error::Compile(format!("NVRTC's process ended early, with {status}"))),
    }
}

fn start(libraries: &[PathBuf], options: &[String]) -> io::Result<(Child, UnixStream)> {
    // SAFETY: the name is a C string. glibc has a wrapper only from 2.27.
    let create = |flags: libc::c_uint| unsafe {
        libc::syscall(libc::SYS_memfd_create, c"nvrtc".as_ptr(), flags)
    };
    // Linux may need the first flag from 6.3, and refuses it before.
    let mut created = [libc::MFD_EXEC, 0].into_iter().map(|flag| create(flag | libc::MFD_CLOEXEC));
    let descriptor = created.find(|&it| it >= 0).ok_or_else(io::Error::last_os_error)?;
    // SAFETY: it is open, and nothing else owns it.
    let mut program = unsafe { File::from_raw_fd(descriptor as _) };
    program.write_all(WORKER)?;

    let (ours, theirs) = UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    let mut command = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
    command.arg0("dfcuda-nvrtc").args(libraries).arg("--").args(options);
    command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::null());
    // Ctrl-C at a prompt cancels the query alone.
    Ok((command.process_group(0).spawn()?, ours))
}
