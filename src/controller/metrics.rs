//! The Prometheus metrics. Series about pods are built at each scrape, so none can outlive its pod.

use std::collections::BTreeMap;

use prometheus::core::Collector;
use prometheus::proto::{Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

use super::stuck_pods::{StuckPod, StuckPods};

pub struct Metrics {
    own: Registry,
    /// Exported by the leader alone, so that two replicas do not double them.
    leaders: Registry,
    pub stuck_duration: HistogramVec,
    pub launch_failures: IntCounterVec,
    pub quota_remaining: IntGaugeVec,
    pub subnet_addresses: IntGaugeVec,
    pub reachable_replicas: IntGaugeVec,
    pub wanted_replicas: IntGaugeVec,
    pub incident_pods: IntGaugeVec,
    pub source_up: IntGaugeVec,
    pub queue_depth: IntGaugeVec,
    pub writes: IntCounterVec,
    pub reconcile_duration: Histogram,
    pub malformed: IntCounterVec,
    leader: IntGauge,
}

fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let (own, leaders) = (Registry::new(), Registry::new());
        let gauge = |registry, name: &str, help: &str, labels: &[&str]| {
            registered(registry, IntGaugeVec::new(Opts::new(name, help), labels))
        };
        let counter = |registry, name: &str, help: &str, labels: &[&str]| {
            registered(registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let waits = HistogramOpts::new(
            "provdiag_stuck_duration_seconds",
            "How long stuck pods waited, observed when the wait ends.",
        )
        .buckets(vec![60.0, 120.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 10_800.0, 43_200.0, 86_400.0]);
        let rounds = HistogramOpts::new("provdiag_reconcile_duration_seconds", "How long one round of diagnoses took.");
        gauge(&own, "provdiag_build_info", "Always 1, with the version as a label.", &["version"])?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        Ok(Self {
            stuck_duration: registered(&leaders, HistogramVec::new(waits, &["reason", "outcome"]))?,
            launch_failures: counter(
                &leaders,
                "provdiag_launch_failures_total",
                "Failed launches and scale-ups.",
                &["pool", "reason"],
            )?,
            quota_remaining: gauge(
                &leaders,
                "provdiag_quota_remaining_vcpus",
                "vCPUs left of each Azure quota that the pools can draw on.",
                &["quota"],
            )?,
            subnet_addresses: gauge(
                &leaders,
                "provdiag_subnet_free_addresses",
                "Free addresses in each subnet that the pools use.",
                &["subnet"],
            )?,
            reachable_replicas: gauge(
                &leaders,
                "provdiag_workload_reachable_replicas",
                "How many of an autoscaled workload's wanted replicas could run.",
                &["namespace", "workload_kind", "workload"],
            )?,
            wanted_replicas: gauge(
                &leaders,
                "provdiag_workload_wanted_replicas",
                "The maximum of a workload's HorizontalPodAutoscaler.",
                &["namespace", "workload_kind", "workload"],
            )?,
            incident_pods: gauge(
                &leaders,
                "provdiag_incident_pods",
                "The pods that wait on each open incident.",
                &["incident", "reason", "category"],
            )?,
            source_up: gauge(&own, "provdiag_source_up", "0 while a watch or an Azure call is failing.", &["source"])?,
            queue_depth: gauge(&own, "provdiag_queue_depth", "Pods waiting to be diagnosed or written.", &["queue"])?,
            writes: counter(
                &own,
                "provdiag_writes_total",
                "Requests that change something in the cluster.",
                &["operation", "result"],
            )?,
            malformed: counter(
                &own,
                "provdiag_malformed_objects_total",
                "Objects left out because they could not be read or diagnosed.",
                &["source"],
            )?,
            reconcile_duration: registered(&own, Histogram::with_opts(rounds))?,
            leader: registered(&own, IntGauge::new("provdiag_leader", "1 on the replica that writes diagnoses."))?,
            own,
            leaders,
        })
    }

    /// Drops the series of pools that are long gone.
    pub fn keep_launch_failures_of(&self, is_known: impl Fn(&str) -> bool) {
        for series in self.launch_failures.collect().iter().flat_map(MetricFamily::get_metric) {
            let values: Vec<&str> = series.get_label().iter().map(LabelPair::value).collect();
            if values.first().is_some_and(|pool| !is_known(pool)) {
                self.launch_failures.remove_label_values(&values).ok();
            }
        }
    }

    pub fn render(&self, stuck_pods: &parking_lot::Mutex<StuckPods>, is_leader: bool) -> prometheus::Result<String> {
        self.leader.set(is_leader.into());
        let (encoder, mut text) = (TextEncoder::new(), String::new());
        encoder.encode_utf8(&self.own.gather(), &mut text)?;
        if is_leader {
            encoder.encode_utf8(&self.leaders.gather(), &mut text)?;
            write_about_pods(&stuck_pods.lock(), &mut text)?;
        }
        Ok(text)
    }
}

const SERIES_AT_ONCE: usize = 64;

type Labels<'a> = Vec<(&'static str, &'a str)>;

fn write_about_pods(stuck_pods: &StuckPods, text: &mut String) -> prometheus::Result<()> {
    fn of_cause(stuck: &StuckPod) -> Labels<'_> {
        let reason = stuck.reason;
        vec![
            ("namespace", &stuck.workload.namespace),
            ("reason", reason.into()),
            ("category", reason.category().into()),
            ("state", reason.state().into()),
            ("pool", &stuck.pool),
        ]
    }
    let mut counts: BTreeMap<Labels, f64> = BTreeMap::new();
    let pods = || stuck_pods.pods.iter().filter(|(_, stuck)| stuck.missing.is_none());
    pods().for_each(|(_, stuck)| *counts.entry(of_cause(stuck)).or_default() += 1.0);
    let each_pod = pods().filter(|(_, stuck)| stuck.has_diagnosis).map(|(pod, stuck)| {
        let identity =
            [("pod", pod.name.as_str()), ("workload_kind", &stuck.workload.kind), ("workload", &stuck.workload.name)];
        ([of_cause(stuck), identity.into()].concat(), stuck.since.as_second() as f64)
    });
    let workloads = || {
        let current = stuck_pods.workloads.iter().filter(|(_, waiting)| waiting.pods > 0);
        current.map(|(id, waiting)| {
            (vec![("namespace", id.namespace.as_str()), ("workload_kind", &id.kind), ("workload", &id.name)], waiting)
        })
    };
    let missing = stuck_pods.pods.values().filter_map(|StuckPod { workload: id, reason, missing, .. }| {
        let labels = vec![
            ("namespace", id.namespace.as_str()),
            ("workload_kind", &id.kind),
            ("workload", &id.name),
            ("reason", reason.into()),
        ];
        Some((labels, f64::from((*missing)?)))
    });
    write_gauges(
        "provdiag_workload_missing_pods",
        "The pods that a workload lacks because they are refused or queued.",
        missing,
        text,
    )?;
    write_gauges("provdiag_stuck_pods", "Stuck pods, whatever the cap on diagnoses.", counts.into_iter(), text)?;
    write_gauges(
        "provdiag_stuck_pod_since_timestamp_seconds",
        "When each diagnosed pod's wait began.",
        each_pod,
        text,
    )?;
    write_gauges(
        "provdiag_workload_stuck_pods",
        "A workload's stuck pods, without gated ones.",
        workloads().map(|(labels, waiting)| (labels, waiting.pods as f64)),
        text,
    )?;
    write_gauges(
        "provdiag_workload_stuck_since_timestamp_seconds",
        "When a workload's trouble began, across replaced pods and gaps under 10 minutes.",
        workloads().map(|(labels, waiting)| (labels, waiting.since.as_second() as f64)),
        text,
    )
}

