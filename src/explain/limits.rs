//! A NodePool's limits.

use super::names::{capitalized, the_pool};
use super::notes::{Notes, Wording};
use super::sizes::note_unlisted;
use crate::engine::causes::limits::LimitReached;
use crate::engine::causes::sizes::unlisted_sizes;
use crate::engine::scene::Scene;
use crate::engine::world::narrowed::Narrowed;
use crate::scheduling::Quantity;

impl Wording for LimitReached {
    fn summary(&self, at: &Scene) -> String {
        let (resource, catalog) = (&self.resource, &at.world.catalog);
        let Some(pool) = at.node_pool() else { return format!("The pool's {resource} limit is reached") };
        let (used, limit) = (pool.usage.get(resource).of(resource), pool.pool.spec.limits[resource].of(resource));
        let usage = format!("{} uses {used} of its {limit} {resource} limit", capitalized(&the_pool(at)));

        let Some(size) = self.size(catalog).filter(|_| pool.left_of_limit(resource) > Quantity::ZERO) else {
            return usage;
        };
        let adds = pool.cost_to_limit(catalog, size, resource).of(resource);
        format!("{usage}, and the smallest size that holds the pod, {}, adds {adds}", catalog.sizes[size].name)
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        notes.step("A limit counts the whole capacity of the pool's nodes, not what pods request");
        notes.fall_back_on(format!("Raise limits.{} of {}, or free nodes in it", self.resource, the_pool(at)));
        let unlisted = at.node_pool().map(|pool| unlisted_sizes(at.world, &Narrowed::new(pool))).unwrap_or_default();
        if !unlisted.is_empty() {
            note_unlisted(at, &unlisted, notes);
        }
    }
}
