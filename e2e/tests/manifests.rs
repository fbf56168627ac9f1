//! Whether `check` accepts the manifests that the API server accepts.

use std::collections::BTreeMap;

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use crate::check::check;
use crate::harness::build::*;
use crate::harness::{CONTROLLER_USER, Plane, binary};
use crate::offline::{Ran, assert_has, list, run, run_command, shared_data};

/// The gravest `InvalidManifest` of each object.
fn severities(ran: &Ran) -> BTreeMap<String, String> {
    let (findings, text) = (ran.json()["findings"].take(), |value: &Value| value.as_str().unwrap().to_owned());
    let invalid = findings.as_array().unwrap().iter().filter(|finding| finding["code"] == "InvalidManifest");
    invalid.rev().map(|finding| (text(&finding["object"]), text(&finding["severity"]))).collect()
}

fn severity(ran: &Ran) -> String {
    severities(ran).into_values().min().unwrap_or_default()
}

fn dry_run(plane: &Plane, manifest: &Value) -> Result<Value, String> {
    let path = format!("{}?dryRun=All&fieldValidation=Strict", Plane::collection_of(manifest));
    plane.request(Method::POST, &path, Some(manifest))
}

fn pool(spec: Value) -> Value {
    node_pool("default", &[]).with_spec(spec)
}

#[test]
fn the_mistakes_in_microsofts_examples_get_their_correct_forms() {
    let misspelt =
        json!({"key": "karpenter.azure.com/sku-storage-ephemeral-os-maxsize", "operator": "Gt", "values": ["128"]});
    let spec = json!({"disruption": {"expireAfter": "Never"}, "template": {"spec": {"nodeClassRef": {"group": null, "kind": null, "apiVersion": "karpenter.azure.com/v1beta1"}}}});
    let ran = check(&[node_pool("default", &[misspelt]).with_spec(spec)], &[]);
    assert_eq!(ran.code, 1);
    for form in [
        "move it to spec.template.spec.expireAfter",
        "add consolidateAfter: 0s",
        "{group: karpenter.azure.com, kind: AKSNodeClass",
        "write karpenter.azure.com/sku-storage-ephemeralos-maxsize",
    ] {
        assert_has(&ran.stdout, form);
    }
}

#[test]
fn with_no_crd_a_slip_is_an_error_and_what_a_newer_release_may_allow_is_a_warning() {
    let class = |spec: Value| node_class("default").with_spec(spec);
    let labelled = |key: &str| pool(json!({"template": {"metadata": {"labels": {key: "x"}}}}));
    let budget =
        |reason: &str| pool(json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"reasons": [reason]}]}}));
    for (manifest, wanted) in [
        (budget("Empty"), ""),
        (budget("Unhealthy"), "warning"),
        (budget("empty"), "error"),
        (pool(json!({"disruption": {"consolidationPolicy": "WhenEmpty"}})), "warning"),
        (pool(json!({"disruption": {"consolidateAfter": "0s", "consolidationPolicy": "WhenUnderutilized"}})), "error"),
        (pool(json!({"repair": {"enabled": true}})), "warning"),
        (pool(json!({"limit": {"cpu": 4}})), "error"),
        (pool(json!({"taints": []})), "error"),
        (pool(json!({"weight": 101})), "error"),
        (labelled("kubernetes.azure.com/next-years-label"), "warning"),
        (labelled("karpenter.azure.com/sku-famly"), "error"),
        (labelled("karpenter.sh/nodepool"), "error"),
        (class(json!({"imageFamily": "Ubuntu2604"})), "warning"),
        (class(json!({"imageFamily": "ubuntu"})), "error"),
        (class(json!({"fipsMode": "FIPS", "imageFamily": "Ubuntu2404"})), "warning"),
        (class(json!({"osDiskSize": 64})), "error"),
    ] {
        let ran = check(std::slice::from_ref(&manifest), &[]);
        assert_eq!((severity(&ran).as_str(), ran.code), (wanted, i32::from(wanted == "error")), "{manifest}");
    }
}

