//! The filters that nodes fail.

use crate::engine::scheduler::{Rejection, Tally};
use crate::messages::scheduler::Filter;
use crate::phrases::all_of;
use crate::scheduling::PODS;

/// Such as `3 short of cpu (at most 900m free); 1 cordoned or not ready`.
pub fn describe_tally(tally: &Tally) -> String {
    let entry = |(rejection, count): &(Rejection, usize)| match tally.nodes {
        1 => phrase(rejection),
        _ => format!("{count} {}", phrase(rejection)),
    };
    tally.rejections.iter().map(entry).collect::<Vec<_>>().join("; ")
}

fn phrase(rejection: &Rejection) -> String {
    let filter = match rejection {
        Rejection::Short { resource, .. } if *resource == PODS => return "out of pod slots".to_owned(),
        Rejection::Short { resource, most_free } => {
            return format!("short of {resource} (at most {} free)", most_free.of(resource));
        }
        Rejection::Held => return "holding room for another pending pod".to_owned(),
        Rejection::Tainted(taints) => return format!("tainted {}", all_of(taints)),
        Rejection::Other(filter) => filter,
    };
    match filter {
        Filter::Cordoned => "cordoned or not ready",
        Filter::Taint => "tainted",
        Filter::Selector => "not selected by the pod",
        Filter::HostPort => "with the host port taken",
        Filter::Resources => "short of room",
        Filter::VolumeInUse => "unable to share the volume",
        Filter::AttachLimit => "at the disk attach limit",
        Filter::VolumeTopology => "out of the volume's reach",
        Filter::VolumeUnbound => "waiting for the volume claim",
        Filter::Spread => "ruled out by topology spread",
        Filter::Devices => "without the devices that the pod claims",
        Filter::PodAffinity => "ruled out by pod affinity",
        Filter::PodAntiAffinity => "ruled out by pod anti-affinity",
    }
    .to_owned()
}
