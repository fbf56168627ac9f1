//! Keeps the model in step with the objects, and says what each change may affect.

use internment::ArcIntern;
use jiff::Timestamp;

use super::change::{Change, change_if, put};
use super::model::{Cluster, DepartedNode, MOST_DEPARTED};
use super::nodes::KnownNode;
use super::pending::PendingPod;
use super::witness::to_the_second;
use crate::name::Name;
use crate::objects::{
    AUTOSCALER_STATUS, ConfigMap, Event, Key, Kind, Meta, Node, Object, Owner, Pod, PodSpec, Workload,
};
use crate::scheduling::keys;

const MOST_POD_LABELS: usize = 256;
const WORKLOAD_CONDITIONS: [&str; 4] = ["Failed", "FailureTarget", "SuccessCriteriaMet", "ReplicaFailure"];

fn keep_labels_of_managers(meta: &mut Meta) {
    let of_managers = meta.labels.iter().filter(|(key, _)| keys::OF_MANAGERS.contains(&key.as_str()));
    meta.labels = ArcIntern::new(of_managers.map(|(key, value)| (key.clone(), value.clone())).collect());
}

impl Cluster {
    /// Adds or replaces an object, seen at `now`. The error is for a ConfigMap whose content cannot be read.
    pub fn apply(&mut self, mut object: Object, now: Timestamp) -> Result<Change, String> {
        let (kind, key) = (object.kind(), object.meta().key());
        let name = key.name.clone();
        self.witness(&mut object, now);
        if !kind.is_workload() && !matches!(kind, Kind::Pod | Kind::QueueEntry) {
            // Large clusters have thousands of these, and only pods and their owners are looked up by UID.
            (object.meta_mut().uid, object.meta_mut().owner_references) = Default::default();
        }
        Ok(match object {
            Object::Pod(pod) => self.apply_pod(*pod, now),
            Object::Node(node) => self.apply_node(*node),
            Object::Event(event) if event.is_about_provisioning() => self.apply_claim_event(&event, now),
            Object::Event(event) => self.apply_event(&event, now),
            Object::ConfigMap(config_map) => self.apply_keeping_groups(&config_map, now)?,
            Object::NodePool(pool) => self.apply_node_pool(*pool, now),
            Object::NodeClaim(claim) => self.apply_claim(*claim, now),
            Object::NodeClass(class) => {
                if self.node_classes.get(&name).is_some_and(|old| old.spec != class.spec) {
                    self.edited_at = Some(now);
                }
                change_if(put(&mut self.node_classes, name, *class), Change::Everything)
            }
            Object::NodeOverlay(overlay) => change_if(put(&mut self.overlays, name, *overlay), Change::Everything),
            Object::StorageClass(class) => change_if(put(&mut self.storage_classes, name, *class), Change::Everything),
            Object::Namespace(namespace) => {
                change_if(put(&mut self.namespaces, name, namespace.metadata.labels), Change::Load)
            }
            Object::VolumeClaim(mut claim) => {
                claim.metadata.labels = ArcIntern::default();
                let changed = self.volume_claims.insert(key.clone(), claim.clone()).is_none_or(|old| old != claim);
                change_if(changed, Change::Namespace(key.namespace))
            }
            Object::PersistentVolume(volume) => {
                change_if(self.volumes.insert(name, volume.clone()).is_none_or(|old| old != volume), Change::Load)
            }
            Object::CsiNode(node) => change_if(
                self.csi_nodes.insert(name, node.spec.clone()).is_none_or(|old| old != node.spec),
                Change::Load,
            ),
            Object::Scaler(scaler) => {
                self.scalers.insert(key, scaler.spec);
                Change::Nothing
            }
            Object::VolumeAttachment(attachment) => change_if(self.attachments.insert(*attachment), Change::Load),
            Object::DaemonSet(workload)
            | Object::Deployment(workload)
            | Object::StatefulSet(workload)
            | Object::Job(workload)
            | Object::CronJob(workload) => self.apply_workload(kind, workload, now),
            optional => self.change_optional(kind, &key, Some(optional), now),
        })
    }

