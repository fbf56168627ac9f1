//! Kinds of fault that the saved cases do not show, each as the few objects that make it.

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::offline::{assert_has, diagnose, diagnose_whole};

fn stuck(cpu: &str, spec: Value) -> Value {
    unschedulable(replica(&pod("web", cpu), "web", 0)).with_spec(spec)
}

fn plain() -> Value {
    stuck("1", json!({}))
}

fn on_karpenter(more: &[Value]) -> Value {
    diagnose(&[karpenter_cluster(), more.to_vec()].concat())
}

fn terms(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

fn async_error(claim: &str, message: &str, age: i64) -> Value {
    event(
        &refused_claim(claim, ""),
        "karpenter",
        "AsyncProvisioningError",
        &format!("Failed to register: {message}"),
        age,
    )
}

fn launched_claim(name: &str, size: &str, conditions: Value) -> Value {
    let labels =
        json!({"node.kubernetes.io/instance-type": size, "karpenter.sh/capacity-type": "on-demand", ZONE: "eastus-1"});
    refused_claim(name, "").with(json!({"metadata": {"labels": labels, "creationTimestamp": minutes_ago(2)}, "status": {"providerID": "azure:///vm", "conditions": conditions}}))
}

fn busy(node: &Value, app: &str, cpu: &str) -> Value {
    let name = &node["metadata"]["name"];
    pod(app, cpu)
        .with(json!({"metadata": {"name": format!("{app}-on-{}", name.as_str().unwrap())}, "spec": {"nodeName": name}}))
}

#[track_caller]
fn assert_answer(status: &Value, reason: &str, in_summary: &str) {
    assert_eq!(status["reason"], reason, "{}", status["summary"]);
    assert_has(&status["summary"], in_summary);
}

#[test]
fn a_pod_that_no_new_node_would_help() {
    let arch = |value| json!([{"matchExpressions": [one_of("kubernetes.io/arch", &[value])]}]);
    let contradictory = terms(arch("arm64")).with(json!({"nodeSelector": {"beta.kubernetes.io/arch": "amd64"}}));
    for (spec, reason, words) in [
        (contradictory, "InvalidPodConstraints", "contradicts"),
        (terms(json!([{"matchFields": [one_of("metadata.name", &["gone"])]}])), "InvalidPodConstraints", "matchFields"),
        (
            json!({"nodeSelector": {"karpenter.sh/capacity-type": "ondemand"}}),
            "InvalidPodConstraints",
            "on-demand and spot",
        ),
        (json!({"resourceClaims": [{"name": "gpu"}]}), "IgnoredByProvisioner", "DRA"),
        (json!({"nodeSelector": {"agentpool": "old"}}), "PinnedToFixedPool", "gone"),
        (json!({"nodeSelector": {"karpenter.sh/nodepool": "defualt"}}), "RequirementsConflict", "did you mean"),
        (json!({"nodeSelector": {ZONE: "2"}}), "RequirementsConflict", "eastus-2"),
        (json!({"nodeSelector": {"kubernetes.io/os": "windows"}}), "RequirementsConflict", "linux"),
    ] {
        assert_answer(&on_karpenter(&[stuck("1", spec)]), reason, words);
    }
    assert_answer(&on_karpenter(&[plain().with(json!({"status": {"nominatedNodeName": "n1"}}))]), "Preempting", "n1");
}

#[test]
fn a_gpu_pod_is_answered_for_the_gpu_pool_and_one_fix_clears_all_its_blockers() {
    let gpu_pool =
        node_pool("gpu", &[family("N")]).with_spec(json!({"template": {"spec": {"taints": [taint("sku", "gpu")]}}}));
    let wants_gpu = json!({"containers": containers(json!({"nvidia.com/gpu": "1"}))});
    assert_answer(&on_karpenter(&[gpu_pool.clone(), stuck("1", wants_gpu.clone())]), "TaintNotTolerated", "gpu");

    let status = on_karpenter(&[gpu_pool, stuck("1", wants_gpu.with(json!({"nodeSelector": {"sku-family": "N"}})))]);
    assert_eq!(status["pools"][0]["blockers"].as_array().unwrap().len(), 2, "{status}");
    assert_eq!(status["fixes"][0]["verified"], true);
    assert_has(
        &status["fixes"][0]["summary"],
        "tolerate sku=gpu:NoSchedule, and select karpenter.azure.com/sku-family",
    );
}

#[test]
fn a_misspelt_key_is_answered_for_the_pool_that_has_the_wanted_value() {
    let tier =
        |name: &str| node_pool(name, &[]).with_spec(json!({"template": {"metadata": {"labels": {"tier": name}}}}));
    let status =
        on_karpenter(&[tier("api"), tier("db"), tier("web"), stuck("1", json!({"nodeSelector": {"teir": "db"}}))]);
    assert_eq!([&status["reason"], &status["pool"]], ["LabelNotDefined", "db"]);
}

#[test]
fn of_several_terms_the_nearest_miss_is_answered() {
    let far = json!({"matchExpressions": [one_of("a", &["1"]), one_of("b", &["2"])]});
    let near = json!({"matchExpressions": [one_of("kubernetes.io/arch", &["arm64"])]});
    assert_answer(&on_karpenter(&[stuck("1", terms(json!([near, far])))]), "RequirementsConflict", "arm64");
}

#[test]
fn a_pool_or_class_that_karpenter_skips() {
    let invalid = json!({"status": {"conditions": [condition("ValidationSucceeded", "False", "NodePoolValidationFailed", "duplicate taint", 9)]}});
    assert_answer(
        &on_karpenter(&[node_pool("default", &[]).with(invalid), plain()]),
        "NodePoolInvalid",
        "duplicate taint",
    );
    let unread = |error: &str| {
        node_class("default").with(
            json!({"status": {"conditions": [condition("SubnetsReady", "False", "SubnetUnknownError", error, 9)]}}),
        )
    };
    let refused = "ERROR CODE: AuthorizationFailed does not have authorization to perform action 'Microsoft.Network/virtualNetworks/subnets/read' over";
    assert_answer(&on_karpenter(&[unread(refused), plain()]), "AuthorizationFailed", "subnets/read");
    assert_answer(&on_karpenter(&[unread("RESPONSE 429: 429 Too Many Requests"), plain()]), "Throttled", "throttling");
    let local_dns = node_class("default").with(json!({"status": {"localDNSState": "Enabled"}}));
    assert_answer(
        &on_karpenter(&[local_dns, node_pool("default", &[sizes(&["Standard_D2s_v5"])]), plain()]),
        "NoMatchingInstanceType",
        "LocalDNS",
    );
}

#[test]
fn an_unlisted_size_is_unknown_until_a_node_shows_it() {
    let pool = node_pool("default", &[sizes(&["Standard_D2s_v5", "Standard_D16s_v9"])]);
    let status = on_karpenter(&[pool.clone(), stuck("8", json!({}))]);
    assert_eq!([&status["confidence"], &status["pools"][0]["verdict"]], ["Suspected", "Unknown"]);
    assert_has(&status["unknowns"], "az vm list-skus");
    let shown = system_node().with(json!({"metadata": {"labels": {"node.kubernetes.io/instance-type": "Standard_D16s_v9"}}, "status": {"capacity": {"cpu": "16", "memory": "63Gi"}}}));
    assert_eq!(on_karpenter(&[pool, shown, stuck("8", json!({}))])["pools"][0]["verdict"], "Fits");
}

#[test]
fn an_overlay_offers_an_extended_resource() {
    let pod = stuck("1", json!({"containers": containers(json!({"example.com/fuse": "1"}))}));
    let overlay = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "fuse"}, "spec": {"requirements": [family("D")], "capacity": {"example.com/fuse": "1"}}});
    assert_eq!(on_karpenter(std::slice::from_ref(&pod))["reason"], "ResourceNotOffered");
    assert_eq!(on_karpenter(&[overlay, pod])["pools"][0]["verdict"], "Fits");
}

