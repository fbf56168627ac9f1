//! Azure's data, from a stand-in for ARM and from files.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::arm_stand_in::{GROUP, Reply, StandIn, bodies, sku, subnet_id, usage};
use crate::harness::build::*;
use crate::harness::{CONTROLLER_USER, Controller, Plane, binary, equal, eventually, samples};
use crate::offline::{assert_has, diagnose, list, run, run_command, shared_data};

fn objects() -> Vec<Value> {
    vec![
        system_node(),
        node_class("default"),
        node_pool("default", &[sizes(&["Standard_D4s_v5"])]),
        unschedulable(pod("web", "2")),
    ]
}

fn plane() -> Plane {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    plane.create(&objects());
    plane
}

/// Points the command at the stand-in for both signing in and ARM.
fn against<'a>(command: &'a mut Command, arm: &StandIn, folder: &std::path::Path) -> &'a mut Command {
    std::fs::write(folder.join("arm.crt"), &arm.certificate).unwrap();
    std::fs::write(folder.join("assertion"), "SECRET-assertion").unwrap();
    command.env("SSL_CERT_FILE", folder.join("arm.crt")).env("AZURE_FEDERATED_TOKEN_FILE", folder.join("assertion"));
    command.envs([
        ("AZURE_AUTHORITY_HOST", arm.origin.as_str()),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("NO_PROXY", "127.0.0.1"),
    ]);
    command.args([
        "--azure-endpoint",
        &arm.origin,
        "--azure-cluster-id",
        &format!("{GROUP}/providers/Microsoft.ContainerService/managedClusters/aks"),
    ])
}

fn controller(plane: &Plane, arm: &StandIn, flags: &[&str]) -> Controller {
    Controller::spawn(
        plane,
        against(&mut Controller::command(&plane.kubeconfig(CONTROLLER_USER, None)), arm, plane.folder.path())
            .args(flags),
    )
    .ready()
}

