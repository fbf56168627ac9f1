//! Shows on a terminal's standard error that a long read is going on.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::name::Name;
use crate::sources::{Found, Location, Sink};

const PAUSE: Duration = Duration::from_millis(400);
/// It fits the narrowest terminal, where a line that wrapped could not be written over.
const WIDTH: usize = 29;

/// Counts what passes to a sink, and wipes its line when dropped.
pub struct Progress<'a> {
    sink: &'a mut dyn Sink,
    count: usize,
    /// `None` where no one watches.
    due: Option<Instant>,
    has_shown: bool,
}

impl<'a> Progress<'a> {
    pub fn around(sink: &'a mut dyn Sink) -> Self {
        Self { sink, count: 0, due: std::io::stderr().is_terminal().then(|| Instant::now() + PAUSE), has_shown: false }
    }
}

fn show(line: &str) {
    write!(std::io::stderr(), "\r{line:WIDTH$}\r").ok();
}

impl Sink for Progress<'_> {
    fn take(&mut self, found: Found) -> Result<(), String> {
        self.count += usize::from(!matches!(found, Found::Sight(..)));
        if self.due.is_some_and(|due| Instant::now() >= due) {
            (self.due, self.has_shown) = (Some(Instant::now() + PAUSE), true);
            show(&format!("Reading: {} objects", self.count));
        }
        self.sink.take(found)
    }

    fn inspect(&mut self, manifest: &Value, at: &Location) -> bool {
        self.sink.inspect(manifest, at)
    }

    fn applies_in(&self) -> Option<Name> {
        self.sink.applies_in()
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if self.has_shown {
            show("");
        }
    }
}