#[test]
fn another_clouds_karpenter_gets_every_answer_that_needs_no_sizes() {
    let class = json!({"template": {"spec": {"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass"}}}});
    let pool = node_pool("default", &[]).with_spec(class);
    let status = |spec: Value, pool: &Value| diagnose(&[pool.clone(), stuck("500", spec)]);
    assert_eq!(status(json!({"nodeSelector": {"team": "a"}}), &pool)["reason"], "LabelNotDefined");
    assert_eq!(
        status(json!({"nodeSelector": {"karpenter.k8s.aws/instance-family": "m5"}}), &pool)["pools"][0]["verdict"],
        "Unknown"
    );
    assert_eq!(
        status(json!({}), &pool.with(json!({"spec": {"limits": {"cpu": "8"}}, "status": {"resources": {"cpu": "8"}}})))
            ["reason"],
        "NodePoolLimitReached"
    );
}

#[test]
fn a_failure_counts_while_it_can_be_in_effect_and_for_the_offerings_that_it_reaches() {
    let only = |size| node_pool("default", &[sizes(&[size])]);
    let quota = |age| async_error("other-aaaaa", &quota_message("Standard_D8s_v5"), age);
    let reason = |objects: &[Value]| on_karpenter(&[objects, &[plain()]].concat())["reason"].clone();
    assert_eq!(
        reason(&[only("Standard_D16s_v5"), quota(25)]),
        "QuotaExceeded",
        "a larger size of the family, from another pool"
    );
    assert_eq!(reason(&[only("Standard_D4s_v5"), quota(25)]), "ProvisionerSilent", "a smaller size");
    assert_eq!(
        reason(&[only("Standard_D8s_v5"), quota(90), async_error("far-aaaaa", "", 1)]),
        "ProvisionerSilent",
        "too long ago"
    );
    let joined = json!(["Launched", "Registered", "Initialized"].map(|kind| condition(kind, "True", kind, "", 1)));
    assert_eq!(
        reason(&[only("Standard_D8s_v5"), quota(25), launched_claim("other-bbbbb", "Standard_D8s_v5", joined)]),
        "ProvisionerSilent",
        "a later success"
    );
    let forged = quota(1).with(json!({"metadata": {"namespace": "shop"}}));
    assert_eq!(reason(&[only("Standard_D8s_v5"), forged]), "ProvisionerSilent", "a tenant's event");
}

