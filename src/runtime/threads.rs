//! The threads that regions run on. They are not the runtime's blocking threads: enough regions
//! would take all of those, and then wait for ever on their inputs, which need some too.

use std::collections::VecDeque;
use std::time::Duration;
use std::{io, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Starting a thread, and its first call to the driver, take as long as a small query's kernels.
const KEPT_IDLE: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    /// Never more than the idle threads, so no job waits for another.
    jobs: VecDeque<Job>,
    idle: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), idle: 0 });
static JOB_ADDED: Condvar = Condvar::new();

pub fn spawn(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut pool = POOL.lock();
    if pool.jobs.len() < pool.idle {
        pool.jobs.push_back(Box::new(job));
        JOB_ADDED.notify_one();
        return Ok(());
    }
    drop(pool);
    let work = move || {
        job();
        serve(POOL.lock());
    };
    thread::Builder::new().name("dfcuda-region".into()).spawn(work).map(drop)
}

fn serve(mut pool: MutexGuard<'_, Pool>) {
    loop {
        pool.idle += 1;
        JOB_ADDED.wait_while_for(&mut pool, |pool| pool.jobs.is_empty(), KEPT_IDLE);
        pool.idle -= 1;
        let Some(job) = pool.jobs.pop_front() else { return };
        drop(pool);
        job();
        pool = POOL.lock();
    }
}
