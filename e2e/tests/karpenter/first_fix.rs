//! Mistakes in NodePools, node classes and DaemonSets, and their first fixes beside real Karpenter.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Rig, SIZE, plane_with_real_crds, system_node_in_region, undisturbed};
use crate::closed_loop::pick;
use crate::first_fix::{self, Mistake, Provisioner, TEAM, Trial};
use crate::harness::Plane;
use crate::harness::build::*;

const POOL: Option<(&str, &str)> = Some(("NodePool", "main"));
const AGENT: Option<(&str, &str)> = Some(("DaemonSet", "agent"));

struct Karpenter {
    pool: Value,
    _rig: Rig,
}

impl Provisioner for Karpenter {
    const REGION: &str = "southcentralus";
    const MISTAKES: &[Mistake<Self>] = &[
        ("cpu-limit-lowered", POOL, |trial| trial.edit("nodepool/main", json!({"limits": {"cpu": "2"}}))),
        ("memory-limit-added", POOL, |trial| trial.edit("nodepool/main", json!({"limits": {"memory": "8Gi"}}))),
        ("taint-added", POOL, |trial| {
            edit_template(trial, json!({"spec": {"taints": [taint("dedicated", TEAM), taint("maintenance", "true")]}}))
        }),
        ("label-changed", POOL, |trial| edit_template(trial, json!({"metadata": {"labels": {"team": "billing"}}}))),
        ("label-dropped", POOL, |trial| edit_template(trial, json!({"metadata": {"labels": {"team": null}}}))),
        ("architecture-changed", POOL, |trial| require(trial, one_of("kubernetes.io/arch", &["arm64"]))),
        ("size-misspelt", POOL, |trial| require(trial, sizes(&["standard_d4s_v5"]))),
        ("class-misspelt", POOL, |trial| edit_template(trial, json!({"spec": {"nodeClassRef": class_ref("defualt")}}))),
        ("disk-shrunk", Some(("AKSNodeClass", "default")), |trial| {
            let daemon_set = json!({"containers": containers(json!({"cpu": "100m", "ephemeral-storage": "27Gi"}))});
            let agent = agent().with_spec(json!({"template": {"spec": daemon_set}}));
            trial.plane.delete(&agent);
            trial.plane.create(&[agent]);
            std::thread::sleep(std::time::Duration::from_secs(2));
            trial.edit("aksnodeclass/default", json!({"osDiskSizeGB": 30}));
        }),
        ("daemon-set-in-the-wrong-unit", AGENT, |trial| {
            let spec = json!({"containers": containers(json!({"cpu": "100m", "memory": "512Gi"}))});
            trial.edit("daemonset/agent", json!({"template": {"spec": spec}}));
        }),
        ("pool-deleted", POOL, |trial| {
            trial.start_controller();
            trial.plane.delete(&trial.provisioner.pool);
        }),
    ];

    fn start(dice: &mut Rng) -> (Self, Plane) {
        let mut plane = plane_with_real_crds();
        plane.start_scheduler();
        plane.start_workload_controllers();
        let rig = Rig::start(&plane, false);
        let names: [&[&str]; 3] = [&[SIZE], &[SIZE, "Standard_D8s_v5"], &["Standard_D8s_v5", "Standard_E8s_v5"]];
        let requirements = [sizes(pick(dice, &names)), one_of(ZONE, &["southcentralus-1", "southcentralus-2"])];
        let pool = undisturbed(node_pool("main", &requirements)).with_spec(json!({
            "limits": {"cpu": "1000"},
            "template": {"metadata": {"labels": {"team": TEAM}}, "spec": {"taints": [taint("dedicated", TEAM)]}},
        }));
        plane.create(&[
            system_node_in_region(),
            node_class("default").with(json!({"status": null})),
            pool.clone(),
            agent(),
        ]);
        plane.kubectl(&["wait", "--for=condition=Ready", "--timeout=120s", "nodepool/main"]);
        (Self { pool, _rig: rig }, plane)
    }
}

fn agent() -> Value {
    let template = pod("agent", "100m").with_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    deployment(&template, 1).with(json!({"kind": "DaemonSet", "spec": {"replicas": null}}))
}

fn edit_template(trial: &Trial<Karpenter>, template: Value) {
    trial.edit("nodepool/main", json!({"template": template}));
}

fn require(trial: &Trial<Karpenter>, rule: Value) {
    let before = trial.provisioner.pool["spec"]["template"]["spec"]["requirements"].as_array().unwrap();
    let after: Vec<&Value> = before.iter().map(|own| if own["key"] == rule["key"] { &rule } else { own }).collect();
    edit_template(trial, json!({"spec": {"requirements": after}}));
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn the_first_fix_runs_every_pod_at_the_quoted_price() {
    first_fix::run::<Karpenter>();
}