#[test]
fn a_near_miss_of_a_kind_or_an_api_version_is_an_error_and_another_projects_kind_is_not() {
    let web = deployment(&pod("web", "1"), 1);
    let typed = |object: &Value, api_version: &str, kind: &str| {
        check(&[object.clone().with(json!({"apiVersion": api_version, "kind": kind}))], &[])
    };
    for (object, api_version, kind, right) in [
        (&pool(json!({})), "karpenter.sh/v1", "Nodepool", "kind: NodePool"),
        (&pool(json!({})), "karpenter.sh/v1", "NodePools", "kind: NodePool"),
        (&pool(json!({})), "karpenter.sh/v1beta1", "NodePool", "apiVersion: karpenter.sh/v1 "),
        (&pool(json!({})), "karpenter.io/v1", "NodePool", "apiVersion: karpenter.sh/v1 "),
        (&pool(json!({})), "karpenter.azure.com/v1beta1", "NodePool", "apiVersion: karpenter.sh/v1 "),
        (&node_class("a"), "karpenter.azure.com/v1beta1", "AksNodeClass", "kind: AKSNodeClass"),
        (&node_class("a"), "karpenter.sh/v1", "AKSNodeClass", "karpenter.azure.com/v1beta1"),
        (&web, "apps/v1", "deployment", "kind: Deployment"),
        (&web, "app/v1", "Deployment", "apps/v1"),
        (&web, "v1", "Deployment", "apps/v1"),
        (&web, "extensions/v1beta1", "Deployment", "apps/v1"),
        (&web, "batch/v1beta1", "CronJob", "batch/v1 "),
    ] {
        let ran = typed(object, api_version, kind);
        assert_eq!((ran.code, severity(&ran).as_str()), (1, "error"), "{api_version} {kind}");
        assert_has(&ran.stdout, right);
    }
    for (api_version, kind) in [
        ("batch.volcano.sh/v1alpha1", "Job"),
        ("apps.kruise.io/v1beta1", "StatefulSet"),
        ("hypershift.openshift.io/v1beta1", "NodePool"),
        ("karpenter.k8s.aws/v1", "EC2NodeClass"),
        ("apps/v1", "ReplicaSet"),
    ] {
        let ran = typed(&web, api_version, kind);
        assert_eq!(ran.code, 0, "{api_version} {kind}");
        assert_has(&ran.stderr, &format!("no pool for them: 1 workload ({kind}/shop/web)"));
    }
}

