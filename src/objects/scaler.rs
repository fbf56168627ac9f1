//! HorizontalPodAutoscalers, of which only the target and the maximum matter.

use super::meta::Meta;
use crate::name::Name;
use crate::slim::slim;

slim! {
    pub struct Scaler {
        pub metadata: Meta,
        pub spec: ScalerSpec,
    }

    pub struct ScalerSpec {
        pub scale_target_ref: ScaleTarget,
        pub max_replicas: u32,
    }

    pub struct ScaleTarget {
        pub kind: Name,
        pub name: Name,
    }
}
