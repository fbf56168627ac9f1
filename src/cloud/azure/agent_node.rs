//! What a node of an agent pool would be like, from Azure's record of the pool.

use internment::ArcIntern;

use crate::cloud::account::AgentPoolRecord;
use crate::cloud::size::Size;
use crate::name::Name;
use crate::objects::Node;
use crate::scheduling::{Labels, Quantity, STORAGE, keys};

/// Azure's record lacks the labels that AKS adds.
pub(super) fn node_of(
    record: &AgentPoolRecord,
    size: Option<&Size>,
    region: Option<&str>,
    cluster_label: Option<&str>,
) -> Node {
    let has_gpus = size.is_some_and(|size| size.gpu_maker() == Some("nvidia"));
    let size_name = Some(size.map_or(&record.size, |size| &size.name).as_str());
    let (os, arch) = (Some(if record.windows { "windows" } else { "linux" }), Some(size.map_or("amd64", Size::arch)));
    let disk = Some(if record.ephemeral_os { "ephemeral" } else { "managed" });
    let tier = if size.is_none_or(|size| size.premium_storage) { "Premium_LRS" } else { "Standard_LRS" };
    let tier = Some(tier).filter(|_| !record.ephemeral_os);
    let added = [
        (keys::AGENT_POOL, Some(record.name.as_str())),
        (keys::LEGACY_AGENT_POOL, Some(&record.name)),
        (keys::HOSTNAME, Some("a-new-node")),
        (keys::INSTANCE_TYPE, size_name),
        ("beta.kubernetes.io/instance-type", size_name),
        (keys::OS, os),
        ("beta.kubernetes.io/os", os),
        (keys::ARCH, arch),
        ("beta.kubernetes.io/arch", arch),
        ("kubernetes.azure.com/storageprofile", disk),
        ("storageprofile", disk),
        ("kubernetes.azure.com/storagetier", tier),
        ("storagetier", tier),
        (keys::LEGACY_REGION, region),
        (keys::MODE, Some(if record.system { "system" } else { "user" })),
        (keys::REGION, region),
        (keys::CLUSTER, cluster_label),
        (keys::OS_SKU, record.os_sku.non_empty().map(Name::as_str)),
        (keys::SCALE_SET_PRIORITY, record.spot.then_some("spot")),
        (keys::PRIORITY, Some(if record.spot { "spot" } else { "regular" })),
        ("kubernetes.azure.com/role", Some("agent")),
        ("kubernetes.azure.com/accelerator", has_gpus.then_some("nvidia")),
        ("accelerator", has_gpus.then_some("nvidia")),
    ];
    let mut labels: Labels = added.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect();
    labels.extend(record.labels.clone());
    let mut node = Node::default();
    node.metadata.labels = ArcIntern::new(labels);
    node.spec.taints.clone_from(&record.taints);
    if let Some(size) = size {
        let mut room = size.agent_allocatable(record.max_pods.unwrap_or(110));
        // The file system and the kubelet's eviction threshold take about 13% of the disk.
        room.set(STORAGE, Quantity::mebibytes(i64::from(record.os_disk_gb.unwrap_or(128)) * 891));
        node.status.allocatable = room.to_list().into();
    }
    node
}
