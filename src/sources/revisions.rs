//! Reads workloads' earlier templates, which tell what changed where no controller was watching.

use std::collections::BTreeSet;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::core::Request;
use kube::{Client, Resource};

use super::listing::Listing;
use crate::cluster::Cluster;
use crate::name::Name;
use crate::objects::{Kind, REVISION_KINDS};

const MOST_NAMESPACES: usize = 20;

/// Only where pods wait or a DaemonSet was edited. No answer rests on them, so a failure is not reported.
pub async fn read(client: &Client, cluster: &mut Cluster) {
    let of_pods: BTreeSet<&Name> = cluster.pending.keys().map(|pod| &pod.namespace).collect();
    let daemon_sets = cluster.workloads_of(Kind::DaemonSet).map(|set| &set.metadata);
    let of_daemons: BTreeSet<&Name> =
        daemon_sets.filter(|meta| meta.edits().next().is_some()).map(|meta| &meta.namespace).collect();
    let wanted = of_pods.iter().chain(of_daemons.difference(&of_pods).filter(|_| !of_pods.is_empty()));
    let namespaces: Vec<Name> = wanted.take(MOST_NAMESPACES).map(|namespace| (*namespace).clone()).collect();

    for (namespace, (kind, plural)) in
        namespaces.iter().flat_map(|namespace| REVISION_KINDS.map(|kind| (namespace, kind)))
    {
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("apps", "v1", kind), plural);
        let request = Request::new(DynamicObject::url_path(&resource, Some(namespace)));
        let mut listing = Listing::new(client.clone(), resource, request, ListParams::default().limit(500));
        while let Ok(Some(raw)) = listing.next().await {
            serde_json::from_str(raw.json()).into_iter().for_each(|revision| cluster.add_revision(revision));
        }
    }
}
