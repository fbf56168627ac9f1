//! Another cloud's Karpenter. It gets the answers that need no sizes.

use super::account::{AgentPoolRecord, Outage, Sku, SubnetUsage, Usage};
use super::catalog::Catalog;
use super::class::{ClassEffects, ClassFilter};
use super::price::{Price, PriceSource};
use super::seam::{Appeal, Cloud, NewerSizes, SubnetShortage};
use super::size::Size;
use crate::name::Name;
use crate::objects::{ClassRef, Kind, Node, NodeClass};
use crate::scheduling::{Quantity, Requirement, Requirements};

pub(super) struct UnknownCloud;

impl Cloud for UnknownCloud {
    fn is_in_catalog(&self) -> bool {
        false
    }

    fn size(&self, _: &str) -> Option<&Size> {
        None
    }

    fn appeal(&self, _: &Size) -> Appeal {
        Appeal::default()
    }

    fn unlisted<'r>(&self, _: &Catalog, _: &dyn Fn(&str) -> Option<&'r Requirement>) -> Vec<Name> {
        Vec::new()
    }

    fn newer_sizes(&self, _: &Catalog, _: &Requirements) -> Option<NewerSizes> {
        None
    }

    fn is_slip_for(&self, _: &str, _: &str, _: &str) -> bool {
        false
    }

    fn legal_values(&self, _: &str) -> Option<&'static [&'static str]> {
        None
    }

    /// Providers put their well-known labels in the group of their node class, or beside it: `k8s.aws`.
    fn label_domain(&self, class: &ClassRef) -> Option<Name> {
        Some(class.group.strip_prefix("karpenter.").unwrap_or(&class.group).into())
    }

    fn class_label(&self, class: &ClassRef) -> Name {
        format!("{}/{}", class.group, class.kind.to_lowercase()).into()
    }

    fn class_kind(&self) -> Option<Kind> {
        None
    }

    fn class_effects(&self, _: &NodeClass, _: Option<Quantity>) -> ClassEffects {
        ClassEffects::default()
    }

    fn class_keeps(&self, _: ClassFilter, _: &Size) -> bool {
        true
    }

    fn knows_quotas(&self) -> bool {
        false
    }

    fn quota(&self, _: &str) -> Option<&Usage> {
        None
    }

    fn quotas_of(&self, _: &Size, _: bool) -> Vec<&Usage> {
        Vec::new()
    }

    fn price(&self, _: &Name) -> Option<(Price, PriceSource)> {
        None
    }

    fn disk_slots(&self, _: &str, _: &Size) -> Option<usize> {
        None
    }

    fn sku(&self, _: &Name) -> Option<&Sku> {
        None
    }

    fn subnet(&self, _: &str) -> Option<&SubnetUsage> {
        None
    }

    fn default_subnet(&self) -> Option<&Name> {
        None
    }

    fn addresses_of(&self, _: &str, _: Option<&Name>, _: i64) -> Vec<SubnetShortage> {
        Vec::new()
    }

    fn agent_pools(&self) -> Vec<&AgentPoolRecord> {
        Vec::new()
    }

    fn agent_node(&self, _: &AgentPoolRecord) -> Node {
        Node::default()
    }

    fn outages(&self) -> Vec<(&'static str, &Outage)> {
        Vec::new()
    }
}