/// A few series at a time, because the library's own form of a series allocates every label's name and value.
fn write_gauges<'a>(
    name: &str,
    help: &str,
    series: impl Iterator<Item = (Labels<'a>, f64)>,
    text: &mut String,
) -> prometheus::Result<()> {
    let metric = |(labels, value): (Labels, f64)| {
        let pair = |(name, value): (&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value.to_owned());
            pair
        };
        let (mut metric, mut gauge) = (Metric::from_label(labels.into_iter().map(pair).collect()), Gauge::default());
        gauge.set_value(value);
        metric.set_gauge(gauge);
        metric
    };
    let mut family = MetricFamily::default();
    family.set_name(name.to_owned());
    family.set_help(help.to_owned());
    family.set_field_type(MetricType::GAUGE);
    let (mut series, mut encoded, mut header_lines) = (series.map(metric).peekable(), String::new(), 0);
    while series.peek().is_some() {
        family.set_metric(series.by_ref().take(SERIES_AT_ONCE).collect());
        encoded.clear();
        TextEncoder::new().encode_utf8(std::slice::from_ref(&family), &mut encoded)?;
        // The encoder repeats HELP and TYPE each time.
        text.extend(encoded.split_inclusive('\n').skip(std::mem::replace(&mut header_lines, 2)));
    }
    Ok(())
}
