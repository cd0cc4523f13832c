//! Counts host buffers in DataFusion's memory pool.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

pub struct HostMemory {
    pool: Arc<dyn MemoryPool>,
    consumer: MemoryReservation,
}

impl HostMemory {
    pub fn new(name: &str, context: &TaskContext) -> Self {
        let pool = Arc::clone(context.memory_pool());
        Self { consumer: MemoryConsumer::new(name).register(&pool), pool }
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
