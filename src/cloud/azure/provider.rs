//! Azure's answers to the engine's questions.

use std::collections::{BTreeMap, BTreeSet};

use super::agent_node::node_of;
use super::data::AzureData;
use super::inventory::{catalog, list_price};
use super::labels::{OPEN_ENDED, is_slip_for, legal_values, newer_sizes, unlisted};
use super::size::SizeName;
use super::table::built_in_size;
use crate::cloud::account::{AgentPoolRecord, Outage, Sku, SubnetUsage, Usage};
use crate::cloud::catalog::Catalog;
use crate::cloud::class::{ClassEffects, ClassFilter};
use crate::cloud::price::{Price, PriceSource};
use crate::cloud::seam::{Appeal, Cloud, NewerSizes, SubnetShortage};
use crate::cloud::size::Size;
use crate::name::Name;
use crate::objects::{ClassRef, ClassSpec, Kind, Node, NodeClass};
use crate::scheduling::{Expression, Labels, PODS, Quantity, Requirement, Requirements, Resources, STORAGE, keys};
use crate::text::pattern;

pub struct Azure<'c> {
    pub data: &'c AzureData,
    /// The sizes that the cluster's nodes have shown.
    pub shown: &'c BTreeMap<Name, Size>,
    pub region: Option<Name>,
    /// What AKS labels every node of this cluster with.
    pub cluster_label: Option<&'c Name>,
}

impl Azure<'_> {
    pub fn catalog(&self, zones: BTreeSet<Name>) -> Catalog {
        catalog(self.data, self.shown, self.region.clone(), zones)
    }

    fn pods_use_subnet(&self) -> bool {
        self.data.cluster.as_ref().is_some_and(|cluster| cluster.pods_use_subnet)
    }

    /// They come in blocks of sixteen: one to begin with, or static ones for every pod and for the node itself. All
    /// pools of one subnet take them in the same way.
    fn pod_addresses_of_new_node(&self, pod_subnet: &Name, max_pods: i64) -> i64 {
        let is_static = self.data.pools.values().any(|pool| pool.takes_static_blocks && pool.pod_subnet == *pod_subnet);
        16 * if is_static { max_pods / 16 + 1 } else { 1 }
    }

    fn labels_of_class(&self, class: &ClassSpec) -> Requirements {
        let one_of = |key: &str, values: &[&str]| Expression::one_of(key, values.iter().map(|value| (*value).into()));
        let mut labels = vec![
            one_of(keys::OS, &["linux"]),
            one_of(keys::MODE, &["system", "user"]),
            one_of(keys::OS_SKU, &[if class.image_family == "AzureLinux" { "AzureLinux" } else { "Ubuntu" }]),
            one_of(keys::FIPS, if class.fips_mode == "FIPS" { &["true"] } else { &[] }),
        ];
        labels.extend(self.region.iter().map(|region| one_of(keys::REGION, &[region])));
        labels.extend(self.cluster_label.map(|group| one_of(keys::CLUSTER, &[group])));
        Requirements::of(&Labels::new(), &labels)
    }
}

