//! `provdiag capacity`, and what `check` takes from it, on files.

mod live;

use serde_json::{Value, json};

use crate::arm_stand_in::{bodies, subnet_id, usage};
use crate::harness::build::*;
use crate::offline::{Ran, assert_has, list, run};

/// It holds three pods of one cpu, and lists at $0.192 an hour in eastus.
const SIZE: &str = "Standard_D4s_v5";
const FAMILY: &str = "standardDSv5Family";

fn limited(pool: Value, cpu: u32) -> Value {
    pool.with_spec(json!({"limits": {"cpu": cpu.to_string()}}))
}

fn one_size() -> Value {
    node_pool("default", &[sizes(&[SIZE])])
}

fn web(replicas: u32) -> Value {
    deployment(&pod("web", "1"), replicas)
}

fn quota(family: u32, regional: u32) -> Value {
    json!([usage(FAMILY, 0, family), usage("cores", 0, regional)])
}

/// Runs on these objects, a system node and a node class, followed by Azure's answers.
fn ask(args: &[&str], objects: &[Value], azure: &[Value]) -> Ran {
    let none_of = |kind| json!({"kind": format!("{kind}List"), "items": []});
    let class = node_class("default").with_spec(json!({"vnetSubnetID": subnet_id()}));
    let all = [&["Pod", "DaemonSet", "NodePool", "ConfigMap"].map(none_of)[..], &[system_node(), class], objects];
    let answers = azure.iter().flat_map(|answer| answer.to_string().into_bytes());
    run(&[args, &["-f", "-"]].concat(), &list(&all.concat()).into_iter().chain(answers).collect::<Vec<u8>>())
}

#[track_caller]
fn plan(objects: &[Value], azure: &[Value]) -> Value {
    let ran = ask(&["capacity", "deploy/web", "-o", "json"], objects, azure);
    let answer = ran.json()["workloads"][0].take();
    assert_eq!(ran.code, i32::from(answer.get("wall").is_some()), "{answer}");
    answer
}

fn new_nodes(answer: &Value) -> u64 {
    answer["nodes"].as_array().unwrap().iter().map(|nodes| nodes["count"].as_u64().unwrap()).sum()
}

#[test]
fn todays_nodes_fill_first_and_the_new_ones_are_priced() {
    let answer = plan(&[one_size(), node("user", 1, 0), web(15)], &[quota(100, 100)]);
    assert_eq!(
        answer["summary"],
        "web can reach 15 replicas: 3 on today's nodes, 12 on 4 new Standard_D4s_v5 (about $0.77 an hour at list price)"
    );
    assert_eq!([&answer["hourlyCost"], &answer["confidence"]], ["0.768", "Derived"]);
}

#[test]
fn each_wall_comes_in_its_turn_with_the_figure_that_would_do() {
    let answer = plan(&[limited(one_size(), 20), web(60)], &[quota(40, 60)]);
    assert_eq!(answer["reachable"], 15);
    assert_eq!(answer["wall"]["reason"], "NodePoolLimitReached");
    assert_has(&answer["wall"]["summary"], "All 60 need a limit of 80");
    let later = answer["laterWalls"].as_array().unwrap();
    assert_eq!(later.iter().map(|wall| &wall["reason"]).collect::<Vec<_>>(), ["QuotaExceeded"; 2]);
    assert_has(&later[0]["summary"], "40 more, a quota of 80");
    assert_has(&later[1]["summary"], "20 more, a quota of 80");
}

#[test]
fn no_plan_passes_a_limit_and_the_limit_that_it_names_is_enough() {
    let mut dice = fastrand::Rng::with_seed(16);
    let mut walled = 0;
    for _ in 0..25 {
        let (limit, cpu) = (dice.u32(2..200), ["250m", "1", "3", "7"][dice.usize(..4)]);
        let rules = if dice.bool() { spread("web", 3) } else { json!({}) };
        let workload = deployment(&pod("web", cpu).with_spec(rules), dice.u32(1..150));
        let with_limit = |limit| plan(&[limited(node_pool("default", &[family("D")]), limit), workload.clone()], &[]);

        let answer = with_limit(limit);
        let vcpus = |nodes: &Value| {
            let digits =
                nodes["size"].as_str().unwrap().split(|it: char| !it.is_ascii_digit()).find(|it| !it.is_empty());
            digits.unwrap().parse::<u64>().unwrap() * nodes["count"].as_u64().unwrap()
        };
        assert!(answer["nodes"].as_array().unwrap().iter().map(vcpus).sum::<u64>() <= limit.into(), "{answer}");
        if let Some(wall) = answer["wall"]["summary"].as_str() {
            let needed = wall.split_once("need a limit of ").expect(wall).1.parse().unwrap();
            assert_eq!(with_limit(needed)["reachable"], answer["wanted"], "{answer}");
            walled += 1;
        }
    }
    assert!((5..25).contains(&walled), "{walled}");
}

