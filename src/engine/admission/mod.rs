//! The API server's admission of a pod, as far as it follows from objects.

pub mod quota;
pub mod ranges;
