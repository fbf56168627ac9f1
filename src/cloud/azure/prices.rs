//! The built-in list prices: Linux, on demand, from Azure's Retail Prices API. `e2e/lab/prices.rs` writes the table.
//!
//! Its first line has the date and a `name:length` for each deflated section that follows. The section `sizes` has a
//! size on each line, and each region's has that size's dollars an hour, or nothing.

use std::sync::{LazyLock, OnceLock};

use flate2::read::DeflateDecoder;
use foldhash::HashMap;

use crate::cloud::price::Price;

const TABLE: &[u8] = include_bytes!("prices.bin");

pub(super) type PriceList = HashMap<&'static str, Price>;

struct Table {
    date: &'static str,
    sizes: String,
    regions: HashMap<&'static str, (&'static [u8], OnceLock<PriceList>)>,
}

static OPENED: LazyLock<Table> = LazyLock::new(|| open().expect("prices.bin is well formed"));

fn open() -> Option<Table> {
    let (header, mut rest) = TABLE.split_at(TABLE.iter().position(|byte| *byte == b'\n')? + 1);
    let mut words = str::from_utf8(header).ok()?.split_whitespace();
    let (date, mut regions) = (words.next()?, HashMap::default());
    for word in words {
        let (name, length) = word.split_once(':')?;
        regions.insert(name, (rest.split_off(..length.parse().ok()?)?, OnceLock::new()));
    }
    Some(Table { date, sizes: inflate(regions.remove("sizes")?.0), regions })
}

fn inflate(section: &[u8]) -> String {
    std::io::read_to_string(DeflateDecoder::new(section)).expect("prices.bin is well formed")
}

pub(super) fn date() -> &'static str {
    OPENED.date
}

pub(super) fn in_region(region: &str) -> Option<&'static PriceList> {
    let (section, list) = OPENED.regions.get(region)?;
    Some(list.get_or_init(|| {
        let price = |(size, dollars): (&'static str, &str)| Some((size, Price::of_dollars(dollars.parse().ok()?)?));
        OPENED.sizes.lines().zip(inflate(section).lines()).filter_map(price).collect()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_region_opens_with_its_own_prices() {
        assert!(OPENED.regions.keys().all(|region| !in_region(region).unwrap().is_empty()));
        let price = |region| in_region(region).map(|list| list["Standard_D16as_v5"].to_string());
        assert_eq!(["eastus", "westeurope", "nowhere"].map(price), [Some("0.688".into()), Some("1.568".into()), None]);
    }
}