impl Cloud for Azure<'_> {
    fn is_in_catalog(&self) -> bool {
        true
    }

    fn size(&self, name: &str) -> Option<&Size> {
        let listed = self.data.skus.iter().map(|sku| &sku.size).find(|size| size.name.eq_ignore_ascii_case(name));
        listed.or(built_in_size(name)).or(self.shown.get(name))
    }

    fn appeal(&self, size: &Size) -> Appeal {
        let is_dated = SizeName::parse(&size.name).is_none_or(|name| match name.family {
            "A" | "B" | "G" | "GS" | "NV" => true,
            "NC" | "ND" => name.accelerator.is_none(),
            _ => !matches!(name.version, Some("5" | "6")) || !name.features.contains('s'),
        });
        // From version 4 on, only a size with a `d` has a temporary disk.
        let has_local_disk = SizeName::parse(&size.name).is_some_and(|name| {
            name.features.contains('d') || name.family == "L" || matches!(name.version, None | Some("2" | "3"))
        });
        let is_of = |family: &str| size.name.strip_prefix("Standard_").is_some_and(|rest| rest.starts_with(family));
        let accelerator = SizeName::parse(&size.name).and_then(|name| name.accelerator).map(Name::from);
        Appeal { is_exotic: is_of("N"), accelerator, is_dated, has_local_disk, is_for_storage: is_of("L") }
    }

    fn unlisted<'r>(&self, catalog: &Catalog, wanted: &dyn Fn(&str) -> Option<&'r Requirement>) -> Vec<Name> {
        if catalog.listed.is_some() {
            return Vec::new();
        }
        OPEN_ENDED.into_iter().filter_map(|key| Some(unlisted(catalog, key, wanted(key)?))).flatten().collect()
    }

    fn newer_sizes(&self, catalog: &Catalog, wanted: &Requirements) -> Option<NewerSizes> {
        newer_sizes(catalog, wanted)
    }

    fn is_slip_for(&self, key: &str, typed: &str, real: &str) -> bool {
        is_slip_for(key, typed, real)
    }

    fn legal_values(&self, key: &str) -> Option<&'static [&'static str]> {
        legal_values(key)
    }

    fn label_domain(&self, _: &ClassRef) -> Option<Name> {
        None
    }

    fn class_label(&self, _: &ClassRef) -> Name {
        keys::NODE_CLASS.into()
    }

    fn class_kind(&self) -> Option<Kind> {
        Some(Kind::NodeClass)
    }

    fn class_effects(&self, class: &NodeClass, max_pods_seen: Option<Quantity>) -> ClassEffects {
        let spec = &class.spec;
        let filters = [
            (ClassFilter::GpuDriver, spec.gpu.mode != "None"),
            (ClassFilter::ImageFamily, spec.image_family == "AzureLinux"),
            (ClassFilter::HostEncryption, spec.security.encryption_at_host),
            (ClassFilter::LocalDns, class.status.local_dns_state == "Enabled"),
            (ClassFilter::ArtifactStreaming, spec.artifact_streaming.enabled),
            (ClassFilter::TrustedLaunch, spec.security.trusted_launch.vtpm || spec.security.trusted_launch.secure_boot),
        ];

        let by_network = Quantity::whole(if self.pods_use_subnet() { 30 } else { 250 });
        let max_pods = spec.max_pods.map(|count| Quantity::whole(count.into())).or(max_pods_seen);
        let mut resources = Resources::default();
        resources.set(PODS, max_pods.unwrap_or(by_network));
        resources.set(STORAGE, Quantity::whole(i64::from(spec.os_disk_size_gb.unwrap_or(128)) * 1_000_000_000));

        ClassEffects {
            filters: filters.into_iter().filter_map(|(filter, applies)| applies.then_some(filter)).collect(),
            labels: self.labels_of_class(spec),
            resources,
        }
    }

    fn class_keeps(&self, filter: ClassFilter, size: &Size) -> bool {
        match filter {
            ClassFilter::ImageFamily => size.runs_azure_linux(),
            ClassFilter::GpuDriver => size.gpu_maker() != Some("amd"),
            ClassFilter::HostEncryption => size.encryption_at_host != Some(false),
            ClassFilter::LocalDns => size.vcpus >= 4,
            ClassFilter::ArtifactStreaming => !size.arm,
            ClassFilter::TrustedLaunch => size.has_trusted_launch(),
        }
    }

    fn knows_quotas(&self) -> bool {
        !self.data.usages.is_empty()
    }

    fn quota(&self, name: &str) -> Option<&Usage> {
        self.data.usage(name)
    }

    /// A quota without a row is unknown, not zero.
    fn quotas_of(&self, size: &Size, spot: bool) -> Vec<&Usage> {
        let drawn_on: &[&str] = if spot { &[Usage::SPOT] } else { &[&size.quota_family, Usage::REGIONAL] };
        drawn_on.iter().filter_map(|name| self.quota(name)).collect()
    }

    fn price(&self, size: &Name) -> Option<(Price, PriceSource)> {
        list_price(self.data, self.region.as_ref()?, size)
    }

    /// Most series take two for each vCPU, up to 32. A few take fewer.
    fn disk_slots(&self, driver: &str, size: &Size) -> Option<usize> {
        (driver == "disk.csi.azure.com").then(|| (2 * size.vcpus as usize).min(32))
    }

    fn sku(&self, size: &Name) -> Option<&Sku> {
        let is_here = |sku: &Sku| self.region.as_ref().is_none_or(|region| sku.location == *region);
        self.data.skus.iter().find(|sku| sku.size.name == *size && is_here(sku))
    }

    fn subnet(&self, id: &str) -> Option<&SubnetUsage> {
        let id = if id.is_empty() { self.default_subnet()?.as_str() } else { id };
        self.data.subnets.iter().find(|subnet| subnet.id.eq_ignore_ascii_case(id))
    }

    fn default_subnet(&self) -> Option<&Name> {
        let of_cluster = self.data.cluster.as_ref().and_then(|cluster| cluster.node_subnet.non_empty());
        let of_system = self.data.pools.values().filter(|pool| pool.system).find_map(|pool| pool.subnet.non_empty());
        // No record gives the id of a network that AKS manages, but its names are fixed.
        let is_managed = |id: &&Name| pattern!(r"(?i)/aks-vnet-\d+/subnets/aks-subnet$").is_match(id);
        of_cluster.or(of_system).or_else(|| self.data.subnets.iter().map(|subnet| &subnet.id).find(is_managed))
    }

    fn addresses_of(&self, subnet: &str, pod_subnet: Option<&Name>, max_pods: i64) -> Vec<SubnetShortage> {
        let of = |id: &str, needed: i64| Some(SubnetShortage { subnet: self.subnet(id)?.clone(), needed });
        let for_pods = pod_subnet.and_then(|id| of(id, self.pod_addresses_of_new_node(id, max_pods)));
        let for_node = of(subnet, if pod_subnet.is_none() && self.pods_use_subnet() { 1 + max_pods } else { 1 });
        for_node.into_iter().chain(for_pods).collect()
    }

    fn agent_pools(&self) -> Vec<&AgentPoolRecord> {
        self.data.pools.values().collect()
    }

    fn agent_node(&self, record: &AgentPoolRecord) -> Node {
        node_of(record, self.size(&record.size), self.region.as_deref(), self.cluster_label.map(Name::as_str))
    }

    fn outages(&self) -> Vec<(&'static str, &Outage)> {
        self.data.outages.iter().map(|(call, outage)| (call.into(), outage)).collect()
    }
}
