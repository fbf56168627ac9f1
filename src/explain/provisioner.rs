//! Nothing blocks the pod: a node is coming, the provisioner is idle or halted, or we cannot tell.

use super::commands::{az_aks, kubectl, kubectl_beside, list_agent_pools};
use super::launch::{cite_failures, note_link};
use super::names::{capitalized, the_pool};
use super::notes::{Notes, Wording};
use crate::api::Reason;
use crate::engine::causes::provisioner::{KarpenterRefuses, LaunchProgress, OnItsWay, Silent, Stalled, Unexplained};
use crate::engine::pod::scaling::Delay;
use crate::engine::scene::{PoolId, Scene};
use crate::messages::karpenter::Refusal;
use crate::phrases::{age, counted};

impl Wording for OnItsWay {
    fn summary(&self, at: &Scene) -> String {
        match self {
            Self::Claim { claim, size, progress } => {
                let size = size.as_ref().map(|size| format!(" ({size})")).unwrap_or_default();
                let progress = match progress {
                    LaunchProgress::Requested => "is being requested",
                    LaunchProgress::Launched => "is starting",
                    LaunchProgress::Registered => "has joined and is initializing",
                };
                format!("The node of NodeClaim {}{size} {progress}", claim.name)
            }
            Self::Retry(failure) => {
                format!("One launch failed ({}), and Karpenter is about to try again", failure.reason())
            }
            Self::ScaleUp if at.pool.is_none() => {
                "The autoscaler is adding a node to a pool that has none yet".to_owned()
            }
            Self::ScaleUp => format!("The autoscaler is adding a node to {}", the_pool(at)),
            Self::Starting(node) => format!("Node {node} has joined and is initializing, and has room for the pod"),
            Self::Delayed(delay) => format!(
                "The autoscaler adds no node until the pod is {} old, because of {}",
                age(delay.length),
                if delay.is_the_pods_own {
                    "its pod-scale-up-delay annotation"
                } else {
                    "the cluster's new-pod-scale-up-delay"
                }
            ),
            Self::Joined(node) => format!("Node {node} has just become Ready, and has room for the pod"),
            Self::Expected => {
                format!("{} fits the pod, and its provisioner should act shortly", capitalized(&the_pool(at)))
            }
        }
    }

    fn explain(&self, _: &Scene, notes: &mut Notes) {
        match self {
            Self::Claim { claim, .. } => note_link(claim, notes),
            Self::Retry(failure) => cite_failures(failure, &[], notes),
            Self::Expected => notes.unknown("No NodeClaim or scale-up has been seen for the pod yet"),
            Self::Delayed(delay) => return advise_on_delay(delay, self.reason(), notes),
            Self::ScaleUp | Self::Starting(_) | Self::Joined(_) => {}
        }
        notes.advise("Wait: a node usually takes a few minutes");
    }
}

fn advise_on_delay(delay: &Delay, reason: Reason, notes: &mut Notes) {
    if reason == Reason::NodeOnItsWay {
        notes.advise("Wait: the delay is set on purpose, and a node takes a few minutes more");
    }
    if delay.is_the_pods_own {
        notes.advise("Shorten or remove the workload's annotation cluster-autoscaler.kubernetes.io/pod-scale-up-delay");
    } else {
        let shorten = az_aks("update", &["--cluster-autoscaler-profile", "new-pod-scale-up-delay=0s"]);
        notes.advise_with("Shorten the delay, which holds for every pod of the cluster", shorten);
    }
}

impl Wording for Stalled {
    fn summary(&self, _: &Scene) -> String {
        let why = self.root.as_ref().map(|root| format!(" ({})", root.reason())).unwrap_or_default();
        format!("Karpenter plans no nodes while NodeClaim {}, made for another pod, cannot launch{why}", self.claim)
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        if let Some(root) = &self.root {
            let in_its_pool = &at.before(PoolId::of_node_pool(at.world, &root.lead.pool));
            notes.step(root.summary(in_its_pool));
            root.explain(in_its_pool, notes);
        }
        let advice = "Deleting the claim lets one round of planning through; Karpenter does so itself after 5 minutes";
        notes.advise_with(advice, kubectl(&["delete", "nodeclaim", &self.claim]));
    }
}

