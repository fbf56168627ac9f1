//! Rebuilds the built-in price table, whose form `src/cloud/azure/prices.rs` describes.

use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::DeflateEncoder;

use crate::harness::repository;

/// The CSV has a size in each row and a region in each column.
pub fn run(csv: &Path, date: jiff::civil::Date) {
    let text = std::fs::read_to_string(csv).unwrap();
    let mut rows = text.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let regions = rows.next().unwrap();
    // The other rows are dedicated hosts, and sizes that AKS never took.
    let sizes: Vec<Vec<&str>> = rows.filter(|row| row[0].starts_with("Standard_")).collect();

    let (mut header, mut sections) = (date.to_string(), Vec::new());
    for (column, name) in ["sizes"].iter().chain(&regions[1..]).enumerate() {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::best());
        sizes.iter().for_each(|row| writeln!(encoder, "{}", row[column]).unwrap());
        let section = encoder.finish().unwrap();
        header += &format!(" {name}:{}", section.len());
        sections.extend(section);
    }
    let table = [header.as_bytes(), b"\n", &sections].concat();
    std::fs::write(repository().join("src/cloud/azure/prices.bin"), &table).unwrap();
    println!("{} sizes in {} regions: {} bytes", sizes.len(), regions.len() - 1, table.len());
}
