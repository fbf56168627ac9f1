//! `provdiag incidents`.

use std::cmp::Reverse;
use std::io::Write;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::all_clear::{all_clear, warn_if_old};
use super::brief::{self, age_of};
use super::input::Input;
use super::output::{self, print_list, warn};
use super::postmortem;
use super::selection::Selection;
use super::stored_incidents::{self, has_controller_stopped, is_open, name_for, name_of};
use super::terminal::{Page, Style};
use crate::api::{IncidentStatus, Moment, ProvisioningIncident};
use crate::controller::{TimingArgs, duration};
use crate::explain::{Explainer, incident};
use crate::objects::Kind;
use crate::phrases::{counted, either};
use crate::sources::once::{ListError, Need};
use crate::sources::{Found, Loader, Location, Receipt, Sink, revisions};
use crate::spelling::nearest;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
    /// The facts of a postmortem
    Markdown,
}

#[derive(clap::Args)]
pub struct Args {
    /// One incident, to show in full
    pub name: Option<String>,
    /// Leave out those that were resolved longer ago than this
    #[arg(long, default_value = "24h", value_parser = duration, value_name = "DURATION")]
    pub since: SignedDuration,
    /// How to print the incidents
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub timing: TimingArgs,
}

/// Keeps saved incidents beside the model.
struct Reader {
    loader: Loader,
    stored: Vec<ProvisioningIncident>,
}

impl Sink for Reader {
    fn take(&mut self, found: Found) -> Result<(), String> {
        self.loader.take(found)
    }

    fn inspect(&mut self, manifest: &Value, _: &Location) -> bool {
        let is_incident = manifest["kind"] == "ProvisioningIncident";
        let saved = is_incident.then(|| serde::Deserialize::deserialize(manifest).ok()).flatten();
        saved.map(|incident| self.stored.push(incident)).is_some()
    }
}

pub async fn run(args: Args) -> Result<()> {
    let (incidents, none_open, now) = answer(&args).await?;
    print(&args, &incidents, &none_open, now)
}

/// With what to say if none is open, and the time.
pub async fn answer(args: &Args) -> Result<(Vec<ProvisioningIncident>, String, Timestamp)> {
    let mut reader = Reader { loader: Loader::new(args.input.now, !args.input.files.is_empty()), stored: Vec::new() };
    let receipt = if args.input.files.is_empty() {
        read_cluster(args, &mut reader).await?
    } else {
        read_files(args, &mut reader)?
    };
    let Reader { mut loader, stored: mut incidents } = reader;
    let (now, mut none_open) = (loader.now(), "No stored incident is open.".to_owned());

    if let Some(receipt) = receipt {
        args.input.read_azure(&mut loader.cluster).await?;
        let (cluster, now) = loader.finish();
        let mut explainer = Explainer::new(&cluster, &(&args.timing).into(), now);
        let reports = explainer.diagnose_all(|_| true);
        let open = incident::work_out(&mut explainer, &reports, |key| name_for(key, &incidents));
        none_open = match reports.len() {
            0 => all_clear(&cluster, &Selection { namespace: None, target: None }, &receipt, now)?,
            pods => format!("No incident is open. {} on an ordinary wait.", counted(pods, "pod")),
        };
        incidents.retain(|incident| !is_open(incident));
        incidents.extend(open);
    }
    Ok((chosen(args, incidents, now)?, none_open, now))
}

/// Returns a receipt if the open incidents are to be worked out.
fn read_files(args: &Args, reader: &mut Reader) -> Result<Option<Receipt>> {
    let format = if args.output == Format::Text { output::Format::Text } else { output::Format::Json };
    let receipt = args.input.read_files(reader, format)?;
    warn_if_old(&reader.loader);
    let has_pods = reader.loader.cluster.sight.contains_key(&Kind::Pod);
    Ok((reader.stored.is_empty() || (has_pods && !reader.stored.iter().any(is_open))).then_some(receipt))
}

