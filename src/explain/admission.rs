//! The API server refuses to make a workload's pods.

use serde_json::{Value, json};

use super::advice::{Advice, Rank};
use super::commands::{kubectl, kubectl_beside, kubectl_patch};
use super::notes::{Notes, Wording};
use crate::cluster::{Cluster, WorkloadId};
use crate::engine::admission::quota::{PendingShare, charge, resource_of};
use crate::engine::admission::ranges::{Bound, Breach, allows_limit};
use crate::engine::causes::admission::{Bar, Barred};
use crate::engine::fixes::slips::wrong_unit;
use crate::engine::fixes::workload::PodEdit;
use crate::engine::scene::Scene;
use crate::messages::admission::Refusal;
use crate::name::Name;
use crate::objects::{Key, Kind};
use crate::phrases::{all_of, counted, did_you_mean};
use crate::scheduling::{Quantity, ResourceList};
use crate::text::one_line;

/// An amount of a quota's entry, such as `2Gi` of `requests.memory`.
fn of_entry(amount: Quantity, entry: &str) -> String {
    if entry.ends_with("storage") {
        amount.of("memory")
    } else {
        amount.of(resource_of(entry).map_or(entry, |(resource, _)| resource))
    }
}

pub fn figures_of(entries: &ResourceList) -> String {
    all_of(entries.iter().map(|(entry, amount)| format!("{} {entry}", of_entry(*amount, entry))))
}

/// `words` are the API server's, where it has refused.
pub fn describe_bar(cluster: &Cluster, namespace: &Name, bar: &Bar, words: &str) -> String {
    let detail = if let Bar::Told(refusal) = bar { refusal.detail(words) } else { "" };
    let quoted = format!("\"{}\"", one_line(detail, 100));
    match bar {
        Bar::Missing { kind, name, meant } => {
            let hint = did_you_mean(meant.as_deref());
            format!("Its pods are refused, because {} \"{name}\" does not exist{hint}", kind.name())
        }
        Bar::OutOfRange(breach) => describe_breach(breach),
        Bar::Unstated { quota, container, entries } => {
            format!(
                "ResourceQuota \"{quota}\" refuses its pods, because container \"{container}\" does not state {}",
                all_of(entries)
            )
        }
        Bar::OverQuota { quota, needs } => {
            let known = cluster.optional.quotas.get(namespace, quota);
            let figures = |(entry, need): (&Name, &Quantity)| {
                let (left, hard) = (known?.left(entry)?.max(Quantity::ZERO), known?.spec.hard[entry]);
                Some(format!(
                    "{} {entry} ({} of {} left)",
                    of_entry(*need, entry),
                    of_entry(left, entry),
                    of_entry(hard, entry)
                ))
            };
            format!(
                "ResourceQuota \"{quota}\" has no room for the next pod, which needs {}",
                all_of(needs.iter().filter_map(figures))
            )
        }
        Bar::Told(Refusal::OverQuota { quota, requested, limited }) => {
            let figures = |(entry, need): (&Name, &Quantity)| {
                Some(format!(
                    "{} {entry} (of {} in all)",
                    of_entry(*need, entry),
                    of_entry(*limited.get(entry)?, entry)
                ))
            };
            format!(
                "ResourceQuota \"{quota}\" had no room for the next pod, which needs {}",
                all_of(requested.iter().filter_map(figures))
            )
        }
        Bar::Told(Refusal::Unstated { quota }) => {
            format!("ResourceQuota \"{quota}\" refuses its pods until they state {quoted}")
        }
        Bar::Told(Refusal::OutOfRange { .. }) => format!("A LimitRange refuses its pods: {quoted}"),
        Bar::Told(Refusal::RequestOverLimit { resource, limit }) => format!(
            "Its pods are refused, because a container requests more {resource} than its limit of {}, most likely a LimitRange's default",
            limit.of(resource)
        ),
        Bar::Told(Refusal::PodSecurity { level }) => {
            format!("The namespace's pod security level \"{level}\" refuses its pods: {quoted}")
        }
        Bar::Told(Refusal::WebhookDenies(name)) => {
            format!("Admission webhook \"{name}\" refuses its pods, saying {quoted}")
        }
        Bar::Told(Refusal::WebhookFails(name)) => {
            format!("Its pods are refused, because the API server cannot call admission webhook \"{name}\"")
        }
        Bar::Told(Refusal::Policy(name)) => {
            format!("ValidatingAdmissionPolicy \"{name}\" refuses its pods, saying {quoted}")
        }
        Bar::Told(Refusal::Missing { .. } | Refusal::Other) => {
            format!("The API server refuses its pods, saying {quoted}")
        }
    }
}

