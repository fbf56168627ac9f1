//! Parsers for what the scheduler, Karpenter, the Cluster Autoscaler and Azure say. None of them can fail: text that
//! they do not know stays evidence.

pub mod autoscaler;
pub mod karpenter;
mod launch_error;
pub mod scheduler;

pub use launch_error::{LaunchError, Quota, Reach};

/// Runs every parser that we wrote on one input, for the property test.
pub fn parse_with_all(text: &str) {
    let _ = text.parse::<crate::scheduling::Quantity>().map(|quantity| (quantity.to_string(), quantity.of("memory")));
    let _ = crate::azure::Size::named(text.into(), 2, 4096).labels();
    let _ = crate::scheduling::Taint::parse(text);
    let _ = LaunchError::read("".into(), text).detail();
    let _ = scheduler::rejections(text).count();
    let _ = (karpenter::Nomination::parse(text), karpenter::Refusal::parse(text, "default"));
    let _ = (autoscaler::Status::parse(text), autoscaler::group_named_in(text), autoscaler::pool_of_group(text));
    let _ = autoscaler::saw_no_fit(text);
}

#[cfg(test)]
mod tests {
    const SEEDS: [&str; 8] = [
        "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint {a: b}. preemption: 0/3 nodes",
        "Pod should schedule on: nodeclaim/a-1, node/b",
        "exceeding approved standardDSv5Family Cores quota. Current Limit: 10, Current Usage: 8, Additional Required: 4",
        "RESPONSE 400: 400 Bad Request ERROR CODE: SubnetIsFull { \"message\": \"Subnet /a/b with address prefix 10.0.0.0/8",
        "Cluster-autoscaler status at 2024-05-01 10:00:00.1 +0000 UTC:\nNodeGroups:\n  Name: aks-a-1-vmss\n  Health: Healthy (ready=2 maxSize=5)",
        "time: 2024-05-01 10:00:00.1 +0000 UTC\nnodeGroups:\n- name: a\n  health: {maxSize: 3}\n",
        "Standard_NC24ads_A100_v4",
        "-12.5e3Gi",
    ];

    #[test]
    fn no_parser_panics_on_mutated_messages() {
        let mut random = fastrand::Rng::with_seed(4);
        let spice = ['é', '💥', '\n', '\0', ' ', '9', '-', '_', '"', '(', ':', ',', '\\'];
        for _ in 0..10_000 {
            let mut text: Vec<char> = SEEDS[random.usize(..SEEDS.len())].chars().collect();
            for _ in 0..random.usize(1..6) {
                let at = random.usize(..=text.len());
                match random.u8(..4) {
                    0 => text.truncate(at),
                    1 => drop(text.drain(at..(at + 5).min(text.len()))),
                    2 => drop(text.splice(at..at, "99999999999999999999999".chars())),
                    _ => text.insert(at, spice[random.usize(..spice.len())]),
                }
            }
            let text: String = text.into_iter().collect();
            assert!(std::panic::catch_unwind(|| super::parse_with_all(&text)).is_ok(), "{text:?}");
        }
    }
}
