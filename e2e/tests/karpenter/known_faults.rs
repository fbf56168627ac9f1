//! Karpenter's half of the closed loop: random NodePools, and the faults that can be made in them.

use std::time::Duration;

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use super::*;
use crate::closed_loop::{self, Fault, POD, Provisioner, pick};
use crate::harness::eventually;

/// A fault's name, its right reason, and how to make it.
type Kind = (&'static str, &'static str, fn(&mut Plan));
/// Azure's status, code and message.
type Refusal = (u16, &'static str, &'static str);

const KINDS: &[Kind] = &[
    ("none", "NodeOnItsWay", |plan| plan.withhold("never-joins", "Launched", &[])),
    ("untolerated-taint", "TaintNotTolerated", |plan| plan.template()["taints"] = json!([taint("reserved", "true")])),
    ("undefined-label", "LabelNotDefined", |plan| plan.select("disk", "fast")),
    ("conflicting-label", "RequirementsConflict", |plan| plan.select("kubernetes.io/arch", "arm64")),
    ("too-large", "PodTooLarge", Plan::outgrow_every_size),
    ("gpu-not-offered", "ResourceNotOffered", |plan| plan.request(GPU, "1")),
    ("overlay-without-its-gate", "ResourceNotOffered", Plan::rely_on_an_overlay),
    ("host-port-of-a-daemon-set", "HostPortConflict", Plan::share_host_port),
    ("disk-in-excluded-zone", "VolumeZoneConflict", Plan::mount_disk_in_zone_three),
    ("affinity-to-no-pod", "PodAffinityUnsatisfiable", Plan::seek_an_absent_pod),
    ("spread-by-undefined-label", "TopologySpreadUnsatisfiable", Plan::spread_over_racks),
    ("no-such-size", "NoMatchingInstanceType", |plan| plan.require(one_of("karpenter.azure.com/sku-cpu", &["7"]))),
    ("min-values", "MinValuesNotMet", Plan::demand_two_families),
    ("limit", "NodePoolLimitReached", Plan::limit),
    ("class-missing", "NodeClassNotFound", |plan| plan.template()["nodeClassRef"] = class_ref("gone")),
    ("class-subnet-missing", "NodeClassNotReady", |plan| plan.break_class((404, "ResourceNotFound", "not found"))),
    ("class-subnet-unreadable", "AuthorizationFailed", |plan| plan.break_class(UNREADABLE)),
    ("family-quota", "QuotaExceeded", |plan| {
        plan.refuse(&["vm-request", "vm-operation", "machine-status"], FAMILY_QUOTA)
    }),
    ("regional-quota", "QuotaExceeded", |plan| plan.refuse(&["vm-request", "vm-operation"], REGIONAL_QUOTA)),
    ("spot-quota", "QuotaExceeded", Plan::spend_spot_quota),
    ("quota-filters-every-size", "OfferingsUnavailable", Plan::spend_quota_beforehand),
    ("allocation", "CapacityUnavailable", Plan::fail_to_allocate),
    ("size-not-available", "SkuNotAvailable", |plan| plan.refuse(&["vm-request", "vm-operation"], SKU)),
    ("subnet", "SubnetFull", |plan| plan.refuse(&["interface-request", "machine-status"], SUBNET)),
    ("permission", "AuthorizationFailed", |plan| plan.refuse(&["interface-request"], LINKED)),
    ("policy", "PolicyDenied", |plan| plan.refuse(&["vm-request", "machine-request"], POLICY)),
    ("throttling", "Throttled", |plan| plan.refuse(&["vm-request"], (429, "TooManyRequests", "Try again later."))),
    ("vm-never-joins", "NodeNotRegistered", |plan| plan.withhold("never-joins", "Launched", &["--register-within=0s"])),
    ("start-up-taint-stays", "NodeNotInitialized", Plan::keep_start_up_taint),
    ("gpu-never-appears", "NodeNotInitialized", Plan::lack_device_plugin),
];

const GPU: &str = "nvidia.com/gpu";
const POOL: &str = "karpenter.sh/nodepool";
const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";

/// What shows that Karpenter has met the fault.
#[derive(Clone, Copy)]
enum Sign {
    Refusal,
    ClassFailing,
    /// A second attempt, or none left to make. One failure alone may pass.
    LaunchesFailing,
    Claim(&'static str),
}

/// A pod that one pool would launch a node for. That pool does not reach zone 3.
struct Plan {
    dice: Rng,
    pool: Value,
    pod: Value,
    objects: Vec<Value>,
    fault: Value,
    sign: Sign,
    timing: &'static [&'static str],
}