/// That no stored incident is open may only mean that no controller runs, so the cluster is then read as well.
async fn read_cluster(args: &Args, reader: &mut Reader) -> Result<Option<Receipt>> {
    let (client, namespace) = (args.input.connection.client().await?, &args.input.connection.controller_namespace);
    let listed = stored_incidents::list(&client).await;
    reader.stored =
        listed.inspect_err(|why| warn(&format!("cannot list the stored incidents: {why}"))).unwrap_or_default();

    let is_asked_for =
        |incident: &&ProvisioningIncident| args.name.as_deref().is_none_or(|name| name == name_of(incident));
    if reader.stored.iter().filter(is_asked_for).any(is_open) {
        match has_controller_stopped(&client, namespace).await {
            Ok(true) => warn("the controller has stopped, so the open incidents are worked out from the cluster"),
            Ok(false) => return Ok(None),
            Err(why) => {
                warn(&format!(
                    "the open incidents are as stored, and we cannot tell whether the controller runs: {why}"
                ));
                return Ok(None);
            }
        }
    } else if args.name.is_some() && reader.stored.iter().any(|incident| is_asked_for(&incident)) {
        return Ok(None);
    }
    match args.input.read_cluster(&client, Need::AllPodsAndNodes, reader).await {
        Err(ListError::Refused(why)) if !reader.stored.is_empty() => {
            warn(&format!("showing only what is stored, which may be out of date, because we {why}"));
            Ok(None)
        }
        outcome => {
            let receipt = outcome?;
            revisions::read(&client, &mut reader.loader.cluster).await;
            Ok(Some(receipt))
        }
    }
}

/// Open ones first, by priority and then by pods; then the latest to be resolved.
fn chosen(args: &Args, mut incidents: Vec<ProvisioningIncident>, now: Timestamp) -> Result<Vec<ProvisioningIncident>> {
    let resolved = |incident: &ProvisioningIncident| Some(incident.status.as_ref()?.resolved_at.as_ref()?.0);
    match &args.name {
        Some(name) if incidents.iter().all(|incident| name_of(incident) != name) => {
            let near = nearest(name, incidents.iter().map(name_of), |name| name);
            let hint = if near.is_empty() { String::new() } else { format!("; try {}", either(near)) };
            bail!("there is no incident \"{name}\"{hint}");
        }
        Some(name) => incidents.retain(|incident| name_of(incident) == name),
        None => incidents.retain(|incident| resolved(incident).is_none_or(|end| now.duration_since(end) <= args.since)),
    }
    incidents.sort_by_key(|incident| {
        let urgency =
            incident.status.as_ref().map(|status| (status.affected.first().map(|own| own.priority), status.pods));
        Reverse((is_open(incident), resolved(incident), urgency))
    });
    Ok(incidents)
}

fn print(args: &Args, incidents: &[ProvisioningIncident], none_open: &str, now: Timestamp) -> Result<()> {
    let with_status = || incidents.iter().filter_map(|incident| Some((incident, incident.status.as_ref()?)));
    let mut page = Page::for_stdout();
    match (args.output, with_status().next()) {
        (Format::Json, _) => return print_list(output::Format::Json, incidents),
        (Format::Yaml, _) => return print_list(output::Format::Yaml, incidents),
        (_, None) => page.paragraph(0, none_open),
        (Format::Markdown, _) => {
            let mut text = String::new();
            for (incident, status) in with_status() {
                text.extend((!text.is_empty()).then_some('\n'));
                postmortem::write(&mut text, name_of(incident), status, now)?;
            }
            return Ok(std::io::stdout().lock().write_all(text.as_bytes())?);
        }
        (Format::Text, Some((incident, status))) if args.name.is_some() => {
            brief::incident(&mut page, incident, status, now);
            page.heading("Timeline");
            let row =
                |moment: &Moment| vec![format!("{} ago", age_of(moment.time.as_ref(), now)), moment.message.clone()];
            page.table(4, &status.timeline.iter().map(row).collect::<Vec<_>>());
        }
        (Format::Text, _) => {
            let heads = ["NAME", "PHASE", "REASON", "PODS", "WORKLOADS", "SINCE", "SUMMARY"].map(str::to_owned).into();
            let rows = with_status().map(|(incident, status)| row(name_of(incident), status, now));
            page.table(0, &[heads].into_iter().chain(rows).collect::<Vec<_>>());
            page.blank();
            if !incidents.iter().any(is_open) {
                page.paragraph(0, none_open);
            }
            page.item(0, "", Style::Dim, "Name one to see who waits, what changed and the first fix.");
        }
    }
    page.print()
}

fn row(name: &str, status: &IncidentStatus, now: Timestamp) -> Vec<String> {
    let (pods, workloads, since) =
        (status.pods.to_string(), status.workloads.to_string(), age_of(status.opened_at.as_ref(), now));
    [name, &status.phase, &status.reason, &pods, &workloads, &since, &status.summary].map(str::to_owned).into()
}
