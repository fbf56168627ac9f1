//! Karpenter's events on pods.

use crate::name::Name;

/// `Pod should schedule on: nodeclaim/<claim>, node/<node>`, with either part or both.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Nomination {
    pub claim: Option<Name>,
    pub node: Option<Name>,
}

impl Nomination {
    pub fn parse(text: &str) -> Option<Self> {
        let targets = text.strip_prefix("Pod should schedule on: ")?;
        let find = |prefix: &str| targets.split(", ").find_map(|target| target.strip_prefix(prefix)).map(Name::from);
        Some(Self { claim: find("nodeclaim/"), node: find("node/") })
    }
}

/// The gist of a `FailedScheduling` message for one pool. Since 1.5 most parts name no pool, so this corroborates an
/// answer and rarely gives one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Limits,
    Spread,
    Affinity,
    TooLarge,
    NoInstanceType,
    /// It speaks only of taints, labels or other pools.
    Other,
}

impl Refusal {
    pub fn parse(text: &str, pool: &str) -> Self {
        let names_pool =
            |part: &str| part.contains(&format!("(NodePool={pool})")) || part.contains(&format!("\"{pool}\""));
        if text.split("; ").any(|part| part.contains("limits") && names_pool(part)) {
            Self::Limits
        } else if text.contains("topology constraint for topology spread") {
            Self::Spread
        } else if text.contains("topology constraint for pod") {
            Self::Affinity
        } else if text.contains("no instance type has enough resources") {
            Self::TooLarge
        } else if text.contains("no instance type") || text.contains("filtered out all") {
            Self::NoInstanceType
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_counts_only_for_the_pool_that_it_names() {
        let old = "Failed to schedule pod, all available instance types exceed limits for nodepool: \"gpu\"";
        let new =
            "did not tolerate taint (taint=a:NoSchedule); node limits have been exhausted for nodepool (NodePool=gpu)";
        assert_eq!([old, new].map(|text| Refusal::parse(text, "gpu")), [Refusal::Limits; 2]);
        assert_eq!([old, new].map(|text| Refusal::parse(text, "default")), [Refusal::Other; 2]);
    }
}
