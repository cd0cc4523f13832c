//! What the builder leaves among the extensions of a session's configuration.

use datafusion::prelude::SessionConfig;

use crate::Gpu;

/// What `with_gpu` was given.
pub struct SessionGpu(pub Option<Gpu>);

/// Marks a session whose queries run on workers.
pub struct Coordinates;

pub fn is_coordinator(config: &SessionConfig) -> bool {
    config.get_extension::<Coordinates>().is_some()
}
