//! Small objects that the real CRDs accept. Workloads go in the namespace `shop`, and nodes in the region `eastus`.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub const ZONE: &str = "topology.kubernetes.io/zone";

pub trait With {
    /// Applies a merge patch.
    fn with(self, patch: Value) -> Value;
    fn with_spec(self, patch: Value) -> Value;
}

impl With for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn with_spec(self, patch: Value) -> Value {
        self.with(json!({"spec": patch}))
    }
}

pub fn minutes_ago(minutes: i64) -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_mins(minutes))
}

pub fn condition(kind: &str, status: &str, reason: &str, message: &str, age_in_minutes: i64) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": minutes_ago(age_in_minutes)})
}

pub fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

pub fn taint(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "effect": "NoSchedule"})
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A Standard_D4s_v5 of an agent pool.
pub fn node(pool: &str, zone: u32, number: u32) -> Value {
    let (name, zone) = (format!("aks-{pool}-z{zone}-{number}"), format!("eastus-{zone}"));
    let room = json!({"cpu": "3860m", "memory": "12Gi", "pods": "110", "ephemeral-storage": "100Gi"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.azure.com/agentpool": pool, "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": "Standard_D4s_v5", "topology.kubernetes.io/region": "eastus", ZONE: zone, "topology.disk.csi.azure.com/zone": zone,
        }},
        "status": {"capacity": room, "allocatable": room, "conditions": [condition("Ready", "True", "KubeletReady", "", 600)]},
    })
}

pub fn system_node() -> Value {
    node("system", 1, 0).with_spec(json!({"taints": [taint("CriticalAddonsOnly", "true")]}))
}

pub fn node_class(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.azure.com/v1beta1", "kind": "AKSNodeClass", "metadata": {"name": name}, "spec": {"imageFamily": "Ubuntu"},
        "status": {"conditions": [condition("Ready", "True", "Ready", "", 600)]},
    })
}

pub fn class_ref(name: &str) -> Value {
    json!({"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": name})
}

/// On-demand amd64, and whatever else is required.
pub fn node_pool(name: &str, requirements: &[Value]) -> Value {
    let usual = [one_of("kubernetes.io/arch", &["amd64"]), one_of("karpenter.sh/capacity-type", &["on-demand"])];
    let all: Vec<&Value> = usual
        .iter()
        .filter(|usual| requirements.iter().all(|own| own["key"] != usual["key"]))
        .chain(requirements)
        .collect();
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {"template": {"spec": {"nodeClassRef": class_ref("default"), "requirements": all}}},
    })
}

pub fn family(letter: &str) -> Value {
    one_of("karpenter.azure.com/sku-family", &[letter])
}

pub fn sizes(names: &[&str]) -> Value {
    one_of("karpenter.azure.com/sku-name", names)
}

/// A system node, a node class, and a NodePool `default` for the D family.
pub fn karpenter_cluster() -> Vec<Value> {
    vec![system_node(), node_class("default"), node_pool("default", &[family("D")])]
}

/// A claim that Azure refuses with this message.
pub fn refused_claim(name: &str, message: &str) -> Value {
    let pool = name.rsplit_once('-').unwrap().0;
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": name, "labels": {"karpenter.sh/nodepool": pool}},
        "spec": {"nodeClassRef": class_ref("default"), "requirements": [], "resources": {"requests": {"cpu": "64", "memory": "256Gi", "pods": "9"}}},
        "status": {"conditions": [condition("Launched", "Unknown", "CreateInstanceFailed", message, 0)]},
    })
}

pub fn quota_message(size: &str) -> String {
    format!(
        "subscription level on-demand vCPU quota for {size} has been reached (may try provision an alternative instance type)"
    )
}

/// An event about an object, which goes in `default` if the object has no namespace.
pub fn event(about: &Value, component: &str, reason: &str, message: &str, age_in_minutes: i64) -> Value {
    let (meta, time) = (&about["metadata"], minutes_ago(age_in_minutes));
    json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": {"name": format!("{}.{:x}", meta["name"].as_str().unwrap(), fastrand::u64(..)), "namespace": meta["namespace"].as_str().unwrap_or("default")},
        "involvedObject": {"apiVersion": about["apiVersion"], "kind": about["kind"], "name": meta["name"], "namespace": meta["namespace"], "uid": meta["uid"]},
        "source": {"component": component}, "reason": reason, "message": message, "type": "Warning", "count": 1, "firstTimestamp": time, "lastTimestamp": time,
    })
}

pub fn containers(requests: Value) -> Value {
    let limits: serde_json::Map<_, _> =
        requests.as_object().unwrap().clone().into_iter().filter(|(resource, _)| resource.contains('/')).collect();
    json!([{"name": "main", "image": "none", "resources": {"requests": requests, "limits": limits}}])
}

pub fn pod(name: &str, cpu: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "shop", "labels": {"app": name}}, "spec": {"containers": containers(json!({"cpu": cpu}))}})
}