    fn apply_workload(&mut self, kind: Kind, mut workload: Box<Workload>, now: Timestamp) -> Change {
        keep_labels_of_managers(&mut workload.metadata);
        let conditions = &mut workload.status.conditions;
        // A refused ReplicaSet is told of in another condition than its refused pods, and is the same trouble.
        for refusal in conditions.iter_mut().filter(|condition| condition.reason == "ReplicaSetCreateError") {
            (refusal.kind, refusal.status) = ("ReplicaFailure".into(), "True".into());
        }
        conditions.retain(|condition| condition.is_true() && WORKLOAD_CONDITIONS.contains(&condition.kind.as_str()));
        conditions.shrink_to_fit();

        let at = (kind, workload.metadata.key());
        let old = self.workloads.remove(&at);
        // Its counts move all day, and bear only on its own stand-in.
        let is_same = |old: &Workload| {
            (&old.metadata, &old.spec, old.is_over()) == (&workload.metadata, &workload.spec, workload.is_over())
        };
        let change = change_if(!old.as_deref().is_some_and(is_same), Self::reach_of_workload(kind, at.1.clone()));
        self.workloads.insert(at.clone(), workload);
        change.and(self.review_workload(&at, old.as_deref(), now))
    }

    /// `None` removes it.
    fn change_optional(&mut self, kind: Kind, key: &Key, mut object: Option<Object>, now: Timestamp) -> Change {
        let old_entry = self.optional.entries.get(&key.namespace, &key.name).filter(|_| kind == Kind::QueueEntry);
        let new_entry = object.as_ref().map(Object::meta).filter(|_| kind == Kind::QueueEntry);
        let metas = old_entry.map(|entry| &entry.metadata).into_iter().chain(new_entry);
        let mut owners: Vec<Owner> = metas.filter_map(|meta| meta.owner().cloned()).collect();
        owners.dedup();
        match (&mut object, self.optional.quotas.get(&key.namespace, &key.name)) {
            // Applying a manifest leaves what is used.
            (Some(Object::ResourceQuota(new)), Some(old)) if self.is_proposal && new.status.used.is_empty() => {
                new.status.clone_from(&old.status)
            }
            (Some(Object::QueueEntry(entry)), _) if entry.is("Finished") => object = None,
            _ => {}
        }
        object.iter_mut().for_each(|object| keep_labels_of_managers(object.meta_mut()));

        let has_changed = match object {
            Some(object) => self.optional.put(object),
            None => self.optional.remove(kind, key),
        };
        let reach = match kind {
            _ if !has_changed => return Change::Nothing,
            Kind::ResourceQuota | Kind::LimitRange | Kind::ServiceAccount => {
                let is_felt = self.absent.in_namespace(&key.namespace).next().is_some();
                change_if(is_felt, Change::Namespace(key.namespace.clone()))
            }
            Kind::DeviceSlice => Change::Load,
            // Another namespace's pod may wait for its devices, or behind it in a queue.
            Kind::DeviceClaim | Kind::QueueEntry => Change::Namespace(key.namespace.clone()).and(Change::Load),
            _ if kind.is_namespaced() => Change::Namespace(key.namespace.clone()),
            _ => Change::Everything,
        };
        owners.iter().fold(reach, |change, owner| change.and(self.review_entry(key, owner, now)))
    }

    fn apply_claim_event(&mut self, event: &Event, now: Timestamp) -> Change {
        let key = Key::new(&event.involved_object.namespace, &event.involved_object.name);
        // An event can come before its claim does.
        let may_come = || self.from_files || !self.claim_events.is_full();
        let matters = self.volume_claims.get(&key).map_or_else(may_come, |claim| !claim.is_bound());
        change_if(matters && self.claim_events.note(key.clone(), event, now), Change::Namespace(key.namespace))
    }

    /// A restarting autoscaler lists no groups, and they have not gone.
    fn apply_keeping_groups(&mut self, config_map: &ConfigMap, now: Timestamp) -> Result<Change, String> {
        let before = self.autoscaler.clone().unwrap_or_default();
        let change = self.apply_config_map(config_map, now)?;
        let Some(status) = &mut self.autoscaler else { return Ok(change) };
        if status.is_starting && status.groups.is_empty() {
            status.groups = before.groups;
        }
        Ok(if status.is_starting == before.is_starting { change } else { Change::Everything })
    }

