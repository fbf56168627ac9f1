//! Taints and tolerations.

use std::fmt;

use crate::name::Name;
use crate::slim::slim;
use crate::text::pattern;

slim! {
    pub struct Taint {
        pub key: Name,
        pub value: Name,
        pub effect: Name,
    }

    pub struct Toleration {
        pub key: Name,
        pub operator: Name,
        pub value: Name,
        pub effect: Name,
        pub toleration_seconds: Option<i64>,
    }
}

impl Taint {
    pub const CORDON: &str = "node.kubernetes.io/unschedulable";

    /// Reads `key=value:Effect` or `key:Effect`, as Azure lists an agent pool's taints.
    pub fn parse(text: &str) -> Option<Self> {
        let (pair, effect) = text.rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some(Self { key: key.into(), value: value.into(), effect: effect.into() })
    }

    pub fn is_preference(&self) -> bool {
        self.effect == "PreferNoSchedule"
    }

    /// The taint that keeps ordinary workloads off AKS's system nodes.
    pub fn reserves_for_system(&self) -> bool {
        self.key == "CriticalAddonsOnly"
    }

    /// It says that the nodes are to be left, not whom they are for.
    pub fn empties_nodes(&self) -> bool {
        let words = pattern!("(?i)mainten|drain|decomm|quarant|deprecat|retir|upgrad|migrat|cordon");
        words.is_match(&self.key) || words.is_match(&self.value)
    }

    /// A taint that tells a node's momentary state, which a new node of its pool would not keep.
    pub fn is_transient(&self) -> bool {
        [
            "node.kubernetes.io/",
            "node.cloudprovider.kubernetes.io/",
            "karpenter.sh/",
            "node.cilium.io/",
            "readiness.k8s.io/",
        ]
        .iter()
        .any(|prefix| self.key.starts_with(prefix))
            || self.key.ends_with("ClusterAutoscaler")
            || self.key.starts_with("status-taint.cluster-autoscaler.kubernetes.io/")
            || self.is_for_startup()
    }

    /// The autoscaler counts a node as unready until something removes this taint.
    pub fn is_for_startup(&self) -> bool {
        let kind = self.key.split_once("-taint.cluster-autoscaler.kubernetes.io/");
        matches!(kind, Some(("startup" | "ignore", _)))
    }

    /// A taint that a node has from birth, until it is fit for pods.
    pub fn holds_new_node(&self) -> bool {
        let of_kubernetes = ["/not-ready", "/network-unavailable", "/uninitialized"];
        self.is_for_startup()
            || (self.is_transient() && of_kubernetes.iter().any(|suffix| self.key.ends_with(suffix)))
            || ["node.cilium.io/", "readiness.k8s.io/"].iter().any(|prefix| self.key.starts_with(prefix))
    }

    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        !self.is_preference() && !self.is_tolerated(tolerations)
    }

    pub fn toleration(&self) -> Toleration {
        let operator = if self.value.is_empty() { "Exists" } else { "Equal" };
        Toleration {
            key: self.key.clone(),
            operator: operator.into(),
            value: self.value.clone(),
            effect: self.effect.clone(),
            toleration_seconds: None,
        }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = || taint.value.parse::<i64>().ok().zip(self.value.parse::<i64>().ok());
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == taint.value,
                "Gt" => numbers().is_some_and(|(taint, own)| taint > own),
                "Lt" => numbers().is_some_and(|(taint, own)| taint < own),
                _ => false,
            }
    }

    /// The two tolerations that the API server adds to every pod, and that its owner's template lacks.
    pub fn is_added_by_admission(&self) -> bool {
        self.effect == "NoExecute"
            && self.toleration_seconds.is_none_or(|seconds| seconds == 300)
            && matches!(self.key.as_str(), "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable")
    }
}
