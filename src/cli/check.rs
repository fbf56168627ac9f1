//! `provdiag check`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::input::Input;
use super::output::{Format, has_reader_left, print_as, warn};
use super::terminal::{Page, Style};
use crate::check::{self, Examined, Loss, Manifests, Severity};
use crate::cluster::Sight;
use crate::objects::{Kind, Object};
use crate::phrases::{all_of, counted};
use crate::sources::definitions::definition_of;
use crate::sources::kubernetes::describe;
use crate::sources::once::Need;
use crate::sources::{Found, Loader, Scalars, Sink};

#[derive(clap::Args)]
pub struct Args {
    /// Lay the files over the cluster, as if they had been applied
    #[arg(long)]
    with_cluster: bool,
    /// List the workloads that could not come back if this zone were lost
    #[arg(long, value_name = "ZONE")]
    without_zone: Option<String>,
    /// List the workloads that could not come back if this pool were gone
    #[arg(long, value_name = "POOL")]
    without_pool: Option<String>,
    /// How to print the findings
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    input: Input,
}

/// Keeps manifests for validation on their way into the model.
struct Validator {
    loader: Loader,
    manifests: Manifests,
}

impl Sink for Validator {
    fn take(&mut self, found: Found) -> Result<(), String> {
        match found {
            // An object that the files only refer to is unknown, not missing.
            Found::Sight(..) => Ok(()),
            Found::Object(Object::NodePool(mut pool)) => {
                // Applying a manifest leaves what the pool's nodes use of its limits.
                if let Some(live) =
                    self.loader.cluster.node_pools.get(&pool.metadata.name).filter(|_| pool.status.resources.is_empty())
                {
                    pool.status.resources.clone_from(&live.status.resources);
                }
                self.loader.take(Found::Object(Object::NodePool(pool)))
            }
            other => self.loader.take(other),
        }
    }

    fn inspect(&mut self, manifest: &Value) -> bool {
        self.manifests.add(manifest)
    }

    fn scalars(&self) -> Scalars {
        Scalars::AsApplied
    }
}

/// A CRD among the files is about to replace the cluster's, so only the others are asked for.
async fn add_definitions(client: &kube::Client, manifests: &mut Manifests) {
    for kind in manifests.undefined_kinds() {
        match definition_of(client, kind).await {
            Ok(definition) => drop(definition.map(|definition| manifests.add(&definition))),
            Err(error) => warn(&format!("cannot get the CRD of {}: {}", kind.plural(), describe(&error))),
        }
    }
}

fn untried_sentence(untried: &BTreeSet<String>) -> String {
    format!(
        "Not tried, because the files hold no pool for them: {} ({}). Add the NodePools, or the nodes and \
         az aks nodepool list, with -f; or use --with-cluster.",
        counted(untried.len(), "workload"),
        all_of(untried)
    )
}

pub async fn run(Args { with_cluster, without_zone, without_pool, output, input }: Args) -> Result<ExitCode> {
    let reads_cluster = with_cluster || input.files.is_empty();
    let mut validator = Validator { loader: Loader::new(input.now, !reads_cluster), manifests: Manifests::default() };
    validator.loader.cluster.is_proposal = true;
    let (mut client, mut left_out) = (None, 0);
    if reads_cluster {
        let client = client.insert(input.connection.client().await?);
        left_out += input.read_cluster(client, Need::AllPodsAndNodes, &mut validator.loader).await?.problems.len();
    }
    left_out += input.read_files(&mut validator, output)?.problems.len();
    let Validator { mut loader, mut manifests } = validator;
    if let Some(client) = &client {
        add_definitions(client, &mut manifests).await;
    }
    let undefined = manifests.undefined_kinds();
    if !undefined.is_empty() && output == Format::Text {
        let kinds = all_of(undefined.iter().map(|kind| kind.name()));
        warn(&format!("no CRD was at hand for {kinds}; for its exact rules, add it with -f or use --with-cluster"));
    }
    let mut findings = manifests.validate().map_err(anyhow::Error::msg)?;

    input.read_azure(&mut loader.cluster).await?;
    let (cluster, now) = loader.finish();
    let has_read_all = left_out == 0
        && cluster.azure.cut.is_empty()
        && !cluster
            .sight
            .iter()
            .any(|(kind, sight)| *kind != Kind::Scaler && !kind.is_optional() && matches!(sight, Sight::Unreadable(_)));
    let loss = Loss { zone: without_zone, pool: without_pool };
    loss.validate(&cluster).map_err(anyhow::Error::msg)?;
    if let Sight::Unreadable(error) = cluster.sight_of(Kind::Scaler) {
        warn(&format!("autoscalers' maxima were not tried: {}", &**error));
    }
    let is_withheld = |kind: &&Kind| kind.is_optional() && matches!(cluster.sight_of(**kind), Sight::Unreadable(_));
    let withheld: Vec<&str> = Kind::ALL.iter().filter(is_withheld).map(|kind| kind.plural()).collect();
    if !withheld.is_empty() {
        warn(&format!("not counted, because they cannot be listed: {}", withheld.join(", ")));
    }
    let Examined { findings: found, untried } = check::examine(cluster, &loss, now);
    findings.extend(found);
    findings.sort_by(|a, b| (a.severity, &a.object).cmp(&(b.severity, &b.object)));

    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let printed = if output == Format::Text {
        let mut page = Page::for_stdout();
        for finding in &findings {
            let style = if finding.severity == Severity::Error { Style::Red } else { Style::Yellow };
            page.pieces(
                0,
                &[(style, format!("{}: {}", finding.severity, finding.code)), (Style::Bold, finding.object.clone())],
            );
            page.paragraph(2, &finding.message);
        }
        page.paragraph(0, &format!("{}, {}", counted(errors, "error"), counted(findings.len() - errors, "warning")));
        if !untried.is_empty() {
            page.paragraph(0, &untried_sentence(&untried));
        }
        page.print()
    } else if untried.is_empty() {
        print_as(output, &json!({"findings": findings}))
    } else {
        warn(&untried_sentence(&untried));
        print_as(output, &json!({"findings": findings, "notTried": untried}))
    };
    printed.or_else(|error| if has_reader_left(&error) { Ok(()) } else { Err(error) })?;
    // A gate must not pass what it could not read.
    if errors == 0 && !has_read_all {
        bail!("part of the input or the cluster could not be read, so errors may have been missed");
    }
    Ok(ExitCode::from(u8::from(errors > 0)))
}