#[test]
fn spot_draws_on_its_own_quota() {
    let spot = node_pool("default", &[sizes(&[SIZE]), one_of("karpenter.sh/capacity-type", &["spot"])]);
    let answer = plan(&[spot, web(30)], &[quota(0, 0), json!([usage("lowPriorityCores", 2, 14)])]);
    assert_eq!(answer["reachable"], 9);
    assert_has(&answer["wall"]["summary"], "spot");
}

#[test]
fn a_spent_family_gives_way_to_a_dearer_one() {
    let pool = node_pool("default", &[sizes(&[SIZE, "Standard_D4as_v5"])]);
    let answer = plan(&[pool, web(30)], &[quota(100, 100), json!([usage("standardDASv5Family", 0, 8)])]);
    let nodes = answer["nodes"].as_array().unwrap().iter().filter(|nodes| nodes["size"] == SIZE);
    assert_eq!(nodes.map(|nodes| nodes["count"].as_u64().unwrap()).sum::<u64>(), 8, "{answer}");
    assert_eq!((&answer["reachable"], new_nodes(&answer)), (&json!(30), 10));
}

#[test]
fn a_node_takes_an_address_for_each_pod_that_it_could_run() {
    let azure = bodies().into_iter().filter(|(call, _)| ["cluster", "subnets"].contains(call)).map(|(_, body)| body);
    let answer = plan(&[one_size(), web(30)], &azure.collect::<Vec<_>>());
    // 200 are free, and each node takes 31.
    assert_eq!((new_nodes(&answer), &answer["wall"]["reason"]), (6, &json!("SubnetFull")), "{answer}");
    assert_has(&answer["wall"]["summary"], "need 310, which is 110 more");
}

#[test]
fn daemon_sets_host_ports_and_pods_per_node_each_cost_nodes() {
    let agent = deployment(&pod("agent", "1"), 0).with(json!({"kind": "DaemonSet", "spec": {"replicas": null}}));
    assert_eq!(new_nodes(&plan(&[one_size(), agent, web(12)], &[])), 6);

    let mut port = pod("web", "10m");
    port["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    assert_eq!(new_nodes(&plan(&[one_size(), deployment(&port, 12)], &[])), 12);

    let class = node_class("few").with_spec(json!({"maxPods": 10}));
    let pool = one_size().with_spec(json!({"template": {"spec": {"nodeClassRef": class_ref("few")}}}));
    assert_eq!(new_nodes(&plan(&[class, pool, deployment(&pod("web", "10m"), 45)], &[])), 5);
}

#[test]
fn an_agent_pool_stops_at_its_max_count() {
    let answer = plan(&[node("user", 1, 0), web(30)], &[json!([listed_pool("user", 1, 4)])]);
    assert_eq!((&answer["reachable"], &answer["wall"]["reason"]), (&json!(12), &json!("AgentPoolAtMaxCount")));
    assert_has(&answer["wall"]["summary"], "All 30 need a max-count of 10");
}

#[test]
fn a_pool_in_several_zones_does_not_grow_for_a_zone_in_which_it_has_no_node() {
    let (pool, workload) = (listed_pool("user", 1, 40), deployment(&pod("web", "1").with_spec(spread("web", 3)), 9));
    let pool = json!([pool.with(json!({"availabilityZones": ["1", "2", "3"]}))]);
    let answer = plan(&[node("user", 1, 0), workload.clone()], std::slice::from_ref(&pool));
    assert_eq!((&answer["reachable"], &answer["wall"]["reason"]), (&json!(1), &json!("AutoscalerSeesNoFit")));
    assert_eq!(plan(&[node("user", 1, 0), node("user", 2, 1), node("user", 3, 2), workload], &[pool])["reachable"], 9);
}

#[test]
fn a_node_that_karpenter_makes_for_contradictory_selectors_holds_no_pod() {
    let term = |team| json!({"matchExpressions": [one_of("team", &[team])]});
    let terms =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term("web"), term("ml")]}});
    let pod = pod("web", "1").with_spec(json!({"nodeSelector": {"team": "ml"}, "affinity": {"nodeAffinity": terms}}));
    for pool in [one_size(), limited(one_size(), 4)] {
        let answer = plan(&[pool, deployment(&pod, 5)], &[]);
        assert_eq!((&answer["reachable"], &answer["wall"]["reason"]), (&json!(0), &json!("NodeDoesNotFitPod")));
        assert!(!answer.to_string().contains("need a limit"), "{answer}");
    }
}

