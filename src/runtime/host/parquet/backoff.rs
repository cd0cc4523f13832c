//! Exponential backoff for an optimization that seldom pays, and whose tries run side by side.

use parking_lot::Mutex;

/// The chances that it lets pass after a first try that did not pay.
const FIRST_PAUSE: usize = 8;

pub struct Backoff(Mutex<Pauses>);

struct Pauses {
    left: usize,
    /// It starts with the next try, and ends at once if that pays.
    next: usize,
}

impl Backoff {
    /// `side_by_side` chances come before the first try has its result.
    pub fn new(side_by_side: usize) -> Self {
        Self(Mutex::new(Pauses { left: 0, next: side_by_side + FIRST_PAUSE }))
    }

    pub fn should_try(&self) -> bool {
        let mut pauses = self.0.lock();
        let is_due = pauses.left == 0;
        *pauses = match is_due {
            true => Pauses { left: pauses.next, next: pauses.next.saturating_mul(2) },
            false => Pauses { left: pauses.left - 1, ..*pauses },
        };
        is_due
    }

    pub fn record(&self, has_paid: bool) {
        let mut pauses = self.0.lock();
        *pauses = match has_paid {
            true => Pauses { left: 0, next: 0 },
            false => Pauses { next: pauses.next.max(FIRST_PAUSE), ..*pauses },
        };
    }
}
