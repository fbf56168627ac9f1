//! What the API server consults before it lets a pod be made.

use super::meta::Meta;
use crate::name::Name;
use crate::scheduling::{Expression, Labels, Operator, Quantity, ResourceList, Toleration};
use crate::slim::slim;

slim! {
    pub struct ResourceQuota {
        pub metadata: Meta,
        pub spec: QuotaSpec,
        pub status: QuotaStatus,
    }

    pub struct QuotaSpec {
        pub hard: ResourceList,
        pub scopes: Vec<Name>,
        pub scope_selector: ScopeSelector,
    }

    pub struct ScopeSelector {
        pub match_expressions: Vec<ScopeRule>,
    }

    pub struct ScopeRule {
        pub scope_name: Name,
        pub operator: Operator,
        pub values: Vec<Name>,
    }

    pub struct QuotaStatus {
        pub used: ResourceList,
    }

    pub struct LimitRange {
        pub metadata: Meta,
        pub spec: LimitRangeSpec,
    }

    pub struct LimitRangeSpec {
        pub limits: Vec<RangeItem>,
    }

    pub struct RangeItem {
        #[serde(rename = "type")]
        pub kind: Name,
        pub min: ResourceList,
        pub max: ResourceList,
        pub default: ResourceList,
        pub default_request: ResourceList,
        pub max_limit_request_ratio: ResourceList,
    }

    pub struct PriorityClass {
        pub metadata: Meta,
        pub value: i64,
        pub global_default: bool,
    }

    pub struct RuntimeClass {
        pub metadata: Meta,
        pub overhead: RuntimeOverhead,
        pub scheduling: RuntimeScheduling,
    }

    pub struct RuntimeOverhead {
        pub pod_fixed: ResourceList,
    }

    pub struct RuntimeScheduling {
        pub node_selector: Labels,
        pub tolerations: Vec<Toleration>,
    }

    pub struct ServiceAccount {
        pub metadata: Meta,
    }
}

impl ResourceQuota {
    pub fn used(&self, entry: &str) -> Quantity {
        self.status.used.get(entry).copied().unwrap_or_default()
    }

    /// `None` for an entry that it does not limit.
    pub fn left(&self, entry: &str) -> Option<Quantity> {
        Some(*self.spec.hard.get(entry)? - self.used(entry))
    }

    /// Each with the scope's name for its key.
    pub fn scope_rules(&self) -> impl Iterator<Item = Expression> {
        let plain =
            |scope: &Name| Expression { key: scope.clone(), operator: Operator::Exists, ..Expression::default() };
        let selected = |rule: &ScopeRule| Expression {
            operator: rule.operator,
            ..Expression::one_of(rule.scope_name.clone(), rule.values.clone())
        };
        self.spec.scopes.iter().map(plain).chain(self.spec.scope_selector.match_expressions.iter().map(selected))
    }
}

// The API server fills these in as it stores a LimitRange, so a manifest may lack them.
impl RangeItem {
    pub fn default_limits(&self) -> impl Iterator<Item = (&Name, &Quantity)> {
        self.default.iter().chain(&self.max)
    }

    pub fn default_requests(&self) -> impl Iterator<Item = (&Name, &Quantity)> {
        self.default_request.iter().chain(self.default_limits()).chain(&self.min)
    }
}
