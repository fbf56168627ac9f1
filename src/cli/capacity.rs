//! `provdiag capacity`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::Serialize;

use super::input::Input;
use super::output::{Format, has_reader_left, print_as, warn};
use super::selection::{ANY_KIND, Scope, Selection};
use super::terminal::{Page, Style};
use crate::check::Loss;
use crate::cluster::{Cluster, Sight, WorkloadId};
use crate::engine::packing::{Batch, MOST_REPLICAS, Outlook, Replicas};
use crate::engine::{Engine, Timing};
use crate::explain::{Capacity, Nodes};
use crate::objects::Kind;
use crate::phrases::{all_of, either};
use crate::sources::Loader;
use crate::sources::once::Need;
use crate::spelling::nearest;

#[derive(clap::Args)]
pub struct Args {
    /// A workload such as deployment/web; all of them together if left out
    #[arg(value_name = "KIND/NAME")]
    pub target: Option<String>,
    #[command(flatten)]
    pub scope: Scope,
    /// How many replicas are wanted, in place of the HorizontalPodAutoscaler's maximum or today's number
    #[arg(long, value_name = "N", requires = "target", value_parser = clap::value_parser!(u32).range(..=MOST_REPLICAS as i64))]
    pub replicas: Option<u32>,
    /// Suppose that this zone is down
    #[arg(long, value_name = "ZONE")]
    pub without_zone: Option<String>,
    /// Suppose that this pool is gone
    #[arg(long, value_name = "POOL")]
    pub without_pool: Option<String>,
    /// How to print the answer
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub input: Input,
}

pub const PARTLY_READ: &str = "part of the input or the cluster could not be read, so a wall may have been missed";

pub async fn run(args: Args) -> Result<ExitCode> {
    let output = args.output;
    let (answers, has_read_all) = answer(args).await?;
    print(output, &answers).or_else(|error| if has_reader_left(&error) { Ok(()) } else { Err(error) })?;
    let meets_a_wall = answers.iter().any(|answer| answer.wall.is_some());
    if !meets_a_wall && !has_read_all {
        bail!(PARTLY_READ);
    }
    Ok(ExitCode::from(u8::from(meets_a_wall)))
}

/// With whether all of the input was read.
pub async fn answer(args: Args) -> Result<(Vec<Capacity>, bool)> {
    let Args { target, scope, replicas, without_zone, without_pool, output, input } = args;
    let mut loader = Loader::new(input.now, !input.files.is_empty());
    let (default_namespace, receipt) = if input.files.is_empty() {
        let client = input.connection.client().await?;
        let receipt = input.read_cluster(&client, Need::AllPodsAndNodes, &mut loader).await?;
        (Some(client.default_namespace().to_owned()), receipt)
    } else {
        (None, input.read_files(&mut loader, output)?)
    };
    input.read_azure(&mut loader.cluster).await?;
    let (mut cluster, now) = loader.finish();
    let selection = Selection::new(&scope, default_namespace.as_deref(), target.as_deref(), ANY_KIND);
    let loss = Loss { zone: without_zone, pool: without_pool };
    loss.validate(&cluster).map_err(anyhow::Error::msg)?;

    let maxima = cluster.max_replicas();
    let (mut asked, mut others) = (Vec::new(), Vec::new());
    for (id, workload) in Replicas::workloads(&cluster) {
        let is_asked = selection.includes(&id.namespace, &[(&id.kind, &id.name)]);
        let most = replicas.or(maxima.get(&id).copied()).filter(|_| is_asked);
        let wanted = most.unwrap_or(workload.spec.wanted_pods()) as usize;
        // A CronJob takes no room between its runs.
        if is_asked || id.kind != Kind::CronJob.name() {
            let own = Replicas::of(&cluster, (id, workload), wanted, |node| !loss.takes(node), now);
            if is_asked { asked.push(own) } else { others.push(own) }
        }
    }
    if asked.is_empty() {
        bail!(nothing_found(&cluster, &selection));
    }
    if replicas.is_none() {
        warn_of_unknown_maxima(&cluster, &selection);
    }

    loss.apply(&mut cluster);
    let engine = Engine::new(&cluster, &Timing::default(), now);
    let world = engine.world();
    let ahead: Vec<Batch> = others.iter().flat_map(|other| other.batches(world)).collect();
    let batches: Vec<Vec<Batch>> = asked.iter().map(|own| own.batches(world)).collect();
    let is_shared = !ahead.is_empty() || batches.iter().filter(|own| !own.is_empty()).count() > 1;
    let outlooks = Outlook::of(world, &ahead, &batches);
    let answers = asked.iter().zip(&outlooks).map(|(own, outlook)| Capacity::of(world, own, outlook, is_shared));
    Ok((answers.collect(), receipt.problems.is_empty()))
}