fn random_pool(dice: &mut Rng, name: &str) -> Value {
    let up_to_32 = json!({"key": "karpenter.azure.com/sku-cpu", "operator": "Lt", "values": ["33"]});
    let of_family = vec![family(pick(dice, &["D", "E", "F"])), up_to_32];
    let mut requirements = pick(dice, &[of_family, vec![sizes(&[SIZE])], vec![sizes(&[SIZE, "Standard_D8s_v5"])]]);
    let zones: [&[&str]; 2] = [&["southcentralus-2"], &["southcentralus-1", "southcentralus-2"]];
    requirements.push(one_of(ZONE, pick(dice, &zones)));
    let taints: Vec<Value> = dice.bool().then(|| taint("dedicated", name)).into_iter().collect();
    node_pool(name, &requirements).with_spec(json!({
        "weight": dice.u32(1..100), "limits": dice.bool().then(|| json!({"cpu": "1000"})).unwrap_or(json!({})),
        "template": {"metadata": {"labels": {"team": name}}, "spec": {"taints": taints}},
    }))
}

fn daemon_set(name: &str, ports: Value) -> Value {
    let mut template = pod(name, "100m").with_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    template["spec"]["containers"][0]["ports"] = ports;
    deployment(&template, 1).with(json!({"kind": "DaemonSet", "spec": {"replicas": null}}))
}

impl Plan {
    fn healthy(mut dice: Rng) -> Self {
        let mut names = ["apps", "batch", "data", "extra"];
        dice.shuffle(&mut names);
        let pool = random_pool(&mut dice, names[0]);
        let surge = node_pool("system-surge", &[family("D")])
            .with_spec(json!({"template": {"spec": {"taints": [taint("CriticalAddonsOnly", "true")]}}}));
        let mut objects = vec![node_class("default").with(json!({"status": null})), surge];
        objects.extend(names[1..dice.usize(1..=names.len())].iter().map(|name| random_pool(&mut dice, name)));
        objects.extend((0..dice.u32(..3)).map(|number| daemon_set(&format!("daemon-{number}"), json!([]))));
        let pod = pod(POD, pick(&mut dice, &["500m", "2", "3"])).with_spec(json!({
            "nodeSelector": {pick(&mut dice, &[POOL, "team"]): names[0]},
            "tolerations": [{"key": "dedicated", "value": names[0]}],
        }));
        Self { dice, pool, pod, objects, fault: json!({}), sign: Sign::Refusal, timing: &[] }
    }

    fn template(&mut self) -> &mut Value {
        &mut self.pool["spec"]["template"]["spec"]
    }

    fn require(&mut self, requirement: Value) {
        self.template()["requirements"].as_array_mut().unwrap().push(requirement);
    }

    fn replace_sizes(&mut self, requirement: Value) {
        let is_of_sizes = |own: &Value| own["key"].as_str().unwrap().contains("/sku-");
        self.template()["requirements"].as_array_mut().unwrap().retain(|own| !is_of_sizes(own));
        self.require(requirement);
    }

    fn select(&mut self, key: &str, value: &str) {
        self.pod["spec"]["nodeSelector"][key] = json!(value);
    }

    fn request(&mut self, resource: &str, amount: &str) {
        self.pod["spec"]["containers"] = containers(json!({"cpu": "1"}).with(json!({resource: amount})));
    }

    fn outgrow_every_size(&mut self) {
        let (resource, amount) =
            pick(&mut self.dice, &[("cpu", "32"), ("memory", "2Ti"), ("ephemeral-storage", "500Gi")]);
        self.request(resource, amount);
    }

