//! Prints the findings.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::{github, sarif};
use crate::check::{Report, Severity, Subject};
use crate::cli::output::{self, print_as, warn};
use crate::cli::terminal::{Page, Style};
use crate::phrases::{all_of, counted};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for a GitHub workflow
    Github,
}

/// A sentence for each reason why workloads were not tried.
pub fn not_tried(report: &Report) -> Vec<String> {
    let sentence = |subjects: &BTreeSet<Subject>, why: &str, advice: &str| {
        let which = format!("{} ({})", counted(subjects.len(), "workload"), all_of(subjects));
        (!subjects.is_empty()).then(|| format!("Not tried, because {why}: {which}.{advice}"))
    };
    let add_pools = " Add the NodePools, or the nodes and az aks nodepool list, with -f; or use --with-cluster.";
    let without_pool = sentence(&report.without_pool, "the files hold no pool for them", add_pools);
    let unusual = sentence(&report.unusual, "their pods have no template at spec.template", "");
    let unowned = (report.unowned_pods > 0).then(|| {
        let pods = counted(report.unowned_pods, "running pod");
        format!("Not tried, because their workloads were not read: {pods} on nodes that would be replaced. Add their manifests.")
    });
    [without_pool, unusual, unowned].into_iter().flatten().collect()
}

pub fn print(format: Format, report: &Report) -> Result<()> {
    let notes = not_tried(report);
    let data_format = match format {
        Format::Text => return page_of(report, &notes).print(),
        Format::Github => return Ok(std::io::stdout().write_all(github::annotations(report, &notes).as_bytes())?),
        Format::Yaml => output::Format::Yaml,
        Format::Json | Format::Sarif => output::Format::Json,
    };
    notes.iter().for_each(|note| warn(note));
    if format == Format::Sarif {
        return print_as(data_format, &sarif::log(report, &notes));
    }
    let mut answer = json!({"findings": report.findings});
    if !report.without_pool.is_empty() || !report.unusual.is_empty() {
        answer["notTried"] = json!(report.without_pool.union(&report.unusual).collect::<Vec<_>>());
    }
    print_as(data_format, &answer)
}

fn page_of(Report { findings, old, .. }: &Report, notes: &[String]) -> Page {
    let mut page = Page::for_stdout();
    for finding in findings {
        let style = if finding.severity == Severity::Error { Style::Red } else { Style::Yellow };
        let place = finding.location.as_ref().map(|at| format!("{}:{}", at.path, at.line)).unwrap_or_default();
        let verdict = format!("{}: {}", finding.severity, finding.code);
        page.pieces(0, &[(style, verdict), (Style::Bold, finding.object.to_string()), (Style::Plain, place)]);
        page.paragraph(2, &finding.message);
    }
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let left_out = if *old > 0 { format!("; left out as not new: {old}") } else { String::new() };
    page.paragraph(
        0,
        &format!("{}, {}{left_out}", counted(errors, "error"), counted(findings.len() - errors, "warning")),
    );
    notes.iter().for_each(|note| page.paragraph(0, note));
    page
}
