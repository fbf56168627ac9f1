//! What a pod takes from its node. Replicas share one footprint.

use internment::ArcIntern;

use crate::name::Name;
use crate::objects::{HostPort, Pod, PodAffinityTerm};
use crate::scheduling::{Labels, Resources, Toleration};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Footprint {
    pub namespace: Name,
    pub labels: ArcIntern<Labels>,
    pub requests: ArcIntern<Resources>,
    pub ports: Vec<HostPort>,
    pub volume_claims: Vec<Name>,
    pub anti_affinity: ArcIntern<Vec<PodAffinityTerm>>,
    /// Kept only beside anti-affinity, where Karpenter goes by them.
    pub tolerations: Vec<Toleration>,
    pub daemon_set: Option<Name>,
    pub terminating: bool,
    pub asks_more_at_pod_level: bool,
}

impl Footprint {
    pub fn of(pod: &Pod) -> ArcIntern<Self> {
        let spec = &pod.spec;
        // A selector that was cut short selects more than it should, and would repel other tenants' pods.
        let anti_affinity = if spec.truncated { &[][..] } else { &spec.affinity.pod_anti_affinity.required };
        ArcIntern::new(Self {
            namespace: pod.metadata.namespace.clone(),
            labels: pod.metadata.labels.clone(),
            requests: ArcIntern::new(pod.requests()),
            ports: spec.host_ports(),
            volume_claims: spec.claim_names(&pod.metadata.name),
            tolerations: if anti_affinity.is_empty() { Vec::new() } else { spec.tolerations.clone() },
            anti_affinity: ArcIntern::new(anti_affinity.to_vec()),
            daemon_set: pod.daemon_set().cloned(),
            terminating: pod.metadata.is_deleting(),
            asks_more_at_pod_level: spec.asks_more_at_pod_level(),
        })
    }
}

/// What runs on one node.
#[derive(Clone, Default)]
pub struct Load {
    pub pods: Vec<ArcIntern<Footprint>>,
    pub requested: Resources,
    /// Of volume claims, where a shared one counts for each pod.
    pub mounts: usize,
}

impl Load {
    pub fn add(&mut self, pod: &ArcIntern<Footprint>) {
        self.requested.add(&pod.requests);
        self.mounts += pod.volume_claims.len();
        self.pods.push(pod.clone());
    }

    pub fn daemons(&self) -> Self {
        let mut daemons = Self::default();
        self.pods.iter().filter(|pod| pod.daemon_set.is_some()).for_each(|pod| daemons.add(pod));
        daemons
    }
}