impl Wording for Silent {
    fn summary(&self, at: &Scene) -> String {
        let pool = capitalized(&the_pool(at));
        let but = match self {
            Self::Karpenter => {
                return format!("{pool} fits the pod, but Karpenter has made no NodeClaim and said nothing");
            }
            Self::ClaimIdle(claim) => return format!("NodeClaim {claim} has neither launched nor failed"),
            Self::Autoscaler => {
                return format!("{pool} would hold the pod and may grow, but the autoscaler is not scaling it up");
            }
            Self::OutdatedRefusal => {
                return format!(
                    "{pool} would hold the pod and may grow now, but the autoscaler has not acted on that yet"
                );
            }
            Self::Restarting => "the autoscaler has just restarted and is still initializing",
            Self::AutoscalerHalted if deallocated(at) > 0 => {
                "the autoscaler has halted because too many nodes are unready, counting deallocated ones"
            }
            Self::StaleStatus => "the autoscaler has stopped updating its status and may not be running",
            Self::AutoscalerHalted => "the autoscaler has halted because too many nodes are unready",
            Self::ClusterCap => "the autoscaler's cap on the cluster's total nodes, cores or memory is reached",
        };
        format!("{pool} would hold the pod, but {but}")
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        if *self == Self::Autoscaler && at.world.cluster.scale_up_delay().is_none() {
            let show = az_aks("show", &["--query", "autoScalerProfile"]);
            notes.unknown(format!("The autoscaler's new-pod-scale-up-delay may hold the pod back: {show}"));
        }
        match self {
            Self::OutdatedRefusal | Self::Restarting => {
                if *self == Self::OutdatedRefusal {
                    notes.step("Its last event is from when a pool was at its max-count, in backoff or unready");
                }
                let advice = "Look again in a minute. If nothing has changed, check that no operation on the cluster \
                              holds the autoscaler up";
                notes.advise_with(advice, az_aks("show", &["--query", "provisioningState"]));
            }
            Self::AutoscalerHalted if deallocated(at) > 0 => {
                let stopped = counted(deallocated(at), "node");
                notes.step(format!(
                    "It counts {stopped} as unready whose VMs are stopped, as scale-down mode Deallocate leaves them"
                ));
                notes.advise_with(
                    "Repair the unready nodes whose VMs are not stopped, and raise the autoscaler profile's \
                     ok-total-unready-count above the number that are",
                    "kubectl get nodes",
                );
                notes.advise("Scale-down mode Delete leaves no stopped VMs, and deletes their disks with them");
            }
            Self::Karpenter | Self::ClaimIdle(_) => {
                notes.unknown(
                    "Karpenter's own health is not visible. \
                     Its logs are the control plane's karpenter-events category, or its pod's if self-hosted",
                );
                let show = az_aks("show", &["--query", "[provisioningState,nodeProvisioningProfile]"]);
                notes.advise_with("Check that node auto-provisioning is on and the cluster is healthy", show);
            }
            Self::Autoscaler | Self::StaleStatus => {
                notes.unknown("The autoscaler's logs are the control plane's cluster-autoscaler category");
                let show = az_aks("show", &["--query", "provisioningState"]);
                notes.advise_with("Check that no upgrade or other operation has paused the autoscaler", show);
            }
            Self::AutoscalerHalted => notes.advise_with("Repair or delete the unready nodes", "kubectl get nodes"),
            Self::ClusterCap => {
                notes.advise("Free nodes elsewhere in the cluster, or raise the autoscaler's cluster-wide limit")
            }
        }
    }
}

fn deallocated(at: &Scene) -> usize {
    at.world.agent_pools.iter().map(|pool| pool.deallocated as usize).sum()
}

