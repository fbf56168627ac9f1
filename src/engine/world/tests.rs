//! The indexes against plain scans.

use crate::engine::testing::*;
use crate::objects::PodSpec;

#[test]
fn selects_the_nodes_that_a_pod_would_one_by_one() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut pick = |from: &[&'static str]| from[random.usize(..from.len())];
    let (keys, values) = (["a", "b", "c"], ["1", "2", "3"]);
    let labelled = |number| node("apps", 1, number).with(json!({"metadata": {"labels": {pick(&keys): pick(&values)}}}));
    let nodes: Vec<Value> = (0..12).map(labelled).collect();

    with_world(nodes, |world| {
        for _ in 0..300 {
            let operator = pick(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
            let terms = json!([
                {"matchExpressions": [{"key": pick(&keys), "operator": operator, "values": [pick(&values)]}]},
                {"matchExpressions": [one_of(pick(&keys), &[pick(&values)]), one_of(pick(&keys), &values)]},
            ]);
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            let spec: PodSpec =
                serde_json::from_str(&json!({"affinity": {"nodeAffinity": required}}).to_string()).unwrap();
            let selects =
                |node: usize| spec.selects(world.nodes[node].node.name(), &world.nodes[node].node.metadata.labels);
            assert_eq!(world.node_labels.selected_by(&spec), world.node_labels.select(selects), "{terms}");
        }
    });
}
