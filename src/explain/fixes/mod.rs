//! The fixes that the engine tried, in words.

mod actions;
mod cautions;
mod commands;
mod flavor;
mod namespace_quota;
mod nodes;

use std::cmp::Reverse;

use super::advice::{Offer, Rank};
use super::notes::tidy;
use crate::api::{Fix, PodsPlaced, Reason};
use crate::engine::Engine;
use crate::engine::fixes::edit::{Edit, Step};
use crate::engine::fixes::effect::Effect;
use crate::engine::fixes::namespace_quota::QuotaRaise;
use crate::engine::fixes::{Crowd, Reach, TriedFix, search_fixes};
use crate::engine::scene::Scene;
use crate::phrases::{all_of, counted};

pub fn offers(engine: &mut Engine, crowd: &Crowd, reach: Reach) -> Vec<Offer> {
    let (diagnosis, tried) = search_fixes(engine, crowd, reach);
    let at = &diagnosis.scene(engine.world());
    if reach == Reach::Shared && diagnosis.cause.reason() == Reason::NamespaceQuotaExceeded {
        return QuotaRaise::for_crowd(at.world, crowd)
            .iter()
            .map(|raise| namespace_quota::offer(at.world, raise))
            .collect();
    }
    let offer = |tried: &TriedFix| Offer {
        rank: rank_of(tried),
        among_equals: (
            Reverse(tried.changed_at),
            tried.effect.replaces,
            tried.effect.cost.is_none(),
            tried.effect.cost,
        ),
        fix: flavor::redirect(at, &tried.edits, word(at, tried)),
    };
    tried.iter().map(offer).collect()
}

fn rank_of(TriedFix { step, effect, .. }: &TriedFix) -> Rank {
    match step {
        Step::Revert => Rank::Revert,
        Step::MendSlip => Rank::MendSlip,
        Step::Amend => Rank::Amend,
        Step::Weaken => Rank::Weaken,
        _ if effect.placed_at_last < effect.waiting || effect.strands.is_some() => Rank::Partial,
        Step::More => Rank::More,
        _ if !effect.is_whole() => Rank::Partial,
        Step::UseWhatIsThere => Rank::UseWhatIsThere,
        Step::Widen => Rank::Widen,
    }
}

fn word(at: &Scene, tried: &TriedFix) -> Fix {
    let (effect, means) = (&tried.effect, commands::Means::of(at, tried));
    let mut summary = actions::describe(at, &tried.edits, tried.step);
    tidy(&mut summary, 300);
    let edits_nodes = matches!(tried.edits[0], Edit::Pool(..) | Edit::Class(..));
    Fix {
        summary: summary + &shortcoming(at, effect),
        verified: means.is_enough && tried.is_proven && effect.is_whole(),
        caution: cautions::of(at, tried),
        pods: Some(PodsPlaced { placed: effect.placed as u32, waiting: effect.waiting as u32 }),
        nodes: nodes::new_nodes(&effect.nodes),
        hourly_cost: effect.cost.map(|cost| cost.to_string()),
        replaces_nodes: edits_nodes.then_some(effect.replaces as u32),
        command: means.command,
        target: means.target,
        patch: means.patch,
        yaml: means.yaml,
        managed_by: tried.owner.as_ref().map(cautions::managed_by),
    }
}

/// Empty for a fix that places them all.
fn shortcoming(at: &Scene, effect: &Effect) -> String {
    let (placed, waiting) = (effect.placed, counted(effect.waiting, "waiting pod"));
    let further = all_of(effect.further.iter().map(|rise| actions::describe_rise(at, rise)));
    let mut text = match effect.placed_at_last {
        _ if placed >= effect.waiting => return String::new(),
        0 => ". Something else is in the way too, so that alone places no pod".to_owned(),
        at_last if at_last > placed => {
            format!(". That places {placed} of {waiting}; to place {at_last}, also {further}")
        }
        _ => format!(". That places {placed} of {waiting}"),
    };
    tidy(&mut text, 300);
    text
}