fn describe_breach(Breach { range, bound, figure, resource, container, request, limit }: &Breach) -> String {
    let who = container.as_ref().map_or_else(|| "the pod".to_owned(), |name| format!("container \"{name}\""));
    let has = |what: &str, amount: &Option<Quantity>| match amount {
        Some(amount) => format!("a {what} of {}", amount.of(resource)),
        None => format!("no {what}"),
    };
    let (asked, capped, own) = (has("request", request), has("limit", limit), figure.of(resource));
    match bound {
        Bound::DefaultLimit => format!(
            "LimitRange \"{range}\" gives {who} a default {resource} limit of {own}, and it has {asked}, which is more"
        ),
        Bound::Min => format!("LimitRange \"{range}\" wants at least {own} {resource}, and {who} has {asked}"),
        Bound::Max => {
            format!("LimitRange \"{range}\" allows at most {own} {resource}, and {who} has {asked} and {capped}")
        }
        Bound::Ratio => format!(
            "LimitRange \"{range}\" allows a {resource} limit of at most {} times the request, and {who} has {asked} and {capped}",
            figure.times_holding(Quantity::millis(1)) as f64 / 1000.0
        ),
    }
}

fn words<'a>(at: &Scene<'a>) -> &'a str {
    let complaint =
        at.world.cluster.absent.of(&at.demand.shape.workload).and_then(|absence| absence.complaint.as_ref());
    complaint.map_or("", |complaint| &complaint.words)
}

impl Wording for Barred {
    fn summary(&self, at: &Scene) -> String {
        describe_bar(at.world.cluster, at.demand.namespace(), &self.bar, words(at))
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let (cluster, workload) = (at.world.cluster, &at.demand.shape.workload);
        let Some(absence) = cluster.absent.of(workload) else { return };
        let lead = match absence.is_surge {
            true => {
                format!("All its replicas exist, and its rollout waits for {} more", counted(absence.missing, "pod"))
            }
            false => format!(
                "The {} lacks {}, and what is never made is never Pending",
                workload.kind,
                counted(absence.missing, "pod")
            ),
        };
        notes.chain.insert(0, lead);
        if let Some(complaint) = &absence.complaint {
            let object = format!("{}/{}", workload.kind, workload.name);
            notes.cite("kube-apiserver", object, &complaint.words, Some(complaint.first_seen), 1);
            if !self.bar.is_behind(&complaint.refusal) {
                notes.step("Kubernetes' own message is from an earlier try, and names something else");
            } else if complaint.last_seen.is_none() && matches!(self.bar, Bar::Told(_)) {
                notes.unknown(
                    "No recent FailedCreate event was seen, and a Deployment's condition keeps its first message",
                );
            }
        }

        explain_bar(&self.bar, at, notes);
        let behind = self.behind.iter().take(2).map(|bar| describe_bar(cluster, &workload.namespace, bar, words(at)));
        notes.chain.extend(behind.map(|sentence| format!("Also in the way: {sentence}")));
        notes.step("Once that is mended, its controller may take up to 17 minutes to try again");
    }
}

fn explain_bar(bar: &Bar, at: &Scene, notes: &mut Notes) {
    let workload = &at.demand.shape.workload;
    let show = |object: &str| kubectl_beside(at, &["describe", object]);
    match bar {
        Bar::Missing { kind, name, meant } => {
            let field = format!("{}{}Name", kind.name()[..1].to_lowercase(), &kind.name()[1..]);
            // A near name such as "payments-rw" for "payments-ro" would give the pods another identity.
            if let Some(meant) = meant.as_ref().filter(|_| *kind != Kind::ServiceAccount) {
                let spec = json!({field.as_str(): meant});
                notes.offer(on_template(workload, format!("Set {field} to \"{meant}\""), spec).ranked(Rank::MendSlip));
            }
            let scope = if kind.is_namespaced() { kubectl_beside(at, &["get", kind.plural()]) } else { kubectl(&["get", kind.plural()]) };
            notes.advise_with(format!("Create {} \"{name}\", or set {field} to one that exists", kind.name()), scope);
        }
        Bar::OutOfRange(breach) => advise_on_breach(breach, at, notes),
        Bar::Unstated { container, entries, .. } => {
            notes.advise(format!("State {} for container \"{container}\", from what it really uses", all_of(entries)));
            notes.advise("Or ask the namespace's owner for a LimitRange with defaults");
        }
        Bar::OverQuota { quota, needs } => explain_quota(quota, needs, at, notes),
        Bar::Told(Refusal::OverQuota { quota, .. }) => {
            notes.advise_with("See what uses the quota, then free some or ask its owner to raise it", show(&format!("resourcequota/{quota}")))
        }
        Bar::Told(Refusal::Unstated { .. }) => notes.advise("State those figures for every container, injected ones included"),
        Bar::Told(Refusal::OutOfRange { .. } | Refusal::RequestOverLimit { .. }) => {
            notes.advise_with("Give each container, injected ones included, a request and a limit that the ranges allow", show("limitranges"))
        }
        Bar::Told(Refusal::PodSecurity { .. }) => notes.advise(
            "Set what the evidence lists in the pod's securityContext, or run it in a namespace that is meant for such pods",
        ),
        Bar::Told(Refusal::WebhookDenies(_) | Refusal::Policy(_)) => {
            notes.advise("Change the pod to meet the rule, or ask the rule's owner for an exception")
        }
        Bar::Told(Refusal::WebhookFails(_)) => notes.advise_with(
            "Find the webhook's Service, and restore its pods, its certificate or the network path to it",
            "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o yaml",
        ),
        Bar::Told(Refusal::Missing { .. } | Refusal::Other) => {
            notes.advise_with("Read the latest refusals", kubectl_beside(at, &["get", "events", "--field-selector", "reason=FailedCreate"]))
        }
    }
}