/// The pod as the scheduler left it ten minutes ago, for where no scheduler runs.
pub fn unschedulable(pod: Value) -> Value {
    pod.with(json!({"status": {"conditions": [condition("PodScheduled", "False", "Unschedulable", "", 10)]}}))
}

/// A Deployment of pods like this one, under its name.
pub fn deployment(pod: &Value, replicas: u32) -> Value {
    let meta = &pod["metadata"];
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": meta["name"], "namespace": meta["namespace"]},
        "spec": {"replicas": replicas, "selector": {"matchLabels": meta["labels"]}, "template": {"metadata": {"labels": meta["labels"]}, "spec": pod["spec"]}},
    })
}

/// A Job that runs this many such pods at once.
pub fn job(pod: &Value, pods: u32) -> Value {
    let (meta, spec) = (&pod["metadata"], pod["spec"].clone().with(json!({"restartPolicy": "Never"})));
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": meta["name"], "namespace": meta["namespace"]},
        "spec": {"parallelism": pods, "completions": pods, "template": {"metadata": {"labels": meta["labels"]}, "spec": spec}},
    })
}

/// An object of any kind. An empty namespace is none.
pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let meta = json!({"name": name}).with(json!({"namespace": (!namespace.is_empty()).then_some(namespace)}));
    json!({"apiVersion": api_version, "kind": kind, "metadata": meta})
}

pub fn resource_quota(namespace: &str, hard: Value) -> Value {
    object("v1", "ResourceQuota", namespace, "team").with_spec(json!({"hard": hard}))
}

pub fn limit_range(namespace: &str, items: &[Value]) -> Value {
    object("v1", "LimitRange", namespace, "bounds").with_spec(json!({"limits": items}))
}

pub fn pod_autoscaler(workload: &Value, most: u32) -> Value {
    let meta = &workload["metadata"];
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": meta["name"], "namespace": meta["namespace"]},
        "spec": {"maxReplicas": most, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": workload["kind"], "name": meta["name"]}},
    })
}

/// A replica of the Deployment `workload`, as its ReplicaSet would make it.
pub fn replica(pod: &Value, workload: &str, number: usize) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{workload}-7d9f"), "uid": workload, "controller": true});
    pod.clone().with(json!({"metadata": {"name": format!("{workload}-7d9f-{number}"), "labels": {"app": workload, "pod-template-hash": "7d9f"}, "ownerReferences": [owner]}}))
}

pub fn spread(app: &str, min_domains: u32) -> Value {
    json!({"topologySpreadConstraints": [{"topologyKey": ZONE, "maxSkew": 1, "minDomains": min_domains, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}}]})
}

/// A volume that these zones can reach, and the claim of the same name that is bound to it.
pub fn disk(name: &str, zones: &[&str]) -> [Value; 2] {
    let terms: Vec<Value> = zones
        .iter()
        .map(|zone| json!({"matchExpressions": [one_of("topology.disk.csi.azure.com/zone", &[zone])]}))
        .collect();
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": {"driver": "disk.csi.azure.com", "volumeHandle": name},
            "claimRef": {"namespace": "shop", "name": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}},
    });
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}, "status": {"phase": "Bound"}});
    [volume, volume_claim(name, "").with(bound)]
}

pub fn volume_claim(name: &str, class: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": "shop"},
        "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

/// A class of disks that are made once a node is chosen.
pub fn late_class(name: &str) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": "disk.csi.azure.com", "volumeBindingMode": "WaitForFirstConsumer"})
}

pub fn mounts(claims: &[&str]) -> Value {
    json!({"volumes": claims.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}})).collect::<Vec<_>>()})
}

/// An autoscaled pool of Standard_D4s_v5 in zone 1, as `az aks nodepool list` prints it.
pub fn listed_pool(name: &str, count: u32, max: u32) -> Value {
    json!({
        "name": name, "vmSize": "Standard_D4s_v5", "count": count, "enableAutoScaling": true, "minCount": 0, "maxCount": max,
        "availabilityZones": ["1"], "nodeLabels": null, "nodeTaints": null, "scaleSetPriority": null, "maxPods": 110,
        "mode": "User", "osDiskSizeGb": 128, "osType": "Linux", "provisioningState": "Succeeded",
    })
}

pub fn group(pool: &str, target: u32, max: u32, scale_up: Value) -> Value {
    json!({"name": format!("aks-{pool}-12345678-vmss"), "health": {"cloudProviderTarget": target, "minSize": 0, "maxSize": max}, "scaleUp": scale_up})
}

pub fn autoscaler_status(groups: &[Value], age_in_minutes: i64) -> Value {
    let status = json!({"time": minutes_ago(age_in_minutes), "autoscalerStatus": "Running", "nodeGroups": groups});
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cluster-autoscaler-status", "namespace": "kube-system"},
        "data": {"status": serde_saphyr::to_string(&status).unwrap()},
    })
}
