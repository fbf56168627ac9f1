//! List prices.

use std::fmt;
use std::iter::Sum;
use std::ops::Mul;

use serde::{Deserialize, Serialize};

/// Millionths of a US dollar an hour, on demand. Never zero for a machine: a size without a price has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Price(u64);

/// Where a price comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PriceSource {
    /// The user's own file.
    Given,
    /// The built-in table, of this date.
    BuiltIn(&'static str),
}

impl Price {
    pub fn of_dollars(dollars: f64) -> Option<Self> {
        Some(Self((dollars * 1e6).round() as u64)).filter(|price| price.0 > 0)
    }

    /// To the cent, for reading.
    pub fn rounded(self) -> String {
        format!("${:.2}", self.0 as f64 / 1e6)
    }
}

impl Mul<usize> for Price {
    type Output = Self;
    fn mul(self, count: usize) -> Self {
        Self(self.0.saturating_mul(count as u64))
    }
}

impl Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        Self(prices.fold(0, |sum, price| sum.saturating_add(price.0)))
    }
}

/// The exact decimal.
impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:06}", self.0 % 1_000_000);
        write!(f, "{}.{:0<2}", self.0 / 1_000_000, fraction.trim_end_matches('0'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_exact_and_nothing_is_free() {
        let price = |dollars| Price::of_dollars(dollars).unwrap();
        assert_eq!([price(0.1), price(0.2)].into_iter().sum::<Price>().to_string(), "0.30");
        assert_eq!(((price(0.688) * 11).to_string(), (price(0.688) * 11).rounded()), ("7.568".into(), "$7.57".into()));
        assert_eq!([0.0, -1.0, f64::NAN].map(Price::of_dollars), [None; 3]);
    }
}
