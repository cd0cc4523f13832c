//! The host's threads.

use std::num::NonZero;
use std::sync::LazyLock;
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};

pub static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// A thread for each core, for the short CPU jobs of all queries. It is not rayon's global pool,
/// which the application may size and occupy as it likes.
///
/// A job must not compile a kernel, or wait for device memory or for another job: every query's
/// jobs would queue behind it. Nor may it hold a lock across a rayon call, where its thread steals
/// other jobs.
pub static THREAD_POOL: LazyLock<ThreadPool> = LazyLock::new(|| thread_pool("cpu"));

/// A thread for each core. Jobs from outside start in their order.
pub fn thread_pool(name: &'static str) -> ThreadPool {
    ThreadPoolBuilder::new()
        .num_threads(*CORES)
        .thread_name(move |index| format!("dfcuda-{name}-{index}"))
        // Without a handler, a panic in a spawned job aborts the process.
        .panic_handler(|_| log::error!("a job on a thread pool panicked"))
        .build()
        .expect("the system can start a thread for each core")
}
