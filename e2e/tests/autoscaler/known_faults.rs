//! The Cluster Autoscaler's half of the closed loop: random agent pools, and the faults that can be made in them.

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use super::rig::*;
use crate::closed_loop::{self, Fault, POD, Provisioner, pick};
use crate::harness::build::*;
use crate::harness::{Plane, equal, eventually};

/// A fault's name, its right reason, and how to make it.
type Kind = (&'static str, &'static str, fn(&mut Plan));

const KINDS: &[Kind] = &[
    ("none", "NodeOnItsWay", Plan::catch_while_booting),
    ("untolerated-taint", "TaintNotTolerated", |plan| plan.pool["taints"] = json!([taint("reserved", "true")])),
    ("undefined-label", "LabelNotDefined", |plan| plan.select("disk", "fast")),
    ("conflicting-label", "RequirementsConflict", |plan| plan.select("kubernetes.io/arch", "arm64")),
    ("too-many-cores", "PodTooLarge", |plan| plan.request("cpu", "20")),
    ("too-much-memory", "PodTooLarge", |plan| plan.request("memory", "100Gi")),
    ("too-much-disk", "PodTooLarge", |plan| plan.request("ephemeral-storage", "500Gi")),
    ("gpu-not-offered", "ResourceNotOffered", |plan| plan.request("nvidia.com/gpu", "1")),
    ("host-port-of-a-daemon-set", "HostPortConflict", Plan::share_host_port),
    ("max-count", "AgentPoolAtMaxCount", |plan| plan.bound(2, 2)),
    ("max-count-of-the-large-size", "AgentPoolAtMaxCount", Plan::cap_the_size_that_fits),
    ("fixed-pool-full", "NodesFull", |plan| plan.bound(2, 0)),
    ("cordoned-nodes", "NodesUnavailable", Plan::cordon),
    ("disk-in-uncovered-zone", "VolumeZoneConflict", |plan| plan.mount_disk_in("eastus-3")),
    ("disk-in-unsampled-zone", "AutoscalerSeesNoFit", Plan::need_the_zone_without_a_node),
    ("spread-needs-uncovered-zone", "ZoneWithoutPool", Plan::spread_over_three_zones),
    ("expendable-priority", "IgnoredByProvisioner", Plan::make_expendable),
    ("quota", "QuotaExceeded", |plan| plan.refuse(QUOTA)),
    ("subnet", "SubnetFull", |plan| plan.refuse(SUBNET)),
    ("policy", "PolicyDenied", |plan| plan.refuse(POLICY)),
    ("allocation", "CapacityUnavailable", |plan| plan.refuse(ALLOCATION)),
    ("size-not-available", "SkuNotAvailable", |plan| plan.refuse(SKU)),
    ("permission", "AuthorizationFailed", |plan| plan.refuse(PERMISSION)),
    ("throttling", "Throttled", |plan| plan.refuse(THROTTLING)),
    ("accepted-and-no-vm", "LaunchFailed", |plan| plan.fail(no_vm())),
    ("bootstrap", "NodeNotRegistered", |plan| plan.fail(failed_bootstrap())),
    ("vm-never-joins", "NodeNotRegistered", |plan| plan.fail(never_joins())),
];

/// Full nodes, and a pod that one pool would grow for. No pool covers zone 3.
struct Plan {
    dice: Rng,
    pool: Value,
    bystanders: Vec<Value>,
    pod: Value,
    objects: Vec<Value>,
    fault: Option<Value>,
    is_cordoned: bool,
    rig_flags: &'static [&'static str],
    /// The autoscaler's last word on the pod, if it has any.
    awaited_event: Option<&'static str>,
}

