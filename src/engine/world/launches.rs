//! The cluster's NodeClaims, by what we ask of them.

use foldhash::HashMap;

use crate::cluster::{ClaimSums, Cluster};
use crate::name::Name;
use crate::objects::{NodeClaim, NodePool};
use crate::scheduling::{Quantity, Resources};

pub struct Launches<'c> {
    /// Not yet initialized or rebooting, not being deleted and not known to have failed, by pool.
    in_flight: HashMap<&'c str, Vec<&'c NodeClaim>>,
    /// Karpenter plans nothing while one of these exists.
    pub unlaunched: Vec<&'c NodeClaim>,
    sums: &'c ClaimSums,
}

impl<'c> Launches<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        let (sums, claim) = (cluster.node_claims.sums(), |name: &Name| &*cluster.node_claims[name]);
        let mut in_flight: HashMap<&str, Vec<&NodeClaim>> = HashMap::default();
        let is_doomed = |claim: &NodeClaim| cluster.memory.failures.iter().any(|failure| failure.dooms(claim));
        for claim in sums.coming.iter().map(claim).filter(|claim| !is_doomed(claim)) {
            in_flight.entry(claim.pool()).or_default().push(claim);
        }
        Self { in_flight, unlaunched: sums.unlaunched.iter().map(claim).collect(), sums }
    }

    /// Karpenter's own count, which uses the nodes' real capacity. Ours is for files whose pools have no status.
    pub fn usage(&self, pool: &NodePool) -> Resources {
        match &pool.status.resources {
            counted if counted.is_empty() => {
                self.sums.usage.get(pool.metadata.name.as_str()).cloned().unwrap_or_default()
            }
            counted => counted.into(),
        }
    }

    pub fn pods_per_node(&self, class: &Name) -> Option<Quantity> {
        self.sums.pods_per_node.get(class).copied()
    }

    pub fn in_flight(&self, pool: &str) -> impl Iterator<Item = &'c NodeClaim> + use<'_, 'c> {
        self.in_flight.get(pool).into_iter().flatten().copied()
    }
}
