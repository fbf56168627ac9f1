//! Child processes that end with their owner.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

/// A program from one of the sets that `e2e/tools` provides.
pub fn tool(set: &str, program: &str) -> PathBuf {
    static FOLDERS: Mutex<Vec<(String, PathBuf)>> = Mutex::new(Vec::new());
    let mut folders = FOLDERS.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if !folders.iter().any(|(known, _)| known == set) {
        folders.push((
            set.to_owned(),
            output_of(Command::new(super::repository().join("e2e/tools")).arg(set)).trim().into(),
        ));
    }
    folders.iter().find(|(known, _)| known == set).unwrap().1.join(program)
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

/// From below the kernel's own range, so that no outgoing connection takes the port before its server does.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok() && GIVEN.lock().unwrap().insert(*port);
    std::iter::repeat_with(|| fastrand::u16(15_000..30_000)).find(is_free).unwrap()
}

pub struct Process {
    pub child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        Self::start_with(command.stdin(Stdio::null()).stdout(file), log)
    }

    /// Sends only standard error to the log.
    pub fn start_with(command: &mut Command, log: &Path) -> Self {
        let child = command.stderr(File::options().create(true).append(true).open(log).unwrap()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), log: log.to_owned() }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn signal(&self, name: &str) {
        output_of(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]));
    }

    /// A figure from `/proc/PID/status` in MiB: `VmRSS` now, or `VmHWM` at its peak.
    pub fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn cpu_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        stat.rsplit(") ")
            .next()
            .unwrap()
            .split(' ')
            .skip(11)
            .take(2)
            .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
            .sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<String> = log.lines().rev().take(4).map(|line| line.chars().take(400).collect()).collect();
            eprintln!("--- {}, newest first\n{}", self.log.display(), tail.join("\n"));
        }
    }
}