fn random_pool(dice: &mut Rng, name: &str) -> Value {
    let (size, count) = (pick(dice, &["Standard_D4s_v5", "Standard_D8s_v5", "Standard_D16s_v5"]), dice.u32(..3));
    let taints: Vec<Value> = dice.bool().then(|| taint("dedicated", name)).into_iter().collect();
    let zones = pick(dice, &[json!(["1"]), json!(["2"]), json!(["1", "2"])]);
    agent_pool(name, size, count, count + dice.u32(1..5))
        .with(json!({"zones": zones, "labels": {"team": name}, "taints": taints}))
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
        let bystanders =
            names[1..dice.usize(1..=names.len())].iter().map(|name| random_pool(&mut dice, name)).collect();
        let pod = pod(POD, pick(&mut dice, &["1", "2", "3"])).with_spec(json!({
            "nodeSelector": {pick(&mut dice, &[POOL, "team"]): names[0]},
            "tolerations": [{"key": "dedicated", "value": names[0]}],
        }));
        let objects = (0..dice.u32(..3)).map(|number| daemon_set(&format!("daemon-{number}"), json!([]))).collect();
        Self {
            dice,
            pool,
            bystanders,
            pod,
            objects,
            fault: None,
            is_cordoned: false,
            rig_flags: &["--boot-time=300ms", "--max-node-provision-time=2125ms"],
            awaited_event: Some("NotTriggerScaleUp"),
        }
    }

    fn pool_name(&self) -> &str {
        self.pool["name"].as_str().unwrap()
    }

    fn catch_while_booting(&mut self) {
        (self.rig_flags, self.awaited_event) = (&["--boot-time=5m"], Some("TriggeredScaleUp"));
    }

    fn select(&mut self, key: &str, value: &str) {
        self.pod["spec"]["nodeSelector"][key] = json!(value);
    }

    fn request(&mut self, resource: &str, amount: &str) {
        self.pod["spec"]["containers"] = containers(json!({"cpu": "1"}).with(json!({resource: amount})));
    }

    fn share_host_port(&mut self) {
        let ports = json!([{"containerPort": 9100, "hostPort": 9100}]);
        self.objects.push(daemon_set("exporter", ports.clone()));
        self.pod["spec"]["containers"][0]["ports"] = ports;
    }

    fn bound(&mut self, count: u32, max: u32) {
        self.pool["scales"][0]["count"] = json!(count);
        self.pool["scales"][0]["max"] = json!(max);
    }

    fn cap_the_size_that_fits(&mut self) {
        self.bound(1, 1);
        self.request("cpu", "3");
        self.pool["virtualMachines"] = json!(true);
        let small = json!({"size": "Standard_D2s_v5", "count": self.dice.u32(..2), "max": 5});
        self.pool["scales"].as_array_mut().unwrap().push(small);
    }

    fn cordon(&mut self) {
        self.bound(2, 0);
        self.is_cordoned = true;
    }

    fn mount_disk_in(&mut self, zone: &str) {
        self.objects.extend(disk("data", &[zone]));
        self.pod = self.pod.take().with_spec(mounts(&["data"]));
    }

    /// The pool's one node is in zone 1, and the autoscaler takes every new node to be like it.
    fn need_the_zone_without_a_node(&mut self) {
        self.bound(1, 5);
        self.pool["zones"] = json!(["1", "2"]);
        self.mount_disk_in("eastus-2");
    }

    fn spread_over_three_zones(&mut self) {
        self.bound(2, 5);
        self.pool["zones"] = json!(["1", "2"]);
        self.pod =
            self.pod.take().with_spec(spread("tenant", 3)).with(json!({"metadata": {"labels": {"app": "tenant"}}}));
    }

    fn make_expendable(&mut self) {
        let name = json!({"name": "expendable"});
        self.objects.push(
            json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": name, "value": -11}),
        );
        self.pod["spec"]["priorityClassName"] = json!("expendable");
        self.awaited_event = None;
    }

    fn refuse(&mut self, refusal: Refusal) {
        let wording = pick(&mut self.dice, &[OLD_WORDING, NEW_WORDING]);
        self.fail(refused(wording, refusal));
    }

    fn fail(&mut self, fault: Value) {
        self.fault = Some(fault);
        // Where taints alone keep the pod from the other pools, it need not name its own.
        if self.bystanders.iter().all(|pool| pool["taints"] != json!([])) {
            self.pod["spec"]["nodeSelector"] = json!({});
        }
    }
}

struct Autoscaler {
    rig: Option<Rig>,
    /// What the last plan created.
    objects: Vec<Value>,
    plane: Plane,
}

impl Autoscaler {
    fn clear(&mut self) {
        self.rig = None;
        self.objects.drain(..).for_each(|object| self.plane.delete(&object));
        let collections = [
            // The waiting pod goes first, or it would take the room that the others leave.
            "namespaces/shop/pods?fieldSelector=spec.nodeName=",
            "namespaces/shop/pods",
            "nodes",
            "namespaces/shop/events",
            "namespaces/kube-system/events",
            "namespaces/kube-system/configmaps?fieldSelector=metadata.name=cluster-autoscaler-status",
        ];
        for collection in collections {
            let at_once = json!({"gracePeriodSeconds": 0});
            self.plane.request(Method::DELETE, &format!("/api/v1/{collection}"), Some(&at_once)).unwrap();
        }
    }

    fn drain(&self, pool: &str) {
        for node in self.plane.list(&format!("/api/v1/nodes?labelSelector={POOL}={pool}")) {
            let name = node["metadata"]["name"].as_str().unwrap();
            self.plane.kubectl(&["cordon", name]);
            self.plane.delete(&pod(&format!("tenant-{name}"), "1"));
        }
    }

    fn await_event(&self, pod: &Value, reason: &str) {
        let uid = pod["metadata"]["uid"].as_str().unwrap();
        let path = format!("/api/v1/namespaces/shop/events?fieldSelector=involvedObject.uid={uid},reason={reason}");
        eventually(|| equal(self.plane.list(&path).is_empty(), false).map_err(|_| format!("no {reason} event")));
    }
}

impl Provisioner for Autoscaler {
    const NAME: &str = "autoscaler";

    fn plane(&self) -> &Plane {
        &self.plane
    }

    fn kinds_of_fault(&self) -> usize {
        KINDS.len()
    }

    fn make_fault(&mut self, kind: usize, dice: &mut Rng) -> Fault {
        let ((name, reason, make), mut plan) = (KINDS[kind], Plan::healthy(dice.fork()));
        make(&mut plan);
        let pool = plan.pool_name().to_owned();

        self.clear();
        self.plane.create(&plan.objects);
        self.objects = plan.objects;
        let mut rig = Rig::spawn(&self.plane, plan.rig_flags);
        let faults = plan.fault.map(|fault| json!({&pool: fault}));
        let pools = [vec![system_pool(), plan.pool], plan.bystanders].concat();
        rig.order(json!({"pools": pools, "faults": faults}));
        fill_nodes(&self.plane);
        if plan.is_cordoned {
            self.drain(&pool);
        }
        rig.order(json!({"start": 0}));

        let pod = self.plane.create(&[plan.pod]);
        self.await_event(&pod, "FailedScheduling");
        match plan.awaited_event {
            Some(reason) => self.await_event(&pod, reason),
            None => std::thread::sleep(std::time::Duration::from_secs(1)),
        }
        // An order waits for the step that is under way, and so for its status.
        let pools = self.plane.write("nodepools.json", &rig.order(json!({})));
        self.rig = Some(rig);
        Fault { name, reason, pool, flags: vec!["--azure-data".into(), pools.into()] }
    }
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn the_headline_is_that_of_the_fault() {
    closed_loop::run(Autoscaler { rig: None, objects: Vec::new(), plane: plane() });
}