/// A Job's template cannot be changed, so it gets no command.
fn on_template(workload: &WorkloadId, summary: String, spec: Value) -> Advice {
    let (patch, key) = (json!({"spec": {"template": {"spec": spec}}}), Key::new(&workload.namespace, &workload.name));
    let (kind, patch, caution) = match Kind::find(None, &workload.kind) {
        Some(Kind::Job) | None => return Advice::new(format!("{summary}, and make the Job again")),
        Some(Kind::CronJob) => {
            (Kind::CronJob, json!({"spec": {"jobTemplate": patch}}), "Only later Jobs change; delete the stuck one.")
        }
        Some(kind) => (kind, patch, "This rolls the workload's pods. Make the change in its source too."),
    };
    Advice::new(summary).with(kubectl_patch(kind, &key, "strategic", &patch.to_string())).minding(caution)
}

fn advise_on_breach(breach: &Breach, at: &Scene, notes: &mut Notes) {
    let (Breach { range, resource, request, .. }, spec) = (breach, at.demand.spec());
    let is_allowed = |limit: &Quantity| allows_limit(at.world.cluster, at.demand.namespace(), resource, *limit);
    match (breach.bound, &breach.container, request) {
        (Bound::DefaultLimit, Some(name), Some(request)) if is_allowed(request) => {
            let list = if spec.containers.iter().any(|own| own.name == *name) { "containers" } else { "initContainers" };
            let patch = json!({list: [{"name": name, "resources": {"limits": {resource.as_str(): request}}}]});
            let summary = format!("Give container \"{name}\" a {resource} limit of its own, of {request} or more");
            notes.offer(on_template(&at.demand.shape.workload, summary, patch).ranked(Rank::Amend));
        }
        _ => notes.advise_with(
            format!("Bring the {resource} request and limit within the range if the pods can work so, or ask the range's owner to widen it"),
            kubectl_beside(at, &["describe", &format!("limitrange/{range}")]),
        ),
    }
}

fn explain_quota(name: &Name, needs: &ResourceList, at: &Scene, notes: &mut Notes) {
    let (cluster, namespace, workload) = (at.world.cluster, at.demand.namespace(), &at.demand.shape.workload);
    let Some(quota) = cluster.optional.quotas.get(namespace, name) else { return };
    let own = charge(quota, at.demand.spec());
    if needs.iter().any(|(entry, need)| {
        resource_of(entry).is_some_and(|(resource, _)| resource != "storage") && own.get(entry) < Some(need)
    }) {
        notes.step("That is more than its template asks for, so a webhook or a default adds to the pods");
    }

    if let Some(PodEdit::SetRequest { container, resource, to }) = wrong_unit(at.world, at.demand.spec()) {
        let meant = format!("{} {resource}", to.of(&resource));
        let advice = Advice::new(format!(
            "Check the unit of the request of container \"{container}\", which probably means {meant}"
        ));
        notes.offer(advice.ranked(Rank::MendSlip));
    }

    let PendingShare { pods, held, is_enough } = PendingShare::of(cluster, quota, needs);
    if pods > 0 {
        notes.step(format!(
            "{} with no node count against it too, with {}",
            counted(pods, "Pending pod"),
            figures_of(&held)
        ));
    }
    if is_enough {
        let advice = Advice::new(
            "First see why the Pending pods that fill the quota have no node; remove those that are not wanted",
        );
        notes.offer(
            advice.with(format!("provdiag explain -n {}", crate::text::shell_word(namespace))).ranked(Rank::Decide),
        );
    }

    if cluster.absent.of(workload).is_some_and(|absence| absence.is_surge) {
        notes.step("A rollout's surge needs quota beside the old pods, which keep running meanwhile");
        let replicas = cluster.workload(workload).filter(|_| workload.kind == Kind::Deployment.name());
        replicas.into_iter().for_each(|own| {
            notes.offer(super::undoing::without_surge(workload, own.spec.wanted_pods() as usize, Rank::General))
        });
    }
    let describe = kubectl_beside(at, &["describe", &format!("resourcequota/{name}")]);
    notes.advise_with(
        "Free some of the quota: remove what is not needed, or lower requests that are too high",
        describe,
    );
}

/// For `capacity` and `check`. `who` are the replicas that the figures are for.
pub fn describe_spent(cluster: &Cluster, quota: &Key, needed: &ResourceList, who: &str) -> String {
    let known = cluster.optional.quotas.get(&quota.namespace, &quota.name);
    let state = |entry: &Name| {
        Some(format!(
            "{} of {} {entry}",
            of_entry(known?.left(entry)?.max(Quantity::ZERO), entry),
            of_entry(known?.spec.hard[entry], entry)
        ))
    };
    format!(
        "ResourceQuota \"{}\" has {} left. {who} need a quota of {}",
        quota.name,
        all_of(needed.keys().filter_map(state)),
        figures_of(needed)
    )
}
