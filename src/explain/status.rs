//! Words a diagnosis as the status that replicas share.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::advice::{Advice, Offer, in_order};
use super::blind_spots::describe_unseen;
use super::commands::LONGEST_COMMAND;
use super::devices::note_devices;
use super::families::{summary_of, wording_of};
use super::fixes::offers;
use super::names::{capitalized, the_pool, zone_name};
use super::next::{note_next, summary_with};
use super::notes::{Notes, tidy};
use super::overlay::reliance_on_overlay;
use super::queue::{note_evictions, note_flavor};
use super::storage::whereabouts;
use super::tally::describe_tally;
use super::undoing::{advice_on_change, advise_on_surge};
use super::zones::zone_table;
use crate::api::Condition as StatusCondition;
use crate::api::{Blocker, DiagnosisStatus, NodesVerdict, PoolVerdict, Reason, Stage, State};
use crate::cluster::PendingPod;
use crate::engine::changes::Changes;
use crate::engine::fixes::{Crowd, Reach};
use crate::engine::pool_fit::PoolFit;
use crate::engine::ranking::POOLS_EXAMINED;
use crate::engine::scene::Scene;
use crate::engine::scheduler::{Faults, Tally};
use crate::engine::simulation::Simulation;
use crate::engine::world::node_view::NodeView;
use crate::engine::{Cause, CauseKey, Diagnosis, Engine, World};
use crate::name::Name;
use crate::phrases::{counted, either};
use crate::scheduling::keys;

const MOST_BLOCKERS: usize = 5;
const MOST_NODE_GROUPS: usize = 4;

#[derive(Clone, Debug)]
pub struct Explanation {
    pub cause: Cause,
    pub reason: Reason,
    /// How many like pods wait.
    pub replicas: usize,
    pub(super) key: CauseKey,
    pub priority: i64,
    pub changes: Changes,
    pub status: DiagnosisStatus,
    advice: Vec<Advice>,
}

/// Another blocker of the answer's pool, which the pod would meet next.
struct Behind {
    reason: Reason,
    summary: String,
}

impl Explanation {
    pub fn of(world: &World, diagnosis: &Diagnosis) -> Self {
        let (at, simulation, cause) = (&diagnosis.scene(world), &*diagnosis.simulation, &diagnosis.cause);
        let (reason, own) = (cause.reason(), summary_of(cause, at));
        let summary = diagnosis.next.iter().fold(own.clone(), |own, next| summary_with(next, cause, own, at));
        let fit = diagnosis.pool.and_then(|pool| simulation.fit(pool));
        let behind = blockers_behind(at, cause, fit);

        let mut notes = Notes::default();
        if reason.stage() != Stage::PodEligible {
            // A scale-up for the pod overrules what we guessed of an empty pool's labels.
            let believed = fit.filter(|fit| fit.admits() || reason != Reason::NodeOnItsWay);
            lead_up(at, simulation, believed, &mut notes);
        }
        note_evictions(at, &mut notes);
        if !reason.is_before_scheduling() && !matches!(cause, Cause::Devices(_)) {
            note_devices(at, &mut notes);
        }
        notes.step(own);
        wording_of(cause).explain(at, &mut notes);
        diagnosis.next.iter().for_each(|next| note_next(next, cause, at, &mut notes));
        note_flavor(cause, at, &mut notes);
        advise_on_surge(cause, at, &mut notes);
        for Advice { fix, .. } in &mut notes.advice {
            tidy(&mut fix.summary, 300);
            fix.command.take_if(|command| command.len() > LONGEST_COMMAND);
        }
        notes.chain.extend(behind.iter().map(|behind| format!("Also in the way: {}", behind.summary)));
        notes.unknowns.extend(diagnosis.blind_spots.iter().map(|spot| describe_unseen(&spot.unseen)));

        let other_fits = simulation.fits.iter().filter(|other| Some(other.pool) != diagnosis.pool);
        let pools = one_for_each_pool(at, fit.into_iter().chain(other_fits));
        let mut status = DiagnosisStatus {
            reason: reason.to_string(),
            category: reason.category().to_string(),
            state: reason.state().to_string(),
            confidence: diagnosis.confidence.to_string(),
            pool: at.pool_name().and_then(Name::non_empty).map(Name::to_string),
            pending_since: None,
            incident: None,
            changes: Vec::new(),
            conditions: conditions(cause, &summary, &behind),
            pools: pools.iter().take(POOLS_EXAMINED).map(|fit| word_pool(at, fit)).collect(),
            nodes: simulation
                .closest_node_groups(world)
                .take(MOST_NODE_GROUPS)
                .map(|group| word_nodes(at, &group))
                .collect(),
            zones: zone_table(at, simulation),
            summary,
            chain: notes.chain,
            evidence: notes.evidence,
            fixes: in_order([].iter(), notes.advice.iter()),
            unknowns: notes.unknowns,
            omitted: left_out(world, pools.len()),
        };
        tidy_all(&mut status);
        Self {
            cause: cause.clone(),
            replicas: at.demand.shape.replicas,
            key: diagnosis.key(world),
            priority: at.demand.spec().priority,
            changes: diagnosis.changes.clone(),
            advice: notes.advice,
            reason,
            status,
        }
    }

