//! Causes in the pod itself.

use super::commands::{kubectl, kubectl_beside};
use super::names::{capitalized, the_pool};
use super::notes::{Notes, Wording};
use super::tally::describe_tally;
use crate::api::Reason;
use crate::engine::causes::pod::{PodFault, PreferenceMisleads, Refused};
use crate::engine::scene::Scene;
use crate::engine::scheduler::{Faults, Tally};
use crate::messages::scheduler::Filter;
use crate::phrases::{all_of, either};
use crate::scheduling::{Expression, keys};

impl Wording for PodFault {
    fn summary(&self, at: &Scene) -> String {
        match self {
            Self::Gated(gates) => format!("Scheduling gate {} holds the pod", all_of(gates)),
            Self::OtherScheduler(name) => {
                format!("The pod names scheduler \"{name}\", which has not judged it and may not be running")
            }
            Self::AwaitsResourceClaims => {
                "kube-scheduler has not judged the pod; it waits until all its ResourceClaims exist".to_owned()
            }
            Self::AwaitsGang(gang) => format!(
                "The pod is in gang \"{gang}\", which kube-scheduler judges only once the group exists and has its minCount of pods"
            ),
            Self::NotJudged => "kube-scheduler has not judged the pod".to_owned(),
            Self::Preempting(node) => format!("The pod waits for preempted pods to leave node {node}"),
            Self::DaemonDoesNotFit(None) => "The DaemonSet's pod does not fit its node".to_owned(),
            Self::DaemonDoesNotFit(Some(node)) => {
                let state = match at.node(node) {
                    None => "which is gone".to_owned(),
                    Some((_, Faults::NONE)) => "where the scheduler found no room".to_owned(),
                    Some(judged) => format!("which is {}", describe_tally(&Tally::of(at.demand, &[judged]))),
                };
                format!("The DaemonSet's pod is tied to node {node}, {state}")
            }
            Self::Contradiction(rules) => format!("The pod contradicts itself: it needs {} at once", all_of(rules)),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        if self.reason() == Reason::NotSeenByScheduler {
            notes.step("A provisioner acts only on pods that a scheduler has marked Unschedulable");
        }
        match self {
            Self::Gated(_) => {
                notes.step("Neither the scheduler nor a provisioner looks at a pod until its last gate is removed");
                notes.advise(
                    "Ask the controller that owns the gate, such as a queue or a quota manager, what it waits for",
                );
            }
            Self::OtherScheduler(_) => notes.fall_back_on("Start that scheduler, or read its log"),
            Self::AwaitsResourceClaims => {
                let list = kubectl_beside(at, &["get", "resourceclaims,resourceclaimtemplates"]);
                notes.advise_with("Create the missing ResourceClaim or template", list);
            }
            Self::AwaitsGang(_) => {
                notes.advise("Check that the group's object exists, and that nothing refuses its other pods")
            }
            Self::NotJudged => {
                let lease = "kubectl -n kube-system get lease kube-scheduler -o yaml";
                notes.advise_with("Check that kube-scheduler is renewing its lease and is not backed up", lease);
            }
            Self::Preempting(node) => {
                let list = kubectl(&["get", "pods", "-A", "--field-selector", &format!("spec.nodeName={node}")]);
                notes.advise_with("If this lasts, look there for a pod stuck in Terminating", list);
            }
            Self::DaemonDoesNotFit(node) => {
                notes.step("Another node would get a pod of its own, so no provisioner adds one for this pod");
                notes.advise(match node.as_ref().and_then(|node| at.node(node)) {
                    Some((_, faults)) if faults.has(Filter::HostPort) => "Move the pod that holds the host port, or give the DaemonSet another port",
                    Some(_) => "Give the DaemonSet a higher priorityClassName so that it can preempt, or move a pod off that node",
                    None => "Delete the pod if the DaemonSet controller does not",
                });
            }
            Self::Contradiction(_) => {
                if at.world.has_karpenter {
                    notes.step("Karpenter reads a contradiction as \"label unset\", and may launch nodes that the pod cannot use");
                }
                notes.advise(
                    "Keep one of the rules: nodeSelector and each term's expressions must all hold. \
                     For either-or, use separate terms",
                );
            }
        }
    }
}

impl Wording for Refused {
    fn summary(&self, at: &Scene) -> String {
        let fault = match self {
            Self::OptedOut => {
                return format!("The pod rules out nodes that have {}, so Karpenter adds none for it", keys::NODE_POOL);
            }
            Self::DynamicResources => {
                return "The pod uses ResourceClaims (DRA), and Karpenter adds no node for such a pod".to_owned();
            }
            Self::Expendable => {
                let priority = at.demand.spec().priority;
                return format!("The pod's priority is {priority}, and the autoscaler adds no node below -10");
            }
            Self::MatchFields => {
                return "Karpenter refuses the pod because its node affinity uses matchFields".to_owned();
            }
            Self::RestrictedLabel { key, meant: Some(meant) } => {
                format!("label \"{key}\" is restricted; did you mean \"{}\"?", keys::short(meant))
            }
            Self::RestrictedLabel { key, meant: None } => format!("it selects the restricted label \"{key}\""),
            Self::IllegalValue { expression, legal } => {
                format!("it asks for {expression}, and the only values are {}", all_of(legal))
            }
            Self::Malformed(Expression { operator, key, .. }) => {
                format!("{operator} on {key} needs one whole number of 0 or more")
            }
        };
        format!("Karpenter refuses the pod: {fault}")
    }

