//! The kinds that a cluster may lack, or keep from us, at no cost: admission's, Kueue's and DRA's.

use std::collections::BTreeMap;

use crate::name::Name;
use crate::objects::*;

#[derive(Clone)]
pub struct Shelf<T>(BTreeMap<Key, Box<T>>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Shelf<T> {
    pub fn get(&self, namespace: &Name, name: &Name) -> Option<&T> {
        self.0.get(&Key::new(namespace, name)).map(Box::as_ref)
    }

    /// Of a kind without namespaces.
    pub fn named(&self, name: &Name) -> Option<&T> {
        self.get(&Name::default(), name)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.values().map(Box::as_ref)
    }

    /// Those of the namespace whose names begin so.
    pub fn starting<'a>(&'a self, namespace: &Name, start: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let first = Key::new(namespace, &start.into());
        let is_wanted =
            move |(key, _): &(&Key, _)| key.namespace == first.namespace && key.name.starts_with(&*first.name);
        self.0.range(Key::new(namespace, &start.into())..).take_while(is_wanted).map(|(_, object)| &**object)
    }

    pub fn in_namespace<'a>(&'a self, namespace: &Name) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.starting(namespace, "")
    }
}

macro_rules! shelves {
    ($($field:ident: $kind:ident,)*) => {
        #[derive(Clone, Default)]
        pub struct Optional { $(pub $field: Shelf<$kind>,)* }

        impl Optional {
            /// Returns whether anything changed.
            pub(super) fn put(&mut self, object: Object) -> bool {
                match object {
                    $(Object::$kind(own) => super::change::put(&mut self.$field.0, own.metadata.key(), own),)*
                    _ => false,
                }
            }

            pub(super) fn remove(&mut self, kind: Kind, key: &Key) -> bool {
                match kind {
                    $(Kind::$kind => self.$field.0.remove(key).is_some(),)*
                    _ => false,
                }
            }

            pub fn keys(&self, kind: Kind) -> Box<dyn Iterator<Item = &Key> + '_> {
                match kind {
                    $(Kind::$kind => Box::new(self.$field.0.keys()),)*
                    _ => Box::new(std::iter::empty()),
                }
            }

            pub fn has(&self, kind: Kind, key: &Key) -> bool {
                match kind {
                    $(Kind::$kind => self.$field.0.contains_key(key),)*
                    _ => false,
                }
            }
        }
    };
}

shelves! {
    quotas: ResourceQuota,
    limit_ranges: LimitRange,
    priority_classes: PriorityClass,
    runtime_classes: RuntimeClass,
    accounts: ServiceAccount,
    device_claims: DeviceClaim,
    device_templates: DeviceClaimTemplate,
    device_classes: DeviceClass,
    device_slices: DeviceSlice,
    entries: QueueEntry,
    local_queues: LocalQueue,
    cluster_queues: ClusterQueue,
    flavors: ResourceFlavor,
    checks: AdmissionCheck,
    provisioning_requests: ProvisioningRequest,
}

impl Optional {
    /// The one whose name this is most likely a slip for.
    pub fn meant_by(&self, kind: Kind, typed: &Key) -> Option<Name> {
        let names = self.keys(kind).filter(|key| key.namespace == typed.namespace).map(|key| key.name.as_str());
        crate::spelling::near_miss(&typed.name, names).map(Name::from)
    }
}
