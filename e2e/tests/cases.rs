//! Saved clusters with known causes, in `e2e/fixtures/cases`. They are version 1 snapshots, so they also show that
//! this format still opens.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::harness::repository;
use crate::offline::run;

#[derive(Deserialize)]
struct Case {
    #[serde(default)]
    quiet: Vec<String>,
    pods: BTreeMap<String, Expected>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expected {
    reason: Vec<String>,
    state: Vec<String>,
    confidence: Vec<String>,
    pool: Option<String>,
    summary_has: Vec<String>,
    status_has: Vec<String>,
    status_lacks: Vec<String>,
}

/// Each case's name, what it expects, and its diagnoses by `namespace/name`.
fn cases() -> Vec<(String, Case, BTreeMap<String, Value>)> {
    let folder = repository().join("e2e/fixtures/cases");
    let all: BTreeMap<String, Case> =
        toml::from_str(&std::fs::read_to_string(folder.join("expect.toml")).unwrap()).unwrap();
    let diagnose = |(name, case): (String, Case)| {
        let items = run(&["explain", "-f", folder.join(format!("{name}.json")).to_str().unwrap(), "-o", "json"], b"")
            .json()["items"]
            .take();
        let keyed = |item: &Value| {
            (
                format!(
                    "{}/{}",
                    item["metadata"]["namespace"].as_str().unwrap(),
                    item["metadata"]["name"].as_str().unwrap()
                ),
                item.clone(),
            )
        };
        (name, case, items.as_array().unwrap().iter().map(keyed).collect())
    };
    all.into_iter().map(diagnose).collect()
}

#[test]
fn every_saved_case_gets_its_cause() {
    let cases = cases();
    assert!(cases.len() >= 55);
    for (name, case, diagnoses) in cases {
        assert!(case.quiet.iter().all(|pod| !diagnoses.contains_key(pod)), "{name}");
        for (pod, wanted) in case.pods {
            let status = &diagnoses[&pod]["status"];
            for (field, allowed) in [
                ("reason", wanted.reason),
                ("state", wanted.state),
                ("confidence", wanted.confidence),
                ("pool", wanted.pool.into_iter().collect()),
            ] {
                assert!(
                    allowed.is_empty() || allowed.iter().any(|value| status[field] == **value),
                    "{name}: {field} in {status}"
                );
            }
            let has = |value: &Value, text: &String| value.to_string().to_lowercase().contains(&text.to_lowercase());
            assert!(
                wanted.summary_has.iter().all(|text| has(&status["summary"], text)),
                "{name}: {}",
                status["summary"]
            );
            assert!(
                wanted.status_has.iter().all(|text| has(status, text))
                    && !wanted.status_lacks.iter().any(|text| has(status, text)),
                "{name}: {status}"
            );
            assert!(
                status["summary"].as_str().unwrap().chars().count() <= 200 && !status["fixes"][0].is_null(),
                "{name}: {status}"
            );
        }
    }
}

#[test]
fn nine_in_ten_faults_of_a_pods_or_a_node_pools_configuration_get_a_fix_that_places_pods() {
    // These lie in an agent pool, a missing object or a deliberate hold, which no patch to a pod or NodePool mends.
    let is_configuration = |status: &Value| {
        matches!(status["category"].as_str().unwrap(), "Workload" | "NodePool" | "Storage")
            && !matches!(status["reason"].as_str().unwrap(), "SchedulingGated" | "NoNodePools" | "VolumeClaimUnbound")
            && !status["reason"].as_str().unwrap().starts_with("NodeClass")
            && (status["pools"][0]["kind"] == "NodePool" || status["category"] == "Workload")
    };
    let statuses: Vec<Value> = cases()
        .into_iter()
        .flat_map(|(.., diagnoses)| diagnoses.into_values())
        .map(|mut item| item["status"].take())
        .filter(is_configuration)
        .collect();
    let fixed = statuses
        .iter()
        .filter(|status| status["fixes"].as_array().unwrap().iter().any(|fix| fix["pods"]["placed"].as_u64() > Some(0)))
        .count();
    println!("{fixed} of {} got a fix that places pods", statuses.len());
    assert!(statuses.len() >= 20 && fixed * 10 >= statuses.len() * 9, "{fixed} of {}", statuses.len());
}

#[test]
fn pods_on_which_we_once_disagreed_with_karpenter_get_its_answer() {
    let folder = repository().join("e2e/fixtures/differential");
    let all: BTreeMap<String, BTreeMap<String, String>> =
        toml::from_str(&std::fs::read_to_string(folder.join("expect.toml")).unwrap()).unwrap();
    assert!(!all.is_empty());
    for (name, wanted) in all {
        let status = run(&["explain", "-f", folder.join(format!("{name}.json")).to_str().unwrap(), "-o", "json"], b"")
            .json()["items"][0]["status"]
            .take();
        let pool = status["pools"].as_array().unwrap().iter().find(|pool| pool["name"] == *wanted["pool"]).unwrap();
        match wanted.get("blocker") {
            Some(reason) => assert!(
                pool["blockers"].as_array().is_some_and(|all| all.iter().any(|blocker| blocker["reason"] == **reason)),
                "{name}: {pool}"
            ),
            None => assert!(pool["verdict"] == "Fits" && *pool == status["pools"][0], "{name}: {status}"),
        }
    }
}
