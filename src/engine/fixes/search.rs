//! A bounded search, for each object, for the fewest edits after which all who wait get a node.

use std::rc::Rc;

use jiff::Timestamp;

use super::candidates::{self, PoolWrite};
use super::crowd::Crowd;
use super::draft::Draft;
use super::edit::{Edit, Proposal, Step};
use super::effect::Effect;
use super::owner::{Owner, Tool};
use super::patch::Patch;
use super::rise::Rise;
use super::sizing;
use super::trial::{Outcome, is_beyond_the_model, sees_a_way, trials_for};
use super::undo;
use crate::api::State;
use crate::cluster::{Alteration, ObjectId};
use crate::engine::causes::Cause;
use crate::engine::changes::Changes;
use crate::engine::diagnosis::{Diagnosis, Engine};
use crate::engine::scene::Scene;
use crate::engine::world::World;
use crate::objects::Kind;

const MOST_EDITS: usize = 5;
/// Of the pods that a fix leaves waiting, the shapes that are asked why.
const MOST_ASKED: usize = 4;

/// Whose fixes are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Those that edit the workload.
    Own,
    /// Those that all workloads with the cause have in common.
    Shared,
}

#[derive(Clone)]
pub struct TriedFix {
    pub edits: Vec<Edit>,
    pub step: Step,
    /// When the object was changed, if that is why it is edited.
    pub changed_at: Option<Timestamp>,
    pub effect: Effect,
    /// False where the cloud or a new node has the last word, and the trial took it for granted.
    pub is_proven: bool,
    pub patch: Option<Patch>,
    pub owner: Option<Owner>,
}

/// At most one fix for each object, with the diagnosis of the crowd's lead.
pub fn search_fixes(engine: &mut Engine, crowd: &Crowd, reach: Reach) -> (Rc<Diagnosis>, Vec<TriedFix>) {
    let diagnosis = engine.diagnose(crowd.lead).shared;
    let fixes = search(engine.world(), &diagnosis, crowd, reach);
    // The deadlines of edited worlds are no pod's.
    engine.world().clock.take_next();
    (diagnosis, fixes)
}

fn search(world: &World, diagnosis: &Diagnosis, crowd: &Crowd, reach: Reach) -> Vec<TriedFix> {
    let (at, cause) = (&diagnosis.scene(world), &diagnosis.cause);
    let is_held = cause.reason().is_before_scheduling() || matches!(cause, Cause::Devices(_));
    if cause.reason().state() == State::Waiting || is_held || at.demand.spec().truncated {
        return Vec::new();
    }
    let today = Draft::new(world.clone(), &crowd.likes);
    let mut proposals = propose(cause, at, &diagnosis.changes, &today, crowd, reach);
    proposals.retain(|proposal| proposal.edits.iter().any(Edit::is_of_the_workload) == (reach == Reach::Own));

    // Where the model sees a way that the provisioner does not take, any edit would seem to work.
    let sees_a_way = sees_a_way(&diagnosis.simulation, cause.reason());
    proposals.retain(|proposal| {
        let adds_supply = matches!(proposal.edits[0], Edit::Raise(_) | Edit::AddAgentPool(_) | Edit::Uncordon(_));
        !sees_a_way || adds_supply || proposal.step <= Step::MendSlip
    });

    let mut searches: Vec<Search> = Vec::new();
    for proposal in &proposals {
        let object = proposal.edits[0].object(at);
        let place = searches.iter().position(|search| search.object == object).unwrap_or_else(|| {
            searches.push(Search {
                at,
                diagnosis,
                crowd,
                reach,
                object,
                trials_left: trials_for(at.demand.spec()),
                best: None,
            });
            searches.len() - 1
        });
        let is_on_trust = proposal.step == Step::Revert && is_beyond_the_model(cause);
        let start =
            if is_on_trust { Draft::new(world.forgiving(cause.reason(), None), &crowd.likes) } else { today.clone() };
        let is_proven = !is_on_trust && (!sees_a_way || proposal.step > Step::MendSlip);
        searches[place].follow(&start, proposal, &Way { step: proposal.step, undoes: proposal.undoes, is_proven });
    }
    searches.into_iter().filter_map(Search::finish).collect()
}

fn propose(cause: &Cause, at: &Scene, changes: &Changes, draft: &Draft, crowd: &Crowd, reach: Reach) -> Vec<Proposal> {
    let timely = || changes.found.iter().filter(|change| change.is_timely_for(crowd.since));
    let blamed: Vec<&Alteration> = timely().filter(|change| changes.is_direct(change)).collect();
    let pool = at.node_pool().map(|pool| ObjectId::named(Kind::NodePool, pool.name()));
    let writes = blamed.iter().filter(|change| Some(&change.object) == pool.as_ref());
    let written =
        writes.map(|change| if change.field.is_some() { PoolWrite::TheVeryField } else { PoolWrite::SomeField });

    let mut forward = Vec::from_iter((reach == Reach::Shared).then(|| sizing::propose(cause, at, draft)).flatten());
    forward.extend(candidates::propose(cause, at, written.max().unwrap_or(PoolWrite::None), crowd.waiting));
    for proposal in &mut forward {
        let object = proposal.edits[0].object(at);
        // A write to an unknown field is too little to put the loss of a rule first, a new taint apart.
        let is_gentle = proposal.step < Step::Weaken || matches!(cause, Cause::Untolerated(_));
        if blamed.iter().any(|change| change.object == object && (is_gentle || change.field.is_some())) {
            proposal.step = proposal.step.min(Step::Amend);
        }
    }
    timely().filter_map(|change| undo::propose(change, at)).chain(forward).collect()
}

