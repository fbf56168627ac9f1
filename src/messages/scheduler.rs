//! kube-scheduler's `PodScheduled` message, in the wordings of 1.28 to 1.35.

use crate::text::pattern;

/// The scheduler's filters, as far as its message tells them apart.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize, strum::EnumIter,
)]
pub enum Filter {
    Cordoned,
    Taint,
    Selector,
    HostPort,
    Resources,
    VolumeInUse,
    AttachLimit,
    VolumeTopology,
    VolumeUnbound,
    Spread,
    PodAffinity,
    PodAntiAffinity,
    Devices,
}

/// One entry of the message. `filter` is `None` for a rule that we do not model.
#[derive(Debug, PartialEq)]
pub struct Rejection<'a> {
    pub filter: Option<Filter>,
    pub text: &'a str,
}

/// What the nodes were rejected for, without the part about preemption.
pub fn verdict(message: &str) -> &str {
    let end = pattern!(r"\.? (no new claims to deallocate, |still not schedulable, )?preemption: |\. not found$|\.$");
    &message[..end.find(message).map_or(message.len(), |found| found.start())]
}

pub fn rejections(message: &str) -> impl Iterator<Item = Rejection<'_>> {
    let histogram = verdict(message).split_once(" nodes are available: ").map_or("", |(_, rest)| rest);
    let entries = pattern!(r"(?:^|, )\d+ ").split(histogram).filter(|entry| !entry.is_empty());
    entries.map(|text| Rejection { filter: filter_of(text), text })
}

/// The DeviceClass that the scheduler could not find.
pub fn missing_device_class(message: &str) -> Option<&str> {
    Some(pattern!(r"request \S+: device class (\S+) does not exist").captures(message)?.get(1)?.as_str())
}

pub(super) fn filter_of(text: &str) -> Option<Filter> {
    const MARKERS: [(&str, Filter); 22] = [
        ("untolerated taint", Filter::Taint),
        ("were unschedulable", Filter::Cordoned),
        ("Pod's node affinity", Filter::Selector),
        ("[NodeAffinity]", Filter::Selector),
        ("pod affinity terms conflict", Filter::Selector),
        ("free ports", Filter::HostPort),
        ("Insufficient ", Filter::Resources),
        ("Too many pods", Filter::Resources),
        ("ReadWriteOncePod", Filter::VolumeInUse),
        ("max volume count", Filter::AttachLimit),
        ("volume node affinity", Filter::VolumeTopology),
        ("PersistentVolume's node affinity", Filter::VolumeTopology),
        ("available volume zone", Filter::VolumeTopology),
        ("available persistent volumes", Filter::VolumeTopology),
        ("unbound immediate", Filter::VolumeUnbound),
        ("persistentvolume", Filter::VolumeUnbound),
        ("topology spread", Filter::Spread),
        ("pod affinity rules", Filter::PodAffinity),
        ("anti-affinity rules", Filter::PodAntiAffinity),
        ("cannot allocate all claims", Filter::Devices),
        ("resourceclaim ", Filter::Devices),
        ("allocate devices", Filter::Devices),
    ];
    MARKERS.iter().find(|(marker, _)| text.contains(marker)).map(|(_, filter)| *filter)
}

#[cfg(test)]
mod tests {
    use super::{Filter::*, *};

    #[test]
    fn each_release_is_read_without_its_noise() {
        let helpless = "preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling.";
        for (message, expected) in [
            (format!("0/3 nodes are available: 3 Insufficient cpu. {helpless}."), vec![Some(Resources)]),
            (
                format!(
                    "0/3 nodes are available: 1 node(s) had untolerated taint {{a.io/b: c}}, 1 node(s) had volume node affinity conflict, 1 node(s) were unschedulable. {helpless}"
                ),
                vec![Some(Taint), Some(VolumeTopology), Some(Cordoned)],
            ),
            (format!("0/3 nodes are available: {helpless}"), vec![]),
            (
                format!(
                    "0/3 nodes are available: 1 Insufficient nvidia.com/gpu, 2 node(s) had untolerated taint(s). no new claims to deallocate, {helpless}"
                ),
                vec![Some(Resources), Some(Taint)],
            ),
            (
                "0/3 nodes are available: persistentvolumeclaim \"a\" not found. not found".into(),
                vec![Some(VolumeUnbound)],
            ),
            ("0/1 nodes are available: 1 cannot allocate all claims.".into(), vec![Some(Devices)]),
            ("0/1 nodes are available: 1 said a plugin of the future.".into(), vec![None]),
            ("no nodes available to schedule pods".into(), vec![]),
        ] {
            assert_eq!(rejections(&message).map(|entry| entry.filter).collect::<Vec<_>>(), expected, "{message}");
        }
    }
}