fn title(id: &WorkloadId) -> String {
    format!("{}/{} in {}", id.kind.to_lowercase(), id.name, id.namespace)
}

fn nothing_found(cluster: &Cluster, selection: &Selection) -> String {
    let (place, known) = (selection.place(), Replicas::workloads(cluster).map(|(id, _)| id));
    let hint = if cluster.from_files { "; add the output of: kubectl get deploy,sts,hpa -A -o yaml" } else { "" };
    let Some((kind, name)) = &selection.target else {
        return format!("no Deployment, StatefulSet, running Job or CronJob was found in {place}{hint}");
    };
    match &nearest(name, known, |id| &id.name)[..] {
        [] => format!("no {kind} \"{name}\" was found in {place}{hint}"),
        near => format!("no {kind} \"{name}\" was found in {place}; try {}", either(near.iter().map(title))),
    }
}

fn warn_of_unknown_maxima(cluster: &Cluster, selection: &Selection) {
    if let Sight::Unreadable(error) = cluster.sight_of(Kind::Scaler) {
        warn(&format!("today's replicas stand for the wanted ones, because we cannot list autoscalers: {}", &**error));
    }
    let is_unread =
        |id: &WorkloadId| selection.includes(&id.namespace, &[(&id.kind, &id.name)]) && cluster.workload(id).is_none();
    let unread: Vec<String> = cluster.max_replicas().into_keys().filter(is_unread).map(|id| title(&id)).collect();
    if !unread.is_empty() {
        warn(&format!("skipped autoscaled workloads that were not read: {}", all_of(unread)));
    }
}

fn print(format: Format, workloads: &[Capacity]) -> Result<()> {
    #[derive(Serialize)]
    struct Answer<'a> {
        workloads: &'a [Capacity],
    }
    if format != Format::Text {
        return print_as(format, &Answer { workloads });
    }

    let mut page = Page::for_stdout();
    let (notable, settled): (Vec<&Capacity>, Vec<&Capacity>) = workloads.iter().partition(|own| {
        workloads.len() == 1 || own.wall.is_some() || own.wanted != own.replicas || !own.nodes.is_empty()
    });
    notable.iter().for_each(|workload| write(&mut page, workload));
    if !settled.is_empty() {
        let names = settled.iter().map(|own| format!("{}/{}", own.namespace, own.name));
        page.paragraph(0, &format!("All replicas can run, with no new node of their own: {}.", all_of(names)));
        page.blank();
    }

    let mut unknowns: Vec<&String> = Vec::new();
    for unknown in workloads.iter().flat_map(|workload| &workload.unknowns) {
        unknowns.extend((!unknowns.contains(&unknown)).then_some(unknown));
    }
    if !unknowns.is_empty() {
        page.pieces(0, &[(Style::Bold, "Not counted".to_owned())]);
        unknowns.into_iter().for_each(|unknown| page.item(2, "- ", Style::Plain, unknown));
    }
    if let Some(date) = workloads.iter().find_map(|workload| workload.prices_as_of) {
        page.item(0, "", Style::Dim, &format!("List prices are Azure's of {date}, on demand; spot costs less."));
    }
    page.print()
}

fn write(page: &mut Page, workload: &Capacity) {
    let verdict = match &workload.wall {
        Some(wall) => (Style::Red, wall.reason.clone()),
        None => (Style::Green, "Fits".to_owned()),
    };
    let name = format!("{} {}/{}", workload.kind, workload.namespace, workload.name);
    page.pieces(0, &[verdict, (Style::Bold, name), (Style::Dim, format!("Confidence: {}", workload.confidence))]);
    page.paragraph(2, &format!("{}.", workload.summary));

    let row = |nodes: &Nodes| {
        vec![nodes.count.to_string(), nodes.size.to_string(), nodes.pool.to_string(), nodes.zone_name().to_owned()]
    };
    page.table(4, &workload.nodes.iter().map(row).collect::<Vec<_>>());
    workload.wall.iter().for_each(|wall| page.item(2, "Then: ", Style::Plain, &format!("{}.", wall.summary)));
    for wall in &workload.later_walls {
        page.item(2, "Next: ", Style::Plain, &format!("{}. ({})", wall.summary, wall.reason));
    }
    page.blank();
}
