//! What must hold of each parser on any text, beside that it does not panic. The fuzzer and the tests share this file.

use futures::FutureExt;
use provdiag::cloud::azure::SizeName;
use provdiag::cloud::{LaunchError, Size};
use provdiag::engine::Timing;
use provdiag::explain::Explainer;
use provdiag::messages::{admission, autoscaler, karpenter, kueue, provisioning, scheduler};
use provdiag::scheduling::{Quantity, Taint};
use provdiag::sources::page::Page;
use provdiag::sources::{Loader, files};
use serde_json::Value;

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
    assert!(!provisioning::ProvisioningError::parse(text).text.contains(char::is_control), "it would drive a terminal");
    std::hint::black_box(autoscaler::groups_scaled_up(text).count());
    assert!(autoscaler::group_named_in(text).is_none_or(|group| group.contains(autoscaler::pool_of_group(group))));
}

pub fn refusal(text: &str) {
    let words = admission::without_preamble(text);
    assert!(text.ends_with(words));
    let refusal = admission::Refusal::parse(words);
    assert_eq!(serde_json::from_value(serde_json::json!(refusal)).ok(), Some(refusal), "it cannot be stored");
    std::hint::black_box((kueue::objection(text), kueue::obstacles(text), kueue::is_preempting(text)));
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

pub fn list_page(text: &str) {
    let body = Box::pin(futures::io::Cursor::new(text.to_owned()));
    let reading = async {
        let (mut page, mut items) = (Page::open(body).await?, Vec::new());
        while let Some(raw) = page.next().await? {
            items.push(raw.json().to_owned());
        }
        page.metadata().await.map(|_| items)
    };
    let cut = reading.now_or_never().expect("the text is at hand");
    let Ok(whole) = serde_json::from_str::<Value>(text) else { return };
    // The API server writes nothing before a list's items that has items of its own.
    if let (Ok(cut), Some(items), 1) = (cut, whole["items"].as_array(), text.matches("items").count()) {
        let cut: Vec<Value> = cut.iter().map(|json| serde_json::from_str(json).expect("an item is whole")).collect();
        assert_eq!(&cut, items);
    }
}

/// YAML and JSON, each kind's fields and Azure's records, and then all that is done with them.
pub fn saved_file(text: &str) {
    let mut loader = Loader::new("2026-01-01T12:00:00Z".parse().ok(), true);
    let Ok(receipt) = files::read_text("saved", text, &mut loader) else { return };
    assert!(!receipt.problems.concat().contains(char::is_control), "it would drive a terminal");
    let (cluster, now) = loader.finish();
    let mut explainer = Explainer::new(&cluster, &Timing::default(), now);
    let mut reports = explainer.diagnose_all(|_| true);
    explainer.add_all_fixes(&mut reports);
    for status in reports.iter().map(|report| report.to_resource().status.expect("a diagnosis has a status")) {
        assert!(!status.summary.is_empty() && !status.summary.contains(char::is_control), "{:?}", status.summary);
    }
}
