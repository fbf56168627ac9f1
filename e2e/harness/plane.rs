//! etcd, kube-apiserver and, on request, kube-scheduler and kube-controller-manager.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Process, equal, eventually, free_port, output_of, repository, tool, within};

pub const CONTROLLER_USER: &str = "system:serviceaccount:provdiag:provdiag";
/// Has no rights until a test grants some.
pub const TENANT_USER: &str = "tenant";
const ADMIN_USER: &str = "admin";

pub struct Plane {
    pub scheduler: Option<Process>,
    manager: Option<Process>,
    pub api_server: Option<Process>,
    etcd: Process,
    pub port: u16,
    etcd_url: String,
    server_flag: &'static str,
    /// Part of every token, so that one plane's credentials work on no other.
    secret: u64,
    pub http: reqwest::blocking::Client,
    pub folder: tempfile::TempDir,
}

impl Plane {
    /// With our CRD and RBAC, Karpenter's CRDs and the scheduler.
    pub fn start() -> Self {
        let mut plane = Self::bare();
        plane.install_own_crd();
        plane.install_karpenter_crds();
        plane.start_scheduler();
        plane
    }

    /// With the shipped RBAC, and nothing else.
    pub fn bare() -> Self {
        Self::with_flag("--disable-admission-plugins=ServiceAccount")
    }