    fn reach_of_workload(kind: Kind, key: Key) -> Change {
        if kind == Kind::DaemonSet { Change::Everything } else { Change::Namespace(key.namespace) }
    }

    pub fn remove(&mut self, kind: Kind, key: &Key, now: Timestamp) -> Change {
        let name = &key.name;
        self.witness_deletion(kind, key, now);
        if kind == Kind::Pod {
            self.may_hold_room.remove(key);
        }
        match kind {
            Kind::Pod if self.pending.remove(key).is_some() => Change::Pod(key.clone()),
            Kind::Pod => change_if(self.placed.remove(key), Change::Load),
            Kind::Node => self.remove_node(name, now),
            Kind::NodeClaim => self.remove_claim(name, now),
            Kind::Event => Change::Nothing,
            Kind::Scaler => {
                self.scalers.remove(key);
                Change::Nothing
            }
            Kind::ConfigMap => {
                change_if(*name == AUTOSCALER_STATUS && self.autoscaler.take().is_some(), Change::Everything)
            }
            Kind::NodePool => change_if(self.node_pools.remove(name).is_some(), Change::Pool(name.clone())),
            Kind::NodeClass => change_if(self.node_classes.remove(name).is_some(), Change::Everything),
            Kind::NodeOverlay => change_if(self.overlays.remove(name).is_some(), Change::Everything),
            Kind::StorageClass => change_if(self.storage_classes.remove(name).is_some(), Change::Everything),
            Kind::Namespace => change_if(self.namespaces.remove(name).is_some(), Change::Load),
            Kind::VolumeClaim => {
                change_if(self.volume_claims.remove(key).is_some(), Change::Namespace(key.namespace.clone()))
            }
            Kind::PersistentVolume => change_if(self.volumes.remove(name).is_some(), Change::Load),
            Kind::VolumeAttachment => change_if(self.attachments.remove(name), Change::Load),
            Kind::CsiNode => change_if(self.csi_nodes.remove(name).is_some(), Change::Load),
            Kind::DaemonSet | Kind::Deployment | Kind::StatefulSet | Kind::Job | Kind::CronJob => {
                let at = (kind, key.clone());
                let Some(old) = self.workloads.remove(&at) else { return Change::Nothing };
                self.review_workload(&at, Some(&old), now).and(Self::reach_of_workload(kind, key.clone()))
            }
            _ => self.change_optional(kind, key, None, now),
        }
    }

    /// For finding what a relist no longer has. `is_wanted` is given each object's namespace and name.
    pub fn keys_where(&self, kind: Kind, is_wanted: impl Fn(&str, &str) -> bool) -> Vec<Key> {
        let key =
            |namespace: &str, name: &str| is_wanted(namespace, name).then(|| Key::new(&namespace.into(), &name.into()));
        let running = (kind == Kind::Pod).then(|| self.placed.keys()).into_iter().flatten();
        let others = self.keys(kind).filter_map(|(namespace, name)| key(namespace, name));
        others.chain(running.filter_map(|(namespace, name)| key(namespace, &name))).collect()
    }

