//! What an update to the model may affect.

use std::collections::BTreeMap;

use crate::name::Name;
use crate::objects::Key;

/// Whose diagnosis an update may have changed.
#[derive(Debug, PartialEq)]
pub enum Change {
    Nothing,
    /// One pending pod, which may have stopped being one.
    Pod(Key),
    Namespace(Name),
    /// Free room, pod counts and repeated events. These change all the time and rarely change an answer.
    Load,
    /// Anyone's, and most likely those of this pool's pods.
    Pool(Name),
    /// Anyone's, and most likely those of the pods that this pool admits.
    Launches(Name),
    Everything,
    Both(Box<[Change; 2]>),
}

impl Change {
    pub(super) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            (first, second) => Self::Both(Box::new([first, second])),
        }
    }
}

pub(super) fn change_if(changed: bool, change: Change) -> Change {
    if changed { change } else { Change::Nothing }
}

/// Returns whether the map changed.
pub(super) fn put<K: Ord, V: PartialEq>(map: &mut BTreeMap<K, V>, key: K, value: V) -> bool {
    map.get(&key) != Some(&value) && {
        map.insert(key, value);
        true
    }
}
