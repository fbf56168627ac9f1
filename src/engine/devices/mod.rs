//! Dynamic resource allocation, as kube-scheduler does it. Whatever is not modelled errs towards a fit, so that
//! "no device is to be had" is never a guess.

pub mod allocator;
pub mod inventory;
pub mod selector;
