//! What Azure said, whether ARM was asked or `az` output was read. Every part is optional.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cloud::account::{AgentPoolRecord, Outage, Sku, SubnetUsage, Usage};
use crate::cloud::price::Price;
use crate::name::Name;
use crate::slim::slim;

/// The five things that we ask Azure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case", prefix = "azure-")]
pub enum Call {
    Cluster,
    AgentPools,
    Usages,
    Skus,
    Subnets,
}

impl Call {
    pub const ALL: [Self; 5] = [Self::Cluster, Self::AgentPools, Self::Usages, Self::Skus, Self::Subnets];

    /// How `az` asks the same.
    pub fn command(self) -> &'static str {
        match self {
            Self::Cluster => r#"az aks show -g "$RESOURCE_GROUP" -n "$CLUSTER" -o json"#,
            Self::AgentPools => r#"az aks nodepool list -g "$RESOURCE_GROUP" --cluster-name "$CLUSTER" -o json"#,
            Self::Usages => r#"az vm list-usage -l "$REGION" -o json"#,
            Self::Skus => r#"az vm list-skus -l "$REGION" --resource-type virtualMachines --all -o json"#,
            Self::Subnets => r#"az rest --url "$VNET_ID/usages?api-version=2024-05-01" -o json"#,
        }
    }
}

slim! {
    pub struct ManagedCluster {
        pub name: Name,
        pub resource_group: Name,
        pub location: Name,
        /// Whether each pod takes an address of the node's subnet, as with Azure CNI without overlay.
        pub pods_use_subnet: bool,
        /// Set where AKS hosts the system pool, and so lists no pool that would tell.
        pub node_subnet: Name,
        pub balances_similar_groups: bool,
        /// The autoscaler profile's `new-pod-scale-up-delay`, as written.
        pub scale_up_delay: Name,
    }

}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AzureData {
    pub usages: BTreeMap<String, Usage>,
    pub skus: Vec<Sku>,
    pub cluster: Option<ManagedCluster>,
    pub pools: BTreeMap<Name, AgentPoolRecord>,
    pub subnets: Vec<SubnetUsage>,
    pub outages: BTreeMap<Call, Outage>,
    /// The calls whose saved answers lack fields.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub cut: BTreeSet<Call>,
    /// The user's own list prices, by region and size.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub prices: BTreeMap<Name, BTreeMap<Name, Price>>,
}

impl AzureData {
    /// Takes each part that `newer` has, and keeps the rest.
    pub fn overlay(&mut self, newer: &Self) {
        fn take<T: Clone + Default + PartialEq>(own: &mut T, newer: &T) {
            if *newer != T::default() {
                own.clone_from(newer);
            }
        }
        let replaced = [
            (Call::Cluster, newer.cluster.is_some()),
            (Call::AgentPools, !newer.pools.is_empty()),
            (Call::Skus, !newer.skus.is_empty()),
        ];
        self.cut.retain(|call| !replaced.contains(&(*call, true)));
        self.cut.extend(&newer.cut);
        take(&mut self.usages, &newer.usages);
        take(&mut self.skus, &newer.skus);
        take(&mut self.cluster, &newer.cluster);
        take(&mut self.pools, &newer.pools);
        take(&mut self.subnets, &newer.subnets);
        take(&mut self.prices, &newer.prices);
        self.outages.extend(newer.outages.clone());
    }

    pub fn usage(&self, name: &str) -> Option<&Usage> {
        self.usages.get(&Usage::key(name))
    }
}
