//! `provdiag explain`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use kube::api::{Api, ApiResource, ListParams};

use super::input::Input;
use super::output::{Format, print_as, warn};
use super::selection::{Scope, Selection};
use super::terminal::Page;
use crate::api::ProvisioningDiagnosis;
use crate::cluster::{Cluster, PendingPod};
use crate::controller::TimingArgs;
use crate::explain::Explainer;
use crate::objects::Kind;
use crate::phrases::{age, counted};
use crate::sources::discovery::unless_absent;
use crate::sources::kubernetes::describe;
use crate::sources::once::{ListError, Need};
use crate::sources::{Loader, Receipt};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, or a workload such as deployment/web; every stuck pod if left out
    #[arg(value_name = "POD | KIND/NAME")]
    target: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// How to print the diagnoses
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    timing: TimingArgs,
}

impl Selection {
    fn includes_pod(&self, cluster: &Cluster, pending: &PendingPod) -> bool {
        let (meta, workload) = (&pending.pod.metadata, cluster.workload_of(&pending.pod.metadata));
        let owner = meta.owner().map_or(("", ""), |owner| (&owner.kind, &owner.name));
        self.includes(&meta.namespace, &[("pod", &meta.name), owner, (&workload.kind, &workload.name)])
    }

    fn exists_in(&self, cluster: &Cluster) -> bool {
        let pods = cluster.placed.keys().map(|(namespace, name)| ("pod", namespace, name));
        let workloads =
            cluster.workloads.keys().map(|(kind, key)| (kind.name(), key.namespace.as_str(), key.name.as_str()));
        // ReplicaSets are not read, but their pods' names begin with theirs.
        let replica_sets =
            pods.clone().filter_map(|(_, namespace, pod)| Some(("replicaset", namespace, pod.rsplit_once('-')?.0)));
        pods.chain(workloads)
            .chain(replica_sets)
            .any(|(kind, namespace, name)| self.includes(namespace, &[(kind, name)]))
    }
}

pub async fn run(mut args: Args) -> Result<()> {
    let mut loader = Loader::new(args.input.now, !args.input.files.is_empty());
    let mut stored = Vec::new();
    let (selection, receipt) = if args.input.files.is_empty() {
        let client = args.input.connection.client().await?;
        let selection = Selection::new(&args.scope, Some(client.default_namespace()), args.target.as_deref(), "pod");
        let need = Need::PodsOf(selection.namespace.as_deref());
        let receipt = match args.input.read_cluster(&client, need, &mut loader).await {
            Err(ListError::Refused(why)) => return show_only_stored(client, &selection, &why, args.output).await,
            outcome => outcome?,
        };
        if receipt.refusal.is_some() {
            stored = list_stored(client, &selection).await.unwrap_or_default();
        }
        (selection, receipt)
    } else {
        let receipt = args.input.read_files(&mut loader, args.output)?;
        warn_if_old(&loader);
        (Selection::new(&args.scope, None, args.target.as_deref(), "pod"), receipt)
    };
    args.input.read_azure(&mut loader.cluster).await?;
    let (cluster, now) = loader.finish();
    if args.target.is_some() {
        // Someone who asks about one pod wants an answer however short its wait has been.
        args.timing.pending_after = SignedDuration::ZERO;
    }
    let verdicts = Explainer::new(&cluster, &(&args.timing).into(), now)
        .diagnose_all(|pending| selection.includes_pod(&cluster, pending));
    let mut diagnoses: Vec<_> = verdicts.iter().map(|verdict| verdict.to_resource()).collect();
    if let Some(why) = &receipt.refusal {
        prefer_stored(&mut diagnoses, stored, why);
    }
    let all_clear = if diagnoses.is_empty() { all_clear(&cluster, &selection, &receipt)? } else { String::new() };
    print(args.output, &diagnoses, &all_clear, now)
}

