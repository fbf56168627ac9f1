//! Label keys, and what Karpenter and its Azure provider make of each.

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const DISK_ZONE: &str = "topology.disk.csi.azure.com/zone";
pub const LEGACY_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const LEGACY_REGION: &str = "failure-domain.beta.kubernetes.io/region";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const QUEUE: &str = "kueue.x-k8s.io/queue-name";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const SKU_NAME: &str = "karpenter.azure.com/sku-name";
pub const SKU_FAMILY: &str = "karpenter.azure.com/sku-family";
pub const SKU_SERIES: &str = "karpenter.azure.com/sku-series";
pub const SKU_VERSION: &str = "karpenter.azure.com/sku-version";
pub const SKU_CPU: &str = "karpenter.azure.com/sku-cpu";
pub const SKU_MEMORY: &str = "karpenter.azure.com/sku-memory";
pub const GPU_COUNT: &str = "karpenter.azure.com/sku-gpu-count";
pub const GPU_MAKER: &str = "karpenter.azure.com/sku-gpu-manufacturer";
pub const GPU_NAME: &str = "karpenter.azure.com/sku-gpu-name";
pub const ACCELERATED_NETWORKING: &str = "karpenter.azure.com/sku-networking-accelerated";
pub const PREMIUM_STORAGE: &str = "karpenter.azure.com/sku-storage-premium-capable";
pub const EPHEMERAL_OS_SIZE: &str = "karpenter.azure.com/sku-storage-ephemeralos-maxsize";
pub const ULTRA_SSD: &str = "karpenter.azure.com/sku-storage-ultra-ssd";
pub const PLACEMENT_SCOPE: &str = "karpenter.azure.com/placement-scope";
pub const NODE_CLASS: &str = "karpenter.azure.com/aksnodeclass";
pub const AGENT_POOL: &str = "kubernetes.azure.com/agentpool";
pub const LEGACY_AGENT_POOL: &str = "agentpool";
pub const AKS_CPU: &str = "kubernetes.azure.com/sku-cpu";
pub const AKS_MEMORY: &str = "kubernetes.azure.com/sku-memory";
pub const CLUSTER: &str = "kubernetes.azure.com/cluster";
pub const MODE: &str = "kubernetes.azure.com/mode";
pub const PRIORITY: &str = "kubernetes.azure.com/priority";
pub const SCALE_SET_PRIORITY: &str = "kubernetes.azure.com/scalesetpriority";
pub const OS_SKU: &str = "kubernetes.azure.com/os-sku";
pub const FIPS: &str = "kubernetes.azure.com/fips_enabled";

pub const AZURE_GROUP: &str = "karpenter.azure.com";
/// The zone label's value on a VM that is in no zone.
pub const NO_ZONE: &str = "0";

/// Labels that a NodePool need not define, because the size or the offering supplies them.
pub const WELL_KNOWN: [&str; 30] = [
    NODE_POOL,
    CAPACITY_TYPE,
    ZONE,
    REGION,
    INSTANCE_TYPE,
    ARCH,
    OS,
    "node.kubernetes.io/windows-build",
    SKU_NAME,
    SKU_FAMILY,
    SKU_SERIES,
    SKU_VERSION,
    SKU_CPU,
    SKU_MEMORY,
    AKS_CPU,
    AKS_MEMORY,
    ACCELERATED_NETWORKING,
    PREMIUM_STORAGE,
    EPHEMERAL_OS_SIZE,
    ULTRA_SSD,
    GPU_NAME,
    GPU_MAKER,
    GPU_COUNT,
    PLACEMENT_SCOPE,
    CLUSTER,
    MODE,
    SCALE_SET_PRIORITY,
    PRIORITY,
    OS_SKU,
    FIPS,
];

/// Labels whose value depends on where and how a VM is bought, not on its size.
pub const OF_OFFERINGS: [&str; 5] = [ZONE, CAPACITY_TYPE, PLACEMENT_SCOPE, SCALE_SET_PRIORITY, PRIORITY];

pub fn is_well_known(key: &str) -> bool {
    WELL_KNOWN.contains(&key)
}

/// The labels that say what deploys an object.
pub const OF_MANAGERS: [&str; 8] = [
    QUEUE,
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/instance",
    "helm.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/name",
    "kubernetes.azure.com/managedby",
    "addonmanager.kubernetes.io/mode",
];

/// Other names for well-known labels, which a node has too.
pub const ALIASES: [&str; 6] = [
    LEGACY_ZONE,
    DISK_ZONE,
    LEGACY_REGION,
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/instance-type",
];

/// The key that Karpenter reads in place of an alias.
pub fn canonical(key: &str) -> &str {
    match key {
        LEGACY_ZONE | DISK_ZONE => ZONE,
        LEGACY_REGION => REGION,
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        other => other,
    }
}

pub fn is_zone(key: &str) -> bool {
    canonical(key) == ZONE
}

/// `2` for `eastus-2`, which is how Azure writes a zone. A bare number stays as it is.
pub fn zone_number(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(_, number)| number)
}

pub fn names_agent_pool(key: &str) -> bool {
    matches!(key, AGENT_POOL | LEGACY_AGENT_POOL)
}

/// Whether AKS sets this label from the cluster's network, and so on the nodes of every pool.
pub fn describes_cluster(key: &str) -> bool {
    let name = key.strip_prefix("kubernetes.azure.com/").unwrap_or_default();
    ["ebpf-", "network-", "nodenetwork-", "podnetwork-", "azure-cni-"].iter().any(|prefix| name.starts_with(prefix))
}

/// A label that someone chose, and not one that Kubernetes, Karpenter or AKS puts on nodes.
pub fn is_users_own(key: &str) -> bool {
    let of_the_platform = ["kubernetes.io", "k8s.io", "azure.com", "karpenter.sh"];
    !of_the_platform.iter().any(|parent| domain(key).ends_with(parent))
        && !matches!(key, LEGACY_AGENT_POOL | "storageprofile" | "storagetier" | "accelerator")
}

pub fn domain(key: &str) -> &str {
    key.split_once('/').map_or("", |(domain, _)| domain)
}

/// Whether Karpenter refuses a pod that selects this label.
pub fn is_restricted_on_pods(key: &str) -> bool {
    let within =
        |parent: &str| domain(key).strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    !is_well_known(key) && (key == HOSTNAME || within("karpenter.sh") || within(AZURE_GROUP))
}

/// Whether Azure's NodePool CRD refuses this key in a template's labels and requirements.
pub fn is_forbidden_on_pools(key: &str) -> bool {
    let prefix = key.split('/').next().unwrap_or(key);
    let reserved = ["karpenter.sh", AZURE_GROUP, "kubernetes.azure.com"].iter().any(|parent| prefix.ends_with(parent));
    let excepted = is_well_known(key)
        || key == NODE_CLASS
        || matches!(
            key.strip_prefix("kubernetes.azure.com/"),
            Some("ebpf-dataplane" | "ebpf-host-routing" | "network-policy" | "hostedvm")
        );
    matches!(key, NODE_POOL | HOSTNAME | LEGACY_AGENT_POOL | "storageprofile" | "storagetier" | "accelerator")
        || (reserved && !excepted)
}

/// A well-known key without its domain, to keep sentences short. Other keys stay whole.
pub fn short(key: &str) -> &str {
    if is_well_known(key) || key == HOSTNAME { key.rsplit('/').next().unwrap_or(key) } else { key }
}
