//! Answers cut down to what an assistant needs first.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::api::{DiagnosisStatus, Fix, IncidentStatus, ProvisioningDiagnosis, ProvisioningIncident};

const USUAL_LIMIT: usize = 10;

#[derive(Serialize, JsonSchema)]
pub struct Listing<T> {
    /// The most urgent first.
    pub items: Vec<T>,
    /// How many more there are. Narrow the question or raise `limit` to see them.
    pub omitted: usize,
    /// What is known where nothing is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct StuckWorkload {
    namespace: String,
    /// Such as Deployment/web.
    workload: String,
    /// With this diagnosis. It is 0 where the pods have yet to be made.
    pods: usize,
    status: DiagnosisStatus,
}

#[derive(Serialize, JsonSchema)]
pub struct Incident {
    name: String,
    status: IncidentStatus,
}

impl<T> Listing<T> {
    pub fn of(mut items: Vec<T>, limit: Option<usize>, note: Option<String>) -> Self {
        let all = items.len();
        items.truncate(limit.unwrap_or(USUAL_LIMIT));
        Self { omitted: all - items.len(), items, note }
    }
}

fn keep_first(fixes: &mut Vec<Fix>) {
    fixes.truncate(1);
    fixes.iter_mut().for_each(|fix| (fix.patch, fix.yaml, fix.target) = (None, None, None));
}

impl StuckWorkload {
    /// Replicas with one diagnosis are one entry.
    pub fn all(diagnoses: Vec<ProvisioningDiagnosis>, is_verbose: bool) -> Vec<Self> {
        let mut groups: BTreeMap<[String; 4], Self> = BTreeMap::new();
        for ProvisioningDiagnosis { metadata, spec, status } in diagnoses {
            let Some(mut status) = status else { continue };
            if !is_verbose {
                keep_first(&mut status.fixes);
                (status.chain, status.conditions, status.evidence) = Default::default();
                (status.pools, status.nodes, status.zones, status.omitted) = Default::default();
            }
            let (namespace, workload) =
                (metadata.namespace.unwrap_or_default(), format!("{}/{}", spec.workload.kind, spec.workload.name));
            // Blocked, Retrying and Waiting happen to sort by urgency.
            let key = [&status.state, &namespace, &workload, &status.summary].map(String::clone);
            groups.entry(key).or_insert(Self { namespace, workload, pods: 0, status }).pods +=
                usize::from(!spec.pod_ref.name.is_empty());
        }
        groups.into_values().collect()
    }
}

impl Incident {
    pub fn of(incident: ProvisioningIncident, is_verbose: bool) -> Option<Self> {
        let mut status = incident.status?;
        if !is_verbose {
            keep_first(&mut status.fixes);
            status.affected.truncate(3);
            (status.timeline, status.omitted) = Default::default();
        }
        Some(Self { name: incident.metadata.name?, status })
    }
}
