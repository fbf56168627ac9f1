//! What version 0.1.0 stored still opens whole. The files in `e2e/fixtures/stored` are never regenerated.

use provdiag::api::ProvisioningDiagnosis;
use provdiag::cluster::Memory;
use serde_json::{Value, json};

use crate::docs::read;
use crate::harness::Plane;
use crate::harness::build::namespace;

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_memory_of_version_1_loses_nothing() {
    let stored = read("e2e/fixtures/stored/memory-1.json");
    assert_eq!(parsed(&Memory::parse(&stored).unwrap().to_json()), parsed(&stored));
}

#[test]
fn diagnoses_of_v1alpha1_lose_nothing_to_the_types_or_the_crd() {
    let plane = Plane::bare();
    plane.install_own_crd();
    for stored in parsed(&read("e2e/fixtures/stored/diagnoses-v1alpha1.json")).as_array().unwrap() {
        assert_eq!(json!(serde_json::from_value::<ProvisioningDiagnosis>(stored.clone()).unwrap()), *stored);
        let own = stored["metadata"]["namespace"].as_str().unwrap();
        plane.request(reqwest::Method::POST, "/api/v1/namespaces", Some(&namespace(own))).ok();
        let path = format!("/apis/provdiag.dev/v1alpha1/namespaces/{own}/provisioningdiagnoses");
        assert_eq!(plane.request(reqwest::Method::POST, &path, Some(stored)).unwrap()["status"], stored["status"]);
    }
}