    fn rely_on_an_overlay(&mut self) {
        let spec = json!({"requirements": [], "capacity": {"example.com/fuse": "1"}});
        self.objects.push(json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "fuse"}, "spec": spec}));
        self.request("example.com/fuse", "1");
    }

    fn share_host_port(&mut self) {
        let ports = json!([{"containerPort": 9100, "hostPort": 9100}]);
        self.objects.push(daemon_set("exporter", ports.clone()));
        self.pod["spec"]["containers"][0]["ports"] = ports;
    }

    fn mount_disk_in_zone_three(&mut self) {
        self.objects.extend(disk("data", &["southcentralus-3"]));
        self.pod = self.pod.take().with_spec(mounts(&["data"]));
    }

    fn seek_an_absent_pod(&mut self) {
        let key = pick(&mut self.dice, &[ZONE, "kubernetes.io/hostname"]);
        let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": "cache"}}});
        self.pod["spec"]["affinity"] =
            json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    }

    fn spread_over_racks(&mut self) {
        self.pod = self.pod.take().with_spec(spread(POD, 1));
        self.pod["spec"]["topologySpreadConstraints"][0]["topologyKey"] = json!("rack");
    }

    fn demand_two_families(&mut self) {
        self.replace_sizes(one_of("karpenter.azure.com/sku-family", &["D", "E"]).with(json!({"minValues": 2})));
        self.select("node.kubernetes.io/instance-type", SIZE);
    }

    fn limit(&mut self) {
        self.pool["spec"]["limits"] =
            pick(&mut self.dice, &[json!({"cpu": "0"}), json!({"cpu": "1"}), json!({"memory": "2Gi"})]);
    }

    fn inject(&mut self, at: &str, (status, code, message): Refusal, sign: Sign) {
        (self.fault, self.sign) = (json!({"at": at, "status": status, "code": code, "message": message}), sign);
    }

    fn break_class(&mut self, refusal: Refusal) {
        self.inject("subnet-read", refusal, Sign::ClassFailing);
    }

    fn refuse(&mut self, places: &[&str], refusal: Refusal) {
        let at = pick(&mut self.dice, places);
        self.inject(at, refusal, Sign::LaunchesFailing);
        // Where taints alone keep the pod from the other pools, it need not name its own.
        let mut others = self.objects.iter().filter(|object| object["kind"] == "NodePool");
        if others.all(|pool| pool["spec"]["template"]["spec"]["taints"] != json!([])) {
            self.pod["spec"]["nodeSelector"] = json!({});
        }
    }

    fn spend_spot_quota(&mut self) {
        let mut requirements = self.template()["requirements"].as_array_mut().unwrap().iter_mut();
        requirements.find(|own| own["key"] == "karpenter.sh/capacity-type").unwrap()["values"] = json!(["spot"]);
        self.inject("vm-request", SPOT_QUOTA, Sign::LaunchesFailing);
    }

    /// Without Azure's figures, the deepest cause in sight is that nothing is on offer.
    fn spend_quota_beforehand(&mut self) {
        self.replace_sizes(sizes(&[SIZE]));
        self.inject("usage", (0, "standardDSv5Family", ""), Sign::Refusal);
    }

    fn fail_to_allocate(&mut self) {
        let refusal = pick(&mut self.dice, &[ZONAL, REGIONAL]);
        self.refuse(&["vm-request", "vm-operation", "machine-status"], refusal);
    }

    fn withhold(&mut self, step: &str, reached: &'static str, timing: &'static [&'static str]) {
        (self.fault, self.sign, self.timing) = (json!({"at": step}), Sign::Claim(reached), timing);
    }

    fn keep_start_up_taint(&mut self) {
        self.template()["startupTaints"] = json!([taint("node.cilium.io/agent-not-ready", "true")]);
        self.withhold("keeps-taint", "Registered", &["--initialize-within=0s"]);
    }

    fn lack_device_plugin(&mut self) {
        self.replace_sizes(sizes(&["Standard_NC4as_T4_v3"]));
        self.request(GPU, "1");
        self.withhold("no-gpu", "Registered", &["--initialize-within=0s"]);
    }
}

fn has_condition(object: &Value, kind: &str, is_wanted: impl Fn(&Value) -> bool) -> bool {
    object["status"]["conditions"].as_array().into_iter().flatten().any(|own| own["type"] == kind && is_wanted(own))
}

fn is_true(condition: &Value) -> bool {
    condition["status"] == "True"
}

fn is_failing(condition: &Value) -> bool {
    !is_true(condition) && condition["reason"] != "AwaitingReconciliation"
}

struct Karpenter {
    rig: Option<Rig>,
    /// What the last plan created.
    objects: Vec<Value>,
    timing: &'static [&'static str],
    sign: Sign,
    plane: Plane,
}

impl Karpenter {
    fn clear(&mut self) {
        self.rig = None;
        let claims = self.plane.list(CLAIMS);
        let nodes = self.plane.list(&format!("/api/v1/nodes?labelSelector={POOL}"));
        let nodes = nodes.into_iter().map(|node| node.with(json!({"apiVersion": "v1", "kind": "Node"})));
        for object in self.objects.drain(..).rev().chain(claims).chain(nodes) {
            // Nothing is left to remove a finalizer, and an object that is being deleted goes with its last one.
            self.plane.patch(&Plane::path_of(&object), json!({"metadata": {"finalizers": null}}));
            if !object["metadata"]["deletionTimestamp"].is_string() {
                self.plane.delete(&object);
            }
        }
        for namespace in ["shop", "default"] {
            self.plane.request(Method::DELETE, &format!("/api/v1/namespaces/{namespace}/events"), None).unwrap();
        }
    }

