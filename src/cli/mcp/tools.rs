//! Each tool's arguments, and its call into the command of the same name.

use anyhow::{Result, bail, ensure};
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::briefs::{Incident, Listing, StuckWorkload};
use crate::check::{Finding, Severity};
use crate::cli::input::Input;
use crate::cli::output::{Format, warn};
use crate::cli::selection::Scope;
use crate::cli::stored_incidents::is_open;
use crate::cli::{capacity, check, explain, incidents};
use crate::controller::TimingArgs;
use crate::engine::packing::MOST_REPLICAS;

#[derive(Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    timing: TimingArgs,
}

pub trait Request: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    type Data: Serialize + JsonSchema;

    async fn answer(self, server: Args) -> Result<Self::Data>;
}

fn scope(namespace: Option<String>) -> Scope {
    Scope { all_namespaces: namespace.is_none(), namespace }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Incidents {
    /// One incident, to get with its timeline and every fix.
    name: Option<String>,
    /// The most to list; 10 if left out.
    limit: Option<usize>,
}

impl Request for Incidents {
    const NAME: &str = "incidents";
    const DESCRIPTION: &str = "List each cause that pods wait on, or waited on in the last day, with who waits, what \
                               changed and the first fix.";
    type Data = Listing<Incident>;

    async fn answer(self, Args { input, timing }: Args) -> Result<Self::Data> {
        let (is_verbose, since) = (self.name.is_some(), SignedDuration::from_hours(24));
        let args = incidents::Args { name: self.name, since, output: incidents::Format::Json, input, timing };
        let (all, none_open, _) = incidents::answer(&args).await?;
        let note = (!is_verbose && !all.iter().any(is_open)).then_some(none_open);
        Ok(Listing::of(all.into_iter().filter_map(|own| Incident::of(own, is_verbose)).collect(), self.limit, note))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Explain {
    /// A pod's name, or a workload such as deployment/web; every stuck one if left out.
    target: Option<String>,
    /// Every namespace if left out.
    namespace: Option<String>,
    /// Add the steps, pools, nodes, evidence and every fix.
    #[serde(default)]
    verbose: bool,
    /// The most to list; 10 if left out.
    limit: Option<usize>,
}

impl Request for Explain {
    const NAME: &str = "explain";
    const DESCRIPTION: &str = "Say why a pod is Pending or a workload lacks pods: the root cause, how sure it is, and the \
                               first fix. Covers Karpenter, the Cluster Autoscaler, Azure quota, volumes, ResourceQuota, Kueue and DRA.";
    type Data = Listing<StuckWorkload>;

    async fn answer(self, Args { input, timing }: Args) -> Result<Self::Data> {
        let Self { target, namespace, verbose, limit } = self;
        match explain::answer(explain::Args {
            target,
            scope: scope(namespace),
            output: Format::Json,
            verbose,
            input,
            timing,
        })
        .await?
        {
            explain::Answer::Diagnoses(all, _) => Ok(Listing::of(StuckWorkload::all(all, verbose), limit, None)),
            explain::Answer::AllClear(sentence) => Ok(Listing::of(Vec::new(), limit, Some(sentence))),
            explain::Answer::Overview(_) => bail!("an overview is only for a terminal"),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Capacity {
    /// A workload such as deployment/web; all of them together if left out.
    target: Option<String>,
    /// Every namespace if left out.
    namespace: Option<String>,
    /// How many of the target are wanted; its autoscaler's maximum or today's number if left out.
    replicas: Option<u32>,
    /// Suppose that this zone is down.
    without_zone: Option<String>,
    /// Suppose that this pool is gone.
    without_pool: Option<String>,
    /// The most to list; 10 if left out.
    limit: Option<usize>,
}

impl Request for Capacity {
    const NAME: &str = "capacity";
    const DESCRIPTION: &str =
        "Say how many replicas can run, on which new nodes, at what list price, and what stops the rest.";
    type Data = Listing<crate::explain::Capacity>;

    async fn answer(self, Args { input, .. }: Args) -> Result<Self::Data> {
        let Self { target, namespace, replicas, without_zone, without_pool, limit } = self;
        ensure!(replicas.is_none() || target.is_some(), "replicas needs a target");
        ensure!(replicas <= Some(MOST_REPLICAS as u32), "replicas may be at most {MOST_REPLICAS}");
        let (scope, output) = (scope(namespace), Format::Json);
        let args = capacity::Args { target, scope, replicas, without_zone, without_pool, output, input };
        let (mut all, has_read_all) = capacity::answer(args).await?;
        all.sort_by_key(|own| (own.wall.is_none(), own.nodes.is_empty()));
        ensure!(has_read_all || all.iter().any(|own| own.wall.is_some()), capacity::PARTLY_READ);
        Ok(Listing::of(all, limit, None))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Check {
    /// YAML or JSON text, never a path. It is laid over the cluster, and only what it introduces is reported.
    manifests: Option<String>,
    /// Judge the manifests by themselves, without the cluster.
    #[serde(default)]
    alone: bool,
    /// Report only on this namespace, which is also that of manifests that name none.
    namespace: Option<String>,
    /// List what could not come back if this zone were lost.
    without_zone: Option<String>,
    /// List what could not come back if this pool were gone.
    without_pool: Option<String>,
    /// The most to list; 10 if left out.
    limit: Option<usize>,
}

impl Request for Check {
    const NAME: &str = "check";
    const DESCRIPTION: &str = "Find trouble before a pod is stuck: in the cluster's pools and workloads, or in manifests \
                               that are yet to be applied.";
    type Data = Listing<Finding>;

    async fn answer(self, Args { mut input, .. }: Args) -> Result<Self::Data> {
        let Self { manifests: text, alone, namespace, without_zone, without_pool, limit } = self;
        ensure!(text.is_some() || !alone, "alone needs manifests");
        let mut question = check::Question { text, namespace, without_zone, without_pool, ..Default::default() };
        if alone {
            input.files.clear();
        } else if question.text.is_some() {
            (question.new_only, question.with_cluster) = (true, input.files.is_empty());
            question.baseline = std::mem::take(&mut input.files);
        }
        let report = check::answer(question, &input, false).await?;
        check::not_tried(&report).iter().for_each(|note| warn(note));
        ensure!(
            report.has_read_all || report.findings.iter().any(|own| own.severity == Severity::Error),
            check::PARTLY_READ
        );
        let note =
            (report.old > 0).then(|| format!("Findings that were there before, and are left out: {}.", report.old));
        Ok(Listing::of(report.findings, limit, note))
    }
}
