//! The options and steps that `explain`, `check` and `snapshot` share for reading a cluster.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::output::{Format, warn};
use super::progress::Progress;
use super::receipt::{tell_of_files, warn_of_problems};
use crate::cloud::Outage;
use crate::cloud::azure::{AzureData, Call};
use crate::cluster::Cluster;
use crate::sources::arm::{Arm, AzureArgs, Coordinates};
use crate::sources::connection::Connection;
use crate::sources::once::{self, ListError, Need};
use crate::sources::{Receipt, Sink, files};

#[derive(Clone, clap::Args)]
pub struct Input {
    /// Read saved kubectl and az output from a file, a folder or `-`; may be repeated
    #[arg(short, long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Answer as of this time, such as 2026-03-02T10:30:00Z
    #[arg(long, value_name = "TIME")]
    pub now: Option<Timestamp>,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub azure: AzureArgs,
}

pub fn read_paths(paths: &[PathBuf], sink: &mut dyn Sink, is_for_a_person: bool) -> Result<Receipt> {
    let receipt = files::read(paths, &mut Progress::around(sink))?;
    tell_of_files(&receipt, is_for_a_person && !paths.is_empty());
    Ok(receipt)
}

impl Input {
    pub fn read_files(&self, sink: &mut dyn Sink, format: Format) -> Result<Receipt> {
        read_paths(&self.files, sink, format == Format::Text)
    }

    pub async fn read_cluster(
        &self,
        client: &kube::Client,
        need: Need<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Receipt, ListError> {
        let outcome =
            once::read(client, &self.connection.controller_namespace, need, &mut Progress::around(sink)).await;
        outcome.inspect(warn_of_problems)
    }

    /// Adds Azure's data from files and from ARM. A call that fails is reported, and the rest go on.
    pub async fn read_azure(&self, cluster: &mut Cluster) -> Result<()> {
        if let Some(path) = &self.azure.azure_data {
            let mut data = AzureData::default();
            let mut receipt = files::read(std::slice::from_ref(path), &mut data)?;
            if receipt.azure_records == 0 {
                receipt.cautions.push(format!("{}: it holds none of Azure's records", path.display()));
            }
            tell_of_files(&receipt, false);
            cluster.azure.overlay(&data);
        }
        let Some(arm) = Arm::new(&self.azure)? else { return Ok(()) };
        // The first two calls tell the region and the networks that the others ask about.
        for calls in [&Call::ALL[..2], &Call::ALL[2..]] {
            let coordinates = Coordinates::of(cluster);
            let answers = futures::future::join_all(calls.iter().map(|call| arm.call(*call, &coordinates))).await;
            for (call, answer) in calls.iter().zip(answers) {
                match answer {
                    Ok(data) => {
                        if let Some(outage) = data.outages.get(call) {
                            warn(&format!("part of the {} call failed: {}", <&str>::from(call), &*outage.error));
                        }
                        cluster.azure.overlay(&data);
                    }
                    Err(failed) => {
                        warn(&format!("the {} call failed: {}", <&str>::from(call), failed.message));
                        cluster
                            .azure
                            .outages
                            .insert(*call, Outage { error: failed.message.as_str().into(), last_answer: None });
                    }
                }
            }
        }
        Ok(())
    }
}

impl From<ListError> for anyhow::Error {
    fn from((ListError::Refused(sentence) | ListError::Failed(sentence)): ListError) -> Self {
        Self::msg(sentence)
    }
}
