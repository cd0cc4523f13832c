//! The end of the process. `exit` destroys the driver's state, which crashes a thread that is still
//! in the driver, such as that of a cancelled query. So it first waits for those.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::RwLock;

use crate::error::{Error, Result};

/// A kernel that never ends must not keep the process alive for ever.
const MAX_WAIT: Duration = Duration::from_secs(60);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// Read-locked during each call.
static CALLS: RwLock<()> = RwLock::new(());

pub fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

/// Runs a call that `exit` must wait for. Once that has begun, it is an error.
pub fn before_exit<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let _in_call = CALLS.read_recursive();
    if is_exiting() {
        return Err(Error::Device("the process is exiting".into()));
    }
    call()
}

extern "C" fn finish_calls() {
    if !IS_EXITING.swap(true, SeqCst) {
        drop(CALLS.try_write_for(MAX_WAIT));
    }
}

/// Precedes the exit handlers that are registered so far, whichever thread exits.
pub fn register_handler() {
    // SAFETY: the handler may run on any thread, at any time.
    unsafe { libc::atexit(finish_calls) };
}

/// The driver may register more handlers later. Only the exiting thread's own destructors run
/// before all of those, so the main thread gets one when the program is loaded.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    struct MainThread;

    impl Drop for MainThread {
        fn drop(&mut self) {
            finish_calls();
        }
    }

    thread_local!(static MAIN_THREAD: MainThread = const { MainThread });

    extern "C" fn on_load() {
        // SAFETY: neither has a precondition. glibc has `gettid` only from 2.30.
        if unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) } {
            MAIN_THREAD.with(|_| ());
        }
    }
    on_load
};

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::IntoRawFd;
    use std::process::Command;
    use std::time::Instant;
    use std::{env, thread};

    use super::*;
    use crate::device::{Gpu, GpuOptions, Staging};

    const DELAY: &str = "DFCUDA_TEST_EXIT_AFTER_MS";

    /// In a child process, which ends while its threads compile, open and close a device, write to
    /// pinned memory, and are in a slow call.
    fn exit_while_busy(delay: Duration) {
        let gpu = GpuOptions::default().open_for_tests(0);
        let source = "#include <dfcuda/table.cuh>";
        let mut pinned = Staging::new(&gpu).unwrap();
        thread::spawn(move || {
            while pinned.append(&[0u8; 4096]).is_ok() {
                pinned.truncate(0)
            }
        });
        thread::spawn(|| while Gpu::open(0).is_ok() {});
        thread::spawn(move || while gpu.0.kernels.compiler.compile(source).is_ok() {});
        let slow_call = move || {
            thread::sleep(delay + Duration::from_millis(200));
            println!("the call ended");
            Ok(())
        };
        thread::spawn(move || before_exit(slow_call));
        thread::sleep(delay);
    }

    #[test]
    fn the_process_ends_after_its_calls() {
        if let Ok(delay) = env::var(DELAY) {
            return exit_while_busy(Duration::from_millis(delay.parse().unwrap()));
        }
        for delay in ["50", "100", "200", "400"] {
            let mut child = Command::new(env::current_exe().unwrap());
            let output = child.args(["after_its_calls", "--nocapture"]).env(DELAY, delay).output();
            let output = output.unwrap();
            let has_ended = String::from_utf8_lossy(&output.stdout).contains("the call ended");
            assert!(output.status.success() && has_ended, "{output:?}");
        }
    }

    /// The source includes a named pipe, so the compiler cannot end before the process does.
    #[test]
    fn the_process_ends_before_its_compiler() {
        const PIPE: &str = "DFCUDA_TEST_PIPE";
        if let Ok(pipe) = env::var(PIPE) {
            let (gpu, source) =
                (GpuOptions::default().open_for_tests(0), format!("#include {pipe:?}"));
            thread::spawn(move || gpu.0.kernels.compiler.compile(&source));
            // This waits until the compiler has opened it.
            let open_until_exit = File::create(pipe).unwrap().into_raw_fd();
            return println!("compiling from {open_until_exit}");
        }
        let dir = tempfile::tempdir().unwrap();
        let (pipe, start) = (dir.path().join("pipe"), Instant::now());
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child.args(["before_its_compiler", "--nocapture"]).env(PIPE, pipe).output();
        assert!(String::from_utf8_lossy(&output.unwrap().stdout).contains("compiling from"));
        assert!(start.elapsed() < MAX_WAIT);
    }
}