impl Wording for KarpenterRefuses {
    fn summary(&self, at: &Scene) -> String {
        let pool = the_pool(at);
        let said = match self.0 {
            Refusal::Limits => format!("the limits of {pool} are reached, counting nodes that it plans for other pods"),
            Refusal::Spread => format!("topology spread leaves no domain in {pool}, counting pods that it plans for"),
            Refusal::Affinity => format!("pod affinity leaves no domain in {pool}, counting pods that it plans for"),
            Refusal::TooLarge => format!("no instance type in {pool} has enough resources"),
            Refusal::NoInstanceType => format!("no instance type in {pool} suits the pod"),
            Refusal::Other => {
                let pool = capitalized(&pool);
                return format!(
                    "{pool} admits the pod, and Karpenter's refusal does not say why it passed that pool over"
                );
            }
        };
        format!("Karpenter says that {said}")
    }

    fn explain(&self, _: &Scene, notes: &mut Notes) {
        notes.unknown("provdiag finds no blocker for this pod alone, so this rests on Karpenter's message");
        notes.advise(match self.0 {
            Refusal::Limits => "Raise the pool's limits if the pod still waits once the planned nodes have launched",
            Refusal::Spread | Refusal::Affinity => "Wait for the other replicas to be placed, or relax the rule",
            _ => "Compare the pod's requests and selectors with the instance types that the pool allows",
        });
    }
}

impl Wording for Unexplained {
    fn summary(&self, at: &Scene) -> String {
        match self {
            Self::SchedulerError(message) => format!("The scheduler failed on the pod: {}", &**message),
            Self::Gang(gang) => format!(
                "The pod is in gang \"{gang}\", whose pods are placed together or not at all; provdiag does not judge a gang as a whole"
            ),
            Self::NodeHasRoom(node) => format!(
                "Node {node} passes every check that provdiag knows; the scheduler has not retried, or applies \
                 another rule"
            ),
            Self::BindingWaits(node) => {
                format!("The scheduler has chosen node {node}, and waits to bind: for a device, or the rest of a gang")
            }
            Self::NodePoolsUnreadable => {
                "NodePools cannot be read, so provdiag cannot tell why Karpenter adds no node".to_owned()
            }
            Self::NoPools => "No node, NodePool or autoscaled pool was found".to_owned(),
            Self::PassedOver => format!(
                "The autoscaler has scaled {} up for the pod several times, and none of the new nodes took it",
                the_pool(at)
            ),
            Self::EmptyPool => format!(
                "No known pool takes the pod, and {} cannot be evaluated because it has no nodes to show its shape",
                the_pool(at)
            ),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        match self {
            Self::SchedulerError(_) => notes.advise_with(
                "Read the events of the pod and of its volume claims",
                kubectl_beside(at, &["get", "events"]),
            ),
            Self::BindingWaits(_) => notes.advise_with(
                "Look at the pod's ResourceClaims, and at the other pods of its group",
                kubectl_beside(at, &["get", "resourceclaims,pods"]),
            ),
            Self::Gang(_) => notes
                .advise("Read the diagnoses of the gang's other pods, and check that its minCount of pods fit at once"),
            Self::NodeHasRoom(_) => notes.advise(
                "The scheduler retries within five minutes. If the pod still waits then, read its message in the \
                 evidence",
            ),
            Self::NodePoolsUnreadable => {
                let check = "kubectl auth can-i list nodepools.karpenter.sh";
                notes.advise_with("Restore the right to list and watch NodePools", check);
            }
            Self::NoPools => notes.advise("Add a node pool"),
            Self::PassedOver => {
                notes.unknown(
                    "Other pods may take each new node first, or the scheduler applies a rule that provdiag lacks",
                );
                notes.advise("Compare the scheduler's message with the newest node. If other pods filled it, raise this pod's priority");
            }
            Self::EmptyPool => {
                notes.advise_with("Give provdiag the pool list, with -f or --azure-data", list_agent_pools())
            }
        }
    }
}
