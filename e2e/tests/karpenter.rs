//! The controller beside real Karpenter and its Azure provider, through each way that a launch can go.

mod capacity;
mod first_fix;
mod incidents;
mod known_faults;

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{Controller, Plane, Process, binary, equal, output_of, repository, within};
use crate::offline::{run, shared_data};

const TIMING: [&str; 4] = ["--register-within=8s", "--initialize-within=5s", "--pending-after=1s", "--silent-after=2m"];
/// Karpenter plans again every ten seconds, so this covers two more rounds.
const STEADY: Duration = Duration::from_secs(24);
const SIZE: &str = "Standard_D4s_v5";

static RIG: LazyLock<PathBuf> =
    LazyLock::new(|| output_of(&mut Command::new(repository().join("e2e/oracles/karpenter/build"))).trim().into());

struct Scenario {
    reason: &'static str,
    /// What the summary must name.
    names: &'static str,
    fault: Value,
    machines: bool,
    pool: Value,
    pod: Value,
    /// A merge patch for the pool, where lifting the fault is not enough.
    repair: Option<Value>,
}

fn failing(
    reason: &'static str,
    names: &'static str,
    at: &str,
    (status, code, message): (u16, &str, &str),
) -> Scenario {
    let fault = json!({"at": at, "status": status, "code": code, "message": message});
    Scenario {
        reason,
        names,
        fault,
        machines: at.starts_with("machine"),
        pool: node_pool("default", &[sizes(&[SIZE])]),
        pod: pod("web", "1"),
        repair: None,
    }
}

fn withheld(reason: &'static str, names: &'static str, at: &str) -> Scenario {
    failing(reason, names, at, (0, "", ""))
}

impl Scenario {
    fn requiring(self, requirements: &[Value]) -> Self {
        Self { pool: node_pool("default", requirements), ..self }
    }

    fn with_pool(self, spec: Value, repair: Option<Value>) -> Self {
        Self { pool: self.pool.with_spec(spec), repair, ..self }
    }
}

const FAMILY_QUOTA: (u16, &str, &str) = (
    409,
    "OperationNotAllowed",
    "Operation could not be completed as it results in exceeding approved standardDSv5Family Cores quota. Location: southcentralus, Current Limit: 10, Current Usage: 8, Additional Required: 4, (Minimum) New Limit Required: 12.",
);
const SPOT_QUOTA: (u16, &str, &str) = (
    409,
    "OperationNotAllowed",
    "Operation could not be completed as it results in exceeding approved LowPriorityCores quota. Current Limit: 3, Current Usage: 0, Additional Required: 4.",
);
const REGIONAL_QUOTA: (u16, &str, &str) = (
    409,
    "OperationNotAllowed",
    "Operation could not be completed as it results in exceeding approved Total Regional Cores quota. Current Limit: 10, Current Usage: 8, Additional Required: 4.",
);
const ZONAL: (u16, &str, &str) = (
    409,
    "ZonalAllocationFailed",
    "Allocation failed. We do not have sufficient capacity for the requested VM size in this zone.",
);
const REGIONAL: (u16, &str, &str) = (
    409,
    "AllocationFailed",
    "Allocation failed. We do not have sufficient capacity for the requested VM size in this region.",
);
const SKU: (u16, &str, &str) =
    (409, "SkuNotAvailable", "The requested VM size is currently not available in location 'southcentralus'.");
const SUBNET: (u16, &str, &str) = (
    400,
    "SubnetIsFull",
    "Subnet snet-nodes with address prefix 10.42.8.0/28 does not have enough capacity for 1 IP addresses.",
);
const LINKED: (u16, &str, &str) = (
    403,
    "LinkedAuthorizationFailed",
    "The client 'aaaaaaaa-6666-7777-8888-999999999999' has permission to perform action 'Microsoft.Network/networkInterfaces/write' on scope 'x'; however, it does not have permission to perform action(s) 'Microsoft.Network/virtualNetworks/subnets/join/action' on the linked scope(s) '/subnets/snet-nodes' (respectively).",
);
const POLICY: (u16, &str, &str) = (
    403,
    "RequestDisallowedByPolicy",
    "Resource 'aks-node' was disallowed by policy. Reasons: 'Only approved sizes.'.",
);
const UNREADABLE: (u16, &str, &str) = (
    403,
    "AuthorizationFailed",
    "The client 'x' does not have authorization to perform action 'Microsoft.Network/virtualNetworks/subnets/read' over scope 'y'.",
);

fn in_zone_two() -> [Value; 2] {
    [sizes(&[SIZE]), one_of(ZONE, &["southcentralus-2"])]
}

