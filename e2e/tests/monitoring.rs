//! The alerts and the dashboard, on real Prometheus and Alertmanager.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};

use crate::arm_stand_in::{bodies, subnet_id};
use crate::docs::read;
use crate::harness::build::*;
use crate::harness::{Controller, Plane, Process, binary, equal, eventually, free_port, output_of, repository, tool};
use crate::offline::{assert_has, run_command};
use crate::packaging::rules;

#[test]
fn every_alert_fires_when_it_should_and_only_then() {
    let check = |program: &str, args: [&str; 2], file: &str| {
        output_of(Command::new(tool("monitoring", program)).args(args).arg(repository().join(file)))
    };
    check("promtool", ["test", "rules"], "e2e/fixtures/rules-test.yaml");
    check("amtool", ["check-config", "--"], "config/monitoring/alertmanager.yaml");
    for rule in rules()["groups"][0]["rules"].as_array().unwrap() {
        assert_has(&read("e2e/fixtures/rules-test.yaml"), &format!("alertname={}", rule["alert"]));
    }
}

/// Its address, and the bodies posted to it.
fn webhook() -> (String, Receiver<Value>) {
    let (listener, (sender, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut reader = BufReader::new(stream.unwrap());
            let head: Vec<String> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap().parse().unwrap();
            sender.send(serde_json::from_reader((&mut reader).take(length)).unwrap()).ok();
            reader.get_mut().write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n").unwrap();
        }
    });
    (address, received)
}

/// With the waits cut short, the alert for a missing controller can fire before the first scrape, and is passed over.
fn next_page(pages: &Receiver<Value>, seconds: u64) -> Option<Value> {
    std::iter::from_fn(|| pages.recv_timeout(Duration::from_secs(seconds)).ok())
        .find(|page| page["commonLabels"]["alertname"] != "ProvdiagDown")
}

/// The shipped configuration, with its minutes of waiting cut to seconds. Returns Prometheus's address too.
/// The controller is scraped once for each of `clusters`, where an empty name gives no such label.
fn start_monitoring(plane: &Plane, controller: &Controller, pager: &str, clusters: &[&str]) -> (String, [Process; 2]) {
    let hurried = |path: &str| {
        let wait = Regex::new(r"(for|group_wait|group_interval): \d+[ms]").unwrap();
        wait.replace_all(&read(path), "$1: 3s").replace("pager.example", pager).replace("tickets.example", pager)
    };
    plane.write("rules.yaml", &hurried("config/monitoring/rules.yaml"));
    plane.write("alertmanager.yaml", &hurried("config/monitoring/alertmanager.yaml"));
    let [prometheus, alertmanager] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let monitor: Value = serde_saphyr::from_str(&read("config/components/azure-monitor/service-monitor.yaml")).unwrap();
    let limit = |name: &str| monitor["spec"][name].as_u64().expect(name);
    let target = |cluster: &&str| json!({"targets": [format!("127.0.0.1:{}", controller.port)], "labels": {"namespace": "provdiag", "cluster": cluster}});
    let targets: Vec<Value> = clusters.iter().map(target).collect();
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yaml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [{
            "job_name": "provdiag", "honor_labels": monitor["spec"]["endpoints"][0]["honorLabels"], "static_configs": targets,
            "label_limit": limit("labelLimit"), "label_name_length_limit": limit("labelNameLengthLimit"), "label_value_length_limit": limit("labelValueLengthLimit"),
        }],
    });
    plane.write("prometheus.yaml", &config.to_string());
    let path = |flag: &str, name: &str| format!("--{flag}={}", plane.path(name).display());
    let start = |program: &str, address: &str, flags: &[String]| {
        let mut command = Command::new(tool("monitoring", program));
        command.current_dir(tool("monitoring", "")).arg(format!("--web.listen-address={address}")).args(flags);
        Process::start(&mut command, &plane.path(&format!("{program}.log")))
    };
    let servers = [
        start(
            "prometheus-alertmanager",
            &alertmanager,
            &[
                path("config.file", "alertmanager.yaml"),
                path("storage.path", "alerts"),
                "--cluster.listen-address=".to_owned(),
            ],
        ),
        start(
            "prometheus",
            &prometheus,
            &[path("config.file", "prometheus.yaml"), path("storage.tsdb.path", "series")],
        ),
    ];
    (prometheus, servers)
}

