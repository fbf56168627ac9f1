//! The reference and the runbook against the code.

use provdiag::api::Reason;
use regex::Regex;
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::harness::repository;
use crate::offline::{assert_has, run};

pub fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

pub fn read_yaml(path: &str) -> Value {
    serde_saphyr::from_str(&read(path)).unwrap()
}

/// The fenced blocks of one language on a page.
pub fn examples(path: &str, language: &str) -> Vec<String> {
    matches(&format!("(?s)```{language}\n(.*?)```"), &read(path))
}

fn matches(pattern: &str, text: &str) -> Vec<String> {
    let found: Vec<String> =
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect();
    assert!(!found.is_empty(), "{pattern}");
    found
}

#[test]
fn the_runbook_has_every_reason_under_its_category_and_every_alerts_link() {
    let runbook = read("docs/runbook.md");
    for reason in Reason::iter() {
        let section = runbook.split("\n## ").find(|section| section.contains(&format!("\n### {reason}\n")));
        assert_eq!(section.and_then(|section| section.lines().next()), Some(reason.category().into()), "{reason}");
    }
    for anchor in matches(r"runbook\.md#(\w+)", &read("config/monitoring/rules.yaml")) {
        assert_has(&runbook.to_lowercase(), &format!("# {anchor}\n"));
    }
}

#[test]
fn the_reference_has_every_flag_default_field_and_metric() {
    let reference = read("docs/reference.md");
    for command in ["run", "explain", "check", "capacity", "incidents", "snapshot", "mcp"] {
        let help = run(&[command, "--help"], b"").stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        for entry in help.split(" --").skip(1).filter(|entry| !entry.starts_with("help")) {
            let flag = format!("`--{}`", entry.split(' ').next().unwrap());
            let row = reference.lines().find(|line| line.starts_with("| `--") && line.contains(&flag)).expect(&flag);
            if let Some((_, default)) = entry.split_once("[default: ") {
                assert_has(&row, &format!("`{}`", default.split(']').next().unwrap()));
            }
        }
    }
    let crds: [Value; 2] = serde_saphyr::from_multiple(&run(&["crd"], b"").stdout).unwrap().try_into().unwrap();
    for (crd, page) in crds.iter().zip([&reference, &read("docs/incidents.md")]) {
        let fields = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
        fields.as_object().unwrap().keys().for_each(|name| assert_has(page, &format!("`{name}`")));
    }
    for name in matches(r#""(provdiag_\w+)""#, &read("src/controller/metrics.rs")) {
        assert_has(&reference, &format!("`{name}`"));
    }
}
