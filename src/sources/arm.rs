//! Five read-only calls to Azure Resource Manager.

use std::collections::BTreeSet;
use std::io::{BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use azure_core::credentials::TokenCredential;
use azure_core::http::{ClientOptions, Transport};
use azure_identity::{
    AzureCliCredential, ClientAssertionCredentialOptions, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use jiff::SignedDuration;
use parking_lot::Mutex;
use reqwest::{Response, StatusCode, Url};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::documents::{self, Piece};
use crate::cloud::Outage;
use crate::cloud::azure::{AzureData, Call, Record};
use crate::cluster::Cluster;
use crate::name::Name;
use crate::text::{mask_ids, one_line, pattern};

const MOST_PAGES: usize = 100;
const MOST_PAGE_BYTES: u64 = 256 << 20;
const MOST_NETWORKS: usize = 10;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Azure")]
pub struct AzureArgs {
    /// A file or folder of saved `az ... -o json` output: usages, SKUs, the cluster, its pools, subnet usage
    #[arg(long, env = "PROVDIAG_AZURE_DATA", value_name = "PATH")]
    pub azure_data: Option<PathBuf>,
    /// Read the same from Azure, for the cluster with this resource id
    #[arg(long, env = "PROVDIAG_AZURE_CLUSTER_ID", value_name = "ID")]
    pub azure_cluster_id: Option<String>,
    /// Azure Resource Manager's address, for sovereign clouds
    #[arg(long, env = "PROVDIAG_AZURE_ENDPOINT", default_value = "https://management.azure.com", value_name = "URL")]
    pub azure_endpoint: Url,
    /// How long one call to Azure may take; the SKU list gets four times as long
    #[arg(long, env = "PROVDIAG_AZURE_TIMEOUT", default_value = "30s", value_name = "DURATION")]
    pub azure_timeout: SignedDuration,
}

/// What the calls need to know from the cluster model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coordinates {
    pub region: Option<Name>,
    pub networks: BTreeSet<String>,
}

impl Coordinates {
    pub fn of(cluster: &Cluster) -> Self {
        let of_pools = cluster.azure.pools.values().flat_map(|pool| [&pool.subnet, &pool.pod_subnet]);
        let of_classes = cluster.node_classes.values().map(|class| &class.spec.subnet);
        let subnets =
            of_pools.chain(of_classes).chain(cluster.azure.cluster.iter().map(|managed| &managed.node_subnet));
        let network = pattern!(
            r"(?i)^(/subscriptions/[\w-]+/resourceGroups/[\w().\x{A0}-\x{10FFFF}-]+/providers/Microsoft\.Network/virtualNetworks/[\w.-]+)/subnets/"
        );
        let networks: BTreeSet<String> =
            subnets.filter_map(|subnet| Some(network.captures(subnet)?[1].to_ascii_lowercase())).collect();
        Self {
            region: cluster.region().filter(|region| region.bytes().all(|byte| byte.is_ascii_alphanumeric())),
            networks: networks.into_iter().take(MOST_NETWORKS).collect(),
        }
    }
}

pub struct Failed {
    /// Without ids, and never with a token.
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl From<anyhow::Error> for Failed {
    fn from(error: anyhow::Error) -> Self {
        Self { message: one_line(&mask_ids(&format!("{error:#}")), 300), retry_after: None }
    }
}

pub struct Arm {
    http: reqwest::Client,
    endpoint: Url,
    cluster_id: String,
    subscription: String,
    timeout: Duration,
    credential: Mutex<Arc<dyn TokenCredential>>,
}

impl AzureArgs {
    pub fn is_given(&self) -> bool {
        self.azure_data.is_some() || self.azure_cluster_id.is_some()
    }
}

impl Arm {
    pub fn new(args: &AzureArgs) -> Result<Option<Self>> {
        let Some(id) = &args.azure_cluster_id else { return Ok(None) };
        let form = pattern!(
            r"(?i)^(/subscriptions/[\w-]+)/resourceGroups/[\w().\x{A0}-\x{10FFFF}-]+/providers/Microsoft\.ContainerService/managedClusters/[\w-]+$"
        );
        let parts = form.captures(id.trim()).context("--azure-cluster-id is not a cluster's resource id; get it with: az aks show -g GROUP -n NAME --query id -o tsv")?;
        let endpoint = args.azure_endpoint.clone();
        ensure!(endpoint.scheme() == "https", "--azure-endpoint must be an https address");
        let timeout = args.azure_timeout.unsigned_abs();
        // A redirect could carry the token or the federated assertion elsewhere.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(timeout).build()?;
        let credential = Mutex::new(sign_in(&http)?);
        Ok(Some(Self {
            http,
            endpoint,
            cluster_id: parts[0].to_owned(),
            subscription: parts[1].to_owned(),
            timeout,
            credential,
        }))
    }

    /// An answer that lacks a part says so in its `outages`.
    pub async fn call(&self, call: Call, at: &Coordinates) -> Result<AzureData, Failed> {
        let (cluster, compute) = (&self.cluster_id, format!("{}/providers/Microsoft.Compute", self.subscription));
        let region = || at.region.as_ref().context("the region is not known");
        let path = match call {
            // Older versions lack the node subnet of AKS Automatic.
            Call::Cluster => format!("{cluster}?api-version=2026-06-01"),
            Call::AgentPools => format!("{cluster}/agentPools?api-version=2025-05-01"),
            Call::Usages => format!("{compute}/locations/{}/usages?api-version=2024-11-01", region()?),
            Call::Skus => format!("{compute}/skus?api-version=2021-07-01&$filter=location eq '{}'", region()?),
            Call::Subnets => return self.read_networks(&at.networks).await,
        };
        self.read(call, &path).await
    }

    /// A network may lie in a subscription that is closed to us, so each fails on its own.
    async fn read_networks(&self, networks: &BTreeSet<String>) -> Result<AzureData, Failed> {
        let (mut data, mut failures) = (AzureData::default(), Vec::new());
        for network in networks {
            match self.read(Call::Subnets, &format!("{network}/usages?api-version=2024-05-01")).await {
                Ok(read) => data.subnets.extend(read.subnets),
                // Being throttled holds for them all.
                Err(failed) if failed.retry_after.is_some() => return Err(failed),
                Err(failed) => {
                    let name = network.rsplit('/').next().unwrap_or_default();
                    failures.push(format!("network {name}: {}", failed.message));
                }
            }
        }
        if !failures.is_empty() {
            let error = failures.join("; ");
            if failures.len() == networks.len() {
                return Err(anyhow!(error).into());
            }
            data.outages.insert(Call::Subnets, Outage { error: error.as_str().into(), last_answer: None });
        }
        Ok(data)
    }

    async fn read(&self, call: Call, path: &str) -> Result<AzureData, Failed> {
        let mut answer =
            Answer { next: Some(self.endpoint.join(path).map_err(anyhow::Error::from)?), ..Answer::default() };
        for page in 1.. {
            let Some(url) = answer.next else { break };
            if url.origin() != self.endpoint.origin() || page > MOST_PAGES {
                return Err(anyhow!("its nextLink leads to another origin, or past {MOST_PAGES} pages").into());
            }
            let response = self.get(url, self.timeout * if call == Call::Skus { 4 } else { 1 }).await?;
            answer = read_page(response, answer.data).await?;
        }
        // AKS Automatic lists no agent pools. But no subscription lacks sizes or quotas, so believing any other empty
        // answer would falsify diagnoses.
        let may_be_empty = call == Call::AgentPools && answer.is_list;
        if answer.data == AzureData::default() && !may_be_empty {
            return Err(anyhow!("its answer was empty").into());
        }
        answer.data.skus.shrink_to_fit();
        Ok(answer.data)
    }

    async fn get(&self, url: Url, timeout: Duration) -> Result<Response, Failed> {
        let mut response = self.send(url.clone(), timeout).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            // A new credential has no cached token.
            *self.credential.lock() = sign_in(&self.http)?;
            response = self.send(url, timeout).await?;
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        let body = response.chunk().await.ok().flatten().unwrap_or_default();
        // The code alone: an error's message may echo the request's credentials.
        let code = pattern!(r#""code"\s*:\s*"(\w{1,60})""#)
            .captures(&String::from_utf8_lossy(&body))
            .map(|found| format!(" {}", &found[1]));
        Err(Failed {
            message: format!("HTTP {}{}", status.as_u16(), code.unwrap_or_default()),
            retry_after: retry_after.map(|seconds: u64| Duration::from_secs(seconds.min(3600))),
        })
    }

    async fn send(&self, url: Url, timeout: Duration) -> Result<Response> {
        let credential = self.credential.lock().clone();
        let scope = format!("{}/.default", self.endpoint.origin().ascii_serialization());
        let token = tokio::time::timeout(self.timeout, credential.get_token(&[&scope], None))
            .await
            .context("signing in timed out")?;
        let token = token.map_err(|error| anyhow!("cannot sign in: {error}"))?;
        Ok(self
            .http
            .get(url)
            .bearer_auth(token.token.secret())
            .timeout(timeout)
            .send()
            .await
            .map_err(reqwest::Error::without_url)?)
    }
}

/// Workload Identity where its webhook has set the pod up, else the Azure CLI's login. Never the metadata service.
fn sign_in(http: &reqwest::Client) -> Result<Arc<dyn TokenCredential>> {
    if std::env::var_os("AZURE_FEDERATED_TOKEN_FILE").is_none() {
        return Ok(AzureCliCredential::new(None)?);
    }
    let client_options =
        ClientOptions { transport: Some(Transport::new(Arc::new(http.clone()))), ..ClientOptions::default() };
    let credential_options = ClientAssertionCredentialOptions { client_options };
    let options = WorkloadIdentityCredentialOptions { credential_options, ..Default::default() };
    Ok(WorkloadIdentityCredential::new(Some(options)).context("Workload Identity is not set up")?)
}

/// The pages of one call so far.
#[derive(Default)]
struct Answer {
    data: AzureData,
    is_list: bool,
    next: Option<Url>,
}

/// Parses while it downloads, because a SKU list is tens of megabytes of which we keep little.
async fn read_page(response: Response, mut data: AzureData) -> Result<Answer> {
    let chunks = futures::stream::try_unfold(response, async |mut response| {
        let chunk = response.chunk().await.map_err(|error| std::io::Error::other(error.without_url()))?;
        Ok::<_, std::io::Error>(chunk.map(|chunk| (chunk, response)))
    });
    let body = SyncIoBridge::new(StreamReader::new(Box::pin(chunks))).take(MOST_PAGE_BYTES);
    let parse = move || {
        let (mut is_list, mut next_link) = (false, None);
        let read = documents::read_json(BufReader::new(body), &documents::Line::new(0), &mut |piece| match piece {
            Piece::Item { value, .. } | Piece::Whole { value, .. } => {
                Record::recognise(&value).into_iter().flatten().for_each(|record| data.add(record))
            }
            Piece::ListEnd(fields) => {
                is_list = true;
                next_link = fields["nextLink"].as_str().filter(|link| !link.is_empty()).map(Url::parse)
            }
        });
        if let Err(error) = read {
            bail!("its answer is not the JSON expected: {error}");
        }
        Ok(Answer { data, is_list, next: next_link.transpose().context("its nextLink is not an address")? })
    };
    tokio::task::spawn_blocking(parse).await?
}
