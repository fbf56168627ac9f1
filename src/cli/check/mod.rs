//! `provdiag check`.

mod github;
mod paths;
mod sarif;
mod show;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use self::show::Format;
pub use self::show::not_tried;
use super::input::{Input, read_paths};
use super::output::{has_reader_left, warn};
use super::receipt::tell_of_files;
use crate::check::{self, Loss, Proposal, Report, Severity, Subject};
use crate::cluster::{Cluster, Sight};
use crate::objects::Kind;
use crate::phrases::all_of;
use crate::sources::definitions::definition_of;
use crate::sources::kubernetes::describe;
use crate::sources::once::Need;
use crate::sources::{Loader, files};

pub const PARTLY_READ: &str = "part of the input or the cluster could not be read, so errors may have been missed";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    question: Question,
    /// The least severity that gives exit status 1
    #[arg(long, default_value = "error", value_name = "SEVERITY")]
    fail_on: Severity,
    /// How to print the findings
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    input: Input,
}

#[derive(Default, clap::Args)]
#[command(group = clap::ArgGroup::new("base").multiple(true))]
pub struct Question {
    /// Lay the files over the cluster, as if they had been applied
    #[arg(long, group = "base")]
    pub with_cluster: bool,
    /// Lay the files over a snapshot, or over the base branch's files; may be repeated
    #[arg(long, group = "base", requires = "files", value_name = "PATH")]
    pub baseline: Vec<PathBuf>,
    /// Report only what the files introduce
    #[arg(long, requires = "base", requires = "files")]
    pub new_only: bool,
    /// Take the baseline's manifests that the files lack as deleted
    #[arg(long, requires = "baseline")]
    pub prune: bool,
    /// Report only on this namespace, which is also that of manifests that name none
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// List the workloads that could not come back if this zone were lost
    #[arg(long, value_name = "ZONE")]
    pub without_zone: Option<String>,
    /// List the workloads that could not come back if this pool were gone
    #[arg(long, value_name = "POOL")]
    pub without_pool: Option<String>,
    /// Manifests that come as text, beside the files.
    #[arg(skip)]
    pub text: Option<String>,
}

pub async fn run(Args { question, fail_on, output, input }: Args) -> Result<ExitCode> {
    let report = answer(question, &input, output == Format::Text).await?;
    show::print(output, &report).or_else(|error| if has_reader_left(&error) { Ok(()) } else { Err(error) })?;
    let fails = report.findings.iter().any(|finding| finding.severity <= fail_on);
    // A gate must not pass what it could not read.
    if !fails && !report.has_read_all {
        bail!(PARTLY_READ);
    }
    Ok(ExitCode::from(u8::from(fails)))
}

pub async fn answer(question: Question, input: &Input, is_for_a_person: bool) -> Result<Report> {
    let reads_cluster = question.with_cluster || (input.files.is_empty() && question.text.is_none());
    let namespace = question.namespace.as_deref();
    let mut proposal = Proposal::new(Loader::new(input.now, !reads_cluster), namespace.unwrap_or("default").into());
    let (mut client, mut left_out) = (None, 0);
    if reads_cluster {
        let client = client.insert(input.connection.client().await?);
        left_out += input.read_cluster(client, Need::AllPodsAndNodes, &mut proposal.loader).await?.problems.len();
    }
    let baseline = read_paths(&question.baseline, &mut proposal, false)?;
    if baseline.problems.is_empty() {
        proposal.trust_saved_lists();
    }
    let mut before = question.new_only.then(|| proposal.clone());
    let of_baseline = proposal.end_baseline();

    left_out += read_paths(&input.files, &mut proposal, is_for_a_person)?.problems.len();
    if let Some(text) = &question.text {
        let receipt = files::read_text("manifests", text, &mut proposal)?;
        tell_of_files(&receipt, false);
        left_out += receipt.problems.len();
    }
    // Pruning leaves nothing of the baseline's manifests, and a change may be what mends one.
    left_out += if question.prune { 0 } else { baseline.problems.len() };
    settle_absent(&mut proposal, of_baseline, question.prune, input);
    find_definitions(client.as_ref(), &mut proposal, is_for_a_person).await;
    input.read_azure(&mut proposal.loader.cluster).await?;

    let cluster = &proposal.loader.cluster;
    let has_read_all = has_seen_enough(cluster) && left_out == 0;
    let loss = Loss { zone: question.without_zone, pool: question.without_pool };
    loss.validate(cluster).map_err(anyhow::Error::msg)?;
    if let Some(before) = &mut before {
        before.manifests.define_as(&proposal.manifests);
        if input.azure.is_given() {
            before.loader.cluster.azure.clone_from(&cluster.azure);
        }
    }
    let mut report = check::examine(proposal, &loss).map_err(anyhow::Error::msg)?;
    if let Some(before) = before {
        report.keep_new_since(&check::examine(before, &loss).map_err(anyhow::Error::msg)?);
    }
    namespace.into_iter().for_each(|namespace| report.keep_namespace(namespace));
    report.has_read_all = has_read_all;
    Ok(report)
}

/// Files may be the whole new tree or only its changed part, and only the caller knows which.
fn settle_absent(proposal: &mut Proposal, mut of_baseline: BTreeSet<Subject>, prunes: bool, input: &Input) {
    of_baseline.retain(|subject| !proposal.has_file_of(subject));
    if prunes {
        return of_baseline.iter().for_each(|subject| proposal.delete(subject));
    }
    of_baseline.retain(|subject| subject.kind == Kind::NodePool.name());
    if !of_baseline.is_empty() && input.files.iter().any(|path| path.is_dir()) {
        warn(&format!(
            "only the baseline has {}; add --prune if the change deletes what it lacks",
            all_of(&of_baseline)
        ));
    }
}

/// A CRD among the files is about to replace the cluster's, so only the others are asked for.
async fn find_definitions(client: Option<&kube::Client>, proposal: &mut Proposal, is_for_a_person: bool) {
    let manifests = &mut proposal.manifests;
    for (client, kind) in manifests.undefined_kinds().into_iter().filter_map(|kind| Some((client?, kind))) {
        match definition_of(client, kind).await {
            Ok(definition) => _ = definition.map(|definition| manifests.define(&definition)),
            Err(error) => warn(&format!("cannot get the CRD of {}: {}", kind.plural(), describe(&error))),
        }
    }
    let undefined = manifests.undefined_kinds();
    if !undefined.is_empty() && is_for_a_person {
        let kinds = all_of(undefined.iter().map(|kind| kind.name()));
        warn(&format!("no CRD was at hand for {kinds}; for its exact rules, add it with -f or use --with-cluster"));
    }
}

/// Warns of the kinds that it can do without.
fn has_seen_enough(cluster: &Cluster) -> bool {
    if let Sight::Unreadable(error) = cluster.sight_of(Kind::Scaler) {
        warn(&format!("autoscalers' maxima were not tried: {}", &**error));
    }
    let is_unreadable =
        |kind: &&Kind| **kind != Kind::Scaler && matches!(cluster.sight_of(**kind), Sight::Unreadable(_));
    let (optional, needed): (Vec<Kind>, Vec<Kind>) =
        Kind::ALL.iter().filter(is_unreadable).partition(|kind| kind.is_optional());
    if !optional.is_empty() {
        let names: Vec<&str> = optional.iter().map(|kind| kind.plural()).collect();
        warn(&format!("not counted, because they cannot be listed: {}", names.join(", ")));
    }
    needed.is_empty() && cluster.azure.cut.is_empty()
}
