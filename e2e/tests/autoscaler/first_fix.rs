//! What agent pools can lack, and the first fixes beside the real Cluster Autoscaler. `az` is a stand-in.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use super::rig::*;
use crate::closed_loop::pick;
use crate::first_fix::{self, Mistake, Provisioner, TEAM, Trial};
use crate::harness::Plane;
use crate::harness::build::*;

const MAIN: Option<(&str, &str)> = Some(("AgentPool", "main"));

struct Autoscaler {
    rig: Rig,
    pool: Value,
}

impl Provisioner for Autoscaler {
    const REGION: &str = "eastus";
    const MISTAKES: &[Mistake<Self>] = &[
        ("max-count-lowered", MAIN, |trial| bound(trial, 3)),
        ("autoscaling-turned-off", MAIN, |trial| bound(trial, 0)),
        ("new-workload-for-another-zone", None, |trial| deploy(trial, json!({"nodeSelector": {ZONE: "eastus-3"}}))),
        ("new-workload-for-another-team", None, |trial| {
            deploy(trial, json!({"nodeSelector": null, "tolerations": null}))
        }),
        ("new-workload-for-arm", None, |trial| deploy(trial, json!({"nodeSelector": {"kubernetes.io/arch": "arm64"}}))),
        ("new-workload-as-large-as-a-node", None, |trial| {
            let cores = if trial.provisioner.pool["scales"][0]["size"] == "Standard_D4s_v5" { "4" } else { "8" };
            deploy(trial, json!({"containers": containers(json!({"cpu": cores}))}))
        }),
    ];

    fn start(dice: &mut Rng) -> (Self, Plane) {
        let mut plane = plane();
        plane.start_workload_controllers();
        let mut rig = Rig::spawn(&plane, &["--boot-time=300ms"]);
        let pool = agent_pool("main", pick(dice, &["Standard_D4s_v5", "Standard_D8s_v5"]), 3, 60)
            .with(json!({"zones": ["2"], "labels": {"team": TEAM}, "taints": [taint("dedicated", TEAM)]}));
        rig.order(json!({"pools": [system_pool(), pool], "start": 0}));
        (Self { rig, pool }, plane)
    }

    fn flags(&mut self, plane: &Plane) -> Vec<String> {
        vec![format!("--azure-data={}", plane.write("nodepools.json", &self.rig.order(json!({}))).display())]
    }

    /// The stand-in only notes its arguments, which are then put to the rig.
    fn run(&mut self, shell: &mut Command, plane: &Plane) -> bool {
        let (az, noted) =
            (plane.write("az", "#!/bin/sh\nprintf '%s\\n' \"$@\" > \"$0.noted\"\n"), plane.path("az.noted"));
        std::fs::set_permissions(&az, PermissionsExt::from_mode(0o755)).unwrap();
        let (_, path) = shell.get_envs().find(|(name, _)| *name == "PATH").unwrap();
        let path = format!("{}:{}", az.parent().unwrap().display(), path.unwrap().display());
        let has_run = shell.env("PATH", path).status().unwrap().success();
        if noted.exists() {
            let pool = self.pool_after(&std::fs::read_to_string(noted).unwrap());
            self.rig.order(json!({"pools": [pool]}));
        }
        has_run
    }
}

impl Autoscaler {
    fn pool_after(&self, arguments: &str) -> Value {
        let words: Vec<&str> = arguments.lines().collect();
        let flags = words.chunk_by(|_, next| !next.starts_with('-')).map(|flag| (flag[0], &flag[1..]));
        let flags: BTreeMap<&str, &[&str]> = flags.collect();
        let all = |flag: &str| flags.get(flag).copied().unwrap_or_default();
        let number = |flag: &str| all(flag).first().map_or(0, |number| number.parse::<u32>().unwrap());
        let size = all("--node-vm-size").first().copied().or(self.pool["scales"][0]["size"].as_str());
        let read_taint = |text: &str| {
            let (key, value) = text.strip_suffix(":NoSchedule").unwrap().split_once('=').unwrap();
            taint(key, value)
        };
        json!({
            "name": all("-n")[0], "zones": all("--zones"), "maxPods": number("--max-pods"), "diskGB": number("--node-osdisk-size"),
            "scales": [{"size": size, "count": number("--node-count"), "min": number("--min-count"), "max": number("--max-count")}],
            "labels": all("--labels").iter().map(|label| label.split_once('=').unwrap()).collect::<BTreeMap<_, _>>(),
            "taints": all("--node-taints").iter().flat_map(|list| list.split(',')).map(read_taint).collect::<Vec<_>>(),
        })
    }
}

/// The pods are made large enough to outgrow three nodes.
fn bound(trial: &mut Trial<Autoscaler>, max: u32) {
    let Autoscaler { rig, pool } = &mut trial.provisioner;
    pool["scales"][0]["max"] = json!(max);
    rig.order(json!({"pools": [pool], "start": 0}));
    trial.provisioner.flags(&trial.plane);
    deploy(trial, json!({"containers": containers(json!({"cpu": "3"}))}));
}

/// A new workload, which is `web` apart from this.
fn deploy(trial: &mut Trial<Autoscaler>, spec: Value) {
    let named = json!({"metadata": {"name": "new", "namespace": "shop", "labels": {"app": "new"}}});
    let pod = trial.workloads[0]["spec"]["template"].clone().with(named).with_spec(spec);
    trial.workloads = vec![deployment(&pod, 1).with_spec(json!({"strategy": {"type": "Recreate"}}))];
    trial.plane.create(&trial.workloads);
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn the_first_fix_runs_every_pod_at_the_quoted_price() {
    first_fix::run::<Autoscaler>();
}
