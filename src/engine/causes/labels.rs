//! A pool does not admit the pod: a taint, or a label that it lacks or has another value for.

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::engine::world::World;
use crate::name::Name;
use crate::scheduling::{Requirement, Taint, Toleration, keys};
use crate::spelling::near_miss;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Untolerated {
    pub taint: Taint,
    /// A toleration that was evidently meant for this taint.
    pub attempt: Option<Toleration>,
}

impl Untolerated {
    pub fn new(taint: &Taint, tolerations: &[Toleration]) -> Self {
        let mut written = tolerations.iter().filter(|own| !own.is_added_by_admission());
        Self { taint: taint.clone(), attempt: written.find(|own| is_same_or_slip(&own.key, &taint.key)).cloned() }
    }

    pub fn reason(&self) -> Reason {
        Reason::TaintNotTolerated
    }

    /// The attempt is for this very value, so only its spelling or its effect is off.
    pub fn has_right_value(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| is_same_or_slip(&attempt.value, &self.taint.value))
    }
}

fn is_same_or_slip(typed: &str, real: &str) -> bool {
    typed == real || near_miss(typed, [real]).is_some()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Conflict {
    pub key: Name,
    pub wanted: Requirement,
    pub offered: Requirement,
    /// The offered value that a wanted one is a slip for.
    pub meant: Option<Name>,
}

impl Conflict {
    pub fn new(key: &Name, wanted: &Requirement, offered: Requirement) -> Self {
        let values = || offered.listed().into_iter().flatten().take(50).map(Name::as_str);
        // Two legal values, such as amd64 and arm64, or two sizes, differ on purpose.
        let has_fixed_values = keys::is_well_known(key) && *key != keys::NODE_POOL && !keys::is_zone(key);
        let misspelt = |typed: &str| {
            if has_fixed_values {
                values().find(|value| value.eq_ignore_ascii_case(typed))
            } else {
                near_miss(typed, values())
            }
        };
        // A bare number, or the zone of another region.
        let bare_zone = |typed: &str| {
            values().find(|zone| {
                keys::is_zone(key) && *zone != typed && keys::zone_number(zone) == keys::zone_number(typed)
            })
        };

        let mut typed = wanted.listed().into_iter().flatten().take(8);
        let meant = typed.find_map(|typed| misspelt(typed).or_else(|| bare_zone(typed))).map(Name::from);
        Self { key: key.clone(), wanted: wanted.clone(), meant, offered }
    }

    pub fn reason(&self) -> Reason {
        Reason::RequirementsConflict
    }

    pub fn names_pool(&self) -> bool {
        self.key == keys::NODE_POOL || keys::names_agent_pool(&self.key)
    }

    /// The pod asks for a pool by name, and there is no such pool.
    pub fn names_missing_pool(&self, world: &World) -> bool {
        let of_node_pools = world.node_pools.iter().map(|pool| pool.name());
        let mut names = of_node_pools.chain(world.agent_pools.iter().map(|pool| &pool.name));
        self.names_pool() && !self.wanted.allows_absence() && !names.any(|name| self.wanted.allows(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Undefined {
    pub key: Name,
    pub wanted: Requirement,
    /// The defined key that this one is a slip for.
    pub meant: Option<Name>,
    /// With the slip mended, the pool's value would do.
    pub would_match: bool,
}

impl Undefined {
    /// `matches` says whether the pool's value for a defined key is a wanted one.
    pub fn new<'a>(
        key: &Name,
        wanted: &Requirement,
        defined: impl Iterator<Item = &'a str>,
        matches: impl Fn(&str) -> bool,
    ) -> Self {
        let meant = near_miss(key, defined);
        Self {
            key: key.clone(),
            wanted: wanted.clone(),
            meant: meant.map(Name::from),
            would_match: meant.is_some_and(matches),
        }
    }

    pub fn reason(&self) -> Reason {
        Reason::LabelNotDefined
    }

    pub fn is_defined_elsewhere(&self, world: &World) -> bool {
        let mut samples = world.agent_pools.iter().filter_map(|pool| world.samples_of(pool).next());
        world.node_pools.iter().any(|pool| pool.requirements.get(&self.key).is_some())
            || samples.any(|(node, _)| node.metadata.labels.contains_key(&self.key))
    }

    /// Something other than their NodePool has put it on Karpenter's nodes.
    pub fn is_on_karpenters_nodes(&self, world: &World) -> bool {
        let mut carriers = world.node_labels.domains(&self.key).flat_map(|(_, nodes)| nodes);
        carriers.any(|node| world.nodes[node].node.node_pool().is_some())
    }
}

/// The pod selects an agent pool, which no NodePool can stand in for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pinned {
    pub key: Name,
    pub wanted: Requirement,
}

impl Pinned {
    pub fn reason(&self) -> Reason {
        Reason::PinnedToFixedPool
    }

    pub fn pool_exists(&self, world: &World) -> bool {
        world.agent_pools.iter().any(|pool| self.wanted.allows(&pool.name))
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::Cause;
    use crate::engine::testing::*;

    fn meant(pool: Value, pod: Value) -> Option<String> {
        match &diagnose([pool], pod).diagnosis.cause {
            Cause::Conflict(conflict) => conflict.meant.as_ref().map(ToString::to_string),
            Cause::Undefined(label) => label.meant.as_ref().map(ToString::to_string),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_slip_in_a_key_a_value_or_a_zone_is_recognized() {
        let pool = || node_pool("main", &[one_of(ZONE, &["eastus-1"])]).pool_label("tier", "backend");
        assert_eq!(meant(pool(), pod("web", "1").selecting("teir", "backend")).unwrap(), "tier");
        assert_eq!(meant(pool(), pod("web", "1").selecting("tier", "backedn")).unwrap(), "backend");
        assert_eq!(meant(pool(), pod("web", "1").selecting(ZONE, "1")).unwrap(), "eastus-1");
    }

    #[test]
    fn two_legal_values_differ_on_purpose() {
        assert_eq!(meant(node_pool("main", &[]), pod("web", "1").selecting("kubernetes.io/arch", "arm64")), None);
    }
}