#[test]
fn no_fault_of_arm_stops_or_falsifies_a_diagnosis() {
    let (plane, arm, elsewhere) = (plane(), StandIn::start(), StandIn::start());
    let [.., (_, all_usages), _, _] = bodies();
    let healthy = Reply::Json(json!({"value": [usage("cores", 8, 100)], "nextLink": format!("{}/page2", arm.origin)}));
    arm.set("usages", std::slice::from_ref(&healthy));
    arm.set("page2", &[Reply::Json(all_usages)]);
    arm.set("cluster", &[Reply::Text(403, r#"{"error": {"code": "AuthorizationFailed"}}"#.to_owned())]);
    let controller = controller(&plane, &arm, &["--azure-refresh=1s", "--azure-timeout=3s", "--log-level=debug"]);
    let status = plane.await_reason("web", "QuotaExceeded");
    assert_has(&status["summary"], "needs 4 vCPUs; quota standardDSv5Family in eastus has 2 of 10 left");
    assert_has(&status["fixes"], "Standard_D4as_v5");
    assert_has(&status["unknowns"], "HTTP 403 AuthorizationFailed");
    let is_up = |source: &str, wanted: f64| {
        eventually(|| equal(samples(&controller.metrics(), "provdiag_source_up", &[source]), [wanted]))
    };
    is_up("azure-cluster", 0.0);
    assert_eq!(controller.metric("provdiag_quota_remaining_vcpus", &["standardDSv5Family"]), 2.0);
    eventually(|| equal(controller.metric("provdiag_subnet_free_addresses", &["nodes"]), 200.0));

    let roomy = json!([usage("standardDSv5Family", 0, 100)]);
    for fault in [
        Reply::Text(500, "{}".to_owned()),
        Reply::Text(200, "<html>SECRET".to_owned()),
        Reply::Json(json!({"value": []})),
        Reply::Json(json!({"value": roomy, "nextLink": format!("{}/page2", elsewhere.origin)})),
        Reply::Hang,
    ] {
        arm.set("usages", &[fault]);
        is_up("azure-usages", 0.0);
        sleep(Duration::from_millis(400));
        assert_eq!(
            controller.metric("provdiag_stuck_pods", &["QuotaExceeded"]),
            1.0,
            "the last good answer stays in use"
        );
        arm.set("usages", std::slice::from_ref(&healthy));
        is_up("azure-usages", 1.0);
    }
    assert!(elsewhere.calls("page2").is_empty(), "the token went to another origin");

    arm.set("usages", &[Reply::Throttled(4), healthy]);
    is_up("azure-usages", 0.0);
    let throttled = arm.calls("usages").len() - 1;
    is_up("azure-usages", 1.0);
    let calls = arm.calls("usages");
    assert!(calls[throttled + 1] - calls[throttled] >= Duration::from_secs(4), "Retry-After was not honoured");

    let mut state = arm.state.lock().unwrap();
    state.expired = state.tokens_issued;
    drop(state);
    arm.set("usages", &[Reply::Json(json!({"value": roomy}))]);
    plane.await_reason("web", "ProvisionerSilent");
    eventually(|| equal(controller.writes_of_diagnoses(), 2.0));
    assert!(!controller.process.log().contains("SECRET"));
}

#[test]
fn calls_do_not_grow_with_pods_and_a_large_sku_list_costs_little_memory() {
    let (plane, arm) = (plane(), StandIn::start());
    let resident = || {
        let controller = controller(&plane, &arm, &[]);
        plane.await_reason("web", "QuotaExceeded");
        (controller.process.memory("VmRSS"), controller)
    };
    let (small, controller) = resident();
    plane.create(&(0..60).map(|number| unschedulable(pod(&format!("more-{number}"), "2"))).collect::<Vec<_>>());
    eventually(|| equal(controller.metric("provdiag_stuck_pods", &["QuotaExceeded"]), 61.0));
    assert_eq!(arm.state.lock().unwrap().calls.len(), 5);
    drop(controller);

    let padded = |number: u32| {
        let mut sku = sku(
            &format!("Standard_D{}s_v{}", number % 200 + 2, number / 200 + 1),
            "standardDSv5Family",
            number % 200 + 2,
        );
        sku["capabilities"].as_array_mut().unwrap().extend(
            (0..220).map(|index| json!({"name": format!("Capability{index}"), "value": "a value of some length"})),
        );
        sku
    };
    let body = json!({"value": (0..1800).map(padded).collect::<Vec<_>>()}).to_string();
    assert!(body.len() > 20_000_000);
    arm.set("skus", &[Reply::Text(200, body)]);
    let (large, controller) = resident();
    println!("a 20 MB SKU list added {:.1} MiB", large - small);
    assert!(
        controller.metric("provdiag_source_up", &["azure-skus"]) == 1.0 && large - small < 10.0,
        "{small} MiB became {large}"
    );
}

#[test]
fn a_failed_launch_refreshes_quota_early_and_a_mounted_folder_is_read_again() {
    let (plane, arm) = (plane(), StandIn::start());
    let polling = controller(&plane, &arm, &["--azure-refresh=30s"]);
    let claims: Vec<Value> =
        (0..10).map(|number| refused_claim(&format!("default-{number}"), &quota_message("Standard_D4s_v5"))).collect();
    plane.create(&claims);
    let calls = eventually(|| Some(arm.calls("usages")).filter(|calls| calls.len() > 1).ok_or("no refresh".to_owned()));
    assert!((6..29).contains(&(calls[1] - calls[0]).as_secs()));
    drop(polling);

    let plane = self::plane();
    std::fs::create_dir(plane.path("azure")).unwrap();
    plane.write("azure/usage.json", &json!([usage("cores", 99, 100)]).to_string());
    let reading = Controller::start(&plane, &["--azure-data", plane.path("azure").to_str().unwrap()]);
    assert_has(&plane.await_reason("web", "QuotaExceeded")["summary"], "total regional quota");
    plane.write("azure/usage.json", "[{");
    eventually(|| equal(samples(&reading.metrics(), "provdiag_source_up", &["azure-data"]), [0.0]));
    plane.write("azure/usage.json", &json!([usage("cores", 9, 100)]).to_string());
    plane.await_reason("web", "ProvisionerSilent");
}

#[test]
fn a_cluster_with_no_agent_pools_is_no_failure_and_names_its_own_subnet() {
    let (plane, arm) = (plane(), StandIn::start());
    let [(_, cluster), .., (_, subnets)] = bodies();
    let hosted = json!({"properties": {"hostedSystemProfile": {"enabled": true, "nodeSubnetID": subnet_id()}}});
    arm.set("cluster", &[Reply::Json(cluster.with(hosted))]);
    arm.set("pools", &[Reply::Json(json!({"value": []}))]);
    arm.set("usages", &[Reply::Json(json!({"value": [usage("cores", 0, 100)]}))]);
    arm.set(
        "subnets",
        &[Reply::Json(json!({"value": [subnets["value"][0].clone().with(json!({"currentValue": 250}))]}))],
    );

    let controller = controller(&plane, &arm, &["--azure-refresh=1s"]);
    assert_eq!(plane.await_reason("web", "SubnetFull")["unknowns"], Value::Null);
    eventually(|| equal(samples(&controller.metrics(), "provdiag_source_up", &[]).contains(&0.0), false));
    eventually(|| equal(controller.metric("provdiag_subnet_free_addresses", &["nodes"]), 1.0));

    arm.set("pools", &[Reply::Json(json!({}))]);
    eventually(|| equal(samples(&controller.metrics(), "provdiag_source_up", &["azure-agent-pools"]), [0.0]));
}

#[test]
fn an_unreadable_network_fails_no_other_and_keeps_its_last_figures() {
    let (plane, arm) = (plane(), StandIn::start());
    let shared = subnet_id().replace("net/subnets/nodes", "hub/subnets/shared");
    let on_hub = node_pool("hub", &[]).with_spec(json!({"template": {"spec": {"nodeClassRef": class_ref("hub")}}}));
    plane.create(&[node_class("hub").with_spec(json!({"vnetSubnetID": shared})), on_hub]);
    let [.., (_, subnets)] = bodies();
    let used = |id: &str, used: u32| {
        Reply::Json(json!({"value": [subnets["value"][0].clone().with(json!({"id": id, "currentValue": used}))]}))
    };
    let forbidden = [Reply::Text(403, r#"{"error": {"code": "AuthorizationFailed"}}"#.to_owned())];
    arm.set("hub", &forbidden);

    let mut explain = plane.command(binary());
    let ran = run_command(against(explain.args(["explain", "web", "-n", "shop"]), &arm, plane.folder.path()), b"");
    assert_has(&ran.stderr, "part of the azure-subnets call failed: network hub: HTTP 403 AuthorizationFailed");

    let controller = controller(&plane, &arm, &["--azure-refresh=1s"]);
    let await_figures = |wanted: [&[f64]; 3]| {
        let (free, up) = ("provdiag_subnet_free_addresses", "provdiag_source_up");
        let series = [(free, "nodes"), (free, "shared"), (up, "azure-subnets")];
        eventually(|| equal(series.map(|(name, label)| samples(&controller.metrics(), name, &[label])), wanted));
    };
    await_figures([&[200.0], &[], &[0.0]]);
    arm.set("hub", &[used(&shared, 1)]);
    await_figures([&[200.0], &[250.0], &[1.0]]);
    arm.set("hub", &forbidden);
    arm.set("subnets", &[used(&subnet_id(), 151)]);
    await_figures([&[100.0], &[250.0], &[0.0]]);
}

#[test]
fn a_network_that_aks_manages_is_no_failure_and_counts_where_its_usage_is_given() {
    let [(_, cluster), (_, pools), .., (_, subnets)] = bodies();
    let pool = pools["value"][0].clone().with(json!({"properties": {"vnetSubnetID": null}}));
    let (arm, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    arm.set("pools", &[Reply::Json(json!({"value": [pool]}))]);
    let mut explain = Command::new(binary());
    let ran = run_command(against(explain.args(["explain", "-f", "-"]), &arm, folder.path()), &list(&objects()));
    assert_has(&ran.stdout, "QuotaExceeded");
    assert!(!ran.stderr.contains("failed") && arm.calls("subnets").is_empty(), "{}", ran.stderr);

    let reason_with = |id: String| {
        let full = subnets["value"][0].clone().with(json!({"id": id, "currentValue": 251}));
        diagnose(&[objects(), vec![cluster.clone(), pool.clone(), full]].concat())["reason"].take()
    };
    assert_eq!(reason_with(subnet_id().replace("net/subnets/nodes", "aks-vnet-123/subnets/aks-subnet")), "SubnetFull");
    assert_eq!(reason_with(subnet_id()), "ProvisionerSilent");
}

#[test]
fn a_node_with_static_blocks_needs_addresses_for_all_of_its_pods() {
    let [(_, cluster), .., (_, subnets)] = bodies();
    let pod_subnet = subnet_id().replace("/nodes", "/pods");
    let status_with = |mode: &str, max_pods: u32| {
        let pool = listed_pool("user", 0, 5).with(json!({
            "maxPods": max_pods, "vnetSubnetId": subnet_id(), "podSubnetId": pod_subnet, "podIpAllocationMode": mode,
        }));
        let forty_free = subnets["value"][0].clone().with(json!({"id": pod_subnet, "currentValue": 211}));
        let autoscaler = autoscaler_status(&[group("user", 0, 5, json!({"status": "NoActivity"}))], 0);
        diagnose(&[system_node(), autoscaler, unschedulable(pod("web", "2")), cluster.clone(), pool, forty_free])
    };
    assert_has(
        &status_with("StaticBlock", 32)["summary"],
        "has 40 free addresses, and a new node of agent pool \\\"user\\\" takes 48",
    );
    assert_eq!(status_with("StaticBlock", 31)["reason"], "ProvisionerSilent");
    assert_eq!(status_with("DynamicIndividual", 250)["reason"], "ProvisionerSilent");
}

#[test]
fn explain_signs_in_with_the_azure_cli() {
    let (arm, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let token = json!({"accessToken": format!("{}1", crate::arm_stand_in::TOKEN_PREFIX), "expires_on": 4_000_000_000_u64, "tokenType": "Bearer"});
    std::fs::write(folder.path().join("az"), format!("#!/bin/sh\necho '{token}'\n")).unwrap();
    std::fs::set_permissions(folder.path().join("az"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new(binary());
    against(command.args(["explain", "-f", "-"]), &arm, folder.path())
        .env_remove("AZURE_FEDERATED_TOKEN_FILE")
        .env("PATH", folder.path());
    assert_has(&run_command(&mut command, &list(&objects())).stdout, "QuotaExceeded");
}

#[test]
fn spot_quota_and_subnet_room_follow_their_own_rules() {
    let spot = node_pool("default", &[one_of("karpenter.sh/capacity-type", &["spot"])]);
    assert_has(
        &diagnose(&[objects(), vec![spot, usage("cores", 0, 0), usage("lowPriorityCores", 3, 4)]].concat())["summary"],
        "spot quota in eastus has 1 of 4",
    );
    let [(_, flat), (_, pools), .., (_, subnets)] = bodies();
    let nearly_full = subnets["value"][0].clone().with(json!({"currentValue": 240}));
    let with =
        |cluster: Value| diagnose(&[objects(), vec![cluster, pools["value"][0].clone(), nearly_full.clone()]].concat());
    assert_has(
        &with(flat.clone())["summary"],
        "11 free addresses, and a new node of NodePool \\\"default\\\" takes 31",
    );
    assert_eq!(
        with(flat.with(json!({"properties": {"networkProfile": {"networkPluginMode": "overlay"}}})))["reason"],
        "ProvisionerSilent"
    );
}

#[test]
#[ignore = "needs PROVDIAG_DATA"]
fn the_stand_in_and_our_reader_are_true_to_the_published_examples() {
    fn assert_same_shape(ours: &Value, theirs: &Value, path: &str) {
        // The examples leave these optional fields out.
        let is_unpublished =
            ["mode", "vnetSubnetID", "networkPlugin", "restrictions"].iter().any(|field| path.ends_with(field));
        match (ours, theirs) {
            (_, Value::Null) => assert!(is_unpublished, "{path}"),
            (Value::Object(fields), _) => {
                fields.iter().for_each(|(name, own)| assert_same_shape(own, &theirs[name], &format!("{path}.{name}")))
            }
            (Value::Array(items), _) => items.iter().for_each(|own| assert_same_shape(own, &theirs[0], path)),
            _ => assert_eq!(std::mem::discriminant(ours), std::mem::discriminant(theirs), "{path}"),
        }
    }
    let files = [
        "ManagedClustersGet",
        "AgentPoolsList",
        "Usage_List_MaximumSet_Gen",
        "ListAvailableResourceSkusForARegion",
        "VirtualNetworkListUsage",
    ];
    for ((call, ours), (file, part)) in
        bodies().into_iter().zip(files.into_iter().zip(["cluster", "pools", "usages", "skus", "subnets"]))
    {
        let example: Value =
            serde_json::from_slice(&std::fs::read(shared_data(&format!("arm-examples/{file}.json"))).unwrap()).unwrap();
        let theirs = &example["responses"]["200"]["body"];
        assert_same_shape(&ours, theirs, call);
        let read =
            run(&["snapshot", "-f", "-"], theirs.to_string().as_bytes()).json()["items"][0]["azure"][part].to_string();
        assert!(read.len() > 10, "{file} gave {read}");
    }
}
