//! Why a node that should have a device does not advertise it.

use crate::engine::world::World;
use crate::engine::world::daemons::Daemon;
use crate::engine::world::node_view::NodeView;
use crate::scheduling::{Expression, Taint};

/// The DaemonSet that comes nearest to advertising a resource on a node.
pub struct DevicePlugin<'a> {
    pub daemon: &'a Daemon,
    /// The node's taints that it does not tolerate.
    pub untolerated: Vec<&'a Taint>,
    /// The first of its rules that the node's labels do not meet.
    pub unmet: Option<Expression>,
    pub has_pod_there: bool,
}

impl<'a> DevicePlugin<'a> {
    /// Nothing ties a DaemonSet to a resource, so it is known by its name, such as `nvidia-device-plugin`.
    pub fn find(world: &'a World, view: &'a NodeView, resource: &str) -> Option<Self> {
        let vendor = resource.split(['.', '/']).next().unwrap_or(resource);
        let is_plugin = |daemon: &&Daemon| {
            let name = daemon.name.replace(['-', '.'], "");
            let is_of_vendor = name.contains(vendor) || daemon.footprint.namespace.contains(vendor);
            let is_of_any_gpu = resource.ends_with("/gpu") && !["nvidia", "amd"].iter().any(|one| name.contains(one));
            name.contains("plugin") && (is_of_vendor || (is_of_any_gpu && name.contains("gpu")))
        };
        let judged = world.daemons.iter().filter(is_plugin).map(|daemon| Self::on(view, daemon));
        judged.min_by_key(|plugin| (!plugin.has_pod_there, plugin.unmet.is_some(), plugin.untolerated.len()))
    }

    /// Whether a taint keeps the plugin off the node for good. A label that it selects may still come.
    pub fn is_kept_off(world: &'a World, view: &'a NodeView, resource: &str) -> bool {
        Self::find(world, view, resource).is_some_and(|plugin| !plugin.has_pod_there && !plugin.untolerated.is_empty())
    }

    fn on(view: &'a NodeView, daemon: &'a Daemon) -> Self {
        let (spec, labels) = (&daemon.spec, &view.node.metadata.labels);
        let of_first_term = spec.required_terms().iter().take(1).flat_map(|term| term.match_expressions.clone());
        let unmet = spec.selector_expressions().chain(of_first_term).find(|rule| !rule.matches(labels));
        let repels = |taint: &&Taint| !taint.is_transient() && taint.repels(&spec.tolerations);
        Self {
            daemon,
            untolerated: view.taints.iter().filter(repels).collect(),
            unmet: unmet.filter(|_| !spec.selects(view.node.name(), labels)),
            has_pod_there: view.load.pods.iter().any(|pod| pod.daemon_set.as_ref() == Some(&daemon.name)),
        }
    }
}
