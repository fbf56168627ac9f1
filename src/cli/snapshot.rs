//! `provdiag snapshot`: the slim objects as one JSON List, one to a line, after a header.

use std::io::{BufWriter, Write};

use anyhow::Result;
use serde_json::json;

use super::input::Input;
use super::masking::Masks;
use super::output::{Format, warn};
use crate::objects::{AUTOSCALER_STATUS, Kind, MEMORY_CONFIG_MAP, Object};
use crate::sources::once::Need;
use crate::sources::{Found, Loader, SNAPSHOT_KIND, SNAPSHOT_VERSION, Sink, SnapshotHeader, revisions};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Typed<'a, T> {
    api_version: &'a str,
    kind: &'a str,
    #[serde(flatten)]
    object: &'a T,
}

struct Recorder {
    loader: Loader,
    /// Each object with its kind, as JSON. The header has to come first, and is known last.
    lines: Vec<(Kind, String)>,
    masks: Masks,
}

fn to_line(object: impl serde::Serialize, masks: &mut Masks) -> String {
    let mut value = json!(object);
    masks.apply(&mut value);
    value.to_string()
}

impl Sink for Recorder {
    fn take(&mut self, found: Found) -> Result<(), String> {
        if let Found::Object(object) = &found {
            let is_evidence = match object {
                Object::Event(event) => {
                    event.is_provisioners_word_on_pod()
                        || event.is_about_provisioning()
                        || event.is_shared_evidence()
                        || event.refused_workload().is_some()
                }
                Object::ConfigMap(config_map) => {
                    [AUTOSCALER_STATUS, MEMORY_CONFIG_MAP].contains(&config_map.metadata.name.as_str())
                }
                _ => true,
            };
            let kind = object.kind();
            self.lines.extend(is_evidence.then(|| {
                (kind, to_line(Typed { api_version: kind.api_version(), kind: kind.name(), object }, &mut self.masks))
            }));
        }
        self.loader.take(found)
    }
}

pub async fn run(Args { input }: Args) -> Result<()> {
    let loader = Loader::new(input.now, !input.files.is_empty());
    let mut recorder = Recorder { loader, lines: Vec::new(), masks: Masks::default() };
    if input.files.is_empty() {
        let client = input.connection.client().await?;
        input.read_cluster(&client, Need::AllPodsAndNodes, &mut recorder).await?;
        revisions::read(&client, &mut recorder.loader.cluster).await;
    } else {
        input.read_files(&mut recorder, Format::Json)?;
    }
    input.read_azure(&mut recorder.loader.cluster).await?;
    let (cluster, time) = recorder.loader.finish();
    if !cluster.sight.contains_key(&Kind::Pod) {
        warn("the files hold no pods, so explain will have nothing to answer for");
    }
    let header = SnapshotHeader {
        version: SNAPSHOT_VERSION,
        time,
        from_files: cluster.from_files,
        sight: cluster.sight,
        azure: cluster.azure,
        revisions: cluster.revisions.into_values().flatten().collect(),
    };
    let header = Typed { api_version: "provdiag.dev/v1alpha1", kind: SNAPSHOT_KIND, object: &header };
    let header = to_line(header, &mut recorder.masks);
    recorder.lines.sort_by_key(|(kind, _)| *kind);

    let mut out = BufWriter::new(std::io::stdout().lock());
    write!(out, "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{header}")?;
    recorder.lines.iter().try_for_each(|(_, line)| write!(out, ",\n{line}"))?;
    writeln!(out, "\n]}}")?;
    Ok(out.flush()?)
}
