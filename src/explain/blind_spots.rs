//! What could not be seen, and how to see it.

use super::commands::list_agent_pools;
use super::names::capitalized;
use crate::engine::blind_spots::Unseen;
use crate::objects::{AUTOSCALER_STATUS, Kind};
use crate::phrases::all_of;
use crate::text::one_line;

pub fn describe_unseen(unseen: &Unseen) -> String {
    match unseen {
        Unseen::RestOfPod => {
            "The pod has more terms, values, labels or volumes than provdiag evaluates, and the rest were ignored"
                .to_owned()
        }
        Unseen::Unreadable { kind, error } => {
            let (objects, error) = (kind.plural(), one_line(error, 120));
            format!("{} cannot be read ({error}); check: kubectl auth can-i list {objects} -A", capitalized(objects))
        }
        Unseen::RestOfCluster(error) => format!(
            "Nodes and other namespaces' pods cannot be read ({}); check: kubectl auth can-i list nodes",
            one_line(error, 160)
        ),
        Unseen::Unsaved(kind) => describe_unsaved(*kind),
        Unseen::RunningPods => "The files hold no running pods; save them with: kubectl get pods -A -o yaml".to_owned(),
        Unseen::Gang(gang) => format!(
            "The pod is in gang \"{gang}\" and was judged alone; Karpenter does the same, and may buy only part of a gang"
        ),
        Unseen::CutOutput(command) => format!("Azure's data lacks fields; run without --query: {command}"),
        Unseen::VolumeKind(kind) => format!(
            "The pod has volumes, and the files hold no {}: kubectl get pvc,pv,storageclass -A -o yaml",
            kind.name()
        ),
        Unseen::RestOfDaemonSets => {
            "A namespace has more DaemonSets than provdiag evaluates: kubectl get daemonsets -A".to_owned()
        }
        Unseen::RestOfRepellers => {
            "Other pods' anti-affinity repels the pod by more topology keys than provdiag evaluates".to_owned()
        }
        Unseen::Sizes => "This pool is not Azure's, so its instance types were not evaluated".to_owned(),
        Unseen::NodeClass(name) => format!(
            "AKSNodeClass \"{name}\" was not seen, and its defaults are assumed: kubectl get aksnodeclasses -o yaml"
        ),
        Unseen::EmptyPools(names) => {
            format!("The size, labels and taints of empty pool {} are unknown: {}", all_of(names), list_agent_pools())
        }
        Unseen::AutoscalerGroups => format!(
            "The autoscaler is starting and lists no pools yet, so empty pools and max-counts are unknown: {}",
            list_agent_pools()
        ),
        Unseen::PodsOnNode(node) => format!(
            "Node {node} looks to have room, and the scheduler says otherwise; not all of its pods may have been seen"
        ),
        Unseen::SchedulerRule(words) => {
            format!("The scheduler also applies a rule that provdiag does not model: {}", one_line(words, 120))
        }
        Unseen::CloudCall { call, outage } => {
            let in_use = match outage.last_answer {
                Some(time) => format!("its answer of {} is in use", time.strftime("%F %H:%M UTC")),
                None => "there is no earlier answer".to_owned(),
            };
            format!("The {call} call is failing ({}); {in_use}", one_line(&outage.error, 100))
        }
    }
}

fn describe_unsaved(kind: Kind) -> String {
    let (what, command) = match kind {
        Kind::ConfigMap => {
            ("the autoscaler's status".to_owned(), format!("-n kube-system configmap {AUTOSCALER_STATUS}"))
        }
        Kind::QueueEntry => ("Kueue's Workloads".to_owned(), "workloads.kueue.x-k8s.io -A".to_owned()),
        _ if kind.is_namespaced() => (format!("{} objects", kind.name()), format!("{} -A", kind.plural())),
        _ => (format!("{} objects", kind.name()), kind.plural().to_owned()),
    };
    format!("The files may lack {what}, which could change this; add: kubectl get {command} -o yaml")
}
