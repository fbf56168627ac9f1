//! What must hold of each parser on any text, beside that it does not panic. The fuzzer and the tests share this file.

use provdiag::cloud::azure::SizeName;
use provdiag::cloud::{LaunchError, Size};
use provdiag::messages::{admission, autoscaler, karpenter, kueue, scheduler};
use provdiag::scheduling::{Quantity, Taint};

pub fn quantity(text: &str) {
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    assert_eq!(quantity.to_string().parse(), Ok(quantity), "it prints as another amount");
    for resource in ["cpu", "memory", "pods"] {
        assert!(quantity.tidy_floor(resource) <= quantity && quantity <= quantity.tidy_ceiling(resource));
        assert!(!quantity.of(resource).is_empty());
    }
    if let Some(plain) = text.parse::<f64>().ok().filter(|plain| plain.abs() < 1e12) {
        assert!((quantity.units() as f64 - plain).abs() < 1.002, "it is far from {plain}");
    }
}

pub fn message(text: &str) {
    let error = LaunchError::read("".into(), text);
    let remembered: LaunchError = serde_json::from_value(serde_json::json!(error)).expect("the memory is readable");
    assert_eq!(remembered, error, "a restart would read it differently");
    let parts =
        [error.size(), error.zone(), error.subnet(), error.address_prefix(), error.missing_action(), error.policy()];
    assert!(parts.into_iter().flatten().all(|part| error.text.contains(part)));
    assert!(!error.detail().contains(char::is_control), "it would drive a terminal");
    std::hint::black_box((error.is_spot(), error.quota_figures(), error.exit_status()));

    assert!(scheduler::rejections(text).all(|rejection| text.contains(rejection.text)));
    std::hint::black_box((karpenter::Nomination::parse(text), karpenter::Refusal::parse(text, "default")));
    std::hint::black_box((autoscaler::Refusal::parse(text), autoscaler::duration(text), Taint::parse(text)));
    std::hint::black_box(autoscaler::groups_scaled_up(text).count());
    assert!(autoscaler::group_named_in(text).is_none_or(|group| group.contains(autoscaler::pool_of_group(group))));
}

pub fn refusal(text: &str) {
    let words = admission::without_preamble(text);
    assert!(text.ends_with(words));
    let refusal = admission::Refusal::parse(words);
    assert_eq!(serde_json::from_value(serde_json::json!(refusal)).ok(), Some(refusal), "it cannot be stored");
    std::hint::black_box((kueue::bar(text), kueue::obstacles(text), kueue::is_preempting(text)));
}

pub fn autoscaler_status(text: &str) {
    for group in autoscaler::Status::parse(text).into_iter().flat_map(|status| status.groups) {
        assert!(!group.name.contains(char::is_control), "it would drive a terminal");
        assert!(group.name.contains(autoscaler::pool_of_group(&group.name)));
    }
}

pub fn size_name(text: &str) {
    if let Some(name) = SizeName::parse(text) {
        assert!(!name.family.is_empty() && name.series().starts_with(name.family));
    }
    let size = Size::named(text.into(), 2, 4096);
    assert!(!size.suits_karpenter() || size.name.starts_with("Standard_"));
    std::hint::black_box((size.labels(), size.runs_azure_linux()));
}