macro_rules! scenarios {
    ($($name:ident: $scenario:expr,)*) => {
        mod live {
            use super::*;
            $(#[test] #[ignore = "needs Go and PROVDIAG_DATA"] fn $name() { play(stringify!($name), $scenario) })*
        }

        #[test]
        fn what_real_karpenter_left_behind_gets_the_same_answers() {
            $(replay(stringify!($name), &$scenario);)*
        }
    };
}

scenarios! {
    family_quota_sync: failing("QuotaExceeded", SIZE, "vm-request", FAMILY_QUOTA),
    family_quota_async: failing("QuotaExceeded", SIZE, "vm-operation", FAMILY_QUOTA),
    family_quota_in_every_family: failing("QuotaExceeded", "quota", "vm-operation", FAMILY_QUOTA).requiring(&[family("D")]),
    family_quota_machine_status: failing("QuotaExceeded", SIZE, "machine-status", FAMILY_QUOTA),
    family_quota_machine_request: failing("QuotaExceeded", "2 of 10", "machine-request", FAMILY_QUOTA),
    family_quota_filtered_silently: failing("OfferingsUnavailable", "quota", "usage", (0, "standardDSv5Family", "")),
    spot_quota: failing("QuotaExceeded", "spot", "vm-request", SPOT_QUOTA).requiring(&[family("D"), one_of("karpenter.sh/capacity-type", &["spot"])]),
    regional_quota_sync: failing("QuotaExceeded", "regional", "vm-request", REGIONAL_QUOTA),
    regional_quota_async: failing("QuotaExceeded", "regional", "vm-operation", REGIONAL_QUOTA),
    zonal_allocation_async: failing("CapacityUnavailable", "southcentralus-2", "vm-operation", ZONAL).requiring(&in_zone_two()),
    zonal_allocation_machine: failing("CapacityUnavailable", "southcentralus-2", "machine-status", ZONAL).requiring(&in_zone_two()),
    regional_allocation_sync: failing("CapacityUnavailable", SIZE, "vm-request", REGIONAL),
    regional_allocation_async: failing("CapacityUnavailable", SIZE, "vm-operation", REGIONAL),
    regional_allocation_machine_async: failing("CapacityUnavailable", SIZE, "machine-operation", REGIONAL),
    sku_not_available: failing("SkuNotAvailable", SIZE, "vm-operation", SKU),
    size_not_supported_machine: failing("SkuNotAvailable", SIZE, "machine-request", (400, "VMSizeNotSupported", "Virtual Machine size is not supported for subscription")),
    full_subnet: failing("SubnetFull", "snet-nodes", "interface-request", SUBNET),
    full_subnet_machine: failing("SubnetFull", "snet-nodes", "machine-status", SUBNET),
    linked_authorization: failing("AuthorizationFailed", "subnets/join/action", "interface-request", LINKED),
    policy_denial: failing("PolicyDenied", "Only approved sizes", "vm-request", POLICY),
    class_missing: withheld("NodeClassNotFound", "gone", "")
        .with_pool(json!({"template": {"spec": {"nodeClassRef": class_ref("gone")}}}), Some(json!({"template": {"spec": {"nodeClassRef": class_ref("default")}}}))),
    class_subnet_missing: failing("NodeClassNotReady", "subnet", "subnet-read", (404, "ResourceNotFound", "not found")),
    class_subnet_unreadable: failing("AuthorizationFailed", "subnets/read", "subnet-read", UNREADABLE),
    limits: withheld("NodePoolLimitReached", "cpu", "").with_pool(json!({"limits": {"cpu": "2"}}), Some(json!({"limits": {"cpu": "20"}}))),
    never_registers: withheld("NodeNotRegistered", "not joined", "never-joins"),
    keeps_startup_taint: withheld("NodeNotInitialized", "agent-not-ready", "keeps-taint")
        .with_pool(json!({"template": {"spec": {"startupTaints": [taint("node.cilium.io/agent-not-ready", "true")]}}}), None),
    gpu_never_appears: Scenario { pod: pod("web", "1").with_spec(json!({"containers": containers(json!({"nvidia.com/gpu": "1"}))})), ..withheld("NodeNotInitialized", "nvidia.com/gpu", "no-gpu") }
        .requiring(&[sizes(&["Standard_NC4as_T4_v3"])]),
    healthy_launch: withheld("NodeOnItsWay", SIZE, ""),
}

struct Rig {
    process: Process,
}

impl Rig {
    fn start(plane: &Plane, machines: bool) -> Self {
        let mut command = plane.command(&*RIG);
        command.args(["serve", &format!("--machines={machines}"), "--sizes"]).arg(shared_data("vm-sizes/sizes.csv"));
        Self {
            process: Process::start_with(
                command.stdin(Stdio::piped()).stdout(Stdio::piped()),
                &plane.path("karpenter.log"),
            ),
        }
    }

    fn inject(&mut self, fault: &Value) {
        let (child, mut answer) = (&mut self.process.child, String::new());
        writeln!(child.stdin.as_mut().unwrap(), "{fault}").unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        assert_eq!(answer, "ok\n");
    }
}

fn plane_with_real_crds() -> Plane {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_crds(&shared_data("crds"));
    plane
}

/// In the only region that the provider's fake has.
fn system_node_in_region() -> Value {
    let in_region = json!({"metadata": {"labels": {"topology.kubernetes.io/region": "southcentralus", ZONE: "southcentralus-1", "topology.disk.csi.azure.com/zone": null}}});
    system_node().with(in_region)
}

/// Karpenter finds the stand-in's nodes drifted, and would move pods in the middle of a count.
fn undisturbed(pool: Value) -> Value {
    pool.with_spec(json!({"disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}}))
}

fn fixture(name: &str) -> PathBuf {
    repository().join(format!("e2e/fixtures/karpenter/{name}.json"))
}

/// What each pod must get. A full subnet also stalls a pod of another pool.
fn expectations(name: &str, scenario: &Scenario) -> Vec<(&'static str, &'static str, &'static str)> {
    let bystander = (name == "full_subnet").then_some(("other", "ProvisioningStalled", "SubnetFull"));
    [("web", scenario.reason, scenario.names)].into_iter().chain(bystander).collect()
}

fn play(name: &str, scenario: Scenario) {
    let mut plane = plane_with_real_crds();
    plane.start_scheduler();
    let mut rig = Rig::start(&plane, scenario.machines);
    rig.inject(&scenario.fault);
    let controller = Controller::start(&plane, &TIMING);
    let class = node_class("default").with(json!({"status": null}));
    plane.create(&[system_node_in_region(), class.clone(), scenario.pool.clone()]);
    within(120, || {
        equal(
            plane.request(reqwest::Method::GET, &Plane::path_of(&class), None)?["status"]["conditions"]
                .to_string()
                .contains("ImagesReady"),
            true,
        )
    });
    plane.create(std::slice::from_ref(&scenario.pod));

    let expected = expectations(name, &scenario);
    for (pod_name, reason, names) in &expected {
        if *pod_name == "other" {
            plane.create(&[
                node_pool("spare", &[family("E")]),
                pod("other", "1").with_spec(json!({"nodeSelector": {"karpenter.sh/nodepool": "spare"}})),
            ]);
        }
        plane.await_reason(pod_name, reason);
        // The stored summary may be minutes behind in its details, so the words are checked on a fresh one.
        let snapshot = within(60, || {
            let snapshot = output_of(plane.command(binary()).arg("snapshot"));
            check(snapshot.as_bytes(), pod_name, reason, names).map(|()| snapshot)
        });
        if std::env::var_os("PROVDIAG_RECORD").is_some() {
            std::fs::write(fixture(name), snapshot).unwrap();
        }
    }
    let began = Instant::now();
    while began.elapsed() < STEADY && scenario.reason != "NodeOnItsWay" {
        std::thread::sleep(Duration::from_millis(200));
        for (pod_name, reason, _) in &expected {
            let status = plane.diagnosis(pod_name).unwrap_or_default()["status"].take();
            assert_eq!(status["reason"], *reason, "it flapped to: {}", status["summary"]);
        }
    }
    // The history shows what polling could miss: once the cause is told, nothing else is.
    let history: Vec<Value> = controller
        .process
        .log()
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|record| record["pod"] == "web")
        .collect();
    let told: Vec<&str> = history.iter().map(|record| record["status"]["reason"].as_str().unwrap()).collect();
    assert!(
        told.iter().skip_while(|reason| **reason != scenario.reason).all(|reason| *reason == scenario.reason),
        "{told:?}"
    );

    rig.inject(&json!({}));
    if let Some(repair) = scenario.repair {
        plane.patch(&Plane::path_of(&scenario.pool), json!({"spec": repair}));
    }
    // The provider looks at a class's subnet again when the class changes.
    plane.patch(&Plane::path_of(&class), json!({"metadata": {"annotations": {"looked-at": "again"}}}));
    within(180, || equal(plane.list("/api/v1/pods?fieldSelector=spec.nodeName=").len(), 0));
    plane.await_no_diagnosis();
}

fn check(snapshot: &[u8], pod: &str, reason: &str, names: &str) -> Result<(), String> {
    let status = run(&[&["explain", pod, "-f", "-", "-o", "json"][..], &TIMING].concat(), snapshot).json()["items"][0]
        ["status"]
        .take();
    let is_right =
        status["reason"] == reason && status["summary"].as_str().is_some_and(|summary| summary.contains(names));
    assert!(!status.to_string().contains("12345678-1234") && !status.to_string().contains("aaaaaaaa-6666"), "{status}");
    if is_right {
        Ok(())
    } else {
        Err(format!("{pod}: {} ({}), not {reason} naming {names}", status["reason"], status["summary"]))
    }
}

fn replay(name: &str, scenario: &Scenario) {
    for (pod, reason, names) in expectations(name, scenario) {
        assert_eq!(check(&std::fs::read(fixture(name)).unwrap(), pod, reason, names), Ok(()), "{name}");
    }
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn every_verified_fix_is_accepted_and_makes_karpenter_provision() {
    let plane = plane_with_real_crds();
    plane.create(&[namespace("apps")]);
    let setting = |name: &str, default: &str| std::env::var(name).unwrap_or_else(|_| default.to_owned());
    let mut rig = plane.command(&*RIG);
    rig.args(["fixes", "--pods", &setting("PROVDIAG_PODS", "200"), "--seed", &setting("PROVDIAG_SEED", "1")]);
    let report = output_of(rig.arg("--provdiag").arg(binary()).arg("--sizes").arg(shared_data("vm-sizes/sizes.csv")));
    println!("{report}");
    assert!(report.ends_with("fixes worked\n"));
}
