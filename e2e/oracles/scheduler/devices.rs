//! The same question for pods that claim devices, among random classes, slices and claims.

use reqwest::Method;
use serde_json::{Value, json};

use crate::dice::{Dice, setting};
use crate::harness::build::*;
use crate::harness::{Plane, binary, output_of};
use crate::offline::run;

const DRA: &str = "resource.k8s.io/v1";
const GATES: &str = "--feature-gates=DRAExtendedResource=true";
const PODS_PER_CLUSTER: usize = 50;
const DRIVERS: [&str; 2] = ["gpu.example.com", "nic.example.com"];
const SELECTORS: [&str; 10] = [
    "device.attributes['D'].model == 'a'",
    "device.attributes['D'].model in ['a', 'b']",
    "device.attributes['D'].model.startsWith('z')",
    "device.attributes['D'].numa > 0 || device.attributes['D'].model != 'c'",
    "has(device.attributes['D'].fast) && device.attributes['D'].fast",
    "device.capacity['D'].memory.compareTo(quantity('40Gi')) >= 0",
    "device.capacity['D'].memory.isLessThan(quantity('50G'))",
    "device.attributes['D'].firmware.isGreaterThan(semver('1.9.0'))",
    "cel.bind(own, device.attributes['D'], own.numa == 1 && own.model != 'b')",
    "device.attributes['D'].modle == 'a'",
];

