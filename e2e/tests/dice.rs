//! Seeded choices for the tests that generate their input.

use fastrand::Rng;
use serde_json::{Value, json};

pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

pub struct Dice(pub Rng);

impl Dice {
    pub fn seeded() -> Self {
        Self(Rng::with_seed(setting("PROVDIAG_SEED", 1)))
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.0.u8(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.0.usize(..from.len())].clone()
    }

    /// The patch with this probability, else one that changes nothing.
    pub fn maybe(&mut self, percent: u8, patch: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.chance(percent) { patch(self) } else { json!({}) }
    }
}
