//! The timing flags, which `run` and `explain` share.

use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::engine::Timing;

pub fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let with_days = |_| text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours());
    text.parse().or_else(with_days).map_err(|_: jiff::Error| "write a duration such as 90s, 5m, 48h or 7d")
}

/// How long each step usually takes at most.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Timing")]
pub struct TimingArgs {
    /// How long a pod goes without a node before it counts as stuck
    #[arg(long, env = "PROVDIAG_PENDING_AFTER", default_value = "30s", value_parser = duration, value_name = "DURATION")]
    pub pending_after: SignedDuration,
    /// How long a launched VM may take to join the cluster
    #[arg(long, env = "PROVDIAG_REGISTER_WITHIN", default_value = "8m", value_parser = duration, value_name = "DURATION")]
    pub register_within: SignedDuration,
    /// How much longer a node that has joined may take to become usable
    #[arg(long, env = "PROVDIAG_INITIALIZE_WITHIN", default_value = "10m", value_parser = duration, value_name = "DURATION")]
    pub initialize_within: SignedDuration,
    /// How long a provisioner may do nothing for a pod that fits
    #[arg(long, env = "PROVDIAG_SILENT_AFTER", default_value = "2m", value_parser = duration, value_name = "DURATION")]
    pub silent_after: SignedDuration,
}

impl From<&TimingArgs> for Timing {
    fn from(&TimingArgs { pending_after, register_within, initialize_within, silent_after }: &TimingArgs) -> Self {
        Self { pending_after, register_within, initialize_within, silent_after }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_may_have_days_and_must_have_a_unit() {
        let seconds = ["90s", "PT1M", "2d 1h", "30", "1mo"].map(|text| duration(text).ok().map(|own| own.as_secs()));
        assert_eq!(seconds, [Some(90), Some(60), Some(176_400), None, None]);
    }
}