    fn explain(&self, _: &Scene, notes: &mut Notes) {
        match self {
            Self::OptedOut => notes
                .advise(format!("Make room on a fixed agent pool, since the rule on {} asks for one", keys::NODE_POOL)),
            Self::DynamicResources => {
                notes.advise("Request the device as an extended resource, or keep suitable nodes running in a static or fixed pool");
                notes.unknown("Karpenter's IGNORE_DRA_REQUESTS is in no object; its default, true, is assumed");
            }
            Self::Expendable => {
                notes.advise("Give the workload a priority of -10 or more, if it should cause a scale-up")
            }
            Self::MatchFields => notes.advise("Select nodes by label instead of by name"),
            Self::RestrictedLabel { meant: Some(meant), .. } => notes.fall_back_on(format!("Spell the label {meant}")),
            Self::RestrictedLabel { key, meant: None } => {
                notes.advise(format!("Select a well-known label or one of your own in place of {key}"))
            }
            Self::IllegalValue { expression, .. } | Self::Malformed(expression) => {
                notes.fall_back_on(format!("Correct the value of {} in the workload's selector", expression.key));
            }
        }
    }
}

impl Wording for PreferenceMisleads {
    fn summary(&self, at: &Scene) -> String {
        match self {
            Self::HidesTerm => format!(
                "{} meets an earlier affinity term, but Karpenter gives that term up before it gives up a preference",
                capitalized(&the_pool(at))
            ),
            Self::ErasesSelector(pool) => format!(
                "The pod's preferred affinity contradicts its selector, so Karpenter launches nodes from \"{pool}\" \
                 that lack the label"
            ),
            Self::OptsOut => {
                let pools = either(at.demand.preferences.iter().filter_map(|term| term.get(keys::NODE_POOL)));
                format!(
                    "The pod prefers NodePool {pools} against its own selector, which Karpenter reads as opting out"
                )
            }
        }
    }

    fn explain(&self, _: &Scene, notes: &mut Notes) {
        notes.fall_back_on(match self {
            Self::HidesTerm => "Put the term that can be met last, or drop the preference",
            Self::ErasesSelector(_) | Self::OptsOut => {
                "Remove the preferred node affinity that contradicts the selector"
            }
        });
    }
}