/// What the first edit of a trial says of all that follow from it.
#[derive(Clone, Copy)]
struct Way {
    step: Step,
    undoes: Option<Timestamp>,
    is_proven: bool,
}

struct Search<'a, 'c> {
    at: &'a Scene<'a>,
    diagnosis: &'a Diagnosis,
    crowd: &'a Crowd<'a>,
    reach: Reach,
    object: ObjectId,
    trials_left: usize,
    best: Option<(Draft<'c>, Way, Effect)>,
}

impl<'c> Search<'_, 'c> {
    fn is_over(&self) -> bool {
        self.trials_left == 0 || self.best.as_ref().is_some_and(|(.., effect)| effect.is_whole())
    }

    /// Tries the proposal, and then whatever removes the next cause in the same object.
    fn follow(&mut self, before: &Draft<'c>, proposal: &Proposal, way: &Way) {
        if self.is_over() || before.edits.len() >= MOST_EDITS || before.edits.contains(&proposal.edits[0]) {
            return;
        }
        let Some(draft) = proposal.edits.iter().try_fold(before.clone(), Draft::with) else { return };
        self.trials_left -= 1;
        if draft.has_figures() {
            return self.judge(&draft, way, false);
        }

        let edited_pool = self.object.is(Kind::NodePool).then(|| self.object.name.clone());
        let mut outcomes =
            draft.likes.iter().take(MOST_ASKED).map(|like| Outcome::of(&draft.world, like, edited_pool.as_ref()));
        let Some(lead) = outcomes.next() else { return };
        // A mistake is worth mending even if something else is in the way too.
        let has_mended = way.step <= Step::MendSlip && lead.cause != self.diagnosis.cause;
        if lead.is_clear || lead.cause.is_ceiling() || has_mended {
            self.judge(&draft, &Way { is_proven: way.is_proven && lead.is_clear, ..*way }, has_mended);
        }
        if self.is_over() {
            return;
        }
        let Some(next) = [lead].into_iter().chain(outcomes).find(|outcome| !outcome.is_clear) else { return };
        let at = &next.simulation.scene(&draft.world, next.pool);
        let changes = Changes::behind(&next.cause, at, &next.simulation);
        for proposal in propose(&next.cause, at, &changes, &draft, self.crowd, self.reach) {
            // The mending of a mistake does not carry the loss of a rule along.
            let is_smuggled = way.step <= Step::MendSlip && proposal.step == Step::Weaken;
            if proposal.edits.iter().all(|edit| edit.object(at) == self.object) && !is_smuggled {
                let step = if way.step.mends_the_mistake() { way.step } else { way.step.max(proposal.step) };
                self.follow(&draft, &proposal, &Way { step, ..*way });
            }
        }
    }

    /// Packs the crowd, raises the limits that the edited pool would then reach, and keeps the best so far.
    fn judge(&mut self, draft: &Draft<'c>, way: &Way, has_mended: bool) {
        let effect_of = |draft: &Draft| Effect::of(self.at.world, draft, draft.plan(), self.crowd.waiting, way.undoes);
        let (mut draft, mut effect) = (draft.clone(), effect_of(draft));
        let is_own_limit = |rise: &&Rise| matches!(rise, Rise::Limit { .. }) && rise.object() == self.object;
        let limits: Vec<Edit> = effect.further.iter().filter(is_own_limit).cloned().map(Edit::from).collect();
        if !limits.is_empty()
            && matches!(draft.edits[0], Edit::Pool(..))
            && let Some(raised) = limits.iter().try_fold(draft.clone(), Draft::with)
        {
            (effect, draft) = (effect_of(&raised), raised);
        }

        let merit = |way: &Way, effect: &Effect| {
            (way.step.mends_the_mistake(), effect.is_whole(), effect.placed_at_last, effect.placed)
        };
        let is_worth_telling = match way.step {
            Step::Weaken => effect.is_whole(),
            _ => effect.placed_at_last > 0 || has_mended,
        };
        if is_worth_telling && self.best.as_ref().is_none_or(|(_, own, best)| merit(way, &effect) > merit(own, best)) {
            self.best = Some((draft, *way, effect));
        }
    }

    fn finish(self) -> Option<TriedFix> {
        let (draft, way, effect) = self.best?;
        let owner = self.at.world.cluster.meta_of(&draft.edits.last()?.object(self.at)).and_then(Owner::of);
        let edits_pods = draft.edits.iter().any(|edit| matches!(edit, Edit::Pod(_) | Edit::Daemon(..)));
        if edits_pods && owner.as_ref().is_some_and(|owner| owner.tool == Tool::Aks) {
            return None;
        }
        let is_modelled = self.at.demand.spec().gang().is_none() && self.at.demand.devices.is_empty();
        let changes = self.diagnosis.changes.found.iter().filter(|change| change.object == self.object);
        Some(TriedFix {
            changed_at: changes.filter_map(|change| change.time).max().filter(|_| way.step.mends_the_mistake()),
            is_proven: way.is_proven && is_modelled && draft.edits.iter().all(|edit| edit.is_provable(self.at)),
            patch: Patch::of(self.at, &draft),
            edits: draft.edits,
            step: way.step,
            effect,
            owner,
        })
    }
}