fn warn_if_old(loader: &Loader) {
    let since = |newest: Timestamp| loader.now().duration_since(newest);
    let is_old = |newest: &Timestamp| !loader.has_fixed_time() && since(*newest) > SignedDuration::from_mins(30);
    if let Some(newest) = loader.newest_event.filter(is_old) {
        warn(&format!("the newest event is {} old; to answer as of then, add --now {newest:.0}", age(since(newest))));
    }
}

/// What to say when there is no diagnosis. That nothing is wrong needs evidence too, so without it this fails.
fn all_clear(cluster: &Cluster, selection: &Selection, receipt: &Receipt) -> Result<String> {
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
        return Ok(format!("No pod of {kind}/{name}{scope} is waiting for a node."));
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
    Ok(sentence)
}

async fn list_stored(client: kube::Client, selection: &Selection) -> Result<Vec<ProvisioningDiagnosis>> {
    let api: Api<ProvisioningDiagnosis> = selection
        .namespace
        .as_ref()
        .map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace));
    let resource = ApiResource::erase::<ProvisioningDiagnosis>(&());
    let mut found = match api.list(&ListParams::default()).await {
        Ok(list) => list.items,
        Err(error) => bail!(describe(&unless_absent(error, &client, &resource).await)),
    };
    found.iter_mut().for_each(|diagnosis| diagnosis.metadata.managed_fields = None);
    Ok(found)
}

/// The controller sees the whole cluster, so its word on a pod that still waits is better than ours.
fn prefer_stored(diagnoses: &mut [ProvisioningDiagnosis], stored: Vec<ProvisioningDiagnosis>, why: &str) {
    let mut by_pod: BTreeMap<_, _> = stored.into_iter().map(|one| (one.spec.pod_ref.uid.clone(), one)).collect();
    let mut worked_out = 0;
    for diagnosis in diagnoses.iter_mut() {
        match by_pod.remove(&diagnosis.spec.pod_ref.uid) {
            Some(stored) => *diagnosis = stored,
            None => worked_out += 1,
        }
    }
    if worked_out < diagnoses.len() {
        warn(&format!("showing the controller's stored diagnoses, because we {why}"));
    }
    if worked_out > 0 {
        let pods = counted(worked_out, "pod");
        warn(&format!("answering for {pods} from what you may read, with no stored diagnosis to show; we {why}"));
    }
}

/// For those who may read diagnoses, and not even their own pods.
async fn show_only_stored(client: kube::Client, selection: &Selection, why: &str, format: Format) -> Result<()> {
    let hint = if selection.namespace.is_none() { "name your namespace with -n, because we " } else { "" };
    let listed = list_stored(client, selection).await;
    let mut found = listed.with_context(|| format!("{hint}{why}; nor can stored diagnoses be listed"))?;
    found.retain(|diagnosis| {
        let spec = &diagnosis.spec;
        selection.includes(
            diagnosis.metadata.namespace.as_deref().unwrap_or_default(),
            &[("pod", &spec.pod_ref.name), (&spec.workload.kind, &spec.workload.name)],
        )
    });
    if found.is_empty() {
        bail!("{hint}{why}; no diagnosis is stored, but the controller may be down or not have written it yet");
    }
    warn(&format!("showing the controller's stored diagnoses, because we {why}"));
    print(format, &found, "", Timestamp::now())
}

fn print(format: Format, diagnoses: &[ProvisioningDiagnosis], all_clear: &str, now: Timestamp) -> Result<()> {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a> {
        api_version: &'a str,
        kind: &'a str,
        items: &'a [ProvisioningDiagnosis],
    }
    if format != Format::Text {
        return print_as(format, &List { api_version: "v1", kind: "List", items: diagnoses });
    }
    let mut page = Page::for_stdout();
    if diagnoses.is_empty() {
        page.paragraph(0, all_clear);
    } else {
        super::report::write(&mut page, diagnoses, now);
    }
    page.print()
}
