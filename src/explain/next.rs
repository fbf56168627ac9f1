//! What a pod would meet once it is made, ungated or admitted.

use super::advice::{Advice, Rank};
use super::blind_spots::describe_unseen;
use super::families::summary_of;
use super::notes::Notes;
use crate::engine::Cause;
use crate::engine::causes::queue::Hold;
use crate::engine::next::Next;
use crate::engine::scene::Scene;

/// A wait that can only end in failure says so at once.
pub fn summary_with(next: &Next, cause: &Cause, own: String, at: &Scene) -> String {
    let verdict = if next.is_sure() { "no pool could ever hold it" } else { "no pool that was seen could hold it" };
    let why = || summary_of(&next.cause, &at.before(next.pool));
    match cause {
        Cause::Queued(queued) if next.is_for_good && matches!(queued.hold, Hold::Wait(_)) => {
            format!("Queued, but {verdict}: {}", why())
        }
        Cause::Queued(_) if next.is_for_good => format!("{own}. Also, {verdict}"),
        Cause::Pod(_) if next.is_for_good => format!("{own}, and {verdict}: {}", why()),
        _ => own,
    }
}

pub fn note_next(next: &Next, cause: &Cause, at: &Scene, notes: &mut Notes) {
    let why = summary_of(&next.cause, &at.before(next.pool));
    notes.step(format!("After that it would meet {}: {why}", next.cause.reason()));
    notes
        .unknowns
        .extend(next.blind_spots.iter().filter(|spot| spot.casts_doubt).map(|spot| describe_unseen(&spot.unseen)));
    if next.is_for_good {
        if matches!(cause, Cause::Queued(queued) if matches!(queued.hold, Hold::Wait(_))) {
            notes.advice.clear();
        }
        notes.offer(
            Advice::new(format!("Mend this first, or the pods will only go on to wait for a node. {why}"))
                .ranked(Rank::Decide),
        );
    }
}
