//! `provdiag mcp`, through the official SDK's client.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rmcp::model::{CallToolRequestParams, Tool};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};

use crate::docs::examples;
use crate::harness::build::*;
use crate::harness::{Plane, Process, binary};
use crate::offline::{assert_has, list, run};

struct Client {
    service: RunningService<RoleClient, ()>,
    tools: Vec<Tool>,
    _server: Process,
}

impl Client {
    async fn of(command: &mut Command, log: &std::path::Path) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        command.stdin(OwnedFd::from(theirs.try_clone().unwrap())).stdout(OwnedFd::from(theirs));
        let server = Process::start_with(command, log);
        ours.set_nonblocking(true).unwrap();
        let service = ().serve(tokio::net::UnixStream::from_std(ours).unwrap()).await.unwrap();
        Self { tools: service.list_all_tools().await.unwrap(), service, _server: server }
    }

    /// The reply, which must meet the tool's own schema, or else the error's text.
    async fn call(&self, name: &'static str, arguments: Value) -> Result<Value, String> {
        let request = CallToolRequestParams::new(name).with_arguments(arguments.as_object().unwrap().clone());
        let result = self.service.call_tool(request).await.unwrap();
        let text = json!(result.content)[0]["text"].as_str().unwrap().to_owned();
        assert!(text.starts_with(r#"{"_notice":"All text below"#), "{text}");
        let reply = result.structured_content.filter(|_| result.is_error != Some(true)).ok_or(text)?;

        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        let tool = self.tools.iter().find(|tool| tool.name == name).unwrap();
        compiler.add_resource("urn:reply", json!(tool.output_schema)).unwrap();
        let schema = compiler.compile("urn:reply", &mut schemas).unwrap();
        schemas.validate(&reply, schema).unwrap_or_else(|error| panic!("{error:#}"));
        Ok(reply)
    }

    async fn items(&self, name: &'static str, arguments: Value) -> Value {
        self.call(name, arguments).await.unwrap()["data"]["items"].take()
    }
}

fn typo(name: &str) -> Value {
    pod(name, "1").with_spec(json!({"nodeSelector": {"teir": "web"}}))
}

#[tokio::test]
async fn the_pages_entry_serves_four_tools_that_only_read_and_need_no_argument() {
    let set_up = || {
        let plane = Plane::bare();
        plane.install_karpenter_crds();
        let replicas = (0..3).map(|number| replica(&unschedulable(typo("web")), "web", number));
        plane.create(&[karpenter_cluster(), replicas.collect(), vec![deployment(&typo("web"), 3)]].concat());
        plane
    };
    let plane = tokio::task::spawn_blocking(set_up).await.unwrap();
    let entry =
        &serde_json::from_str::<Value>(&examples("docs/everywhere.md", "json")[0]).unwrap()["mcpServers"]["provdiag"];
    let mut command = plane.command(entry["command"].as_str().unwrap());
    command
        .args(entry["args"].as_array().unwrap().iter().filter_map(Value::as_str))
        .env("PROVDIAG_PENDING_AFTER", "0s");
    let client = Client::of(&mut command, &plane.path("mcp.log")).await;

    assert_eq!(
        client.tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(),
        ["incidents", "explain", "capacity", "check"]
    );
    assert!(client.tools.iter().all(|tool| json!(tool.annotations)["readOnlyHint"] == true));
    for name in ["incidents", "explain", "capacity", "check"] {
        let items = client.items(name, json!({})).await;
        assert_has(&items, "LabelNotDefined");
        assert!(items.to_string().len() < 2000, "{items}");
    }
    let stuck = client.items("explain", json!({"target": "deploy/web", "verbose": true})).await;
    assert_eq!(json!([stuck[0]["pods"], stuck[0]["status"]["pools"][0]["name"]]), json!([3, "default"]));
    let findings = client.items("check", json!({"manifests": deployment(&pod("huge", "900"), 1).to_string()})).await;
    assert_eq!(json!([findings[0]["code"], findings[0]["line"], findings[1]]), json!(["PodTooLarge", 1, null]));
    tokio::task::spawn_blocking(|| drop(plane)).await.unwrap();
}

#[tokio::test]
async fn answers_are_bounded_and_a_bad_call_or_a_lack_of_evidence_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (dump, log) = (folder.path().join("dump.json"), folder.path().join("mcp.log"));
    let pods = (0..12).map(|number| unschedulable(typo(&format!("web-{number}"))));
    std::fs::write(
        &dump,
        list(&[karpenter_cluster(), pods.collect(), vec![object("v1", "Service", "shop", "a")]].concat()),
    )
    .unwrap();
    let client = Client::of(Command::new(binary()).args(["mcp", "-f"]).arg(&dump), &log).await;

    let reply = client.call("explain", json!({})).await.unwrap();
    assert_eq!((reply["data"]["items"].as_array().unwrap().len(), &reply["data"]["omitted"]), (10, &json!(2)));
    assert_has(&reply["warnings"], "1 Service");
    for (name, arguments, complaint) in [
        ("check", json!({"manifests": dump}), "cannot be read as YAML or JSON"),
        ("check", json!({"filename": dump}), "unknown field"),
        ("explain", json!({"target": "gone"}), "was found"),
        ("explain", json!({"namespace": "other"}), "hold no waiting or running pod"),
        ("capacity", json!({"replicas": 5}), "needs a target"),
    ] {
        assert_has(&client.call(name, arguments).await.unwrap_err(), complaint);
    }
    let alone = json!({"manifests": deployment(&typo("a"), 1).to_string(), "alone": true});
    assert_has(&client.call("check", alone).await.unwrap()["warnings"], "Not tried");
    assert_has(&run(&["mcp", "-f", "-"], b"").stderr, "carries the protocol");
}