    /// For a pod that has yet to be made, and shares its cause with none.
    pub fn with_own_fixes(engine: &mut Engine, pending: &PendingPod) -> Self {
        let (diagnosis, crowd) = (engine.diagnose(pending).shared, Crowd::of_workload(engine.world(), pending));
        let all = [Reach::Own, Reach::Shared].map(|reach| offers(engine, &crowd, reach));
        Self::of(engine.world(), &diagnosis).with_fixes(all.iter().flatten(), pending.since())
    }

    /// `since` is when the wait began, which decides what changes it is put down to.
    pub(super) fn with_fixes<'a>(&self, offers: impl Iterator<Item = &'a Offer>, since: Timestamp) -> Self {
        let blamed =
            self.changes.found.iter().filter(|change| change.is_timely_for(since) && self.changes.is_direct(change));
        let undoing = blamed.filter_map(advice_on_change).next();
        let mut whole = self.clone();
        whole.status.fixes = in_order(offers, undoing.iter().chain(&self.advice));
        whole
    }
}

/// Every sentence passes through here, so no cause has to clean what it quotes.
fn tidy_all(status: &mut DiagnosisStatus) {
    tidy(&mut status.summary, 200);
    status.conditions.iter_mut().for_each(|condition| tidy(&mut condition.message, 200));
    status.evidence.iter_mut().for_each(|evidence| tidy(&mut evidence.message, 500));
    let sentences = (status.chain.iter_mut().chain(&mut status.unknowns))
        .chain(status.pools.iter_mut().flat_map(|pool| &mut pool.blockers).map(|blocker| &mut blocker.message))
        .chain(status.nodes.iter_mut().map(|nodes| &mut nodes.message))
        .chain(status.zones.iter_mut().map(|zone| &mut zone.blocker));
    sentences.for_each(|sentence| tidy(sentence, 300));
}

/// A pool of several sizes has a fit for each, and the first speaks for it.
fn one_for_each_pool<'a>(at: &Scene, fits: impl Iterator<Item = &'a PoolFit>) -> Vec<&'a PoolFit> {
    let mut seen = BTreeSet::new();
    fits.filter(|fit| at.before(Some(fit.pool)).agent_pool().is_none_or(|pool| seen.insert(&pool.name))).collect()
}

fn left_out(world: &World, pools: usize) -> BTreeMap<String, u32> {
    let lists = [("nodes", world.node_groups.len(), MOST_NODE_GROUPS), ("pools", pools, POOLS_EXAMINED)];
    let too_long = lists.into_iter().filter(|(_, count, shown)| count > shown);
    too_long.map(|(list, count, shown)| (list.to_owned(), (count - shown) as u32)).collect()
}

fn blockers_behind(at: &Scene, cause: &Cause, fit: Option<&PoolFit>) -> Vec<Behind> {
    let Some(fit) = fit.filter(|_| cause.reason().state() == State::Blocked) else { return Vec::new() };
    let own = fit.blockers.iter().position(|blocker| blocker == cause);
    let others = fit.blockers.iter().enumerate().filter(|(position, _)| Some(*position) != own);
    others.take(2).map(|(_, blocker)| Behind { reason: blocker.reason(), summary: summary_of(blocker, at) }).collect()
}

/// The steps before the cause: why no existing node will do, and why this pool is the one in question.
fn lead_up(at: &Scene, simulation: &Simulation, fit: Option<&PoolFit>, notes: &mut Notes) {
    let (demand, catalog) = (at.demand, &at.world.catalog);
    if !at.node_faults.is_empty() && simulation.fitting_node().is_none() && demand.volumes.certain_fault().is_none() {
        let suitable = at.node_faults.iter().filter(|faults| faults.admits()).count();
        let all = counted(at.node_faults.len(), "node");
        notes.step(format!("No existing node takes the pod; its selectors and tolerations suit {suitable} of {all}"));
    }
    notes.chain.extend(demand.volumes.needs.iter().take(2).map(whereabouts));

    let Some(fit) = fit else { return };
    if demand.topology.hard_rules().any(|rule| keys::is_zone(&rule.key)) {
        let zones: BTreeSet<&str> = fit.usable_zones(catalog).map(|zone| zone_name(zone)).collect();
        notes
            .chain
            .extend((!zones.is_empty()).then(|| format!("Its spread or affinity rules leave {}", either(zones))));
    }
    let pool = the_pool(at);
    match fit.choices.first().and_then(|choice| catalog.example(&choice.sizes)) {
        Some(smallest) => {
            notes.step(format!("{} admits the pod, on sizes from {} up", capitalized(&pool), smallest.name))
        }
        None if fit.admits() && !fit.is_opaque => notes.step(format!("{} admits the pod", capitalized(&pool))),
        None if !fit.admits() && simulation.fits.len() > 1 => {
            notes.step(format!("No pool admits the pod, and {pool} comes closest"))
        }
        None => {}
    }
    notes.chain.extend(reliance_on_overlay(at));
}

