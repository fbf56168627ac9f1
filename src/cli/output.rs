//! Printing that every subcommand shares: data on standard output, warnings on standard error.

use std::cell::RefCell;
use std::io::{ErrorKind, Write};

use anyhow::Result;
use clap::ValueEnum;

use crate::text::one_line;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

pub fn print_as(format: Format, value: &impl serde::Serialize) -> Result<()> {
    let text =
        if format == Format::Yaml { serde_saphyr::to_string(value)? } else { serde_json::to_string_pretty(value)? };
    Ok(writeln!(std::io::stdout().lock(), "{}", text.trim_end())?)
}

pub fn print_list<T: serde::Serialize>(format: Format, items: &[T]) -> Result<()> {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a, T> {
        api_version: &'a str,
        kind: &'a str,
        items: &'a [T],
    }
    print_as(format, &List { api_version: "v1", kind: "List", items })
}

thread_local! {
    static KEPT_WARNINGS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

pub fn warn(message: &str) {
    KEPT_WARNINGS.with_borrow_mut(|kept| match kept {
        Some(kept) => kept.push(one_line(message, 1000)),
        None => _ = writeln!(std::io::stderr(), "provdiag: {}", one_line(message, 1000)),
    });
}

/// For a caller that does not see standard error. `work` must warn on this thread.
pub fn keeping_warnings<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    KEPT_WARNINGS.set(Some(Vec::new()));
    (work(), KEPT_WARNINGS.take().unwrap_or_default())
}

/// Such as `head`, once it has all that it wants.
pub fn has_reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
