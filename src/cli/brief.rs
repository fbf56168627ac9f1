//! The short text form of a diagnosis or an incident: the cause, what changed, the first fix and what was not seen.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::terminal::{Page, Style};
use crate::api::{Affected, Change, Fix, IncidentStatus, ProvisioningIncident, Reason};
use crate::phrases::{age, all_of, counted};

const MOST_UNKNOWNS: usize = 3;

pub fn style_of(state: &str) -> Style {
    match state {
        "Blocked" => Style::Red,
        "Retrying" => Style::Yellow,
        _ => Style::Green,
    }
}

pub fn age_of(time: Option<&Time>, now: Timestamp) -> String {
    time.map_or_else(|| "an unknown time".to_owned(), |time| age(now.duration_since(time.0)))
}

pub fn who_waits(pods: usize, workloads: usize) -> String {
    format!("{} of {}", counted(pods, "pod"), counted(workloads, "workload"))
}

fn labelled(page: &mut Page, label: &str, style: Style, text: &str) {
    page.item(2, &format!("{label:<10}"), style, text);
}

pub fn describe_change(change: &Change, now: Timestamp) -> String {
    let when = change.time.as_ref().map(|time| format!("{} ago", age_of(Some(time), now)));
    let known: Vec<String> =
        when.into_iter().chain(change.manager.as_ref().map(|manager| format!("by {manager}"))).collect();
    if known.is_empty() { change.summary.clone() } else { format!("{} ({})", change.summary, known.join(", ")) }
}

/// Such as `Places 15 of 15 pods, on 4 new Standard_D8s_v5 at a list price of $1.536 an hour`.
pub fn describe_effect(fix: &Fix) -> Option<String> {
    let pods = fix.pods.as_ref().filter(|pods| pods.placed > 0)?;
    let mut by_size: BTreeMap<&str, u32> = BTreeMap::new();
    fix.nodes.iter().for_each(|nodes| *by_size.entry(&nodes.size).or_default() += nodes.count);
    let new = all_of(by_size.iter().map(|(size, count)| format!("{count} new {size}")));
    let on = match &fix.hourly_cost {
        _ if by_size.is_empty() => "today's nodes".to_owned(),
        Some(cost) => format!("{new}, at a list price of ${cost} an hour"),
        None => format!("{new}, at an unknown price"),
    };
    Some(format!("Places {} of {} on {on}", pods.placed, counted(pods.waiting as usize, "pod")))
}

pub fn advice(page: &mut Page, changes: &[Change], fix: Option<&Fix>, unknowns: &[String], now: Timestamp) {
    for (number, change) in changes.iter().enumerate() {
        labelled(page, if number == 0 { "Changed:" } else { "" }, Style::Plain, &describe_change(change, now));
    }
    if let Some(fix) = fix {
        labelled(
            page,
            "Fix:",
            Style::Plain,
            &format!("{}{}", fix.summary, if fix.verified { " (verified)" } else { "" }),
        );
        fix.command.iter().for_each(|command| page.command(12, command));
        describe_effect(fix).iter().for_each(|effect| labelled(page, "Effect:", Style::Plain, effect));
        fix.caution.iter().for_each(|caution| labelled(page, "", Style::Yellow, caution));
    }
    for (number, unknown) in unknowns.iter().take(MOST_UNKNOWNS).enumerate() {
        labelled(page, if number == 0 { "Not seen:" } else { "" }, Style::Plain, unknown);
    }
    if unknowns.len() > MOST_UNKNOWNS {
        labelled(page, "", Style::Dim, &format!("and {} more", unknowns.len() - MOST_UNKNOWNS));
    }
}

pub fn incident(page: &mut Page, incident: &ProvisioningIncident, status: &IncidentStatus, now: Timestamp) {
    let (who, name) = (who_waits(status.pods as usize, status.workloads as usize), incident.metadata.name.as_deref());
    let (state, wait) = match &status.resolved_at {
        Some(end) => {
            let lasted = age_of(status.opened_at.as_ref(), end.0);
            (status.phase.clone(), format!("up to {who} for {lasted}, until {} ago", age_of(Some(end), now)))
        }
        None => (
            status.reason.parse().map_or_else(|_| status.phase.clone(), |reason: Reason| reason.state().to_string()),
            format!("{who} pending for {}", age_of(status.opened_at.as_ref(), now)),
        ),
    };
    page.pieces(
        0,
        &[
            (style_of(&state), format!("{state}: {}", status.reason)),
            (Style::Plain, wait),
            (Style::Dim, format!("Confidence: {}", status.confidence)),
            (Style::Dim, name.unwrap_or_default().to_owned()),
        ],
    );
    page.item(2, "", Style::Bold, &status.summary);

    let is_open = status.resolved_at.is_none();
    let listed: Vec<&Affected> = status.affected.iter().filter(|own| own.until.is_none() || !is_open).collect();
    let one = |own: &&Affected| {
        let kind = if own.kind == "Deployment" { String::new() } else { format!("{} ", own.kind) };
        format!("{kind}{}/{}×{}", own.namespace, own.name, own.pods)
    };
    let more = (status.workloads as usize).saturating_sub(listed.len());
    let all: Vec<String> = listed.iter().map(one).chain((more > 0).then(|| format!("and {more} more"))).collect();
    if !all.is_empty() {
        labelled(page, if is_open { "Waiting:" } else { "Waited:" }, Style::Plain, &all.join(", "));
    }
    // A fix for a cause that is gone would only do harm.
    advice(page, &status.changes, status.fixes.first().filter(|_| is_open), &status.unknowns, now);
}
