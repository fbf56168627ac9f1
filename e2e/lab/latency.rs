//! The time from sending evidence to the API server until a watch delivers the diagnosis that shows it.

use std::io::{BufRead, BufReader, Lines};
use std::thread::sleep;
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::harness::Plane;
use crate::harness::build::*;
use crate::large_cluster::{REGIONAL_QUOTA, SUBNET_FULL};

pub struct Probe<'a> {
    plane: &'a Plane,
    changes: Lines<BufReader<Response>>,
    random: fastrand::Rng,
}

fn probe_pod(name: &str, pool: &str, cpu: &str) -> Value {
    unschedulable(pod(name, cpu).with_spec(json!({"nodeSelector": {"team": pool}})))
}

impl<'a> Probe<'a> {
    pub fn new(plane: &'a Plane) -> Self {
        let watch = plane.send(
            Method::GET,
            "/apis/provdiag.dev/v1alpha1/namespaces/shop/provisioningdiagnoses?watch=1&resourceVersion=0",
        );
        Self { plane, changes: BufReader::new(watch.send().unwrap()).lines(), random: fastrand::Rng::with_seed(1) }
    }

    fn seconds_until(&mut self, pod: &str, reason: &str, send: impl FnOnce(&Plane)) -> f64 {
        // At an arbitrary moment of the controller's own rhythm.
        sleep(Duration::from_millis(self.random.u64(..100)));
        let (began, shows) = (Instant::now(), |change: Value| {
            change["object"]["metadata"]["name"] == pod && change["object"]["status"]["reason"] == reason
        });
        send(self.plane);
        assert!(self.changes.any(|line| shows(serde_json::from_str(&line.unwrap()).unwrap())), "the watch ended");
        began.elapsed().as_secs_f64()
    }

    /// A pod of a new workload that has already waited long enough.
    pub fn new_workload(&mut self, number: usize) -> f64 {
        let name = format!("new-{number}");
        self.seconds_until(&name, "PodTooLarge", |plane| drop(plane.create(&[probe_pod(&name, "probe", "5000")])))
    }

    /// A NodeClaim of a waiting pod's pool fails, each time with another error than the time before.
    pub fn launch_failures(&mut self, pool: &str, count: usize) -> Vec<f64> {
        let failures = [(REGIONAL_QUOTA, "QuotaExceeded"), (SUBNET_FULL, "SubnetFull")];
        let (pod, name) = (format!("waiting-for-{pool}"), format!("{pool}-failed"));
        let claim = refused_claim(&name, SUBNET_FULL);
        self.plane.request(Method::DELETE, &Plane::path_of(&claim), None).ok();
        self.plane.create(&[claim.clone(), probe_pod(&pod, pool, "8")]);
        self.seconds_until(&pod, "SubnetFull", |_| {});
        let fail = |(message, reason): (&str, &str)| {
            let status = json!({"status": refused_claim(&name, message)["status"]});
            self.seconds_until(&pod, reason, |plane| plane.patch(&format!("{}/status", Plane::path_of(&claim)), status))
        };
        failures.into_iter().cycle().take(count).map(fail).collect()
    }
}

/// By nearest rank.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}