#[test]
fn a_fresh_attempt_outranks_one_failure_and_not_two() {
    let fresh =
        launched_claim("default-ccccc", "Standard_D2s_v5", json!([condition("Launched", "True", "Launched", "", 1)]));
    let failed =
        |claim, age| async_error(claim, "unable to allocate resources with selected VM size (Standard_D2as_v5).", age);
    let status =
        diagnose_whole(&[karpenter_cluster(), vec![failed("default-aaaaa", 5), fresh.clone(), plain()]].concat());
    assert_eq!([&status["reason"], &status["confidence"]], ["NodeOnItsWay", "Derived"]);
    assert_has(&status["chain"], "inferred");
    assert_eq!(
        on_karpenter(&[failed("default-aaaaa", 5), failed("default-bbbbb", 3), fresh, plain()])["reason"],
        "CapacityUnavailable"
    );
}

#[test]
fn errors_are_classified_in_every_wording_and_unknown_ones_are_quoted() {
    for (message, reason, words) in [
        (
            "failed to begin create AKS machine \"a\", unhandled error: TooManyRequests: slow down",
            "Throttled",
            "rate-limiting",
        ),
        (
            "failed to create AKS machine \"a\" during LRO, unhandled provisioning error: code=VMExtensionProvisioningError, message=exit status=51",
            "NodeNotRegistered",
            "unreachable",
        ),
        (
            "Code=\"OperationNotAllowed\" Message=\"exceeding approved Total Regional Cores quota. Current Limit: 10, Current Usage: 9, Additional Required: 2\"",
            "QuotaExceeded",
            "1 of 10",
        ),
        ("no compatible images found for instance type Standard_D2ps_v6", "LaunchFailed", "no compatible images"),
    ] {
        assert_answer(&on_karpenter(&[refused_claim("default-aaaaa", message), plain()]), reason, words);
    }
}

