//! What changed: the alterations that bear on a cause, from the journal or from the traces that they leave.

mod suspects;
#[cfg(test)]
mod tests;
mod traces;

use std::cmp::Reverse;

use suspects::Suspect;

use super::causes::Cause;
use super::pod::demand::Demand;
use super::scene::Scene;
use super::simulation::Simulation;
use crate::api::{Category, Reason, State};
use crate::cluster::{Alteration, ObjectId, Value};
use crate::objects::Kind;
use crate::scheduling::{Requirement, Requirements, keys};

#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Newest first, and of any age.
    pub found: Vec<Alteration>,
    suspects: Vec<Suspect>,
}

impl Changes {
    /// Whether the cause lies in the very field. A write to an unknown field is named only where it may.
    pub fn is_direct(&self, alteration: &Alteration) -> bool {
        let is_its_field = |suspect: &Suspect| suspect.is_direct && suspect.covers(alteration);
        alteration.field.is_none() || self.suspects.iter().any(is_its_field)
    }

    pub fn extend(&mut self, more: &Self) {
        self.found.extend(more.found.iter().cloned());
        self.suspects.extend(more.suspects.iter().cloned());
    }

    /// Whether it touched a suspected field, and is not one of those that were blamed.
    pub fn may_be_mended_by(&self, alteration: &Alteration) -> bool {
        !self.found.contains(alteration) && self.suspects.iter().any(|suspect| suspect.may_be_eased_by(alteration))
    }

    pub(super) fn behind(cause: &Cause, at: &Scene, simulation: &Simulation) -> Self {
        if cause.reason().state() == State::Waiting {
            return Self::default();
        }
        let (journal, suspects) = (&at.world.cluster.memory.changes, suspects::of(cause, at));
        let is_suspected = |alteration: &Alteration| suspects.iter().any(|suspect| suspect.covers(alteration));
        let bears = |alteration: &&Alteration| {
            alteration.may_harm()
                && (is_suspected(alteration) || closed_another_pool(alteration, cause, at, simulation))
        };
        let mut found: Vec<Alteration> = journal.iter().filter(bears).cloned().collect();
        found.extend(traces::of(&suspects, at));
        if let Some(pool) = at.node_pool().filter(|_| never_admitted(cause, at, simulation)) {
            found.retain(|alteration| alteration.object != ObjectId::named(Kind::NodePool, pool.name()));
        }
        found.sort_by_key(|alteration| Reverse(alteration.time));
        Self { found, suspects }
    }
}

/// Whether another label or taint, which no change accounts for, keeps the pod from the pool anyway.
fn never_admitted(cause: &Cause, at: &Scene, simulation: &Simulation) -> bool {
    let blockers = at.pool.and_then(|pool| simulation.fit(pool)).into_iter().flat_map(|fit| &fit.blockers);
    let is_of_admission = |blocker: &&Cause| blocker.is_about_labels() || matches!(blocker, Cause::Untolerated(_));
    blockers.filter(is_of_admission).filter(|blocker| *blocker != cause).any(|blocker| {
        let (mut journal, suspects) = (at.world.cluster.memory.changes.iter(), suspects::of(blocker, at));
        !journal.any(|alteration| alteration.may_harm() && suspects.iter().any(|suspect| suspect.covers(alteration)))
    })
}

/// The pool that the pod used to go to need not be the one that now comes closest.
fn closed_another_pool(alteration: &Alteration, cause: &Cause, at: &Scene, simulation: &Simulation) -> bool {
    if !alteration.object.is(Kind::NodePool) {
        return false;
    }
    if let Value::Pool(spec) = &alteration.from {
        let reason = cause.reason();
        let lacks_a_pool = reason == Reason::NoNodePools || reason.category() == Category::Workload;
        let mut offered = Requirements::of(&spec.template.metadata.labels, &spec.template.spec.requirements);
        offered.add(&keys::NODE_POOL.into(), &Requirement::one_of([alteration.object.name.clone()]));
        let repels = spec.template.spec.taints.iter().any(|taint| taint.repels(&at.demand.spec().tolerations));
        return lacks_a_pool && !repels && selects(at.demand, &offered);
    }
    let is_its_fit = |at: &Scene| at.node_pool().is_some_and(|pool| *pool.name() == alteration.object.name);
    let Some(fit) = simulation.fits.iter().find(|fit| is_its_fit(&at.before(Some(fit.pool)))) else { return false };
    let explains = |blocker: &Cause| {
        let suspects = suspects::of(blocker, &at.before(Some(fit.pool)));
        suspects.iter().any(|suspect| suspect.is_direct && suspect.covers(alteration))
    };
    !fit.blockers.is_empty() && !fit.is_partial && fit.blockers.iter().all(explains)
}

fn selects(demand: &Demand, offered: &Requirements) -> bool {
    demand.terms.iter().any(|term| offered.admit(term, keys::is_well_known))
}
