//! Slim projections of Kubernetes objects: only the fields that we reason about, in their usual shape.
//!
//! Watches and files both read into these types, and `snapshot` writes them, so a field that is not declared here
//! (an environment value, an argument, most annotations) never enters the program.

mod bounds;
mod config_map;
mod event;
mod karpenter;
mod kind;
mod meta;
mod node;
mod pod;
mod storage;
mod workload;

pub use config_map::*;
pub use event::*;
pub use karpenter::*;
pub use kind::*;
pub use meta::*;
pub use node::*;
pub use pod::*;
pub use storage::*;
pub use workload::*;

/// Declares projections. Every field is optional when read, and left out when written if it is empty.
macro_rules! slim {
    ($($(#[$doc:meta])* pub struct $name:ident { $($(#[$attribute:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$attribute])* #[serde(skip_serializing_if = "crate::objects::is_default")] pub $field: $type,)*
        }
    )*};
}
pub(crate) use slim;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