/// What Grafana puts for a variable that is set to All.
const ALL: &str = ".*";

fn dashboard() -> Value {
    serde_json::from_str(&read("config/components/monitoring/dashboard.json")).unwrap()
}

fn dashboard_queries(cluster: &str) -> Vec<String> {
    let dashboard = dashboard();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let filled_in = |target: &Value| {
        let query = target["expr"].as_str().unwrap();
        query.replace("$cluster", cluster).replace("$namespace", "shop").replace("$reason", ALL)
    };
    targets.flatten().map(filled_in).collect()
}

fn values_of(plane: &Plane, prometheus: &str, query: &str) -> Vec<f64> {
    let url =
        reqwest::Url::parse_with_params(&format!("http://{prometheus}/api/v1/query"), [("query", query)]).unwrap();
    let answer: Value = eventually(|| {
        plane.http.get(url.clone()).send().and_then(|answer| answer.json()).map_err(|error| error.to_string())
    });
    let value = |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap();
    answer["data"]["result"].as_array().expect(query).iter().map(value).filter(|value| !value.is_nan()).collect()
}

#[test]
fn the_dashboard_shows_the_chosen_cluster_or_all_of_them() {
    let dashboard = dashboard();
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    let variable = variables.iter().find(|variable| variable["name"] == "cluster").unwrap();
    assert_eq!([&variable["allValue"], &variable["current"]["value"]], [ALL, "$__all"]);
    let selector = Regex::new(r"provdiag_\w+(\{[^}]*)?").unwrap();
    for query in dashboard_queries("east") {
        selector.find_iter(&query).for_each(|found| assert_has(&found.as_str(), r#"cluster=~"east""#));
    }

    let plane = Plane::bare();
    plane.install_own_crd();
    plane.create(&[system_node(), unschedulable(pod("web", "1"))]);
    let controller = Controller::start(&plane, &[]);
    let (pager, _pages) = webhook();
    let (prometheus, _servers) = start_monitoring(&plane, &controller, &pager, &["east", "west", ""]);
    let blocked_in = |cluster: &str| {
        let query = dashboard_queries(cluster).into_iter().find(|query| query.contains(r#"state="Blocked""#));
        values_of(&plane, &prometheus, &query.unwrap())
    };
    eventually(|| equal(blocked_in(ALL), [3.0]));
    assert_eq!(["east", "(east|west)", "north"].map(blocked_in), [vec![1.0], vec![2.0], vec![]]);
}

#[test]
fn fifty_stuck_replicas_page_once_and_resolve_and_the_dashboard_has_data() {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    let typo = unschedulable(pod("web", "100m").with_spec(json!({"nodeSelector": {"teir": "web"}})));
    let replicas: Vec<Value> = (0..50).map(|number| replica(&typo, "web", number)).collect();
    let class = node_class("default").with_spec(json!({"vnetSubnetID": subnet_id()}));
    plane.create(&[&[system_node(), class, node_pool("default", &[family("D")])][..], &replicas].concat());
    std::fs::create_dir(plane.path("azure")).unwrap();
    bodies().iter().for_each(|(call, body)| drop(plane.write(&format!("azure/{call}.json"), &body.to_string())));
    let controller = Controller::start(&plane, &["--azure-data", plane.path("azure").to_str().unwrap()]);
    let (pager, pages) = webhook();
    let (prometheus, _servers) = start_monitoring(&plane, &controller, &pager, &[""]);
    let next_page = |seconds| next_page(&pages, seconds);

    let page = next_page(120).expect("a page");
    assert_eq!([&page["status"], &page["receiver"]], ["firing", "workload-owners"]);
    assert_eq!(page["alerts"].as_array().unwrap().len(), 1);
    assert_has(&page["commonAnnotations"]["summary"], "Deployment shop/web");
    assert_has(&page["commonAnnotations"]["cause"], "LabelNotDefined (50)");
    let command = page["commonAnnotations"]["command"].as_str().unwrap();
    assert_has(&output_of(plane.command("sh").args(["-c", command])), "web-7d9f-0");

    plane.create(&[refused_claim("default-x7k2p", &quota_message("Standard_D8s_v5"))]);
    let land = |pod: &Value| {
        let binding = json!({"metadata": pod["metadata"], "target": {"name": system_node()["metadata"]["name"]}});
        plane.request(reqwest::Method::POST, &format!("{}/binding", Plane::path_of(pod)), Some(&binding)).unwrap();
    };
    land(&replicas[0]);
    assert_eq!(next_page(6), None, "nothing more is sent while the trouble lasts");
    land(&replicas[1]);
    let large = deployment(&pod("large", "1000"), 0);
    plane.create(&[pod_autoscaler(&large, 3), large]);
    let ticket = next_page(120).expect("a ticket");
    assert_eq!([&ticket["receiver"], &ticket["commonLabels"]["severity"]], ["tickets", "info"]);
    assert_has(&ticket["commonAnnotations"]["summary"], "shop/large would fall 3 replicas short");
    let words = ticket["commonAnnotations"]["command"].as_str().unwrap().split(' ').skip(1);
    assert_has(&run_command(plane.command(binary()).args(words), b"").stdout, "large can reach 0 of 3 replicas");
    let refused = deployment(&pod("cart", "1").with_spec(json!({"priorityClassName": "gone"})), 2);
    let refused = refused.with(json!({"status": {"observedGeneration": 1}}));
    plane.create(std::slice::from_ref(&refused));
    let page = next_page(120).expect("a page");
    assert_has(&page["commonAnnotations"]["summary"], "shop/cart lacks 2 pods");
    let command = page["commonAnnotations"]["command"].as_str().unwrap();
    assert_has(&output_of(plane.command("sh").args(["-c", command])), "PodCreationRefused");
    for query in dashboard_queries(ALL) {
        eventually(|| equal(values_of(&plane, &prometheus, &query).is_empty(), false).map_err(|_| query.clone()));
    }
    let mut promtool = Command::new(tool("monitoring", "promtool"));
    let lint = run_command(promtool.args(["check", "metrics"]), controller.metrics().as_bytes());
    assert_eq!((lint.code, lint.stderr.as_str()), (0, ""));

    replicas[2..].iter().for_each(land);
    assert_eq!(next_page(120).expect("a resolution")["status"], "resolved");
}

#[test]
fn workloads_behind_one_quota_page_its_owners_once_and_no_one_else() {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    let workloads = ["web", "cart", "search"].map(|name| replica(&unschedulable(pod(name, "1")), name, 0));
    let claim = refused_claim("default-x7k2p", &quota_message("Standard_D8s_v5"));
    plane.create(&[&karpenter_cluster()[..], &workloads, &[claim]].concat());
    let controller = Controller::start(&plane, &[]);
    let (pager, pages) = webhook();
    let (prometheus, _servers) = start_monitoring(&plane, &controller, &pager, &[""]);

    let page = next_page(&pages, 120).expect("a page");
    assert_eq!(
        [&page["commonLabels"]["alertname"], &page["receiver"]],
        ["ProvdiagQuotaExceeded", "subscription-owners"]
    );
    assert_has(&page["commonAnnotations"]["summary"], "3 pods wait for pool default");
    eventually(|| {
        let answer: Value =
            plane.http.get(format!("http://{prometheus}/api/v1/alerts")).send().unwrap().json().unwrap();
        let is_symptom =
            |alert: &&Value| alert["labels"]["alertname"] == "ProvdiagWorkloadBlocked" && alert["state"] == "firing";
        equal(answer["data"]["alerts"].as_array().unwrap().iter().filter(is_symptom).count(), 3)
    });
    assert_eq!(next_page(&pages, 10), None, "the workloads' own alerts fire, and are inhibited");
}
