//! Printing that every subcommand shares: data on standard output, warnings on standard error.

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

pub fn warn(message: &str) {
    writeln!(std::io::stderr(), "provdiag: {}", one_line(message, 1000)).ok();
}

/// Such as `head`, once it has all that it wants.
pub fn has_reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