/// A release of our own making, which allows what no real one does and forbids what they all allow.
fn other_release() -> Value {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let entry = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    let spec = json!({
        "type": "object", "required": ["tier"],
        "x-kubernetes-validations": [{"rule": "self.tier == 'gold' || !has(self.weight) || self.weight < 500", "message": "only gold weighs so much"}],
        "properties": {
            "template": open,
            "tier": {"type": "string", "enum": ["gold", "tin"], "default": "tin"},
            "weight": {"type": "integer", "minimum": 2, "maximum": 1000},
            "spare": {"x-kubernetes-int-or-string": true},
            "racks": {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string", "pattern": "^r[0-9]$"}},
            "teams": {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"], "items": entry},
        },
    });
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "nodepools.karpenter.sh"},
        "spec": {
            "group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodePool", "plural": "nodepools"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

#[test]
fn the_clusters_crd_or_one_among_the_files_decides() {
    let plane = Plane::bare();
    plane.install_crds(&plane.write("crd.json", &other_release().to_string()));
    let specs = [
        json!({"weight": 400}),
        json!({"weight": 900}),
        json!({"weight": 900, "tier": "gold"}),
        json!({"weight": 1}),
        json!({"tier": "lead"}),
        json!({"limits": {"cpu": 4}}),
        json!({"spare": "10%", "racks": ["r1", "r2"], "teams": [{"name": "a"}, {"name": "b"}]}),
        json!({"spare": true}),
        json!({"racks": ["r1", "r1"]}),
        json!({"racks": ["rack"]}),
        json!({"teams": [{"name": "a"}, {"name": "a"}]}),
    ];
    let manifests: Vec<Value> = specs
        .into_iter()
        .zip(0..)
        .map(|(spec, number)| node_pool(&format!("p{number}"), &[]).with_spec(spec))
        .collect();
    let refused = manifests.iter().filter(|manifest| dry_run(&plane, manifest).is_err());
    let wanted: BTreeMap<String, String> = refused
        .map(|manifest| (format!("NodePool/{}", manifest["metadata"]["name"].as_str().unwrap()), "error".to_owned()))
        .collect();
    assert_eq!(wanted.len(), 8);

    let over_cluster = |kubeconfig| {
        let flags = ["check", "-o", "json", "-f", "-", "--with-cluster", "--kubeconfig"];
        run_command(plane.command(binary()).args(flags).arg(kubeconfig), &list(&manifests))
    };
    let from_files = check(&[&manifests[..], &[other_release()]].concat(), &[]);
    assert_eq!(severities(&from_files), wanted);
    assert_has(&from_files.stdout, "only gold weighs so much");
    assert_has(&from_files.stdout, "from 2 to 1000");
    assert_eq!(severities(&over_cluster(plane.admin_kubeconfig())), wanted);
    assert_has(&over_cluster(plane.kubeconfig(CONTROLLER_USER, None)).stderr, "cannot get the CRD of nodepools");
}

#[test]
fn a_crd_that_cannot_be_used_passes_nothing_in_silence() {
    let with_spec = |patch: Value| {
        let mut crd = other_release();
        json_patch::merge(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], &patch);
        check(&[crd, pool(json!({}))], &[])
    };
    for rule in ["self.tier ==", "noSuchFunction(self)"] {
        assert_eq!(severity(&with_spec(json!({"x-kubernetes-validations": [{"rule": rule}]}))), "warning", "{rule}");
    }
    for patch in [json!({"type": "mapping"}), json!({"$ref": "file:///nonexistent.json"})] {
        let ran = with_spec(patch);
        assert_eq!(ran.code, 2);
        assert_has(&ran.stderr, "the CRD of NodePool");
    }
}

#[test]
fn unquoted_values_are_judged_as_kubectl_sends_them() {
    let plane = Plane::bare();
    plane.install_crds(&plane.write("crd.json", &other_release().to_string()));
    let template = serde_saphyr::to_string(&pool(json!({"teams": [{"name": "TEXT"}], "weight": "NUMBER"}))).unwrap();
    let texts =
        ["a", "N", "off", "1.10", "007", "1e3", "12e4567", "0x1f", "1_000", "1.2.3", "'N'"].map(|text| (text, "5"));
    for (text, number) in texts.into_iter().chain(["+5", "5.0", "010", "5.5", "'5'"].map(|number| ("a", number))) {
        let yaml = template.replace("TEXT", text).replace("NUMBER", number);
        let mut kubectl = plane.command(crate::harness::tool("kubernetes", "kubectl"));
        let theirs = run_command(kubectl.args(["create", "--dry-run=server", "-f", "-"]), yaml.as_bytes());
        let ours = run(&["check", "-f", "-", "-f", plane.path("crd.json").to_str().unwrap()], yaml.as_bytes());
        assert_eq!(ours.code, theirs.code, "{text} {number}: {}{}", ours.stdout, theirs.stderr);
    }
}

/// Each field's path with values on both sides of what the CRD accepts.
fn mutations(kind: &str) -> Value {
    let dns = |zone: &str, to: &str| json!({"zone": zone, "queryLogging": "Log", "protocol": "PreferUDP", "forwardDestination": to, "forwardPolicy": "Random", "maxConcurrent": 9, "cacheDuration": "1h", "serveStaleDuration": "1h", "serveStale": "Verify"});
    let zones = json!([dns(".", "VnetDNS"), dns("cluster.local", "ClusterCoreDNS")]);
    let local_dns =
        |of_network: Value| json!({"mode": "Required", "kubeDNSOverrides": zones, "vnetDNSOverrides": of_network});
    let requirement =
        |key: &str, operator: &str, values: Value| json!([{"key": key, "operator": operator, "values": values}]);
    if kind == "AKSNodeClass" {
        return json!({
            "osDiskSizeGB": [29, 30, 2048, 2049, "128"], "maxPods": [9, 10, 250, 251], "imageFamily": ["Ubuntu2404", "Ubuntu2204", "AzureLinux", "ubuntu", "Windows"], "fipsMode": ["FIPS", "Disabled", "true"],
            "vnetSubnetID": ["/subscriptions/s/resourcegroups/g/providers/Microsoft.Network/virtualNetworks/v/subnets/n", "/subscriptions/s/resourceGroups/g./providers/Microsoft.Network/virtualNetworks/v/subnets/n", "n"],
            "tags": [{"team": "a"}, {"a/b": ""}, {"a%": "b"}, {"a\\b": "c"}, {"a": "x".repeat(256)}, {"a": "x".repeat(257)}, {"a": 1}], "gpu.mode": ["None", "Driver", "none"], "osDiskSize": [64],
            "kubelet.imageGCHighThresholdPercent": [50, 85, 101], "kubelet.imageGCLowThresholdPercent": [0, 50, 80], "kubelet.containerLogMaxSize": ["50Mi", "1K", "50MB"], "kubelet.containerLogMaxFiles": [1, 2, 5],
            "kubelet.cpuManagerPolicy": ["static", "none", "Static"], "kubelet.failSwapOn": [false, true, "false"], "kubelet.maxPods": [30], "linuxOSConfig.swapFileSize": ["1Gi", "1"], "security.encryptionAtHost": [true, false],
            "linuxOSConfig.sysctls": [{"vmSwappiness": 100}, {"vmMaxMapCount": 262_145}, {"netCoreRmemDefault": 300_000, "netCoreRmemMax": 250_000}, {"netIPv4IPLocalPortRange": "1024 65000"}, {"netIPv4IPLocalPortRange": "80 65000"}],
            "localDNS": [local_dns(zones.clone()), local_dns(json!([zones[0]])), local_dns(json!([dns(".", "ClusterCoreDNS"), zones[1]])), {"mode": "Disabled"}],
        });
    }
    json!({
        "weight": [0, 1, 50, 100, 101], "replicas": [-1, 0, 3], "limits": [{"cpu": 100}, {"memory": "1.5Ti"}, {"nodes": "3"}, {"cpu": 1.5}, {"memory": "4GB"}],
        "disruption": [{"consolidateAfter": "Never"}, {"consolidateAfter": "1h30m", "consolidationPolicy": "Balanced"}, {"consolidationPolicy": "WhenEmpty"}, {"consolidateAfter": "1d"}, {"consolidateAfter": "0s", "expireAfter": "Never"}],
        "disruption.budgets": [[{"nodes": "10%"}], [{}], [{"nodes": "101%"}], [{"nodes": 1}], [{"nodes": "0", "schedule": "@daily"}], [{"nodes": "0", "schedule": "0 9 * * 1", "duration": "8h"}], [{"nodes": "1", "reasons": ["Idle"]}]],
        "template.spec.expireAfter": ["Never", "720h", "30d"], "template.spec.nodeClassRef": [class_ref("x"), {"group": null}, {"group": "karpenter.azure.com/v1beta1"}, {"name": ""}, {"apiVersion": "v1"}],
        "template.spec.taints": [[taint("a/b", "c")], [{"key": "a", "effect": "NoExecute"}], [taint("a", "")], [{"key": "a"}], [taint("a b", "c")], [{"key": "a", "effect": "Never"}]],
        "template.metadata.labels": [{"team": ""}, {"kubernetes.azure.com/ebpf-dataplane": "cilium"}, {"kubernetes.azure.com/role": "x"}, {"agentpool": "x"}, {"karpenter.sh/nodepool": "x"}, {"a": true}, {"a": "b c"}, {"node.kubernetes.io/x": "y"}],
        "template.spec.requirements": [
            [], null, requirement("a", "In", json!([])), requirement("a", "NotIn", json!([])), requirement("a", "Gte", json!(["0"])), requirement("a", "Gt", json!(["-1"])), requirement("a", "Lt", json!([4])), requirement("a", "Lte", json!(["1", "2"])),
            requirement("a", "Equals", json!(["1"])), requirement("karpenter.azure.com/sku-gpu-name", "Exists", json!([])), requirement("karpenter.azure.com/sku-hyperv-generation", "In", json!(["2"])), requirement("accelerator", "Exists", json!([])),
            [{"key": "a", "operator": "In", "values": ["1"], "minValues": 2}], [{"key": "a", "operator": "Exists", "minValues": 50}], [{"key": "a", "operator": "Exists", "minValues": 51}],
        ],
    })
}

#[test]
#[ignore = "needs PROVDIAG_DATA"]
fn we_agree_with_the_api_server_on_random_manifests() {
    let (plane, mut random) = (Plane::bare(), Rng::with_seed(6));
    plane.install_crds(&shared_data("crds"));
    let mutate = |number: usize| {
        let mut manifest = if number.is_multiple_of(2) {
            node_pool(&format!("m{number}"), &[])
        } else {
            node_class(&format!("m{number}")).with(json!({"status": null}))
        };
        let mutations = mutations(manifest["kind"].as_str().unwrap());
        for _ in 0..random.usize(1..4) {
            let (path, values) = random.choice(mutations.as_object().unwrap()).unwrap();
            manifest = manifest.with_spec(path.rsplit('.').fold(
                random.choice(values.as_array().unwrap()).unwrap().clone(),
                |value, field| json!({field: value}),
            ));
        }
        manifest
    };
    let manifests: Vec<Value> = (0..1000).map(mutate).collect();
    let crds = shared_data("crds");
    let (by_crd, by_default) = (check(&manifests, &["-f", crds.to_str().unwrap()]), check(&manifests, &[]));
    let (by_crd, by_default, mut accepted) = (severities(&by_crd), severities(&by_default), 0);
    for manifest in &manifests {
        let theirs = dry_run(&plane, manifest);
        let object =
            format!("{}/{}", manifest["kind"].as_str().unwrap(), manifest["metadata"]["name"].as_str().unwrap());
        assert_eq!(
            by_crd.get(&object).map(String::as_str),
            theirs.is_err().then_some("error"),
            "{manifest}\n{theirs:?}"
        );
        assert_eq!(by_default.contains_key(&object), theirs.is_err(), "{manifest}\n{theirs:?}");
        accepted += usize::from(theirs.is_ok());
    }
    let warned = by_default.values().filter(|severity| *severity == "warning").count();
    println!(
        "agreed on all {} manifests; {accepted} were valid, and with no CRD {warned} got only a warning",
        manifests.len()
    );
    assert!((200..800).contains(&accepted));
}
