//! Runs work on threads of its own, while Python's waits without the GIL.

use std::process;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use datafusion_cuda::connection;
use datafusion_cuda::strict::STACK_BYTES;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::errors::{Error, raise};
use crate::progress::Progress;

/// How soon Ctrl-C is noticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.enable_all().thread_name("datafusion-cuda").thread_stack_size(STACK_BYTES);
    builder.build().expect("the system has no room for threads")
});

/// A forked child has none of its parent's threads, and may not use its CUDA context.
pub fn check_process() -> PyResult<()> {
    static FIRST_USER: OnceLock<u32> = OnceLock::new();
    if *FIRST_USER.get_or_init(process::id) == process::id() {
        return Ok(());
    }
    Err(Error::new_err(
        "datafusion_cuda was in use before this process was forked, and cannot run in it. Start \
         processes with multiprocessing.get_context('spawn')",
    ))
}

pub trait Work<T>: Future<Output = Result<T, connection::Error>> + Send + 'static {}

impl<T, F: Future<Output = Result<T, connection::Error>> + Send + 'static> Work<T> for F {}

/// Ctrl-C cancels the work, and raises `KeyboardInterrupt`.
pub fn wait<T: Send + 'static>(py: Python, work: impl Work<T>) -> PyResult<T> {
    let mut progress = Progress::start();
    let check = move || {
        Python::attach(|py| {
            progress.tick(py);
            py.check_signals()
        })
    };
    py.detach(|| wait_detached(work, check))
}

/// It asks `check` now and then, and an error from that cancels the work.
pub fn wait_detached<T: Send + 'static>(
    work: impl Work<T>,
    mut check: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    check_process()?;
    let (sender, receiver) = mpsc::channel();
    let task = RUNTIME.spawn(async move { drop(sender.send(work.await)) });
    loop {
        match receiver.recv_timeout(SIGNAL_INTERVAL) {
            Ok(outcome) => return outcome.map_err(raise),
            Err(RecvTimeoutError::Timeout) => check().inspect_err(|_| task.abort())?,
            Err(RecvTimeoutError::Disconnected) => {
                let cause = futures::executor::block_on(task).err().map(|panic| panic.to_string());
                return Err(Error::new_err(format!(
                    "a bug in datafusion_cuda: {}",
                    cause.unwrap_or_default()
                )));
            }
        }
    }
}
