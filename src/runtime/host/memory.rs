//! Counts host buffers in DataFusion's memory pool.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct HostMemory {
    pool: Arc<dyn MemoryPool>,
    consumer: MemoryReservation,
    /// Lets one buffer at a time through when the pool has no room.
    only_one: Arc<Semaphore>,
}

pub struct HostPermit {
    _memory: Option<MemoryReservation>,
    _only_one: Option<OwnedSemaphorePermit>,
}

impl HostMemory {
    pub fn new(name: &str, context: &TaskContext) -> Self {
        let pool = Arc::clone(context.memory_pool());
        let only_one = Arc::new(Semaphore::new(1));
        Self { consumer: MemoryConsumer::new(name).register(&pool), pool, only_one }
    }

    /// With no room in the pool, it waits until no other permit is without room.
    pub async fn reserve(&self, bytes: usize) -> HostPermit {
        let memory = self.try_reserve(bytes);
        let only_one = match memory {
            Some(_) => None,
            None => Arc::clone(&self.only_one).acquire_owned().await.ok(),
        };
        HostPermit { _memory: memory, _only_one: only_one }
    }

    /// These buffers can wait or go to disk, so they leave half of the pool to those that cannot.
    pub fn try_reserve(&self, bytes: usize) -> Option<MemoryReservation> {
        if let MemoryLimit::Finite(limit) = self.pool.memory_limit()
            && self.pool.reserved() + bytes > limit / 2
        {
            return None;
        }
        let reservation = self.consumer.new_empty();
        reservation.try_grow(bytes).ok().map(|()| reservation)
    }
}
