//! How a pod, with its defaults filled in, breaks its namespace's LimitRanges.

use serde::{Deserialize, Serialize};

use crate::cluster::Cluster;
use crate::name::Name;
use crate::objects::{PodSpec, RangeItem, ResourceNeeds};
use crate::scheduling::{PODS, Quantity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bound {
    /// The limit that the range gives a container without one, which is under the container's request.
    DefaultLimit,
    Min,
    Max,
    Ratio,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Breach {
    pub range: Name,
    pub bound: Bound,
    pub figure: Quantity,
    pub resource: Name,
    /// `None` for a bound on the whole pod.
    pub container: Option<Name>,
    pub request: Option<Quantity>,
    pub limit: Option<Quantity>,
}

impl Bound {
    fn is_broken(self, figure: Quantity, request: Option<Quantity>, limit: Option<Quantity>) -> bool {
        match self {
            Self::DefaultLimit => limit == Some(figure) && request > limit,
            Self::Min => request < Some(figure) || limit.is_some_and(|limit| limit < figure),
            Self::Max => limit.is_none() || request.max(limit) > Some(figure),
            Self::Ratio => match request.zip(limit).filter(|(request, limit)| *request.min(limit) > Quantity::ZERO) {
                Some((request, limit)) => limit * 1000 > request * figure.times_holding(Quantity::millis(1)),
                None => true,
            },
        }
    }
}

/// Every figure of one item of a range.
pub fn bounds(item: &RangeItem) -> impl Iterator<Item = (Bound, &Name, Quantity)> {
    let defaults = item.default_limits().map(|own| (Bound::DefaultLimit, own));
    let others = [(Bound::Min, &item.min), (Bound::Max, &item.max), (Bound::Ratio, &item.max_limit_request_ratio)];
    let others = others.into_iter().flat_map(|(bound, list)| list.iter().map(move |own| (bound, own)));
    defaults.chain(others).map(|(bound, (resource, figure))| (bound, resource, *figure))
}

/// The first that the API server would find.
pub fn breach(cluster: &Cluster, namespace: &Name, spec: &PodSpec) -> Option<Breach> {
    let mut found = Vec::new();
    let mut judge = |(range, item): (&Name, &RangeItem), container: Option<&Name>, needs: &ResourceNeeds| {
        for (bound, resource, figure) in bounds(item) {
            let (request, limit) = (needs.requests.get(resource).copied(), needs.limits.get(resource).copied());
            if (container.is_some() || bound != Bound::DefaultLimit) && bound.is_broken(figure, request, limit) {
                let (range, resource, container) = (range.clone(), resource.clone(), container.cloned());
                found.push(Breach { range, bound, figure, resource, container, request, limit });
            }
        }
    };
    for range in cluster.ranges(namespace, "Container") {
        spec.all_containers().for_each(|own| judge(range, Some(&own.name), &own.resources));
    }
    for range in cluster.ranges(namespace, "Pod") {
        let bare = PodSpec { overhead: Default::default(), ..spec.clone() };
        let mut whole = ResourceNeeds { requests: bare.requests().to_list(), limits: bare.limits().to_list() };
        whole.requests.remove(PODS);
        judge(range, None, &whole);
    }
    // A request over its limit fails validation, which comes before the ranges are checked.
    found.into_iter().min_by_key(|breach| breach.bound != Bound::DefaultLimit)
}

/// Whether a container may have such a limit.
pub fn allows_limit(cluster: &Cluster, namespace: &Name, resource: &Name, limit: Quantity) -> bool {
    cluster.ranges(namespace, "Container").filter_map(|(_, item)| item.max.get(resource)).all(|max| *max >= limit)
}
