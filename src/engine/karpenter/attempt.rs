//! One try of one pod on one NodePool. Karpenter stops at the first failing step; this goes on and keeps them all.

use std::borrow::Cow;

use super::sizing::{Planned, choose_sizes};
use crate::engine::causes::Cause;
use crate::engine::causes::labels::{Conflict, Pinned, Undefined, Untolerated};
use crate::engine::causes::topology::RuleUnmet;
use crate::engine::pod::demand::Demand;
use crate::engine::pod::volumes::VolumeFault;
use crate::engine::ranking::{Distance, Shortlist, excludes};
use crate::engine::world::World;
use crate::engine::world::narrowed::Narrowed;
use crate::engine::world::node_pool::{Choice, NodePoolModel};
use crate::name::Name;
use crate::scheduling::{Requirement, Requirements, Taint, keys};

/// One stage of Karpenter's relaxation.
pub struct Attempt<'a> {
    pub world: &'a World<'a>,
    pub demand: &'a Demand,
    pub term: usize,
    /// The term, with a preference if one is still held.
    pub requirements: &'a Requirements,
    /// Positions in `Topology::rules` of the preferences still held.
    pub soft_rules: &'a [usize],
    pub tolerates_preferences: bool,
    /// Which of each rule's counts applies: the term's, or the one after the last term.
    pub count: usize,
    /// A pool whose labels keep it off this list needs no look at its sizes.
    pub shortlist: &'a Shortlist,
    /// The claim that the pod would join, in a batch. Limits and rules by hostname are then the caller's to check.
    pub onto: Option<&'a Planned>,
}

pub struct Tried {
    pub blockers: Vec<Cause>,
    pub choices: Vec<Choice>,
    /// It was too far off for its sizes to be looked at.
    pub is_partial: bool,
    /// What the claim that it joins would then require, with the first of `choices`.
    pub changed: Option<Requirements>,
}

impl Tried {
    /// The nearer of two alternatives, or all the choices of both if both work.
    fn or(mut self, mut other: Self) -> Self {
        if Distance::of(&other.blockers) < Distance::of(&self.blockers) {
            return other;
        }
        self.choices.append(&mut other.choices);
        self
    }
}

impl Attempt<'_> {
    pub fn on(&self, pool: &NodePoolModel) -> Tried {
        let mut narrowed = Narrowed { pool, changed: self.onto.map(|claim| claim.changed.clone()).unwrap_or_default() };
        let mut blockers: Vec<Cause> = self.untolerated(pool).collect();
        blockers
            .extend(self.requirements.iter().filter_map(|(key, wanted)| narrow_or_block(&mut narrowed, key, wanted)));
        blockers.sort_by_key(Cause::is_system_taint);
        if blockers.iter().any(Cause::is_about_labels)
            && self.shortlist.is_closed_to(self.demand, pool.taints(), &blockers)
        {
            return Tried { blockers, choices: Vec::new(), is_partial: true, changed: None };
        }

        let mut tried = self.beside_volumes(&narrowed);
        blockers.append(&mut tried.blockers);

        // A pool that Karpenter skips is the answer for a pod that it admits, and beside the point for any other.
        if let Some(fault) = &pool.fault {
            let after_exclusions = blockers.iter().position(|blocker| !excludes(blocker)).unwrap_or(blockers.len());
            blockers.insert(after_exclusions, fault.clone().into());
        }
        Tried { blockers, ..tried }
    }

    fn untolerated(&self, pool: &NodePoolModel) -> impl Iterator<Item = Cause> {
        let tolerations = &self.demand.spec().tolerations;
        let is_waived =
            |taint: &Taint| taint.is_tolerated(tolerations) || (self.tolerates_preferences && taint.is_preference());
        pool.taints()
            .iter()
            .filter(move |taint| !is_waived(taint))
            .map(|taint| Untolerated::new(taint, tolerations).into())
    }

    /// Tries each place that the pod's volumes allow.
    fn beside_volumes(&self, narrowed: &Narrowed) -> Tried {
        let (volumes, pool) = (&self.demand.volumes, narrowed.pool);
        let is_reachable = |place: &Requirements| {
            narrowed.accepts_all(place) && place.get(keys::HOSTNAME).is_none_or(Requirement::allows_absence)
        };
        let try_in = |place: &Requirements| {
            let mut narrowed = Cow::Borrowed(narrowed);
            place.iter().for_each(|(key, wanted)| narrowed.to_mut().narrow(key, wanted));
            self.place_and_size(&narrowed)
        };
        if let Some(nearest) =
            volumes.alternatives.iter().filter(|place| is_reachable(place)).map(try_in).reduce(Tried::or)
        {
            return nearest;
        }

        let mut tried = self.place_and_size(narrowed);
        let unreachable = volumes.needs.iter().find(|need| !need.alternatives().iter().any(is_reachable));
        // A pool with no offering at all is at fault itself, which sizing reports.
        if let Some(need) =
            unreachable.or(volumes.needs.first()).filter(|_| pool.offerings != 0 || !pool.has_known_sizes)
        {
            tried.blockers.insert(0, VolumeFault::elsewhere(need, self.world.catalog.zones_of(pool.offerings)).into());
        }
        tried
    }

    fn place_and_size(&self, before: &Narrowed) -> Tried {
        let mut blockers = Vec::new();
        let mut narrowed = Cow::Borrowed(before);
        for (position, rule) in self.demand.topology.rules.iter().enumerate() {
            let is_given_up = rule.preference.is_some() && !self.soft_rules.contains(&position);
            let is_callers = self.onto.is_some() && rule.key == keys::HOSTNAME;
            if is_given_up || is_callers || before.leaves_to_unknown_cloud(&rule.canonical_key) {
                continue;
            }
            let by_pod = self.demand.terms[self.term].get(&rule.key);
            let Some(domains) = rule.karpenter_choice(self.count, by_pod, before.get(&rule.key)) else { continue };
            let (key, domains) = (&rule.canonical_key, Requirement::one_of(domains));
            if !domains.is_empty() && narrowed.accepts(key, &domains) {
                narrowed.to_mut().narrow(key, &domains);
            } else {
                blockers.push(RuleUnmet::on_node_pool(rule, position, self.count, narrowed.get(key)).into());
            }
        }

        let choice = choose_sizes(self.world, self.demand, self.requirements, &narrowed, self.onto, &mut blockers);
        let choices = choice.filter(|_| blockers.is_empty()).into_iter().collect();
        Tried { choices, blockers, is_partial: false, changed: self.onto.map(|_| narrowed.into_owned().changed) }
    }
}

fn narrow_or_block(narrowed: &mut Narrowed, key: &Name, wanted: &Requirement) -> Option<Cause> {
    if narrowed.accepts(key, wanted) {
        narrowed.narrow(key, wanted);
        return None;
    }
    Some(match narrowed.get(key) {
        Some(offered) => Conflict::new(key, wanted, offered.clone()).into(),
        None if keys::names_agent_pool(key) => Pinned { key: key.clone(), wanted: wanted.clone() }.into(),
        None => {
            let defined = narrowed.pool.requirements.iter().map(|(key, _)| key.as_str()).chain(keys::WELL_KNOWN);
            Undefined::new(key, wanted, defined, |meant| narrowed.accepts(meant, wanted)).into()
        }
    })
}