#[test]
fn events_on_an_earlier_pod_of_the_same_name_are_no_evidence() {
    let (earlier, current) =
        (plain().with(json!({"metadata": {"uid": "1"}})), plain().with(json!({"metadata": {"uid": "2"}})));
    let refusal = event(
        &earlier,
        "karpenter",
        "FailedScheduling",
        "Failed to schedule pod, no instance type has enough resources",
        1,
    );
    assert_eq!(on_karpenter(&[refusal.clone(), earlier])["reason"], "OfferingsUnavailable");
    assert_eq!(on_karpenter(&[refusal, current])["reason"], "ProvisionerSilent");
}

#[test]
fn a_limit_is_raised_for_all_waiting_replicas() {
    let limited = node_pool("default", &[sizes(&["Standard_D4s_v5"])]).with_spec(json!({"limits": {"cpu": "2"}}));
    let replicas = (0..7).map(|number| unschedulable(replica(&pod("web", "1"), "web", number)));
    let status = on_karpenter(&[limited].into_iter().chain(replicas).collect::<Vec<_>>());
    assert_eq!(
        status["fixes"][0]["patch"],
        r#"[{"op":"test","path":"/spec/limits/cpu","value":"2"},{"op":"replace","path":"/spec/limits/cpu","value":"12"}]"#
    );
}

#[test]
fn no_fix_tolerates_the_system_taint_or_defines_a_forbidden_label_or_patches_a_job() {
    let status =
        on_karpenter(&[stuck("1", json!({"nodeSelector": {"kubernetes.azure.com/os-sku-effective": "Ubuntu2204"}}))]);
    assert!(status["fixes"].as_array().unwrap().iter().all(|fix| fix["target"]["kind"] != "NodePool"), "{status}");
    let status = diagnose(&[system_node(), plain()]);
    assert!(!status["fixes"].to_string().contains("CriticalAddonsOnly"), "{status}");
    let of_job = stuck("1", json!({"nodeSelector": {"kubernetes.io/oss": "linux"}}))
        .with(json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": "once"}]}}));
    assert!(
        on_karpenter(&[of_job])["fixes"]
            .as_array()
            .unwrap()
            .iter()
            .all(|fix| fix["target"]["kind"] != "Job" && fix["target"]["kind"] != "Pod")
    );
}

#[test]
fn volumes_that_cannot_be_used() {
    let (one, two) = (disk("one", &["eastus-1"]), disk("two", &["eastus-2"]));
    assert_answer(
        &on_karpenter(&[&one[..], &two, &[stuck("1", mounts(&["one", "two"]))]].concat()),
        "VolumeZoneConflict",
        "eastus-1",
    );
    let elsewhere = mounts(&["one"]).with(json!({"nodeSelector": {ZONE: "eastus-3"}}));
    assert_answer(
        &on_karpenter(&[&one[..], &[stuck("1", elsewhere)]].concat()),
        "VolumeZoneConflict",
        "selects zone eastus-3",
    );
    assert_answer(
        &diagnose(&[&disk("flat", &[""])[..], &[node("apps", 1, 0), stuck("1", mounts(&["flat"]))]].concat()),
        "VolumeZoneConflict",
        "no zone",
    );

    let class = |mode: &str| json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"}, "volumeBindingMode": mode, "allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["eastus-3"]}]}]});
    let unbound = |class: Value| {
        diagnose(&[node("apps", 1, 0), class, volume_claim("new", "fast"), stuck("1", mounts(&["new"]))])
    };
    assert_answer(&unbound(class("Immediate")), "VolumeClaimUnbound", "binds immediately");
    assert_answer(&unbound(class("WaitForFirstConsumer")), "VolumeZoneConflict", "only in eastus-3");

    let (host, exclusive) =
        (node("apps", 1, 0), one[1].clone().with_spec(json!({"accessModes": ["ReadWriteOncePod"]})));
    assert_answer(
        &diagnose(&[
            one[0].clone(),
            exclusive,
            busy(&host, "old", "1").with_spec(mounts(&["one"])),
            host,
            stuck("1", mounts(&["one"])),
        ]),
        "VolumeInUse",
        "aks-apps-z1-0",
    );
}