    fn events(&self, namespace: &str, selector: &str) -> usize {
        self.plane
            .list(&format!("/api/v1/namespaces/{namespace}/events?fieldSelector=source=karpenter,{selector}"))
            .len()
    }

    fn any_claim(&self, kind: &str, test: fn(&Value) -> bool) -> bool {
        self.plane.list(CLAIMS).iter().any(|claim| has_condition(claim, kind, test))
    }

    fn shows(&self, sign: Sign) -> bool {
        let is_refused = || self.events("shop", "reason=FailedScheduling") > 0;
        match sign {
            Sign::Refusal => is_refused(),
            Sign::ClassFailing => true,
            Sign::Claim(reached) => self.any_claim(reached, is_true),
            Sign::LaunchesFailing => {
                let reasons = ["reason=AsyncProvisioningError", "reason=InsufficientCapacityError"];
                let failures: usize = reasons.iter().map(|reason| self.events("default", reason)).sum();
                self.any_claim("Launched", is_failing) || failures > 1 || (failures == 1 && is_refused())
            }
        }
    }

    /// Karpenter judges a pod by the pools that are ready, and repeats no refusal for five minutes.
    fn await_pools(&self, sign: Sign) {
        let is_settled = |pool: &Value| {
            let is_broken = matches!(sign, Sign::ClassFailing)
                || pool["spec"]["template"]["spec"]["nodeClassRef"]["name"] == "gone";
            has_condition(pool, "Ready", |ready| ready["status"] == if is_broken { "False" } else { "True" })
        };
        eventually(|| equal(self.plane.list("/apis/karpenter.sh/v1/nodepools").iter().all(is_settled), true));
    }
}

impl Provisioner for Karpenter {
    const NAME: &str = "karpenter";

    fn plane(&self) -> &Plane {
        &self.plane
    }

    fn kinds_of_fault(&self) -> usize {
        KINDS.len()
    }

    fn timing(&self) -> &[&str] {
        self.timing
    }

    /// An error that comes at once stands on the claim until Karpenter's retry finds no size left and deletes it.
    fn has_erased_error(&self) -> bool {
        let events = self.plane.list("/api/v1/namespaces/default/events?fieldSelector=source=karpenter,type=Warning");
        let finds_no_size = |event: &Value| event["message"].as_str().unwrap().ends_with("unavailable during launch");
        matches!(self.sign, Sign::LaunchesFailing)
            && !events.is_empty()
            && events.iter().all(finds_no_size)
            && !self.any_claim("Launched", is_failing)
    }

    fn make_fault(&mut self, kind: usize, dice: &mut Rng) -> Fault {
        let ((name, reason, make), mut plan) = (KINDS[kind], Plan::healthy(dice.fork()));
        make(&mut plan);
        let pool = plan.pool["metadata"]["name"].as_str().unwrap().to_owned();

        self.clear();
        let mut rig = Rig::start(&self.plane, plan.fault["at"].as_str().is_some_and(|at| at.starts_with("machine")));
        rig.inject(&plan.fault);
        (self.rig, self.timing, self.sign) = (Some(rig), plan.timing, plan.sign);
        self.objects = [plan.objects, vec![plan.pool]].concat();
        self.plane.create(&self.objects);
        self.await_pools(plan.sign);

        self.plane.create(std::slice::from_ref(&plan.pod));
        let path = Plane::path_of(&plan.pod);
        self.objects.push(plan.pod);
        eventually(|| {
            // Any change to the pod starts a round, which saves waiting ten seconds for the next.
            self.plane.patch(&path, json!({"metadata": {"annotations": {"poked": fastrand::u32(..).to_string()}}}));
            std::thread::sleep(Duration::from_millis(300));
            let is_judged = has_condition(&self.plane.request(Method::GET, &path, None)?, "PodScheduled", is_failing);
            if is_judged && self.shows(plan.sign) { Ok(()) } else { Err(format!("no sign of {name}")) }
        });
        // The answer must hold at any moment of the retries.
        std::thread::sleep(Duration::from_millis(plan.dice.u64(..500)));
        Fault { name, reason, pool, flags: Vec::new() }
    }
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn the_headline_is_that_of_the_fault() {
    let mut plane = plane_with_real_crds();
    plane.start_scheduler();
    plane.create(&[system_node_in_region()]);
    closed_loop::run(Karpenter { rig: None, objects: Vec::new(), timing: &[], sign: Sign::Refusal, plane });
}
