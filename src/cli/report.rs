//! The text form of diagnoses: the verdict first, and replicas as one.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::brief;
use super::terminal::{Page, Style};
use crate::api::{DiagnosisStatus, ProvisioningDiagnosis};
use crate::phrases::{age, all_of, counted};

pub fn write(page: &mut Page, diagnoses: &[ProvisioningDiagnosis], is_verbose: bool, now: Timestamp) {
    let mut groups: BTreeMap<_, Vec<&ProvisioningDiagnosis>> = BTreeMap::new();
    for (diagnosis, status) in diagnoses.iter().filter_map(|diagnosis| Some((diagnosis, diagnosis.status.as_ref()?))) {
        let workload = &diagnosis.spec.workload;
        // Blocked, Retrying and Waiting happen to sort by urgency.
        groups
            .entry((&status.state, &diagnosis.metadata.namespace, &workload.name, &workload.kind, &status.summary))
            .or_default()
            .push(diagnosis);
    }
    for (number, replicas) in groups.values().enumerate() {
        let since = |diagnosis: &&&ProvisioningDiagnosis| {
            diagnosis.status.as_ref().and_then(|status| status.pending_since.clone())
        };
        let Some((oldest, status)) =
            replicas.iter().min_by_key(since).and_then(|oldest| Some((oldest, oldest.status.as_ref()?)))
        else {
            continue;
        };
        if number > 0 {
            page.blank();
        }
        verdict(page, oldest, status, replicas, now);
        if is_verbose {
            details(page, status, now);
        } else {
            brief::advice(page, &status.changes, status.fixes.first(), &status.unknowns, now);
        }
    }
}

fn verdict(
    page: &mut Page,
    oldest: &ProvisioningDiagnosis,
    status: &DiagnosisStatus,
    replicas: &[&ProvisioningDiagnosis],
    now: Timestamp,
) {
    let (workload, namespace) = (&oldest.spec.workload, oldest.metadata.namespace.as_deref().unwrap_or_default());
    let waited = status
        .pending_since
        .as_ref()
        .map(|since| format!(" for {}", age(now.duration_since(since.0))))
        .unwrap_or_default();
    let (who, pods) = match oldest.spec.pod_ref.name.is_empty() {
        true => ("has lacked pods".to_owned(), String::new()),
        false => {
            let names = all_of(replicas.iter().map(|replica| &replica.spec.pod_ref.name));
            (format!("{} pending", counted(replicas.len(), "pod")), format!(" Pods: {names}."))
        }
    };
    page.pieces(
        0,
        &[
            (brief::style_of(&status.state), format!("{}: {}", status.state, status.reason)),
            (Style::Bold, format!("{} {namespace}/{}", workload.kind, workload.name)),
            (Style::Plain, format!("{who}{waited}")),
        ],
    );
    page.item(2, "", Style::Bold, &status.summary);
    let pool = status.pool.as_ref().map(|pool| format!(" Pool: {pool}.")).unwrap_or_default();
    let incident = status.incident.as_ref().map(|name| format!(" Incident: {name}.")).unwrap_or_default();
    page.item(2, "", Style::Dim, &format!("Confidence: {}.{pool}{incident}{pods}", status.confidence));
}

fn details(page: &mut Page, status: &DiagnosisStatus, now: Timestamp) {
    let section = |page: &mut Page, title: &str, list: &str, count: usize| match status.omitted.get(list) {
        _ if count == 0 => {}
        Some(more) => page.heading(&format!("{title} ({more} more not shown)")),
        None => page.heading(title),
    };
    page.heading("Stages");
    let stages = status.conditions.iter().skip(1).map(|stage| match (stage.status.as_str(), stage.reason.as_str()) {
        ("True", _) => (Style::Green, format!("✓ {}", stage.type_)),
        ("False", _) => (Style::Red, format!("✗ {}", stage.type_)),
        (_, "InProgress") => (Style::Yellow, format!("… {}", stage.type_)),
        _ => (Style::Dim, format!("· {}", stage.type_)),
    });
    page.pieces(4, &stages.collect::<Vec<_>>());

    section(page, "Changed", "changes", status.changes.len());
    status.changes.iter().for_each(|change| page.item(4, "- ", Style::Plain, &brief::describe_change(change, now)));

    section(page, "Why", "chain", status.chain.len());
    status.chain.iter().zip(1..).for_each(|(step, number)| page.item(4, &format!("{number}. "), Style::Plain, step));

    section(page, "Pools", "pools", status.pools.len());
    let mut rows = Vec::new();
    for pool in &status.pools {
        let mut blockers = pool.blockers.iter().map(|blocker| blocker.message.clone());
        rows.push(vec![pool.name.clone(), pool.verdict.clone(), blockers.next().unwrap_or_default()]);
        rows.extend(blockers.map(|blocker| vec![String::new(), String::new(), blocker]));
    }
    page.table(4, &rows);

    section(page, "Existing nodes", "nodes", status.nodes.len());
    let nodes = status.nodes.iter().map(|nodes| {
        vec![
            nodes.pool.clone(),
            nodes.zone.clone(),
            format!("{} of {} fit", nodes.fitting, nodes.count),
            nodes.message.clone(),
        ]
    });
    page.table(4, &nodes.collect::<Vec<_>>());

    section(page, "Zones", "zones", status.zones.len());
    let zones = status.zones.iter().map(|zone| {
        let pools = if zone.pools.is_empty() { String::new() } else { format!("pools: {}", zone.pools.join(", ")) };
        let notes: Vec<&str> = [&zone.blocker, &pools, &zone.headroom]
            .into_iter()
            .map(String::as_str)
            .filter(|note| !note.is_empty())
            .collect();
        vec![
            zone.name.clone(),
            format!("{} matching", zone.matching_pods),
            counted(zone.nodes as usize, "node"),
            notes.join("; "),
        ]
    });
    page.table(4, &zones.collect::<Vec<_>>());

    section(page, "Evidence", "evidence", status.evidence.len());
    for evidence in &status.evidence {
        let when = evidence
            .first_seen
            .as_ref()
            .map(|first| format!(", {} ago", age(now.duration_since(first.0))))
            .unwrap_or_default();
        let times = if evidence.count > 1 { format!(", {} times", evidence.count) } else { String::new() };
        page.item(4, "", Style::Dim, &format!("{} on {}{when}{times}", evidence.source, evidence.object));
        page.paragraph(6, &evidence.message);
    }

    section(page, "Not seen", "unknowns", status.unknowns.len());
    status.unknowns.iter().for_each(|unknown| page.item(4, "- ", Style::Plain, unknown));

    section(page, "Fixes", "fixes", status.fixes.len());
    for (fix, number) in status.fixes.iter().zip(1..) {
        page.item(
            4,
            &format!("{number}. "),
            Style::Plain,
            &format!("{}{}", fix.summary, if fix.verified { " (verified)" } else { "" }),
        );
        fix.command.iter().for_each(|command| page.command(7, command));
        brief::describe_effect(fix).iter().for_each(|effect| page.item(7, "", Style::Plain, effect));
        fix.caution.iter().for_each(|caution| page.item(7, "", Style::Yellow, caution));
        let lines = fix.yaml.iter().filter(|_| fix.managed_by.is_some() || fix.command.is_none());
        lines.flat_map(|yaml| yaml.lines()).for_each(|line| page.command(9, line));
    }
}