#[test]
fn why_an_autoscaled_pool_does_not_grow() {
    let full = node("apps", 1, 0);
    let with = |scale_up: Value, age, more: &[Value]| {
        diagnose(
            &[
                &[
                    full.clone(),
                    busy(&full, "old", "3"),
                    autoscaler_status(&[group("apps", 1, 5, scale_up)], age),
                    plain(),
                ],
                more,
            ]
            .concat(),
        )
    };
    let scaling = |age| json!({"status": "InProgress", "lastTransitionTime": minutes_ago(age)});
    assert_eq!(with(scaling(1), 0, &[])["reason"], "NodeOnItsWay");
    assert_eq!(with(scaling(12), 0, &[])["reason"], "NodeNotRegistered");
    assert_answer(&with(json!({}), 30, &[]), "ProvisionerSilent", "stopped updating");
    assert_answer(&with(json!({}), 0, &[stuck("1", json!({"priority": -11}))]), "IgnoredByProvisioner", "-11");
    let earlier = event(
        &autoscaler_status(&[], 0),
        "cluster-autoscaler",
        "FailedToScaleUpGroup",
        "Scale-up failed for group aks-apps-12345678-vmss: ZonalAllocationFailed",
        7,
    );
    assert_eq!(with(scaling(1), 0, &[earlier])["reason"], "CapacityUnavailable", "remembered between attempts");
    assert_eq!(
        diagnose(&[full.clone().with_spec(json!({"unschedulable": true})), plain()])["reason"],
        "NodesUnavailable"
    );
}

#[test]
fn a_pool_at_zero_is_honestly_unknown() {
    let status = diagnose(&[
        system_node(),
        autoscaler_status(&[group("gpu", 0, 5, json!({}))], 0),
        stuck("1", json!({"nodeSelector": {"kind": "gpu"}})),
    ]);
    assert_eq!([&status["reason"], &status["confidence"], &status["pool"]], ["Unknown", "Suspected", "gpu"]);
    assert_has(&status["unknowns"], "az aks nodepool list");
}

#[test]
fn a_mixed_cluster_gets_one_answer_across_both_kinds_of_pool() {
    let full = node("legacy", 1, 0).with(json!({"metadata": {"labels": {"team": "web"}}}));
    let limited = node_pool("default", &[]).with_spec(json!({"limits": {"cpu": "0"}}));
    let status = |spec: Value, more: &[Value]| {
        on_karpenter(&[&[full.clone(), busy(&full, "old", "3"), limited.clone(), stuck("1", spec)], more].concat())
    };
    assert_eq!(status(json!({}), &[])["reason"], "NodePoolLimitReached");
    assert_eq!(status(json!({"nodeSelector": {"team": "web"}}), &[])["reason"], "PinnedToFixedPool");
    let growing = autoscaler_status(
        &[group("legacy", 2, 5, json!({"status": "InProgress", "lastTransitionTime": minutes_ago(1)}))],
        0,
    );
    assert_answer(&status(json!({}), &[growing]), "NodeOnItsWay", "legacy");
}

#[test]
fn of_pools_that_are_too_small_the_nearest_answers_unless_a_toleration_was_botched() {
    let small = node_pool("a-small", &[sizes(&["Standard_D2s_v5"])]).with_spec(json!({"weight": 50}));
    let medium = node_pool("medium", &[sizes(&["Standard_D8s_v5"])]);
    let large = node_pool("large", &[sizes(&["Standard_D32s_v5"])])
        .with_spec(json!({"template": {"spec": {"taints": [taint("size", "large")]}}}));
    let answer = |spec| {
        let status = diagnose(&[
            system_node(),
            node_class("default"),
            small.clone(),
            medium.clone(),
            large.clone(),
            stuck("10", spec),
        ]);
        [status["reason"].clone(), status["pool"].clone()]
    };
    assert_eq!(answer(json!({})), ["PodTooLarge", "medium"]);
    assert_eq!(answer(json!({"tolerations": [taint("size", "huge")]})), ["TaintNotTolerated", "large"]);
}

