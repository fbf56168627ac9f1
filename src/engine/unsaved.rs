//! Which of the kinds that saved files lack could overturn an answer.

use super::causes::Cause;
use super::pod::history::PodHistory;
use super::scene::Scene;
use crate::api::{Category, Confidence, Reason, Stage};
use crate::messages::scheduler::Filter;
use crate::objects::Kind;
use crate::scheduling::{CPU, MEMORY, PODS, STORAGE};

pub fn kinds_that_could_overturn(at: &Scene, history: &PodHistory, cause: &Cause) -> Vec<Kind> {
    let is_unsaved = |kind: &Kind| at.world.cluster.may_have_unsaved(*kind);
    Kind::ALL.iter().copied().filter(is_unsaved).filter(|kind| could_overturn(*kind, at, history, cause)).collect()
}

fn could_overturn(kind: Kind, at: &Scene, history: &PodHistory, cause: &Cause) -> bool {
    let (world, reason) = (at.world, cause.reason());
    // No pool would take such a pod, whatever else the cluster holds.
    let lies_in_the_pod = matches!(cause, Cause::Pod(_) | Cause::Refused(_))
        || matches!(reason, Reason::VolumeClaimUnbound | Reason::VolumeInUse);
    if lies_in_the_pod {
        return kind == Kind::Node && reason == Reason::DaemonSetPodDoesNotFit;
    }
    if matches!(cause, Cause::Devices(_)) {
        return kind == Kind::Node;
    }

    // A cluster has Karpenter or the autoscaler, never both.
    let has_autoscaler = world.cluster.autoscaler.is_some()
        || history.has_word_from_autoscaler
        || world.agent_pools.iter().any(|pool| pool.is_autoscaled());
    let may_be_karpenters = at.agent_pool().is_none() && (world.has_karpenter || !has_autoscaler);
    // What Azure or the provisioner said of this very pod stands, whatever was left out.
    let is_told = cause.confidence() == Confidence::Confirmed && reason != Reason::NodeOnItsWay;
    let is_admitted =
        reason.stage() > Stage::PoolReady || matches!(reason, Reason::Unknown | Reason::AutoscalerSeesNoFit);
    // What a new node would lose to DaemonSets can only add to a limit or a shortage that was found.
    let found_no_wall = matches!(reason.category(), Category::Provisioner | Category::Node)
        && cause.confidence() != Confidence::Confirmed;

    match kind {
        Kind::Node => !is_told || at.node_pool().is_none(),
        Kind::NodePool => world.has_karpenter || !has_autoscaler,
        Kind::NodeClass => {
            let is_about_sizes = matches!(cause, Cause::TooLarge(_) | Cause::NoSizeMatches(_) | Cause::PoolSkipped(_));
            at.node_pool().is_some() && (is_about_sizes || (is_admitted && !is_told))
        }
        Kind::NodeClaim => may_be_karpenters && is_admitted && !is_told,
        Kind::NodeOverlay => {
            let is_usual =
                |resource: &str| [CPU, MEMORY, PODS, STORAGE].contains(&resource) || resource.ends_with("/gpu");
            at.node_pool().is_some() && !is_told && at.demand.requests.iter().any(|(resource, _)| !is_usual(resource))
        }
        Kind::ConfigMap => !world.has_karpenter && !is_told && !has_whole_pool_list(at, reason),
        Kind::Event => is_admitted && !is_told,
        Kind::DaemonSet => at.node_pool().is_some() && is_admitted && found_no_wall,
        Kind::CsiNode | Kind::VolumeAttachment => history.scheduler_said(Filter::AttachLimit),
        // The files hold pods, and a pod's volumes have a blind spot of their own.
        Kind::Pod | Kind::VolumeClaim | Kind::PersistentVolume | Kind::StorageClass => false,
        Kind::Namespace | Kind::Deployment | Kind::StatefulSet | Kind::Job | Kind::CronJob | Kind::Scaler => false,
        // The optional kinds have blind spots of their own.
        _ => false,
    }
}

/// Azure's list shows the empty pools too, and only a pool that admits the pod can be in backoff for it.
fn has_whole_pool_list(at: &Scene, reason: Reason) -> bool {
    let pools = &at.world.agent_pools;
    reason.stage() <= Stage::PoolMatched && !pools.is_empty() && pools.iter().all(|pool| pool.record.is_some())
}

/// Whether the files hold only waiting pods, and the answer would change with those that run.
pub fn lacks_running_pods(at: &Scene, history: &PodHistory, cause: &Cause) -> bool {
    let cluster = at.world.cluster;
    let counting_pods =
        [Filter::Resources, Filter::HostPort, Filter::Spread, Filter::PodAffinity, Filter::PodAntiAffinity];
    let rests_on_load = matches!(cause, Cause::OnItsWay(_) | Cause::Crowded(_) | Cause::RuleUnmet(_))
        && counting_pods.into_iter().any(|filter| history.scheduler_said(filter));
    cluster.from_files
        && !cluster.is_proposal
        && rests_on_load
        && !cluster.nodes.is_empty()
        && cluster.placed.namespaces().next().is_none()
}
