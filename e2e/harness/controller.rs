//! `provdiag run` as a child process, under the shipped ServiceAccount's name and RBAC.

use std::path::Path;
use std::process::Command;

use super::{CONTROLLER_USER, Plane, Process, binary, equal, free_port, within};

pub struct Controller {
    pub process: Process,
    pub port: u16,
    http: reqwest::blocking::Client,
}

impl Controller {
    /// Starts it and waits until it is ready.
    pub fn start(plane: &Plane, flags: &[&str]) -> Self {
        Self::spawn(plane, Self::command(&plane.kubeconfig(CONTROLLER_USER, None)).args(flags)).ready()
    }

    /// Pods count as stuck after one second, unless a flag says otherwise.
    pub fn command(kubeconfig: &Path) -> Command {
        let mut command = Command::new(binary());
        command.args(["run", "--kubeconfig"]).arg(kubeconfig).env("PROVDIAG_PENDING_AFTER", "1s");
        command
    }

    pub fn spawn(plane: &Plane, command: &mut Command) -> Self {
        let port = free_port();
        let process = Process::start(
            command.env("PROVDIAG_LISTEN", format!("127.0.0.1:{port}")),
            &plane.path(&format!("provdiag-{port}.log")),
        );
        Self::attach(plane, process, port)
    }

    pub fn attach(plane: &Plane, process: Process, port: u16) -> Self {
        Self { process, port, http: plane.http.clone() }
    }

    pub fn ready(self) -> Self {
        within(600, || equal(self.get("/readyz")?, "ok\n"));
        self
    }

    pub fn get(&self, path: &str) -> Result<String, String> {
        self.http
            .get(format!("http://127.0.0.1:{}{path}", self.port))
            .send()
            .and_then(|response| response.text())
            .map_err(|error| error.to_string())
    }

    pub fn metrics(&self) -> String {
        self.get("/metrics").unwrap()
    }

    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        sample(&self.metrics(), name, labels)
    }

    pub fn writes_of_diagnoses(&self) -> f64 {
        self.writes() - self.metric("provdiag_writes_total", &["incident"])
    }

    /// How many requests to create, update or delete a diagnosis or an incident it has made.
    pub fn writes(&self) -> f64 {
        let metrics = self.metrics();
        ["create", "update", "delete", "incident"]
            .iter()
            .map(|operation| sample(&metrics, "provdiag_writes_total", &[operation]))
            .sum()
    }
}

/// The values of a metric's series that have all these label values.
pub fn samples(metrics: &str, name: &str, labels: &[&str]) -> Vec<f64> {
    let is_wanted = |line: &&str| {
        line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' ']))
            && labels.iter().all(|value| line.contains(&format!("=\"{value}\"")))
    };
    metrics.lines().filter(is_wanted).map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

pub fn sample(metrics: &str, name: &str, labels: &[&str]) -> f64 {
    samples(metrics, name, labels).iter().sum::<f64>() + 0.0
}
