//! An incident's subject and name.

use std::hash::BuildHasher;

use crate::api::IncidentSubject;
use crate::engine::{CauseKey, Subject};
use crate::name::Name;
use crate::objects::Kind;
use crate::scheduling::keys;

const LONGEST_STEM: usize = 40;
/// Kubernetes' own for random suffixes, which spells no words.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

pub fn subject_of(key: &CauseKey) -> IncidentSubject {
    let (kind, name, namespace): (&str, &str, Option<&Name>) = match &key.subject {
        Subject::Quota(name) => ("Quota", name, None),
        Subject::Subnet(name) => ("Subnet", name, None),
        Subject::Zone(name) => ("Zone", name, None),
        Subject::NodeClass(name) => (Kind::NodeClass.name(), name, None),
        Subject::NodePool(pool) | Subject::PoolLimit { pool, .. } => ("NodePool", pool, None),
        Subject::AgentPool(name) => ("AgentPool", name, None),
        Subject::NodeClaim(name) => ("NodeClaim", name, None),
        Subject::DaemonSet { namespace, name } => ("DaemonSet", name, Some(namespace)),
        Subject::Label { namespace, key } => ("Label", key, Some(namespace)),
        Subject::Object { kind, namespace, name } => (kind, name, namespace.non_empty()),
        Subject::Cluster => ("Cluster", "", None),
        Subject::Workload(id) => (&id.kind, &id.name, Some(&id.namespace)),
    };
    IncidentSubject { kind: kind.to_owned(), name: name.to_owned(), namespace: namespace.map(Name::to_string) }
}

/// What a stored incident is known by, whatever its name.
pub fn cause_id(key: &CauseKey) -> String {
    let IncidentSubject { kind, name, namespace } = subject_of(key);
    let resource =
        if let Subject::PoolLimit { resource, .. } = &key.subject { Some(resource.to_string()) } else { None };
    let parts = [Some(key.reason.to_string()), Some(kind), namespace, Some(name), resource];
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The first of a cause's names that no incident has. Every replica would choose the same, so none is made twice.
pub fn free_name(key: &CauseKey, is_taken: impl Fn(&str) -> bool) -> String {
    let (stem, id) = (stem_of(key), cause_id(key));
    let name = |episode: usize| {
        let hash = foldhash::quality::FixedState::with_seed(0).hash_one((&id, episode));
        let letter = |place: u32| char::from(ALPHABET[(hash >> (8 * place)) as u8 as usize % ALPHABET.len()]);
        format!("{stem}-{}", (0..4).map(letter).collect::<String>())
    };
    (0..usize::MAX).map(name).find(|name| !is_taken(name)).expect("fewer incidents are kept than there are names")
}

fn stem_of(key: &CauseKey) -> String {
    let words = match &key.subject {
        Subject::Quota(name) => format!("quota {}", name.trim_start_matches("standard").trim_end_matches("family")),
        Subject::Subnet(name) => format!("subnet {name}"),
        Subject::Zone(name) => format!("zone {name}"),
        Subject::NodeClass(name) => format!("class {name}"),
        Subject::NodePool(name) | Subject::AgentPool(name) => format!("pool {name}"),
        Subject::PoolLimit { pool, .. } => format!("limit {pool}"),
        Subject::NodeClaim(name) => format!("claim {name}"),
        Subject::DaemonSet { name, .. } => format!("daemonset {name}"),
        Subject::Label { namespace, key } => format!("label {} {namespace}", keys::short(key)),
        Subject::Object { kind, namespace, name } => format!("{kind} {name} {namespace}"),
        Subject::Cluster => "cluster".to_owned(),
        Subject::Workload(id) => format!("workload {} {}", id.name, id.namespace),
    };
    let words = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem: String = words.collect::<Vec<_>>().join("-").chars().take(LONGEST_STEM).collect();
    stem.trim_end_matches('-').to_ascii_lowercase()
}
