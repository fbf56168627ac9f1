//! A rate limit that never waits, for the thread that reconciles.

use std::time::Instant;

/// Allows `rate` actions a second, and as many at once.
pub struct Bucket {
    rate: f64,
    tokens: f64,
    filled_at: Instant,
}

impl Bucket {
    pub fn new(rate: u32) -> Self {
        Self { rate: rate.into(), tokens: rate.into(), filled_at: Instant::now() }
    }

    pub fn has_token(&mut self) -> bool {
        let since = std::mem::replace(&mut self.filled_at, Instant::now());
        self.tokens = (self.tokens + (self.filled_at - since).as_secs_f64() * self.rate).min(self.rate);
        self.tokens >= 1.0
    }

    pub fn take(&mut self) {
        self.tokens -= 1.0;
    }
}