fn conditions(cause: &Cause, summary: &str, behind: &[Behind]) -> Vec<StatusCondition> {
    let condition = |kind: &str, status: &str, reason: &str, message: &str| StatusCondition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        last_transition_time: None,
    };
    let (reason, stopped_at) = (cause.reason(), cause.stage());
    let is_in_progress = reason.state() == State::Waiting && !reason.is_before_scheduling();
    let overall = match reason {
        _ if is_in_progress => "True",
        Reason::Unknown => "Unknown",
        _ => "False",
    };

    let of_stage = |stage: Stage| match behind.iter().find(|behind| behind.reason.stage() == stage) {
        _ if stage == stopped_at && is_in_progress => condition(stage.into(), "Unknown", "InProgress", ""),
        _ if stage == stopped_at => condition(stage.into(), overall, reason.into(), summary),
        Some(behind) => condition(stage.into(), "False", behind.reason.into(), &behind.summary),
        None if stage < stopped_at => condition(stage.into(), "True", "Passed", ""),
        None => condition(stage.into(), "Unknown", "NotReached", ""),
    };
    [condition("Provisionable", overall, reason.into(), summary)]
        .into_iter()
        .chain(Stage::iter().map(of_stage))
        .collect()
}

fn word_pool(at: &Scene, fit: &PoolFit) -> PoolVerdict {
    let at = &at.before(Some(fit.pool));
    let verdict = match (fit.is_unsure() && fit.shortage.is_none(), fit.is_clear()) {
        (true, _) => "Unknown",
        (false, true) => "Fits",
        (false, false) => "Excluded",
    };
    PoolVerdict {
        name: at.pool_name().map(Name::to_string).unwrap_or_default(),
        kind: if at.node_pool().is_some() { "NodePool" } else { "AgentPool" }.to_owned(),
        verdict: verdict.to_owned(),
        blockers: if fit.is_clear() { Vec::new() } else { word_blockers(at, fit) },
    }
}

/// Where there are too many, one of each reason says more than several of one.
fn word_blockers(at: &Scene, fit: &PoolFit) -> Vec<Blocker> {
    let of_other_terms = fit.by_other_terms.iter().map(|cause| (cause, "By another affinity term: "));
    let causes: Vec<(&Cause, &str)> = fit.causes().map(|cause| (cause, "")).chain(of_other_terms).collect();
    let reasons: BTreeSet<Reason> = causes.iter().map(|(cause, _)| cause.reason()).collect();
    let mut repeats_left = MOST_BLOCKERS.saturating_sub(reasons.len());

    let (mut shown, mut blockers) = (BTreeSet::new(), Vec::new());
    for (cause, prefix) in causes {
        if !shown.insert(cause.reason()) {
            let Some(left) = repeats_left.checked_sub(1) else { continue };
            repeats_left = left;
        }
        blockers.push(Blocker {
            reason: cause.reason().to_string(),
            message: format!("{prefix}{}", summary_of(cause, at)),
        });
    }
    blockers
}

fn word_nodes(at: &Scene, group: &[(&NodeView, Faults)]) -> NodesVerdict {
    let fitting = group.iter().filter(|(_, faults)| *faults == Faults::NONE).count() as u32;
    let is_unjudged = fitting > 0 && at.demand.spec().gang().is_some();
    let of_gang = is_unjudged.then(|| format!("{fitting} not judged, as a gang is placed whole"));
    let parts =
        [describe_tally(&Tally::of(at.demand, group))].into_iter().filter(|tally| !tally.is_empty()).chain(of_gang);
    NodesVerdict {
        pool: group[0].0.pool.to_owned(),
        zone: group[0].0.zone.to_owned(),
        count: group.len() as u32,
        fitting: if is_unjudged { 0 } else { fitting },
        message: parts.collect::<Vec<_>>().join("; "),
    }
}
