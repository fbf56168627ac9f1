//! The incidents that a controller has stored, and whether one is still at work.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, ApiResource, ListParams};

use crate::api::ProvisioningIncident;
use crate::controller::LEASE_NAME;
use crate::engine::CauseKey;
use crate::explain::incident::{cause_id, free_name};
use crate::sources::discovery::unless_absent;
use crate::sources::kubernetes::{describe, status_code};

const LAPSED_AFTER: SignedDuration = SignedDuration::from_mins(1);

/// There are none where the CRD is not installed.
pub async fn list(client: &kube::Client) -> Result<Vec<ProvisioningIncident>, String> {
    let mut found = match Api::<ProvisioningIncident>::all(client.clone()).list(&ListParams::default()).await {
        Ok(list) => list.items,
        Err(error) => match unless_absent(error, client, &ApiResource::erase::<ProvisioningIncident>(&())).await {
            absent if status_code(&absent) == 404 => Vec::new(),
            other => return Err(describe(&other)),
        },
    };
    found.iter_mut().for_each(|incident| incident.metadata.managed_fields = None);
    Ok(found)
}

/// One replica can run without a Lease.
pub async fn has_controller_stopped(client: &kube::Client, namespace: &str) -> Result<bool, String> {
    let lease = Api::<Lease>::namespaced(client.clone(), namespace).get_opt(LEASE_NAME).await;
    let has_lapsed = |renewed: Timestamp| Timestamp::now().duration_since(renewed) > LAPSED_AFTER;
    let is_stale =
        |lease: Lease| lease.spec.and_then(|spec| spec.renew_time).is_none_or(|renewed| has_lapsed(renewed.0));
    Ok(lease.map_err(|error| describe(&error))?.is_some_and(is_stale))
}

pub fn is_open(incident: &ProvisioningIncident) -> bool {
    incident.status.as_ref().is_some_and(|status| status.resolved_at.is_none())
}

pub fn name_of(incident: &ProvisioningIncident) -> &str {
    incident.metadata.name.as_deref().unwrap_or_default()
}

/// The name that the cause's incident has, or would get.
pub fn name_for(key: &CauseKey, stored: &[ProvisioningIncident]) -> String {
    let cause = cause_id(key);
    match stored.iter().find(|incident| is_open(incident) && incident.spec.cause == cause) {
        Some(open) => name_of(open).to_owned(),
        None => free_name(key, |name| stored.iter().any(|incident| name_of(incident) == name)),
    }
}
