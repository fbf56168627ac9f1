//! `provdiag explain`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use kube::api::{Api, ApiResource, ListParams};

use super::all_clear::{all_clear, warn_if_old};
use super::input::Input;
use super::output::{Format, print_list, warn};
use super::selection::{Scope, Selection};
use super::stored_incidents::{self, name_for};
use super::terminal::{Page, Style};
use super::{overview, report};
use crate::api::{ProvisioningDiagnosis, ProvisioningIncident};
use crate::cluster::{Cluster, PendingPod};
use crate::controller::TimingArgs;
use crate::engine::CauseKey;
use crate::explain::{Explainer, PodReport, incident};
use crate::phrases::counted;
use crate::sources::discovery::unless_absent;
use crate::sources::kubernetes::describe;
use crate::sources::once::{ListError, Need};
use crate::sources::{Loader, revisions};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, or a workload such as deployment/web; every stuck pod if left out
    #[arg(value_name = "POD | KIND/NAME")]
    pub target: Option<String>,
    #[command(flatten)]
    pub scope: Scope,
    /// How to print the diagnoses
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    /// Print each workload's stages, steps, pools, nodes, evidence and every fix
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub timing: TimingArgs,
}

impl Selection {
    fn includes_pod(&self, cluster: &Cluster, pending: &PendingPod) -> bool {
        let (meta, workload) = (&pending.pod.metadata, cluster.workload_of(&pending.pod.metadata));
        let owner = meta.owner().map_or(("", ""), |owner| (&owner.kind, &owner.name));
        self.includes(&meta.namespace, &[("pod", &meta.name), owner, (&workload.kind, &workload.name)])
    }
}

pub enum Answer {
    /// By incident, for a person who named nothing.
    Overview(Page),
    Diagnoses(Vec<ProvisioningDiagnosis>, Timestamp),
    AllClear(String),
}

pub async fn run(args: Args) -> Result<()> {
    let (output, is_verbose, mut page) = (args.output, args.verbose, Page::for_stdout());
    match (answer(args).await?, output) {
        (Answer::Overview(overview), _) => page = overview,
        (Answer::Diagnoses(diagnoses, now), Format::Text) => report::write(&mut page, &diagnoses, is_verbose, now),
        (Answer::AllClear(sentence), Format::Text) => page.paragraph(0, &sentence),
        (Answer::Diagnoses(diagnoses, _), _) => return print_list(output, &diagnoses),
        (Answer::AllClear(_), _) => return print_list::<ProvisioningDiagnosis>(output, &[]),
    }
    page.print()
}

pub async fn answer(mut args: Args) -> Result<Answer> {
    let mut loader = Loader::new(args.input.now, !args.input.files.is_empty());
    let (mut stored, mut incidents) = (Vec::new(), Some(Vec::new()));
    let (selection, receipt) = if args.input.files.is_empty() {
        let client = args.input.connection.client().await?;
        let selection = Selection::new(&args.scope, Some(client.default_namespace()), args.target.as_deref(), "pod");
        let need = Need::PodsOf(selection.namespace.as_deref());
        let receipt = match args.input.read_cluster(&client, need, &mut loader).await {
            Err(ListError::Refused(why)) => return only_stored(client, &selection, &why).await,
            outcome => outcome?,
        };
        if !loader.cluster.pending.is_empty() || !loader.cluster.absent.stand_ins.is_empty() {
            revisions::read(&client, &mut loader.cluster).await;
            incidents = stored_incidents::list(&client).await.ok();
        }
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
    let mut explainer = Explainer::new(&cluster, &(&args.timing).into(), now);
    // An overview searches for fixes once for each incident.
    let is_overview =
        args.output == Format::Text && !args.verbose && args.target.is_none() && receipt.refusal.is_none();
    let mut reports = explainer.diagnose_all(|pending| selection.includes_pod(&cluster, pending));
    if reports.is_empty() {
        return all_clear(&cluster, &selection, &receipt, now).map(Answer::AllClear);
    }
    if is_overview {
        let name_of = |key: &CauseKey| incidents.as_ref().map(|stored| name_for(key, stored)).unwrap_or_default();
        let mut page = Page::for_stdout();
        overview::write(&mut page, &reports, &incident::work_out(&mut explainer, &reports, name_of), now);
        page.blank();
        page.item(
            0,
            "",
            Style::Dim,
            "Name a workload, such as deployment/NAME, for its own answer. --verbose gives everything.",
        );
        return Ok(Answer::Overview(page));
    }

    explainer.add_all_fixes(&mut reports);
    let mut diagnoses = with_incidents(&reports, incidents.as_deref());
    if let Some(why) = &receipt.refusal {
        prefer_stored(&mut diagnoses, stored, why);
    }
    Ok(Answer::Diagnoses(diagnoses, now))
}

/// No incident is named where the stored ones could not be listed.
fn with_incidents(reports: &[PodReport], stored: Option<&[ProvisioningIncident]>) -> Vec<ProvisioningDiagnosis> {
    let mut names: BTreeMap<CauseKey, String> = BTreeMap::new();
    let mut diagnoses: Vec<_> = reports.iter().map(PodReport::to_resource).collect();
    for (status, report) in diagnoses.iter_mut().filter_map(|diagnosis| diagnosis.status.as_mut()).zip(reports) {
        let known = report.incident_key().zip(stored);
        status.incident =
            known.map(|(key, stored)| names.entry(key).or_insert_with_key(|key| name_for(key, stored)).clone());
    }
    diagnoses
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
    let mut by_pod: BTreeMap<_, _> = stored.into_iter().map(|one| (one.subject_uid().to_owned(), one)).collect();
    let mut worked_out = 0;
    for diagnosis in diagnoses.iter_mut() {
        match by_pod.remove(diagnosis.subject_uid()) {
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
async fn only_stored(client: kube::Client, selection: &Selection, why: &str) -> Result<Answer> {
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
    Ok(Answer::Diagnoses(found, Timestamp::now()))
}