#[test]
fn another_pools_failure_is_not_blamed_while_sizes_remain() {
    let batch = node_pool("batch", &[]).with_spec(json!({"template": {"spec": {"taints": [taint("for", "batch")]}}}));
    let failure = async_error("batch-x7k2p", &quota_message("Standard_D48ls_v5"), 5);
    assert_eq!(on_karpenter(&[batch, failure, plain()])["reason"], "ProvisionerSilent");
}

#[test]
fn a_failed_scale_up_is_the_answer_without_the_autoscalers_status() {
    let (full, message) = (node("apps", 1, 0), "Scale-up failed for group aks-apps-12345678-vmss: SubnetIsFull");
    let failure = event(&autoscaler_status(&[], 0), "cluster-autoscaler", "FailedToScaleUpGroup", message, 3);
    assert_eq!(diagnose(&[full.clone(), busy(&full, "old", "3"), failure, plain()])["reason"], "SubnetFull");
}

#[test]
fn a_pool_with_bare_zone_numbers_is_at_fault_and_the_disk_is_not() {
    let cluster = [system_node(), node_class("default"), node_pool("default", &[one_of(ZONE, &["1", "2", "3"])])];
    let status = diagnose(&[&cluster[..], &disk("data", &["eastus-3"]), &[stuck("1", mounts(&["data"]))]].concat());
    assert_eq!(status["reason"], "NoMatchingInstanceType");
}

#[test]
fn a_patch_for_an_unseen_template_keeps_its_own_tolerations() {
    let pool = node_pool("default", &[]).with_spec(json!({"template": {"spec": {"taints": [taint("for", "batch")]}}}));
    let patch = |seconds: u32| {
        let toleration = json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
        let web = replica(
            &stuck("1", json!({"tolerations": [toleration], "nodeSelector": {"karpenter.sh/nodepool": "default"}})),
            "web",
            0,
        );
        diagnose(&[system_node(), node_class("default"), pool.clone(), web])["fixes"][0]["patch"].take()
    };
    assert_has(&patch(300).as_str().unwrap(), "/spec/tolerations\"");
    assert_has(&patch(30).as_str().unwrap(), "/spec/tolerations/-\"");
}

#[test]
fn commands_for_an_agent_pool_keep_what_azure_has_set() {
    let full = node("apps", 1, 0);
    let record = listed_pool("apps", 3, 3).with(json!({"minCount": 2, "nodeLabels": {"team": "web"}}));
    let fixes = |pod| diagnose(&[full.clone(), busy(&full, "web", "3"), record.clone(), pod])["fixes"].take();
    assert_has(&fixes(plain()), "--min-count 2 --max-count 4");
    let spreading = stuck("100m", spread("web", 3)).with(json!({"metadata": {"labels": {"app": "web"}}}));
    assert_has(&fixes(spreading).to_string().replace('\'', ""), "--labels team=web");
}

#[test]
fn what_was_cut_casts_doubt_only_where_it_could_matter() {
    let labels: serde_json::Map<_, _> = (0..300).map(|number| (format!("label-{number}"), json!("x"))).collect();
    assert_eq!(on_karpenter(&[plain().with(json!({"metadata": {"labels": labels}}))])["confidence"], "Suspected");

    let rule = |number: usize| json!({"topologyKey": format!("key-{number}"), "labelSelector": {}});
    let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": (0..9).map(rule).collect::<Value>()});
    let repelling = busy(&system_node(), "old", "1").with_spec(json!({"affinity": {"podAntiAffinity": rules}}));
    let misspelt = stuck("1", json!({"nodeSelector": {"teir": "web"}}));
    assert_eq!(on_karpenter(&[repelling, misspelt])["confidence"], "Derived");

    let daemon_set =
        |number: usize| deployment(&pod(&format!("agent-{number}"), "1m"), 0).with(json!({"kind": "DaemonSet"}));
    let unknowns =
        |count| on_karpenter(&[(0..count).map(daemon_set).collect(), vec![plain()]].concat())["unknowns"].to_string();
    assert_eq!([100, 101].map(|count| unknowns(count).contains("more DaemonSets")), [false, true]);
}
