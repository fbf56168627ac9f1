//! The rules without which a pod could not run, or a safeguard would go. No fix drops one.

use crate::engine::causes::Cause;
use crate::engine::causes::labels::Untolerated;
use crate::engine::scene::Scene;
use crate::objects::Node;
use crate::scheduling::{Requirement, Resources, keys};

const ESSENTIAL: [&str; 16] = [
    keys::OS,
    "node.kubernetes.io/windows-build",
    keys::OS_SKU,
    keys::ARCH,
    keys::FIPS,
    keys::NODE_CLASS,
    keys::GPU_COUNT,
    keys::GPU_MAKER,
    keys::GPU_NAME,
    "accelerator",
    "kubernetes.azure.com/accelerator",
    keys::EPHEMERAL_OS_SIZE,
    keys::PREMIUM_STORAGE,
    keys::ULTRA_SSD,
    "kubernetes.azure.com/security-type",
    "kubernetes.azure.com/kata-vm-isolation",
];

/// Whether a pod may need what it selects with this label in order to run at all.
pub fn is_essential(at: &Scene, key: &str) -> bool {
    let key = keys::canonical(key);
    let mut wanted = at.demand.terms.iter().filter_map(|term| term.get(key));
    ESSENTIAL.contains(&key) || key.starts_with("nvidia.com/") || wanted.any(|wanted| is_special(at, key, wanted))
}

/// Whether it selects only machines that ordinary pods must be kept off: with GPUs, of Arm, or bought for their disks.
pub fn is_special(at: &Scene, key: &str, wanted: &Requirement) -> bool {
    let catalog = &at.world.catalog;
    catalog.matching(key, wanted).filter(|sizes| !sizes.is_clear()).is_some_and(|sizes| {
        catalog.members(&sizes).all(|size| {
            let appeal = at.cloud().appeal(size);
            size.arm || appeal.is_exotic || appeal.is_for_storage
        })
    })
}

/// Whether the pod was evidently meant for the tainted pool. Any other taint is another team's.
pub fn is_meant_to_tolerate(at: &Scene, Untolerated { taint, attempt }: &Untolerated) -> bool {
    let singles_out = |key: &str| !keys::is_well_known(key) || key == keys::NODE_POOL || key.ends_with("priority");
    let selects_spot =
        at.demand.insists_on(|key| key == keys::CAPACITY_TYPE).is_some_and(|own| !own.allows("on-demand"));
    let asks_for_it = at.demand.insists_on(singles_out).is_some()
        || selects_spot
        || at.demand.terms.iter().flat_map(|term| term.iter()).any(|(key, wanted)| is_special(at, key, wanted))
        || at.demand.requests.iter().any(|(resource, _)| Resources::is_extended(resource));
    attempt.is_some() || (asks_for_it && !taint.reserves_for_system() && !taint.empties_nodes())
}

/// Whether the pod needs Windows, and that is what the closest pool lacks.
pub fn needs_windows(cause: &Cause, at: &Scene) -> bool {
    let is_windows = |node: &Node| node.metadata.label(keys::OS).is_some_and(|os| os == "windows");
    let mut samples = at.world.agent_pools.iter().filter_map(|pool| at.world.samples_of(pool).next());
    let wanted = at.demand.insists_on(|key| key == keys::OS);
    wanted.is_some_and(|os| os.allows("windows") && !os.allows("linux"))
        && (cause.is_about_labels() || matches!(cause, Cause::NoSizeMatches(_) | Cause::Untolerated(_)))
        && !samples.any(|(node, _)| is_windows(node))
}
