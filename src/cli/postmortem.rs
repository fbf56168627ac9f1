//! An incident as Markdown: the facts of a postmortem.

use std::fmt::Write;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::brief::{age_of, who_waits};
use crate::api::IncidentStatus;
use crate::text::one_line;

/// Names and messages are other people's text, and must not become links, markup or another cell.
fn escaped(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>|#&~".contains(c).then_some('\\').into_iter().chain([c]);
    one_line(text, 1000).chars().flat_map(escape).collect()
}

fn moment(time: Option<&Time>) -> String {
    time.map_or_else(|| "unknown".to_owned(), |time| time.0.strftime("%F %T UTC").to_string())
}

fn table(text: &mut String, title: &str, heads: &[&str], rows: impl Iterator<Item = Vec<String>>) -> std::fmt::Result {
    write!(text, "\n## {title}\n\n| {} |\n|{}\n", heads.join(" | "), "---|".repeat(heads.len()))?;
    let cells = |row: Vec<String>| row.iter().map(|cell| escaped(cell)).collect::<Vec<_>>().join(" | ");
    rows.map(cells).try_for_each(|row| writeln!(text, "| {row} |"))
}

pub fn write(text: &mut String, name: &str, status: &IncidentStatus, now: Timestamp) -> std::fmt::Result {
    let (opened, end) = (status.opened_at.as_ref(), status.resolved_at.as_ref());
    let subject = &status.subject;
    let place = subject.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    writeln!(text, "# {}: {}\n\n## Cause\n\n{}.\n", escaped(name), escaped(&status.reason), escaped(&status.summary))?;
    writeln!(text, "- Subject: {}", escaped(&format!("{} {}{place}", subject.kind, subject.name)))?;
    writeln!(text, "- Confidence: {}", escaped(&status.confidence))?;
    let until = end.map_or_else(|| "now, and still open".to_owned(), |end| moment(Some(end)));
    writeln!(text, "- From {} until {until}: {}", moment(opened), age_of(opened, end.map_or(now, |end| end.0)))?;
    writeln!(text, "- At its worst: {}", who_waits(status.most_pods as usize, status.most_workloads as usize))?;
    status.unknowns.iter().try_for_each(|unknown| writeln!(text, "- Not seen: {}", escaped(unknown)))?;

    if status.changes.is_empty() {
        writeln!(text, "\n## What changed\n\nNo change that bears on the cause was seen.")?;
    } else {
        let changes = status.changes.iter().rev().map(|change| {
            vec![
                moment(change.time.as_ref()),
                change.summary.clone(),
                change.manager.clone().unwrap_or("unknown".to_owned()),
            ]
        });
        table(text, "What changed", &["When", "Change", "By"], changes)?;
    }

    let affected = status.affected.iter().map(|own| {
        let waited = age_of(own.since.as_ref(), own.until.as_ref().map_or(now, |until| until.0));
        let waited = if own.until.is_some() { waited } else { format!("{waited} so far") };
        vec![
            format!("{} {}/{}", own.kind, own.namespace, own.name),
            own.most_pods.to_string(),
            moment(own.since.as_ref()),
            waited,
        ]
    });
    table(text, "Who waited", &["Workload", "Most pods", "From", "For"], affected)?;
    status
        .omitted
        .get("affected")
        .into_iter()
        .try_for_each(|more| writeln!(text, "\nAt least {more} more are not listed."))?;

    let moments = status.timeline.iter().map(|own| vec![moment(own.time.as_ref()), own.message.clone()]);
    table(text, "Timeline", &["When", "What"], moments)
}
