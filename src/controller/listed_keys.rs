//! Tells what a new list no longer holds. The model is updated in place, so a relist needs no second copy of it.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::digest::digest;
use crate::cluster::Sight;
use crate::objects::Key;
use crate::sources::kubernetes::Source;
use crate::sources::watch::Update;

/// The keys of one list, hashed.
#[derive(Default)]
pub struct ListedKeys(HashSet<u64>);

impl ListedKeys {
    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        self.0.contains(&digest((namespace, name)))
    }
}

#[derive(Default)]
pub struct OpenLists(BTreeMap<Source, ListedKeys>);

impl OpenLists {
    /// `key` is that of the update's object. Returns all that the source holds, at the moment that this is known.
    pub fn note<T>(&mut self, source: Source, update: &Update<T>, key: Option<&Key>) -> Option<ListedKeys> {
        match update {
            Update::Listing => drop(self.0.insert(source, ListedKeys::default())),
            Update::Seen(_) => {
                if let Some((listed, key)) = self.0.get_mut(&source).zip(key) {
                    listed.0.insert(digest((key.namespace.as_str(), key.name.as_str())));
                }
            }
            Update::Listed => return self.0.remove(&source),
            Update::Down(Some(Sight::NotInstalled)) if !Source::OWN.contains(&source) => {
                return Some(ListedKeys::default());
            }
            Update::Gone(_) | Update::Down(_) | Update::Up => {}
        }
        None
    }
}
