//! A seeded differential against the real kube-scheduler: does any node fit?
//!
//! Pods are judged one at a time and deleted at once, so each meets the same cluster.

#[path = "scheduler/devices.rs"]
mod devices;

use reqwest::Method;
use serde_json::{Value, json};

use crate::dice::{Dice, setting};
use crate::harness::build::*;
use crate::harness::{Plane, binary, equal, eventually, output_of};
use crate::offline::run;

const APPS: [&str; 3] = ["web", "db", "cache"];
const HOSTNAME: &str = "kubernetes.io/hostname";
const PODS_PER_CLUSTER: usize = 40;

impl Dice {
    fn taint(&mut self) -> Value {
        json!({"key": self.pick(&["dedicated", "sku", "node.kubernetes.io/not-ready"]), "value": self.pick(&["a", "b"]), "effect": self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"])})
    }

    fn node(&mut self, number: u32) -> Value {
        let room = json!({"cpu": self.pick(&["1900m", "3860m"]), "memory": self.pick(&["5Gi", "12Gi"]), "pods": self.pick(&["2", "30", "30"]), "nvidia.com/gpu": self.pick(&["0", "0", "1"])});
        node(self.pick(&["a", "b"]), self.0.u32(1..4), number)
            .with(json!({"status": {"capacity": room, "allocatable": room}, "spec": {"unschedulable": self.chance(8)}}))
            .with(self.maybe(60, |dice| json!({"metadata": {"labels": {"tier": dice.pick(&["1", "2", "3"])}}})))
            .with(
                self.maybe(
                    8,
                    |_| json!({"metadata": {"labels": {ZONE: null, "topology.disk.csi.azure.com/zone": ""}}}),
                ),
            )
            .with(self.maybe(25, |dice| json!({"spec": {"taints": [dice.taint()]}})))
    }

    fn selector(&mut self) -> Value {
        let app = self.pick(&APPS);
        let by_expression =
            |operator: &str| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": [app]}]});
        self.pick(&[
            json!({"matchLabels": {"app": app}}),
            json!({"matchLabels": {"app": app}}),
            by_expression("In"),
            by_expression("NotIn"),
            json!({}),
        ])
    }

    fn pod_terms(&mut self) -> Value {
        let terms = (0..self.pick(&[1, 1, 2])).map(|_| {
            json!({"topologyKey": self.pick(&[ZONE, ZONE, HOSTNAME, "tier"]), "labelSelector": self.selector()})
                .with(self.maybe(15, |_| json!({"namespaces": ["default"]})))
                .with(self.maybe(15, |dice| json!({"namespaceSelector": dice.pick(&[json!({}), json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}})])})))
                .with(self.maybe(15, |dice| json!({dice.pick(&["matchLabelKeys", "mismatchLabelKeys"]): ["revision"]})))
        });
        json!({"requiredDuringSchedulingIgnoredDuringExecution": terms.collect::<Vec<_>>()})
    }

    fn node_term(&mut self) -> Value {
        let expression = |dice: &mut Self| match dice.pick(&["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        {
            operator @ ("In" | "NotIn") => {
                json!({"key": ZONE, "operator": operator, "values": [format!("eastus-{}", dice.0.u32(1..4))]})
            }
            operator @ ("Gt" | "Lt") => json!({"key": "tier", "operator": operator, "values": ["2"]}),
            operator => json!({"key": "tier", "operator": operator}),
        };
        json!({"matchExpressions": (0..self.pick(&[1, 1, 2])).map(|_| expression(self)).collect::<Vec<_>>()})
    }

    fn spread(&mut self, key: &str) -> Value {
        json!({
            "topologyKey": key, "maxSkew": self.pick(&[1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule", "labelSelector": self.selector(), "minDomains": self.pick(&[1, 1, 3, 4]),
            "nodeAffinityPolicy": self.pick(&["Honor", "Ignore"]), "nodeTaintsPolicy": self.pick(&["Honor", "Ignore"]),
        })
        .with(self.maybe(20, |_| json!({"matchLabelKeys": ["revision"]})))
    }

    fn plain_pod(&mut self, name: &str, cpus: &[&str]) -> Value {
        let mut containers = containers(
            json!({"cpu": self.pick(cpus), "memory": self.pick(&["100Mi", "100Mi", "2Gi", "5Gi"])})
                .with(self.maybe(6, |_| json!({"nvidia.com/gpu": "1"}))),
        );
        if self.chance(20) {
            containers[0]["ports"] = json!([{"containerPort": 80, "hostPort": 80, "protocol": self.pick(&["TCP", "TCP", "UDP"]), "hostIP": self.pick(&["", "", "127.0.0.1", "127.0.0.2"])}]);
        }
        pod(name, "1").with(json!({"metadata": {"labels": {"app": self.pick(&APPS), "revision": self.pick(&["a", "b"])}}, "spec": {"containers": containers}}))
    }

    /// What the kubelet reports of a pod whose resize is not done, or never can be.
    fn resize(&mut self) -> Value {
        let mut cpu = || json!({"cpu": self.pick(&["100m", "1", "1800m"]), "memory": "100Mi"});
        let container = json!({"name": "main", "image": "none", "imageID": "", "ready": true, "restartCount": 0, "resources": {"requests": cpu()}, "allocatedResources": cpu()});
        let pending = condition("PodResizePending", "True", self.pick(&["Deferred", "Infeasible"]), "", 1);
        json!({"status": {"containerStatuses": [container], "conditions": [pending]}})
    }

    /// A pod that has preempted another, and the one that it waits for, which holds a port that it needs.
    fn preemption(&mut self, node: &str) -> [Value; 2] {
        let on_port = |name: String, cpu: &str| {
            let mut pod =
                pod(&name, cpu).with(json!({"metadata": {"namespace": "kube-public", "labels": {"app": "other"}}}));
            pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 99, "hostPort": 99}]);
            pod
        };
        let evicted = json!({"conditions": [condition("DisruptionTarget", "True", "PreemptionByScheduler", "", 1)]});
        let victim =
            on_port(format!("victim-{node}"), "0").with(json!({"spec": {"nodeName": node}, "status": evicted}));
        let tied = json!({"priorityClassName": "preempts", "nodeSelector": {HOSTNAME: node}, "tolerations": [{"operator": "Exists"}]});
        let nominee = on_port(format!("nominee-{node}"), self.pick(&["900m", "1800m"]));
        [victim, nominee.with_spec(tied).with(json!({"status": {"nominatedNodeName": node}}))]
    }

    fn pending_pod(&mut self, name: &str, claims: &[&str]) -> Value {
        let init = |dice: &mut Self| {
            containers(json!({"cpu": dice.pick(&["500m", "2"])}))[0]
                .clone()
                .with(json!({"name": "init", "restartPolicy": dice.pick(&[None, Some("Always")])}))
        };
        let patches = [
            self.maybe(40, |dice| json!({"priorityClassName": dice.pick(&["nominees", "above"])})),
            self.maybe(15, |dice| json!({"initContainers": [init(dice)]})),
            self.maybe(15, |dice| json!({"nodeSelector": {"tier": dice.pick(&["1", "2"])}})),
            self.maybe(35, |dice| json!({"tolerations": [dice.taint().with(dice.maybe(40, |_| json!({"operator": "Exists", "value": null, "effect": null})))]})),
            self.maybe(25, |dice| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": (0..dice.pick(&[1, 2])).map(|_| dice.node_term()).collect::<Vec<_>>()}}}})),
            self.maybe(18, |dice| json!({"affinity": {"podAffinity": dice.pod_terms()}})),
            self.maybe(18, |dice| json!({"affinity": {"podAntiAffinity": dice.pod_terms()}})),
            self.maybe(35, |dice| json!({"topologySpreadConstraints": dice.pick(&[&[ZONE][..], &[HOSTNAME], &[ZONE, "tier"]]).iter().map(|key| dice.spread(key)).collect::<Vec<_>>()})),
            self.maybe(30, |dice| mounts(&dice.0.choose_multiple(claims.iter().copied(), 2)[..dice.pick(&[1, 1, 2])])),
        ];
        patches.into_iter().fold(self.plain_pod(name, &["100m", "100m", "900m", "1900m", "3"]), With::with_spec)
    }
}

