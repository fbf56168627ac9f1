//! Shares a limited number of places between namespaces and the cluster's own causes.

use foldhash::HashMap;

/// What the whole cluster shares gets this many for each one of a namespace.
const SHARE_OF_CLUSTER: usize = 10;

/// Orders the items so that owners take turns. Within one owner and one turn, they stay as they are.
pub(super) fn in_turns<T>(items: Vec<T>, namespace_of: impl Fn(&T) -> Option<&str>) -> Vec<T> {
    let mut counts: HashMap<Option<&str>, usize> = HashMap::default();
    let turn_of = |item| {
        let namespace = namespace_of(item);
        let count = counts.entry(namespace).or_default();
        *count += 1;
        (*count - 1) / if namespace.is_none() { SHARE_OF_CLUSTER } else { 1 }
    };
    let turns: Vec<usize> = items.iter().map(turn_of).collect();
    let mut numbered: Vec<(usize, T)> = turns.into_iter().zip(items).collect();
    numbered.sort_by_key(|(turn, _)| *turn);
    numbered.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_namespace_comes_after_everyone_elses() {
        let flood = std::iter::repeat_n(Some("noisy"), 1000);
        let ordered = in_turns(flood.chain([Some("shop"), None, None]).collect(), |namespace| *namespace);
        assert_eq!(ordered[..5], [Some("noisy"), Some("shop"), None, None, Some("noisy")]);
    }
}
