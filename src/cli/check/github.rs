//! Findings as the workflow commands that GitHub Actions turns into annotations.

use super::paths::from_working_folder;
use crate::check::{Finding, Report};

/// Unescaped, a line break would let a user's text begin a command of its own.
fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A").replace(char::is_control, " ")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

pub fn annotations(report: &Report, notes: &[String]) -> String {
    let of_finding = |Finding { severity, object, code, message, location, .. }: &Finding| {
        let in_file = location.as_ref().and_then(|at| Some((from_working_folder(&at.path)?, at.line)));
        let place = in_file.map(|(path, line)| format!("file={},line={line},", property(&path))).unwrap_or_default();
        format!("::{severity} {place}title={}::{}\n", property(code), data(&format!("{object}: {message}")))
    };
    let notes = notes.iter().map(|note| format!("::notice title=NotTried::{}\n", data(note)));
    report.findings.iter().map(of_finding).chain(notes).collect()
}
