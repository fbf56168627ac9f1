//! Findings as a SARIF 2.1.0 log.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_sarif::sarif::{
    self, ArtifactLocation, Invocation, Location, LogicalLocation, Message, Notification, PhysicalLocation, Region,
    ReportingDescriptor, ResultLevel, Run, Sarif, ToolComponent,
};

use super::paths::from_working_folder;
use crate::check::{Finding, Report, Severity};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Even in plain text, SARIF reads braces as placeholders and `[text](target)` as a link.
fn message(text: &str) -> Message {
    Message::builder().text(text.replace('{', "{{").replace('}', "}}").replace("](", "] (")).build()
}

fn result(finding: &Finding) -> sarif::Result {
    let object = LogicalLocation::builder().fully_qualified_name(finding.object.to_string()).kind("resource").build();
    let mut location = Location::builder().logical_locations(vec![object]).build();
    location.physical_location = finding.location.as_ref().and_then(|at| {
        let uri = utf8_percent_encode(&from_working_folder(&at.path)?, ESCAPED_IN_PATHS).to_string();
        let (file, region) = (ArtifactLocation::builder().uri(uri), Region::builder().start_line(at.line as i64));
        Some(PhysicalLocation::builder().artifact_location(file.build()).region(region.build()).build())
    });
    sarif::Result::builder()
        .rule_id(&finding.code)
        .level(if finding.severity == Severity::Error { ResultLevel::Error } else { ResultLevel::Warning })
        .message(message(&format!("{}: {}", finding.object, finding.message)))
        .locations(vec![location])
        .build()
}

pub fn log(report: &Report, notes: &[String]) -> Sarif {
    let codes: BTreeSet<&String> = report.findings.iter().map(|finding| &finding.code).collect();
    let rules: Vec<_> = codes.into_iter().map(|code| ReportingDescriptor::builder().id(code).build()).collect();
    let driver = ToolComponent::builder().name("provdiag").version(env!("CARGO_PKG_VERSION")).rules(rules).build();
    let notes: Vec<_> = notes.iter().map(|note| Notification::builder().message(message(note)).build()).collect();
    let invocation =
        Invocation::builder().execution_successful(report.has_read_all).tool_execution_notifications(notes);
    let results: Vec<_> = report.findings.iter().map(result).collect();
    let run = Run::builder().tool(driver).invocations(vec![invocation.build()]).results(results).build();
    Sarif::builder().schema(sarif::SCHEMA_URL).version(sarif::Version::V2_1_0.to_string()).runs(vec![run]).build()
}
