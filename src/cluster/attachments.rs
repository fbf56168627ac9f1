//! The volumes that are attached to each node, which can outlast the pods that used them.

use foldhash::HashMap;

use crate::name::Name;
use crate::objects::{AttachmentSpec, VolumeAttachment};

#[derive(Clone, Default)]
pub struct Attachments {
    /// Attachments' names are unique, so interning them would only cost.
    by_name: HashMap<Box<str>, AttachmentSpec>,
    by_node: HashMap<Name, Vec<AttachmentSpec>>,
}

impl Attachments {
    /// Returns whether anything changed.
    pub(super) fn insert(&mut self, attachment: VolumeAttachment) -> bool {
        let VolumeAttachment { metadata, spec } = attachment;
        if self.by_name.get(metadata.name.as_str()) == Some(&spec) {
            return false;
        }
        self.remove(&metadata.name);
        self.by_node.entry(spec.node_name.clone()).or_default().push(spec.clone());
        self.by_name.insert(metadata.name.as_str().into(), spec);
        true
    }

    /// Returns whether it was there.
    pub(super) fn remove(&mut self, name: &str) -> bool {
        let Some(spec) = self.by_name.remove(name) else { return false };
        let mut on_node = self.by_node.remove(&spec.node_name).unwrap_or_default();
        on_node.retain(|other| *other != spec);
        self.by_node.extend((!on_node.is_empty()).then_some((spec.node_name, on_node)));
        true
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(|name| &**name)
    }

    pub fn on(&self, node: &Name) -> &[AttachmentSpec] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }
}
