//! The rules that kube-scheduler and Karpenter apply, with no knowledge of any particular cluster.

pub mod keys;
mod quantity;
mod requirement;
mod resources;
mod selector;
mod taint;

pub use quantity::Quantity;
pub use requirement::{Requirement, Requirements};
pub use resources::{CPU, MEMORY, PODS, ResourceList, Resources, STORAGE};
pub use selector::{Expression, LabelSelector, Labels, NodeSelector, NodeSelectorTerm, Operator};
pub use taint::{Taint, Toleration};
