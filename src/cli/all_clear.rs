//! What to say when no pod is stuck, and when the files are too old to go by.

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::output::warn;
use super::selection::Selection;
use crate::cluster::{Cluster, Sight, WorkloadId};
use crate::objects::{Key, Kind};
use crate::phrases::{age, all_of, counted};
use crate::scheduling::keys;
use crate::sources::{Loader, Receipt};

impl Selection {
    fn exists_in(&self, cluster: &Cluster) -> bool {
        // ReplicaSets are not read, but their pods' names begin with theirs.
        let is_pod = |(namespace, name): (&str, String)| {
            self.includes(namespace, &[("pod", &name), ("replicaset", name.rsplit_once('-').unwrap_or_default().0)])
        };
        cluster.placed.keys().any(is_pod)
            || cluster.workloads.keys().any(|(kind, key)| self.includes(&key.namespace, &[(kind.name(), &key.name)]))
    }
}

pub fn warn_if_old(loader: &Loader) {
    let since = |newest: Timestamp| loader.now().duration_since(newest);
    let is_old = |newest: &Timestamp| !loader.has_fixed_time() && since(*newest) > SignedDuration::from_mins(30);
    if let Some(newest) = loader.newest_event.filter(is_old) {
        warn(&format!("the newest event is {} old; to answer as of then, add --now {newest:.0}", age(since(newest))));
    }
}

/// What to say when there is no diagnosis. That nothing is wrong needs evidence too, so without it this fails.
pub fn all_clear(cluster: &Cluster, selection: &Selection, receipt: &Receipt, now: Timestamp) -> Result<String> {
    const SAVE_PODS: &str = "add the output of: kubectl get pods -A -o yaml";
    let place = selection.place();
    if cluster.from_files && !cluster.sight.contains_key(&Kind::Pod) {
        bail!("the files hold no pods, so they cannot show whether one is stuck; {SAVE_PODS}");
    }
    if let Some((kind, name)) = selection.target.as_ref().filter(|_| !selection.exists_in(cluster)) {
        bail!("no {kind} \"{name}\" was found in {place}");
    }
    let is_a_bound_pod = selection.target.as_ref().is_some_and(|(kind, _)| kind == "pod");
    if receipt.may_lack_pods && !is_a_bound_pod {
        bail!("none of the pods that were read is stuck, but some may have been left out");
    }

    let pending = cluster.pending.keys().filter(|pod| selection.covers(&pod.namespace)).count();
    let pods = pending + cluster.placed.keys().filter(|(namespace, _)| selection.covers(namespace)).count();
    if let Some(namespace) = selection.namespace.as_deref().filter(|_| pods == 0) {
        if cluster.from_files {
            bail!("the files hold no waiting or running pod of {place}; {SAVE_PODS}");
        } else if cluster.sees_all(Kind::Namespace) && !cluster.namespaces.contains_key(namespace) {
            warn(&format!("there is no {place}"));
        }
    }
    if let Some((kind, name)) = &selection.target {
        let scope = if cluster.from_files { " in the files" } else { "" };
        return Ok(format!(
            "No pod of {kind}/{name}{scope} is waiting for a node.{}",
            reservations(cluster, selection, now)
        ));
    }
    let mut sentence = match (cluster.from_files, receipt.skipped_files.len()) {
        (false, _) => format!("No pod is stuck in {place}."),
        (true, 0) => format!("No pod is stuck in {place}, of the {} in the files.", counted(pods, "pod")),
        (true, skipped) => {
            format!("None is stuck of the {} read, with {} skipped.", counted(pods, "pod"), counted(skipped, "file"))
        }
    };
    if pending > 0 {
        sentence += &format!(" Waiting, for less than --pending-after so far: {}.", counted(pending, "pod"));
    }
    Ok(sentence + &reservations(cluster, selection, now))
}

/// The workloads that lack pods, for no cause that we could see.
fn reservations(cluster: &Cluster, selection: &Selection, now: Timestamp) -> String {
    let title = |id: WorkloadId| {
        selection
            .includes(&id.namespace, &[(&id.kind, &id.name)])
            .then(|| format!("{} {}/{}", id.kind, id.namespace, id.name))
    };
    let lacking = cluster.absent.stand_ins.values().map(|stand_in| cluster.workload_of(&stand_in.pod.metadata));
    let unseen = cluster.workloads_of(Kind::Job).filter(|job| {
        job.spec.suspend
            && job.metadata.label(keys::QUEUE).is_some()
            && *cluster.sight_of(Kind::QueueEntry) != Sight::Complete
    });
    let unseen = unseen.map(|job| WorkloadId::new(&job.metadata.namespace, "Job", &job.metadata.name));
    // The owner of a ReplicaSet that was not read may be of any kind.
    let refused = cluster.refused_without_stand_in(now).into_iter();
    let refused = refused.filter(|(kind, key)| selection.includes(&key.namespace, &[(kind.name(), &key.name)]));
    let (paused, unread): (Vec<_>, Vec<_>) = refused.partition(|at| cluster.workloads.contains_key(at));
    let names = |all: Vec<&(Kind, Key)>| all.into_iter().map(|(_, key)| key.to_string()).collect();
    let lists: [(&str, Vec<String>); 4] = [
        ("Paused, and had pods refused lately", names(paused)),
        ("Had pods refused lately, and was not read", names(unread)),
        ("Short of pods, only just or for no refusal that was seen to stand", lacking.filter_map(title).collect()),
        ("Suspended in a Kueue queue whose Workloads were not read", unseen.filter_map(title).collect()),
    ];
    lists
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(lead, names)| format!(" {lead}: {}.", all_of(names)))
        .collect()
}