#[test]
fn without_azures_data_it_says_that_quota_was_not_counted() {
    let answer = plan(&[one_size(), web(30)], &[]);
    assert_eq!(answer["confidence"], "Suspected");
    assert_has(&answer["unknowns"][0], "Quota was not counted");
    assert_has(&ask(&["capacity"], &[one_size(), web(30)], &[]).stdout, "Quota was not counted");
}

#[test]
fn a_users_prices_replace_the_built_in_ones_and_no_price_is_no_cost() {
    let meter = |region: &str, name: &str, product: &str, price: f64| json!({"currencyCode": "USD", "retailPrice": price, "armRegionName": region, "armSkuName": SIZE, "type": "Consumption", "meterName": name, "productName": product});
    let meters = [
        meter("eastus", "D4s v5", "Virtual Machines Dsv5 Series", 0.5),
        meter("eastus", "D4s v5 Spot", "Virtual Machines Dsv5 Series", 0.01),
        meter("eastus", "D4s v5", "Virtual Machines Dsv5 Series Windows", 0.9),
        meter("westus", "D4s v5", "Virtual Machines Dsv5 Series", 0.7),
    ];
    let answer =
        plan(&[one_size(), web(9)], &[json!({"BillingCurrency": "USD", "Items": meters, "NextPageLink": null})]);
    assert_eq!((answer["hourlyCost"].as_str().unwrap().parse(), answer.get("pricesAsOf")), (Ok(1.5), None));

    let labels = json!({"topology.kubernetes.io/region": "atlantis", ZONE: "atlantis-1", "topology.disk.csi.azure.com/zone": null});
    let answer = plan(&[system_node().with(json!({"metadata": {"labels": labels}})), one_size(), web(9)], &[]);
    assert_eq!((new_nodes(&answer), answer.get("hourlyCost")), (3, None));
    assert_has(&answer["unknowns"], "no list price for Standard_D4s_v5 in atlantis");
}

#[test]
fn the_flag_comes_before_the_autoscalers_maximum_and_that_before_todays_replicas() {
    let objects = [one_size(), web(2), pod_autoscaler(&web(2), 7)];
    let answer = ask(&["capacity", "deployment/web", "--replicas", "40", "-o", "json"], &objects, &[]).json();
    assert_eq!([&answer["workloads"][0]["replicas"], &answer["workloads"][0]["wanted"]], [2, 40]);
    assert_eq!([&plan(&objects, &[])["wanted"], &plan(&objects[..2], &[])["wanted"]], [7, 2]);
}

#[test]
fn an_unknown_name_is_an_error_that_lists_the_near_ones() {
    for (args, near) in [
        (&["deploy/wbe"][..], "deployment/web in shop"),
        (&["--without-zone", "eastus2"], "eastus-2"),
        (&["--without-pool", "defualt"], "try default"),
    ] {
        let ran = ask(&[&["capacity"], args].concat(), &[one_size(), web(1)], &[]);
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""));
        assert_has(&ran.stderr, near);
    }
}

#[test]
fn check_fails_workloads_that_fit_only_apart_and_warns_of_a_maximum() {
    let (pool, cart) = (limited(one_size(), 20), deployment(&pod("cart", "1"), 10));
    let check = |objects: &[Value], azure: &[Value]| ask(&["check"], objects, azure);
    assert_eq!(check(&[pool.clone(), web(10)], &[]).code, 0);
    for (ran, reason) in [
        (check(&[pool.clone(), web(10), cart], &[]), "NodePoolLimitReached"),
        (check(&[one_size(), web(10)], &[quota(8, 100)]), "QuotaExceeded"),
    ] {
        assert_eq!(ran.code, 1, "{}", ran.stdout);
        assert_has(&ran.stdout, reason);
    }

    let up_to = |most| check(&[pool.clone(), web(10), pod_autoscaler(&web(10), most)], &[]);
    assert_eq!([15, 16].map(|most| up_to(most).stdout.contains("MaxReplicasOutOfReach")), [false, true]);
    assert_eq!(up_to(16).code, 0);
}
