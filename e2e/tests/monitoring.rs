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
use crate::harness::{Controller, Plane, Process, equal, eventually, free_port, output_of, repository, tool};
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
fn start_monitoring(plane: &Plane, controller: &Controller, pager: &str) -> (String, [Process; 2]) {
    let hurried = |path: &str| {
        let wait = Regex::new(r"(for|group_wait|group_interval): \d+[ms]").unwrap();
        wait.replace_all(&read(path), "$1: 3s").replace("pager.example", pager)
    };
    plane.write("rules.yaml", &hurried("config/monitoring/rules.yaml"));
    plane.write("alertmanager.yaml", &hurried("config/monitoring/alertmanager.yaml"));
    let [prometheus, alertmanager] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yaml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [{"job_name": "provdiag", "honor_labels": true, "static_configs": [{"targets": [format!("127.0.0.1:{}", controller.port)], "labels": {"namespace": "provdiag"}}]}],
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
    let (prometheus, _servers) = start_monitoring(&plane, &controller, &pager);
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
    let dashboard: Value = serde_json::from_str(&read("config/components/monitoring/dashboard.json")).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$namespace", "shop").replace("$reason", ".*");
        let url =
            reqwest::Url::parse_with_params(&format!("http://{prometheus}/api/v1/query"), [("query", &query)]).unwrap();
        eventually(|| {
            let answer: Value = plane.http.get(url.clone()).send().unwrap().json().unwrap();
            let has_number = answer["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "NaN");
            if has_number { Ok(()) } else { Err(format!("{query}: {answer}")) }
        });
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
    let (prometheus, _servers) = start_monitoring(&plane, &controller, &pager);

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