    /// As `bare`, with this flag for the API server. Pods then need their ServiceAccount.
    pub fn with_flag(server_flag: &'static str) -> Self {
        let folder = tempfile::Builder::new().prefix("provdiag-").tempdir().unwrap();
        let (etcd_url, peer) =
            (format!("http://127.0.0.1:{}", free_port()), format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new(tool("kubernetes", "etcd"));
        etcd.arg("--data-dir").arg(folder.path().join("etcd")).args([
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
            "--log-level=error",
        ]);
        etcd.args([
            "--listen-client-urls",
            &etcd_url,
            "--advertise-client-urls",
            &etcd_url,
            "--listen-peer-urls",
            &peer,
        ]);
        let etcd = Process::start(&mut etcd, &folder.path().join("etcd.log"));
        let mut plane = Self {
            scheduler: None,
            manager: None,
            api_server: None,
            etcd,
            port: free_port(),
            etcd_url,
            server_flag,
            secret: fastrand::u64(..),
            http: super::http(),
            folder,
        };

        let key = rcgen::KeyPair::generate().unwrap();
        plane.write("account.key", &key.serialize_pem());
        plane.write("account.pub", &key.public_key_pem());
        let users =
            [(ADMIN_USER, "system:masters"), (CONTROLLER_USER, "system:serviceaccounts"), (TENANT_USER, "tenants")];
        plane.write(
            "tokens.csv",
            &users.map(|(user, group)| format!("{},{user},{user},{group}\n", plane.token(user))).concat(),
        );
        plane.start_api_server();
        plane.create(&[super::build::namespace("provdiag"), super::build::namespace("shop")]);
        plane.install_rbac();
        plane
    }

    pub fn start_api_server(&mut self) {
        let mut server = Command::new(tool("kubernetes", "kube-apiserver"));
        // Left to itself, it lets its heap double, which the largest benchmark has no room for.
        server.current_dir(self.folder.path()).env("GOMEMLIMIT", "14GiB").args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            // The benchmark's raw LIST comes close to the usual minute.
            "--request-timeout=5m",
            "--service-account-key-file=account.pub",
            "--service-account-signing-key-file=account.key",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=127.1.0.0/24",
            self.server_flag,
            "--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection",
        ]);
        self.api_server = Some(Process::start(&mut server, &self.path("kube-apiserver.log")));
        within(600, || self.request(Method::GET, "/readyz", None).map(drop));
    }

    pub fn start_component(&self, name: &str, flags: &[&str]) -> Process {
        let mut command = Command::new(tool("kubernetes", name));
        command.arg("--kubeconfig").arg(self.admin_kubeconfig()).args([
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]);
        Process::start(command.args(flags), &self.path(&format!("{name}.log")))
    }

    pub fn start_scheduler(&mut self) {
        self.scheduler = Some(self.start_component("kube-scheduler", &[]));
    }

    /// The controllers that turn workloads into pods. Not the garbage collector, so that provdiag must clean up itself.
    pub fn start_workload_controllers(&mut self) {
        self.start_controllers("deployment,replicaset,statefulset,clusterrole-aggregation");
    }

    /// The controller that asks a provisioner for a claim's volume, and binds the two.
    pub fn start_volume_controllers(&mut self) {
        self.start_controllers("persistentvolume-binder");
    }

    pub fn start_controllers(&mut self, names: &str) {
        // A create that fails after admission stays charged to a quota until the next recount.
        let flags = [&format!("--controllers={names}"), "--resource-quota-sync-period=3s"];
        self.manager = Some(self.start_component("kube-controller-manager", &flags));
    }

    pub fn install_rbac(&self) {
        self.kubectl(&["apply", "-f", repository().join("config/base/rbac.yaml").to_str().unwrap()]);
    }

    pub fn install_own_crd(&self) {
        self.install_crds(&repository().join("crds"));
    }

    pub fn install_karpenter_crds(&self) {
        self.install_crds(
            &std::env::var_os("PROVDIAG_E2E_CRDS")
                .map_or_else(|| repository().join("e2e/harness/karpenter-crds.yaml"), PathBuf::from),
        );
    }

    pub fn install_crds(&self, path: &Path) {
        self.kubectl(&["apply", "--server-side", "-f", path.to_str().unwrap()]);
        let is_served = |crd: &Value| {
            crd["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|condition| condition["type"] == "Established" && condition["status"] == "True")
        };
        eventually(|| {
            equal(self.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").iter().all(is_served), true)
        });
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn token(&self, user: &str) -> String {
        format!("{:x}-{}", self.secret, user.replace(':', "-"))
    }

    /// `server` replaces the API server's address, for going through a proxy.
    pub fn kubeconfig(&self, user: &str, server: Option<&str>) -> PathBuf {
        self.kubeconfig_with(user, &self.token(user), server)
    }

    /// With a token that the API server issues for the ServiceAccount `provdiag`, as a pod would be given.
    pub fn account_kubeconfig(&self, namespace: &str) -> PathBuf {
        self.kubeconfig_with(namespace, &self.account_token(namespace), None)
    }

    pub fn account_token(&self, namespace: &str) -> String {
        self.kubectl(&["create", "token", "provdiag", "-n", namespace]).trim().to_owned()
    }

    fn kubeconfig_with(&self, user: &str, token: &str, server: Option<&str>) -> PathBuf {
        let path = self.path(&format!(
            "kubeconfig-{}-{}",
            user.replace(':', "-"),
            server.unwrap_or_default().rsplit(':').next().unwrap()
        ));
        let server = server.map_or_else(|| format!("https://127.0.0.1:{}", self.port), str::to_owned);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": server, "certificate-authority": self.path("apiserver.crt")}}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        });
        if !path.exists() {
            std::fs::write(&path, config.to_string()).unwrap();
        }
        path
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.kubeconfig(ADMIN_USER, None)
    }

    /// A command that finds this cluster, and kubectl and provdiag on its PATH.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let (tools, ours) = (tool("kubernetes", ""), super::binary().with_file_name(""));
        let path = format!("{}:{}:{}", tools.display(), ours.display(), std::env::var("PATH").unwrap_or_default());
        command
            .env("KUBECONFIG", self.admin_kubeconfig())
            .env("KUBECACHEDIR", self.path("kubectl-cache"))
            .env("PATH", path);
        command
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        output_of(self.command(tool("kubernetes", "kubectl")).args(args))
    }

    pub fn send(&self, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
        self.http.request(method, format!("https://127.0.0.1:{}{path}", self.port)).bearer_auth(self.token(ADMIN_USER))
    }

    /// A PATCH is a merge patch.
    pub fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, String> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request =
            self.send(method, path).header("content-type", kind).body(body.map(Value::to_string).unwrap_or_default());
        let response = request.send().map_err(|error| error.to_string())?;
        let (status, text) = (response.status(), response.text().map_err(|error| error.to_string())?);
        if status.is_success() {
            Ok(serde_json::from_str(&text).unwrap_or_default())
        } else {
            Err(format!("{path}: {status}: {text}"))
        }
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.request(Method::GET, path, None).unwrap()["items"].take()).unwrap()
    }

    pub fn collection_of(object: &Value) -> String {
        let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap().to_lowercase());
        let root = if version.contains('/') { "apis" } else { "api" };
        let scope = object["metadata"]["namespace"]
            .as_str()
            .map(|namespace| format!("/namespaces/{namespace}"))
            .unwrap_or_default();
        let plural = match kind.strip_suffix("policy") {
            Some(stem) => format!("{stem}policies"),
            None => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
        };
        format!("/{root}/{version}{scope}/{plural}")
    }

    pub fn path_of(object: &Value) -> String {
        format!("{}/{}", Self::collection_of(object), object["metadata"]["name"].as_str().unwrap())
    }

    /// Creates each object, then sets its status if it has one. Returns the last as the API server has it.
    #[track_caller]
    pub fn create(&self, objects: &[Value]) -> Value {
        let mut created = Value::Null;
        for object in objects {
            created = self.request(Method::POST, &Self::collection_of(object), Some(object)).unwrap();
            if object.get("status").is_some() && object["kind"] != "Node" {
                self.patch(&format!("{}/status", Self::path_of(object)), json!({"status": object["status"]}));
            }
        }
        created
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) {
        self.request(Method::PATCH, path, Some(&patch)).unwrap();
    }

    /// At once, as there is no kubelet to confirm that a pod has stopped.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.request(Method::DELETE, &format!("{}?gracePeriodSeconds=0", Self::path_of(object)), None).unwrap();
    }

    /// Every diagnosis, by `namespace/name`.
    pub fn diagnoses(&self) -> BTreeMap<String, Value> {
        let key = |diagnosis: &Value| {
            format!(
                "{}/{}",
                diagnosis["metadata"]["namespace"].as_str().unwrap(),
                diagnosis["metadata"]["name"].as_str().unwrap()
            )
        };
        self.list("/apis/provdiag.dev/v1alpha1/provisioningdiagnoses")
            .into_iter()
            .map(|diagnosis| (key(&diagnosis), diagnosis))
            .collect()
    }

    /// By name.
    pub fn incidents(&self) -> Vec<Value> {
        self.list("/apis/provdiag.dev/v1alpha1/provisioningincidents")
    }

    pub fn diagnosis(&self, pod: &str) -> Option<Value> {
        self.request(
            Method::GET,
            &format!("/apis/provdiag.dev/v1alpha1/namespaces/shop/provisioningdiagnoses/{pod}"),
            None,
        )
        .ok()
    }

    /// Waits for a pod in `shop` to have this reason, and returns its status.
    #[track_caller]
    pub fn await_reason(&self, pod: &str, reason: &str) -> Value {
        eventually(|| {
            let status = self.diagnosis(pod).unwrap_or_default()["status"].take();
            if status["reason"] == reason {
                Ok(status)
            } else {
                Err(format!("{pod} has {} ({}), not {reason}", status["reason"], status["summary"]))
            }
        })
    }

    #[track_caller]
    pub fn await_no_diagnosis(&self) {
        eventually(|| {
            equal(
                self.diagnoses()
                    .values()
                    .map(|diagnosis| diagnosis["status"]["summary"].to_string())
                    .collect::<Vec<_>>(),
                [""; 0],
            )
        });
    }
}
