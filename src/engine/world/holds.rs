//! Room that the scheduler keeps on a node for pods that are still pending.

use internment::ArcIntern;

use crate::cluster::{Cluster, Footprint};
use crate::name::Name;
use crate::objects::{Key, Pod};

#[derive(Clone)]
pub struct Hold {
    pub pod: Key,
    pub footprint: ArcIntern<Footprint>,
    /// A pod of higher priority may take a nominated pod's room. That of a pod whose disk is being made is safe.
    pub yields_above: Option<i64>,
}

impl Hold {
    /// With the node that it is on.
    pub fn of<'c>(cluster: &'c Cluster, pod: &'c Pod) -> Option<(&'c Name, Self)> {
        let meta = &pod.metadata;
        let claims = pod.spec.claim_names(&meta.name);
        let mut claims = claims.iter().filter_map(|name| cluster.volume_claims.get(&Key::new(&meta.namespace, name)));
        let (node, yields_above) = match claims.find_map(|claim| claim.selected_node()) {
            Some(node) => (node, None),
            None => (pod.status.nominated_node_name.non_empty()?, Some(pod.spec.priority)),
        };
        Some((node, Self { pod: meta.key(), footprint: Footprint::of(pod), yields_above }))
    }
}
