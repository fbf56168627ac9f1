//! Every question that the engine has for a cloud.

use serde::{Deserialize, Serialize};

use super::account::{AgentPoolRecord, Outage, Sku, SubnetUsage, Usage};
use super::catalog::{Catalog, SizeSet};
use super::class::{ClassEffects, ClassFilter};
use super::price::{Price, PriceSource};
use super::size::Size;
use crate::name::Name;
use crate::objects::{ClassRef, Kind, Node, NodeClass};
use crate::scheduling::{Quantity, Requirement, Requirements};

/// A subnet, and the addresses that one more node takes of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SubnetShortage {
    pub subnet: SubnetUsage,
    pub needed: i64,
}

/// What sets a size apart, for recommending a like one.
#[derive(Default)]
pub struct Appeal {
    /// It has an accelerator, which costs many times more.
    pub is_exotic: bool,
    pub accelerator: Option<Name>,
    pub is_dated: bool,
    pub has_local_disk: bool,
    /// Its local disks are what it is bought for.
    pub is_for_storage: bool,
}

/// Sizes that would meet some requirements, and that may have come out since the catalog was made.
pub struct NewerSizes {
    /// The catalog's sizes that they would resemble.
    pub like: SizeSet,
    pub may_be_larger: bool,
}

pub trait Cloud {
    /// Whether the catalog describes its machines. If not, nothing is said about sizes and offerings.
    fn is_in_catalog(&self) -> bool;

    /// Finds any size, even one that only agent pools can use and that the catalog therefore lacks.
    fn size(&self, name: &str) -> Option<&Size>;

    fn appeal(&self, size: &Size) -> Appeal;

    /// The values that `wanted` lists for its labels, that the catalog lacks, and that may well exist.
    fn unlisted<'r>(&self, catalog: &Catalog, wanted: &dyn Fn(&str) -> Option<&'r Requirement>) -> Vec<Name>;

    /// `None` where the requirements leave no room for a size that the catalog lacks.
    fn newer_sizes(&self, catalog: &Catalog, wanted: &Requirements) -> Option<NewerSizes>;

    /// Whether `typed` is an evident attempt at the value `real` of one of its labels.
    fn is_slip_for(&self, key: &str, typed: &str, real: &str) -> bool;

    /// The only values that its Karpenter accepts for a label, where it has such a list.
    fn legal_values(&self, key: &str) -> Option<&'static [&'static str]>;

    /// The parent domain of the labels that it may give a node, beyond those that we know.
    fn label_domain(&self, class: &ClassRef) -> Option<Name>;

    /// The label that names a node's class.
    fn class_label(&self, class: &ClassRef) -> Name;

    /// The kind of its node classes, if we read them.
    fn class_kind(&self) -> Option<Kind>;

    /// `max_pods_seen` is what launched nodes of the class have shown.
    fn class_effects(&self, class: &NodeClass, max_pods_seen: Option<Quantity>) -> ClassEffects;

    fn class_keeps(&self, filter: ClassFilter, size: &Size) -> bool;

    fn knows_quotas(&self) -> bool;

    fn quota(&self, name: &str) -> Option<&Usage>;

    /// The quotas that a machine draws on, as far as they are known.
    fn quotas_of(&self, size: &Size, spot: bool) -> Vec<&Usage>;

    /// The first quota that has no room for one more machine.
    fn spent_quota(&self, size: &Size, spot: bool) -> Option<&Usage> {
        self.quotas_of(size, spot).into_iter().find(|quota| quota.left() < i64::from(size.vcpus))
    }

    /// The list price in the cluster's region.
    fn price(&self, size: &Name) -> Option<(Price, PriceSource)>;

    /// How many disks of this CSI driver a new machine could attach. `None` for any number.
    fn disk_slots(&self, driver: &str, size: &Size) -> Option<usize>;

    /// How the region offers a size to this account.
    fn sku(&self, size: &Name) -> Option<&Sku>;

    fn subnet(&self, id: &str) -> Option<&SubnetUsage>;

    /// The subnet of nodes whose class names none.
    fn default_subnet(&self) -> Option<&Name>;

    /// What a new node takes of each subnet whose use is known.
    fn addresses_of(&self, subnet: &str, pod_subnet: Option<&Name>, max_pods: i64) -> Vec<SubnetShortage>;

    fn subnet_shortage(&self, subnet: &str, pod_subnet: Option<&Name>, max_pods: i64) -> Option<SubnetShortage> {
        self.addresses_of(subnet, pod_subnet, max_pods).into_iter().find(|taken| taken.subnet.free < taken.needed)
    }

    fn agent_pools(&self) -> Vec<&AgentPoolRecord>;

    /// What a new node of an agent pool would be like, apart from its zone.
    fn agent_node(&self, record: &AgentPoolRecord) -> Node;

    /// The calls that are failing, by name.
    fn outages(&self) -> Vec<(&'static str, &Outage)>;
}