/// Creates the volumes that every cluster shares, and returns the claims.
fn create_volumes(plane: &Plane) -> Vec<&'static str> {
    for (name, zones) in [
        ("z1", &["eastus-1"][..]),
        ("z2", &["eastus-2"]),
        ("z3", &["eastus-3"]),
        ("flat", &[""]),
        ("zrs", &["eastus-1", "eastus-2", "eastus-3", ""]),
    ] {
        plane.create(&disk(name, zones));
    }
    let once = json!({"accessModes": ["ReadWriteOncePod"]});
    plane.create(&disk("once", &["eastus-1", "eastus-2"]).map(|object| object.with_spec(once.clone())));
    let [volume, claim] = disk("old", &[""]);
    plane.create(&[
        volume.with(json!({"metadata": {"labels": {ZONE: "eastus-1__eastus-3"}}, "spec": {"nodeAffinity": null}})),
        claim,
    ]);
    let class = late_class("late").with(
        json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["eastus-2", "eastus-3"]}]}]}),
    );
    plane.create(&[class, volume_claim("classless", "gone")]);
    vec!["z1", "z2", "z3", "flat", "zrs", "once", "old", "classless", "missing", "late"]
}

fn create_cluster(plane: &Plane, dice: &mut Dice, claims: &[&str]) -> Vec<Value> {
    let mut objects = Vec::new();
    for number in 0..dice.0.u32(2..8) {
        let node = dice.node(number);
        let name = node["metadata"]["name"].clone();
        let driver =
            json!({"name": "disk.csi.azure.com", "nodeID": name, "allocatable": {"count": dice.pick(&[1, 2, 8])}});
        objects.extend([json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": [driver]}}), node]);
        if dice.chance(35) {
            objects.extend(dice.preemption(name.as_str().unwrap()));
        }
        let left_over = dice.pick(&[0, 0, 1, 2]);
        for volume in dice.0.choose_multiple(&claims[..7], left_over) {
            let spec =
                json!({"attacher": "disk.csi.azure.com", "nodeName": name, "source": {"persistentVolumeName": volume}});
            objects.push(json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": format!("{volume}-{number}")}, "spec": spec}));
        }
        for index in 0..dice.0.u32(0..4) {
            let running = dice
                .plain_pod(&format!("running-{number}-{index}"), &["100m", "500m", "1"])
                .with_spec(json!({"nodeName": name}))
                .with(dice.maybe(30, Dice::resize));
            let patches = [
                dice.maybe(6, |dice| json!({"affinity": {"podAntiAffinity": dice.pod_terms()}})),
                dice.maybe(25, |dice| mounts(&[dice.pick(&claims[..7])])),
            ];
            objects.push(
                patches
                    .into_iter()
                    .fold(running, With::with_spec)
                    .with(dice.maybe(20, |_| json!({"metadata": {"namespace": "default"}, "spec": {"volumes": null}}))),
            );
        }
    }
    plane.create(&objects);
    for victim in objects.iter().filter(|object| object["metadata"]["name"].as_str().unwrap().starts_with("victim")) {
        // With no kubelet, it never finishes terminating.
        plane.request(Method::DELETE, &Plane::path_of(victim), None).unwrap();
    }
    objects
}

/// Whether the scheduler finds a node, and its message if not. The pod is gone again afterwards.
fn schedules(plane: &Plane, pod: &Value) -> Result<(), String> {
    let late = volume_claim(&format!("late-{}", pod["metadata"]["name"].as_str().unwrap()), "late");
    plane.create(std::slice::from_ref(pod));
    let verdict = loop {
        let live = plane.request(Method::GET, &Plane::path_of(pod), None).unwrap();
        // With an unbound claim the scheduler marks its choice there, and waits for a provisioner that we lack.
        let has_chosen = || {
            plane
                .request(Method::GET, &Plane::path_of(&late), None)
                .is_ok_and(|claim| claim.to_string().contains("selected-node"))
        };
        match live["status"]["conditions"][0]["message"].as_str() {
            _ if live["spec"]["nodeName"].is_string() || has_chosen() => break Ok(()),
            Some(message) => break Err(message.to_owned()),
            None => std::thread::sleep(std::time::Duration::from_millis(2)),
        }
    };
    plane.delete(pod);
    let unmark = json!({"metadata": {"annotations": null}});
    plane.request(Method::PATCH, &Plane::path_of(&late), Some(&unmark)).ok();
    verdict
}

#[test]
fn we_agree_with_kube_scheduler_on_whether_any_node_fits() {
    let (total, mut dice) = (setting("PROVDIAG_PODS", 200) as usize, Dice::seeded());
    let mut plane = Plane::bare();
    let claims = create_volumes(&plane);
    // The pods that are judged never preempt, so that each meets the same cluster.
    for (name, value, policy) in
        [("preempts", 5, "PreemptLowerPriority"), ("nominees", 5, "Never"), ("above", 9, "Never")]
    {
        plane.create(&[json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value, "preemptionPolicy": policy})]);
    }
    let (mut judged, mut agreed, mut fitted, mut asked_again) = (0, 0, 0, 0);
    while judged < total {
        let cluster = create_cluster(&plane, &mut dice, &claims);
        let pods: Vec<Value> = (judged..total.min(judged + PODS_PER_CLUSTER))
            .map(|number| {
                let pod = dice.pending_pod(&format!("pod-{number}"), &claims).to_string();
                // Each pod gets an unbound claim of its own, since the scheduler writes its choice into it.
                if pod.contains("\"late\"") {
                    plane.create(&[volume_claim(&format!("late-pod-{number}"), "late")]);
                }
                serde_json::from_str(&pod.replace("\"late\"", &format!("\"late-pod-{number}\""))).unwrap()
            })
            .collect();

        // provdiag judges the pods as the API server would store them, with no word from the scheduler.
        let admitted = pods.iter().map(|pod| {
            unschedulable(
                plane.request(Method::POST, &format!("{}?dryRun=All", Plane::collection_of(pod)), Some(pod)).unwrap(),
            )
        });
        let input =
            output_of(plane.command(binary()).arg("snapshot")) + &json!(admitted.collect::<Vec<_>>()).to_string();
        let ours = run(&["explain", "-f", "-", "-o", "json"], input.as_bytes()).json();

        // A scheduler that starts now has the whole cluster in its cache before it judges anything.
        plane.start_scheduler();
        for pod in &pods {
            let mut theirs = schedules(&plane, pod);
            let status = &ours["items"]
                .as_array()
                .unwrap()
                .iter()
                .find(|item| item["metadata"]["name"] == pod["metadata"]["name"])
                .unwrap()["status"];
            let fits = status["nodes"][0]["fitting"].as_u64() > Some(0);
            if fits != theirs.is_ok() {
                // On a busy machine its cache may still hold the pod before, so a new scheduler has the last word.
                plane.scheduler = None;
                plane.start_scheduler();
                theirs = schedules(&plane, pod);
                asked_again += 1;
            }
            if fits != theirs.is_ok() {
                println!("scheduler: {theirs:?}\nprovdiag: {}\n{pod}\n", status["nodes"]);
            }
            (judged, agreed, fitted) =
                (judged + 1, agreed + usize::from(fits == theirs.is_ok()), fitted + usize::from(theirs.is_ok()));
            if theirs.is_ok() {
                // Its cache has to drop the deleted pod before the next one comes.
                std::thread::sleep(std::time::Duration::from_millis(40));
            }
        }
        plane.scheduler = None;
        cluster.iter().rev().for_each(|object| plane.delete(object));
        eventually(|| equal(plane.list("/api/v1/pods").len(), 0));
    }
    println!(
        "a node fitted for {fitted} pods; a new scheduler was asked about {asked_again}\nagreed on {agreed} of {judged}"
    );
    assert!(agreed * 1000 >= judged * 999 && (judged / 5..judged * 4 / 5).contains(&fitted));
}
