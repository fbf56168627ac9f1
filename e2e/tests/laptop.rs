//! The command line on a terminal, in a pipe, in k9s and in a release.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::docs::read_yaml;
use crate::harness::build::*;
use crate::harness::{Plane, binary, output_of, repository};
use crate::offline::{assert_has, list};

fn stuck() -> Vec<Value> {
    let typo =
        pod("a-workload-whose-name-is-wider-than-the-screen", "1").with_spec(json!({"nodeSelector": {"teir": "web"}}));
    [karpenter_cluster(), vec![deployment(&typo, 1), unschedulable(typo)]].concat()
}

fn folder_with_dump() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("dump.json"), list(&stuck())).unwrap();
    folder
}

/// What a terminal of 40 columns is sent.
fn on_a_terminal(folder: &Path, line: &str) -> String {
    let mut script = Command::new("script");
    script.args(["-qc", &format!("stty cols 40 rows 20; {line}; true"), "/dev/null"]).current_dir(folder);
    output_of(script.env("PROVDIAG", binary()).env("TERM", "xterm").env_remove("NO_COLOR").stdin(Stdio::null()))
}

#[test]
fn text_fits_a_narrow_terminal_and_has_colour_unless_that_is_unwanted() {
    let folder = folder_with_dump();
    for command in ["explain", "explain -v", "incidents", "check", "capacity"] {
        let line = format!("$PROVDIAG {command} -f dump.json 2>/dev/null");
        assert_has(&on_a_terminal(folder.path(), &line), "\x1b[");
        let plain = on_a_terminal(folder.path(), &format!("NO_COLOR=1 {line}"));
        let is_too_long = |line: &&str| line.chars().count() > 40 && !line.trim_start().starts_with("kubectl ");
        assert_eq!((plain.contains('\x1b'), plain.lines().find(is_too_long)), (false, None), "{plain}");
    }
}

#[test]
fn a_slow_read_shows_progress_only_on_a_terminal() {
    let (folder, line) = (folder_with_dump(), "(sleep 3; cat dump.json) | $PROVDIAG explain -f - -o json >/dev/null");
    assert_has(&on_a_terminal(folder.path(), line), "\rReading: ");
    assert_eq!(on_a_terminal(folder.path(), &format!("{line} 2>log; cat log")), "");
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_a_gates_verdict() {
    let folder = folder_with_dump();
    for (line, code) in [
        ("explain -o json", 0),
        ("incidents -o markdown", 0),
        ("snapshot", 0),
        ("check -o sarif", 1),
        ("check -o github", 1),
        ("capacity -o json", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(binary());
        let ended = command
            .args(line.split(' '))
            .args(["-f", "dump.json"])
            .current_dir(folder.path())
            .stdout(writer)
            .output()
            .unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(code), ""), "{line}");
    }
}

#[test]
fn the_k9s_plugin_explains_the_selected_pod() {
    let (plane, objects) = (Plane::bare(), stuck());
    plane.install_karpenter_crds();
    let pod = plane.create(&objects);
    // `less` into a pipe is `cat`, and may not be installed.
    std::os::unix::fs::symlink("/bin/cat", plane.path("less")).unwrap();
    let plugin = &read_yaml("config/examples/k9s-plugin.yaml")["plugins"]["provdiag"];
    let filled_in = |word: &Value| match word.as_str().unwrap() {
        "$NAMESPACE" => "shop".to_owned(),
        "$CONTEXT" => "local".to_owned(),
        "$NAME" => pod["metadata"]["name"].as_str().unwrap().to_owned(),
        other => other.to_owned(),
    };
    let mut command = plane.command("sh");
    command
        .args(["-c", r#"PATH="$PATH:$PWD" exec "$@""#, "-", plugin["command"].as_str().unwrap()])
        .current_dir(plane.folder.path());
    assert_has(&output_of(command.args(plugin["args"].as_array().unwrap().iter().map(filled_in))), "LabelNotDefined");
}

#[test]
fn a_release_has_an_archive_a_checksum_and_a_krew_entry_for_each_binary() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["provdiag-darwin-arm64", "provdiag-windows-amd64.exe"];
    names.iter().for_each(|name| std::fs::write(folder.path().join(name), name).unwrap());
    output_of(
        Command::new(repository().join(".github/pack-release"))
            .arg(folder.path())
            .args(["v1.2.3", "https://example.com/a"]),
    );
    let shell = |line: &str| output_of(Command::new("sh").args(["-c", line]).current_dir(folder.path()));

    let (manifest, sums): (Value, _) = (
        serde_saphyr::from_str(&shell("cat provdiag.yaml")).unwrap(),
        shell("sha256sum --check SHA256SUMS && cat SHA256SUMS"),
    );
    for (platform, name) in [0, 1].map(|place| &manifest["spec"]["platforms"][place]).into_iter().zip(names) {
        let [uri, sum, program] = ["uri", "sha256", "bin"].map(|field| platform[field].as_str().unwrap());
        let archive = uri.strip_prefix("https://example.com/a/releases/download/v1.2.3/").unwrap();
        assert_has(&sums, &format!("{sum}  {archive}"));
        assert_eq!(shell(&format!("tar -xzOf {archive} {program}")), name);
    }
}
