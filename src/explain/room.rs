//! Even an empty node would not hold the pod.

use super::advice::{Advice, Rank};
use super::device_plugin::explain_device_plugin;
use super::names::the_pool;
use super::notes::{Notes, Wording};
use super::sizes::note_unlisted;
use crate::cloud::{AMD_GPU, NVIDIA_GPU};
use crate::engine::causes::room::{PortHeld, Shortfall, TooLarge};
use crate::engine::scene::Scene;
use crate::engine::world::node_view::NodeView;
use crate::objects::{HostPort, RequestSource};
use crate::phrases::all_of;
use crate::scheduling::{PODS, Quantity, STORAGE};

impl Wording for TooLarge {
    fn summary(&self, at: &Scene) -> String {
        let pool = the_pool(at);
        if let Some(resource) = &self.not_offered {
            let need = at.demand.requests.get(resource).of(resource);
            let lacking = if at.node_pool().is_some() { "no suitable size in" } else { "no node of" };
            return format!("The pod needs {need} {resource}, and {lacking} {pool} has any");
        }
        let Some(short) = &self.shortfall else {
            return format!("No size in {pool} holds the pod beside its DaemonSets");
        };

        let (resource, size) = (&short.resource, short.size.as_deref().unwrap_or("unknown size"));
        let (need, room) = (short.need.of(resource), short.room().of(resource));
        let hog = short.hog(&at.world.daemons);
        let first = match (resource.as_str(), &short.among_those_with) {
            _ if let Some(hog) = hog => format!(
                "DaemonSet {} takes {} {resource} of every node of {pool}, which leaves {room} and the pod needs {need}",
                hog.key(),
                hog.footprint.requests.get(resource).of(resource)
            ),
            (PODS, _) => format!("DaemonSets fill all {} pod slots on a node of {pool}", short.allocatable),
            (STORAGE, _) => format!(
                "The pod needs {need} of ephemeral-storage, and the OS disk in {pool} leaves {room} on any size"
            ),
            (_, Some(other)) => format!(
                "The pod needs {need} {resource}; of the sizes in {pool} with enough {other}, {size} has the most: \
                 {room}"
            ),
            _ if at.node_pool().is_some() => {
                format!("The pod needs {need} {resource}; the largest size in {pool}, {size}, has {room} for pods")
            }
            _ => format!("The pod needs {need} {resource}; an empty node of {pool} ({size}) has {room} for pods"),
        };
        match &self.further[..] {
            [] => first,
            further => format!("{first}. It is short of {} too", all_of(further.iter().map(|short| &short.resource))),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        note_unlisted(at, &self.unlisted, notes);
        match (&self.not_offered, &self.shortfall) {
            (Some(resource), _) => {
                if let Some(node) = node_with_device(at, resource) {
                    explain_device_plugin(at, node, resource, notes);
                }
                notes.fall_back_on(how_to_offer(at, resource));
                let is_other = |short: &&Shortfall| short.resource != *resource;
                let others = self.shortfall.iter().chain(&self.further).filter(is_other);
                others.take(2).for_each(|short| explain_shortfall(at, short, notes));
            }
            (None, Some(first)) => {
                [first].into_iter().chain(&self.further).take(3).for_each(|short| explain_shortfall(at, short, notes))
            }
            (None, None) => notes.fall_back_on("Lower the pod's requests, or allow larger sizes"),
        }
    }
}

/// A node of the agent pool, if its size has the GPUs that it does not advertise.
fn node_with_device<'a>(at: &Scene<'a>, resource: &str) -> Option<&'a NodeView<'a>> {
    let pool = at.agent_pool().filter(|pool| at.world.size_of(pool).is_some_and(|size| size.gpus_of(resource) > 0))?;
    pool.nodes.first().map(|node| &at.world.nodes[*node])
}

fn how_to_offer(at: &Scene, resource: &str) -> String {
    let size = at.agent_pool().and_then(|pool| at.world.size_of(pool));
    match (resource, at.node_pool()) {
        _ if size.is_some_and(|size| size.gpus_of(resource) > 0) => {
            format!("The size has GPUs, so install or repair the device plugin that advertises {resource}")
        }
        (NVIDIA_GPU, Some(_)) => "Add a NodePool for the N family, tainted so that only GPU pods use it".to_owned(),
        (AMD_GPU, Some(_)) => "Add a NodePool for AMD's N sizes, with a node class whose gpu.mode is None".to_owned(),
        (_, Some(_)) => {
            format!("Check the spelling of {resource}; if a device plugin provides it, declare it in a NodeOverlay")
        }
        (_, None) => format!("Add an agent pool whose nodes have {resource}, and run its device plugin there"),
    }
}

fn explain_shortfall(at: &Scene, short: &Shortfall, notes: &mut Notes) {
    let resource = &short.resource;
    let [allocatable, daemons, missing, most] =
        [short.allocatable, short.daemons, short.need - short.room(), short.room().tidy_floor(resource)]
            .map(|amount| amount.of(resource));
    notes.step(format!(
        "{allocatable} of {resource} is allocatable after reservations and DaemonSets take {daemons}, so the pod is \
         {missing} over"
    ));

    let describe = |(source, amount): (RequestSource, Quantity)| {
        let amount = amount.of(resource);
        match source {
            RequestSource::PodLevel => format!("{amount} from the pod-level resources"),
            RequestSource::InitContainer(name) => format!("{amount} from init container {name}, at start-up"),
            RequestSource::Sidecar(name) => format!("{amount} from sidecar {name}"),
            RequestSource::Overhead => format!("{amount} from its RuntimeClass's overhead"),
        }
    };
    let sources = at.demand.spec().sources_of(resource);
    if !sources.is_empty() {
        let (need, sources) = (short.need.of(resource), all_of(sources.into_iter().map(describe)));
        notes.step(format!("The pod's {need} of {resource} includes {sources}"));
    }

    if let Some(hog) = short.hog(&at.world.daemons) {
        let advice = format!("Lower the {resource} request of DaemonSet {}, or keep it off these nodes", hog.key());
        return notes.offer(Advice::new(advice).ranked(Rank::Decide).unless(Rank::Amend));
    }
    notes.fall_back_on(match (resource.as_str(), at.node_pool()) {
        (PODS, _) => "Raise maxPods, or run fewer DaemonSets on these nodes".to_owned(),
        (STORAGE, Some(pool)) => format!(
            "Raise osDiskSizeGB, which is in decimal GB, in AKSNodeClass \"{}\"; a larger size does not help",
            pool.class_name()
        ),
        (STORAGE, None) => "Lower the request, or add a pool with a larger --node-osdisk-size".to_owned(),
        (_, Some(_)) => format!(
            "Decide whether the pod needs more than {most} of {resource}; if so, give it a NodePool of larger sizes"
        ),
        (_, None) => {
            format!("Decide whether the pod needs more than {most} of {resource}; if so, add a pool of a larger size")
        }
    });
}

impl Wording for PortHeld {
    fn summary(&self, at: &Scene) -> String {
        let Self { port: HostPort { port, protocol, .. }, namespace, daemon_set } = self;
        format!(
            "DaemonSet {namespace}/{daemon_set} holds host port {port}/{protocol} on every node of {}",
            the_pool(at)
        )
    }

    fn explain(&self, _: &Scene, notes: &mut Notes) {
        let Self { namespace, daemon_set, .. } = self;
        notes.advise(format!("Use another host port, or keep DaemonSet {namespace}/{daemon_set} off one pool"));
    }
}