    /// Without running pods.
    fn keys(&self, kind: Kind) -> Box<dyn Iterator<Item = (&str, &str)> + '_> {
        fn names<'a>(names: impl Iterator<Item = &'a Name> + 'a) -> Box<dyn Iterator<Item = (&'a str, &'a str)> + 'a> {
            Box::new(names.map(|name| ("", name.as_str())))
        }
        fn parts(key: &Key) -> (&str, &str) {
            (&key.namespace, &key.name)
        }
        match kind {
            Kind::Pod => Box::new(self.pending.keys().map(parts)),
            Kind::Node => names(self.nodes.keys()),
            Kind::NodeClaim => names(self.node_claims.keys()),
            Kind::NodePool => names(self.node_pools.keys()),
            Kind::NodeClass => names(self.node_classes.keys()),
            Kind::NodeOverlay => names(self.overlays.keys()),
            Kind::StorageClass => names(self.storage_classes.keys()),
            Kind::Namespace => names(self.namespaces.keys()),
            Kind::PersistentVolume => names(self.volumes.keys()),
            Kind::VolumeAttachment => Box::new(self.attachments.names().map(|name| ("", name))),
            Kind::CsiNode => names(self.csi_nodes.keys()),
            Kind::VolumeClaim => Box::new(self.volume_claims.keys().map(parts)),
            Kind::Scaler => Box::new(self.scalers.keys().map(parts)),
            Kind::Event => Box::new(std::iter::empty()),
            Kind::ConfigMap => Box::new(self.autoscaler.iter().map(|_| ("kube-system", AUTOSCALER_STATUS))),
            Kind::DaemonSet | Kind::Deployment | Kind::StatefulSet | Kind::Job | Kind::CronJob => Box::new(
                self.workloads_of(kind).map(|workload| (&*workload.metadata.namespace, &*workload.metadata.name)),
            ),
            _ => Box::new(self.optional.keys(kind).map(parts)),
        }
    }

    fn apply_pod(&mut self, mut pod: Pod, now: Timestamp) -> Change {
        let key = pod.metadata.key();
        let is_bound = !pod.spec.node_name.is_empty();
        if pod.is_finished() || (!is_bound && pod.metadata.is_deleting()) {
            return self.remove(Kind::Pod, &key, now);
        }
        if pod.metadata.labels.len() > MOST_POD_LABELS {
            let first = pod.metadata.labels.iter().take(MOST_POD_LABELS);
            pod.metadata.labels = ArcIntern::new(first.map(|(key, value)| (key.clone(), value.clone())).collect());
            pod.spec = ArcIntern::new(PodSpec { truncated: pod.spec.truncated || !is_bound, ..(*pod.spec).clone() });
        }
        let has_claims = || !pod.spec.claim_names(&key.name).is_empty();
        if !is_bound && (!pod.status.nominated_node_name.is_empty() || has_claims()) {
            self.may_hold_room.insert(key.clone());
        } else {
            self.may_hold_room.remove(&key);
        }
        if is_bound {
            let changed = self.placed.insert(&pod);
            return if self.pending.remove(&key).is_some() {
                Change::Pod(key)
            } else {
                change_if(changed, Change::Load)
            };
        }
        self.placed.remove(&key);
        pod.status.conditions.retain(|condition| condition.kind == "PodScheduled");
        pod.status.conditions.shrink_to_fit();
        pod.metadata.owner_references = pod.metadata.owner().cloned().into_iter().collect();
        let ungated_at = match self.pending.get(&key).filter(|old| old.pod.metadata.uid == pod.metadata.uid) {
            Some(old) if old.pod == pod => return Change::Nothing,
            Some(old) if !old.pod.spec.scheduling_gates.is_empty() && pod.spec.scheduling_gates.is_empty() => {
                to_the_second(now)
            }
            old => old.and_then(|old| old.ungated_at),
        };
        self.pending.insert(key.clone(), Box::new(PendingPod { ungated_at, ..PendingPod::new(pod) }));
        Change::Pod(key)
    }

    fn apply_node(&mut self, mut node: Node) -> Change {
        node.status.conditions.retain(|condition| condition.kind == "Ready");
        node.status.conditions.shrink_to_fit();
        self.learn_size(&node.metadata, &std::mem::take(&mut node.status.capacity), None);
        if self.nodes.get(node.name()).is_some_and(|old| old.node == node) {
            return Change::Nothing;
        }
        let known = KnownNode::new(node);
        let change = Change::Pool(known.pool.clone());
        self.nodes.put(known);
        change
    }

    fn remove_node(&mut self, name: &Name, now: Timestamp) -> Change {
        let Some(known) = self.nodes.edit().remove(name) else { return Change::Nothing };
        let node = &known.node;
        let change = Change::Pool(known.pool.clone());
        let is_sibling =
            |other: &KnownNode| other.node.agent_pool() == node.agent_pool() && other.node.zone() == node.zone();
        if node.node_pool().is_some() {
            self.departed_nodes.push(DepartedNode {
                daemons: self.placed.load(name).daemons(),
                known: *known,
                at: now,
            });
            self.departed_nodes.drain(..self.departed_nodes.len().saturating_sub(MOST_DEPARTED));
        } else if node.agent_pool().is_some() && !self.nodes.values().map(Box::as_ref).any(is_sibling) {
            let mut shape = known.node;
            (shape.spec.provider_id, shape.status.conditions) = Default::default();
            self.memory.remember_shape(shape);
        }
        change
    }
}