fn cel(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

fn classes() -> [Value; 3] {
    let class =
        |name: &str, source: &str| object(DRA, "DeviceClass", "", name).with_spec(json!({"selectors": cel(source)}));
    [
        class("gpu", "device.driver == 'gpu.example.com'")
            .with_spec(json!({"extendedResourceName": "example.com/gpu"})),
        class("nic", "device.driver == 'nic.example.com'"),
        class("large", "device.driver == 'gpu.example.com' && device.attributes['gpu.example.com'].model == 'a'"),
    ]
}

fn pinned_to(node: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchFields": [one_of("metadata.name", &[node])]}]})
}

impl Dice {
    fn device(&mut self, number: usize) -> Value {
        let attributes = json!({
            "model": {"string": self.pick(&["a", "a", "b", "c"])}, "numa": {"int": self.0.u8(..2)},
            "firmware": {"version": self.pick(&["1.2.3", "1.10.0"])}, "example.com/rack": {"int": self.0.u8(..2)},
        });
        let attributes = attributes.with(self.maybe(50, |dice| json!({"fast": {"bool": dice.chance(70)}})));
        json!({"name": format!("d{number}"), "attributes": attributes, "capacity": {"memory": {"value": self.pick(&["16Gi", "40Gi", "80Gi"])}}})
    }

    fn slice(&mut self, driver: &str, pool: &str, generation: u32, reach: Value) -> Value {
        let devices: Vec<Value> = (0..self.0.usize(1..5)).map(|number| self.device(number)).collect();
        let spec = json!({"driver": driver, "pool": {"name": pool, "generation": generation, "resourceSliceCount": 1}, "devices": devices});
        object(DRA, "ResourceSlice", "", &format!("{pool}-{driver}-{generation}")).with_spec(spec.with(reach))
    }

    /// Nodes, their slices, and claims that hold some of the devices.
    fn equipment(&mut self, round: usize) -> Vec<Value> {
        let mut objects = Vec::new();
        for number in 0..self.0.u32(1..5) {
            let plugin = self.maybe(15, |_| json!({"example.com/gpu": "1"}));
            let node = node("a", self.0.u32(1..3), number)
                .with(json!({"status": {"capacity": plugin, "allocatable": plugin}}));
            let name = node["metadata"]["name"].as_str().unwrap().to_owned();
            objects.push(node);
            for driver in DRIVERS {
                let generations = self.pick(&[0, 1, 1, 1, 2]);
                objects.extend((1..=generations).map(|age| self.slice(driver, &name, age, json!({"nodeName": name}))));
                if generations > 0 && self.chance(50) {
                    let request = json!({"name": "r", "exactly": {"deviceClassName": &driver[..3]}});
                    let results = json!([{"request": "r", "driver": driver, "pool": name, "device": "d0"}]);
                    let claim = object(DRA, "ResourceClaim", "shop", &format!("held-{round}-{}", objects.len()));
                    let status =
                        json!({"allocation": {"devices": {"results": results}, "nodeSelector": pinned_to(&name)}});
                    // The scheduler would free a claim that no one uses.
                    let status =
                        status.with(json!({"reservedFor": [{"resource": "pods", "name": "user", "uid": "1"}]}));
                    objects.push(claim.with(json!({"spec": {"devices": {"requests": [request]}}, "status": status})));
                }
            }
        }
        if self.chance(30) {
            let zonal =
                json!({"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [one_of(ZONE, &["eastus-1"])]}]}});
            let reach = self.pick(&[zonal, json!({"allNodes": true})]);
            objects.push(self.slice(DRIVERS[1], "fabric", 1, reach));
        }
        objects
    }

    fn way(&mut self) -> Value {
        let class = if self.chance(2) { "gpus" } else { self.pick(&["gpu", "gpu", "nic", "large"]) };
        let source = |dice: &mut Self| {
            dice.pick(&SELECTORS).replace("'D'", &format!("'{}'", DRIVERS[usize::from(class == "nic")]))
        };
        let amount = match self.pick(&[0, 1, 1, 1, 1, 2, 2, 3]) {
            0 => json!({"allocationMode": "All"}),
            count => json!({"count": count}),
        };
        json!({"deviceClassName": class})
            .with(amount)
            .with(self.maybe(40, |dice| json!({"selectors": cel(&source(dice))})))
    }

    fn device_claim(&mut self, name: &str) -> Value {
        let request = |dice: &mut Self, name: &str| match dice.chance(20) {
            true => {
                json!({"name": name, "firstAvailable": (["x", "y"].map(|name| dice.way().with(json!({"name": name}))))})
            }
            false => json!({"name": name, "exactly": dice.way()}),
        };
        let requests: Vec<Value> = ["r", "s"][..self.pick(&[1, 1, 2])].iter().map(|name| request(self, name)).collect();
        let tie = self.maybe(25, |dice| {
            let rule = json!({"matchAttribute": dice.pick(&["example.com/rack", "gpu.example.com/numa"])});
            json!({"constraints": [rule.with(dice.maybe(30, |_| json!({"requests": ["r"]})))]})
        });
        object(DRA, "ResourceClaim", "shop", name)
            .with_spec(json!({"devices": json!({"requests": requests}).with(tie)}))
    }

    /// The claims to make for it, and last the pod.
    fn claimant(&mut self, name: &str, held: &[&Value]) -> Vec<Value> {
        let mut objects: Vec<Value> =
            (0..self.pick(&[0, 1, 1, 1, 1, 2])).map(|number| self.device_claim(&format!("{name}-{number}"))).collect();
        let shared = (!held.is_empty() && self.chance(15)).then(|| self.pick(held));
        let entry =
            |claim: &Value| json!({"name": claim["metadata"]["name"], "resourceClaimName": claim["metadata"]["name"]});
        let entries: Vec<Value> = objects.iter().chain(shared).map(entry).collect();
        let plain = self
            .maybe(if entries.is_empty() { 100 } else { 8 }, |dice| json!({"example.com/gpu": dice.pick(&["1", "2"])}));
        let zone = self.maybe(30, |dice| json!({"nodeSelector": {ZONE: dice.pick(&["eastus-1", "eastus-2"])}}));
        objects.push(
            pod(name, "1").with_spec(json!({"resourceClaims": entries, "containers": containers(plain)}).with(zone)),
        );
        objects
    }
}

/// No controller runs that would take the scheduler's finalizer off.
fn remove_claims(plane: &Plane, is_doomed: impl Fn(&str) -> bool) {
    let claims = plane.list("/apis/resource.k8s.io/v1/namespaces/shop/resourceclaims");
    for name in claims.iter().map(|claim| claim["metadata"]["name"].as_str().unwrap()).filter(|name| is_doomed(name)) {
        let claim = object(DRA, "ResourceClaim", "shop", name);
        plane.patch(&Plane::path_of(&claim), json!({"metadata": {"finalizers": null}}));
        plane.delete(&claim);
    }
}

fn schedules(plane: &Plane, objects: &[Value]) -> Result<(), String> {
    let (pod, claims) = objects.split_last().unwrap();
    plane.create(claims);
    let verdict = super::schedules(plane, pod);
    remove_claims(plane, |name| !name.starts_with("held"));
    if verdict.is_ok() {
        // Its cache has to free the devices before the next pod comes.
        std::thread::sleep(std::time::Duration::from_millis(40));
    }
    verdict
}

#[test]
fn we_agree_with_kube_scheduler_on_whether_any_node_has_the_devices() {
    let (total, mut dice) = (setting("PROVDIAG_PODS", 200) as usize, Dice::seeded());
    let plane = Plane::with_flag(GATES);
    plane.create(&[&classes()[..], &[object("v1", "ServiceAccount", "shop", "default")]].concat());
    let start_scheduler = || Some(plane.start_component("kube-scheduler", &[GATES]));
    let (mut agreed, mut fitted, mut asked_again) = (0, 0, 0);
    for first in (0..total).step_by(PODS_PER_CLUSTER) {
        let cluster = dice.equipment(first);
        plane.create(&cluster);
        let (held, others): (Vec<&Value>, Vec<&Value>) = cluster.iter().partition(|own| own["kind"] == "ResourceClaim");
        let claimants: Vec<Vec<Value>> = (first..total.min(first + PODS_PER_CLUSTER))
            .map(|number| dice.claimant(&format!("pod-{number}"), &held))
            .collect();

        let stored = claimants.iter().flatten().map(|object| {
            let path = format!("{}?dryRun=All", Plane::collection_of(object));
            let stored = plane.request(Method::POST, &path, Some(object)).unwrap();
            if object["kind"] == "Pod" { unschedulable(stored) } else { stored }
        });
        let input = output_of(plane.command(binary()).arg("snapshot")) + &json!(stored.collect::<Vec<_>>()).to_string();
        let ours = run(&["explain", "-f", "-", "-o", "json"], input.as_bytes()).json();

        let mut scheduler = start_scheduler();
        for objects in &claimants {
            let name = &objects.last().unwrap()["metadata"]["name"];
            let status = &ours["items"]
                .as_array()
                .unwrap()
                .iter()
                .find(|item| item["metadata"]["name"] == *name)
                .unwrap()["status"];
            let fits = status["nodes"][0]["fitting"].as_u64() > Some(0);
            let mut theirs = schedules(&plane, objects);
            if fits != theirs.is_ok() {
                drop(scheduler.take());
                scheduler = start_scheduler();
                (theirs, asked_again) = (schedules(&plane, objects), asked_again + 1);
            }
            if fits != theirs.is_ok() {
                println!("scheduler: {theirs:?}\nprovdiag: {}\n{}\n", status["summary"], json!(objects));
            }
            (agreed, fitted) = (agreed + usize::from(fits == theirs.is_ok()), fitted + usize::from(theirs.is_ok()));
        }
        drop(scheduler);
        remove_claims(&plane, |_| true);
        others.iter().for_each(|object| plane.delete(object));
    }
    println!(
        "a node fitted for {fitted} pods; a new scheduler was asked about {asked_again}\nagreed on {agreed} of {total}"
    );
    assert!(agreed * 1000 >= total * 995 && (total / 5..total * 4 / 5).contains(&fitted));
}
