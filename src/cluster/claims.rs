//! The NodeClaims, with sums over them that last until one changes.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::name::Name;
use crate::objects::NodeClaim;
use crate::scheduling::{PODS, Quantity, Resources};

/// Of the claims that are not being deleted.
#[derive(Default)]
pub struct ClaimSums {
    /// Not yet initialized, or rebooting.
    pub coming: Vec<Name>,
    pub unlaunched: Vec<Name>,
    /// By pool.
    pub usage: HashMap<Name, Resources>,
    /// By class.
    pub pods_per_node: HashMap<Name, Quantity>,
}

#[derive(Clone, Default)]
pub struct Claims {
    all: BTreeMap<Name, Box<NodeClaim>>,
    sums: OnceLock<Arc<ClaimSums>>,
}

impl Deref for Claims {
    type Target = BTreeMap<Name, Box<NodeClaim>>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl Claims {
    pub fn edit(&mut self) -> &mut BTreeMap<Name, Box<NodeClaim>> {
        self.sums.take();
        &mut self.all
    }

    pub fn sums(&self) -> &ClaimSums {
        self.sums.get_or_init(|| {
            let mut sums = ClaimSums::default();
            for (name, claim) in self.all.iter().filter(|(_, claim)| !claim.metadata.is_deleting()) {
                sums.coming
                    .extend((claim.initialized().is_none() || claim.rebooting().is_some()).then(|| name.clone()));
                if claim.status.provider_id.is_empty() && claim.launched().is_none() {
                    sums.unlaunched.push(name.clone());
                    continue;
                }
                let usage = sums.usage.entry(claim.pool().into()).or_default();
                usage.add(&(&*claim.status.capacity).into());
                usage.set("nodes", usage.get("nodes") + Quantity::whole(1));
                let pods = claim.status.capacity.get(PODS);
                sums.pods_per_node.extend(pods.map(|pods| (claim.spec.node_class_ref.name.clone(), *pods)));
            }
            Arc::new(sums)
        })
    }
}
