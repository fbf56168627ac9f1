//! Saved `kubectl` and `az` output, recognised by content.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::Value;

use super::documents::{self, CountingLines, Line, Piece};
use super::receipt::Receipt;
use super::sink::{Found, Location, Sink};
use super::snapshot::{SNAPSHOT_KIND, SNAPSHOT_VERSION, SnapshotHeader};
use super::yaml::{Scalars, YamlFault, read_yaml};
use crate::cloud::azure::{Cut, Record};
use crate::cluster::Sight;
use crate::name::Name;
use crate::objects::{Kind, Object, REVISION_KINDS, Revision};
use crate::phrases::all_of;
use crate::text::one_line;

const MOST_BYTES: u64 = 4 << 30;
const WHAT_TO_GIVE: &str = "give what kubectl get -o yaml or -o json prints, or az -o json without --query: as UTF-8 text, \
                            not compressed, with no colour codes and no other lines above or below";
const CUT_SHORT: &str = "it is cut short, in the middle of a list or an object; save it again";

/// The files to read for a path.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    Ok(data_and_other_files(path)?.0)
}

/// A mounted ConfigMap keeps second copies under hidden names, which count as neither.
fn data_and_other_files(path: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    if !path.is_dir() {
        return Ok((vec![path.to_owned()], Vec::new()));
    }
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries =
        walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
    let paths = entries.map(|entry| entry.map(walkdir::DirEntry::into_path)).collect::<Result<Vec<_>, _>>()?;
    let is_data = |path: &PathBuf| {
        path.extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
    };
    let (data, others): (Vec<_>, Vec<_>) = paths.into_iter().filter(|path| path.is_file()).partition(is_data);
    if data.is_empty() {
        bail!("{}: the folder has no .yaml, .yml or .json file; give any other file by its name", path.display());
    }
    Ok((data, others))
}

/// Reads files, folders and `-`.
pub fn read(paths: &[PathBuf], sink: &mut dyn Sink) -> Result<Receipt> {
    let mut reading = Reading::new(sink);
    for path in paths {
        let (data, others) = data_and_other_files(path)?;
        let files_before = reading.receipt.files;
        for file in data {
            open(&file).and_then(|text| reading.file(&file, text)).with_context(|| name_of(&file))?;
        }
        if reading.receipt.files == files_before {
            bail!("{}: it holds no Kubernetes objects and none of Azure's records; {WHAT_TO_GIVE}", name_of(path));
        }
        reading.receipt.skipped_files.extend(others.iter().map(|file| name_of(file)));
    }
    reading.finish()
}

/// Reads text as if it were a file of this name.
pub fn read_text(name: &str, text: &str, sink: &mut dyn Sink) -> Result<Receipt> {
    let mut reading = Reading::new(sink);
    reading.file(name.as_ref(), text.trim_start_matches('\u{feff}').as_bytes()).with_context(|| name.to_owned())?;
    if reading.receipt.files == 0 {
        bail!("{name}: it holds no Kubernetes objects");
    }
    reading.finish()
}

fn damaged_list(line: usize) -> String {
    format!("the list is cut short or damaged at line {line}; {WHAT_TO_GIVE}")
}

fn name_of(path: &Path) -> String {
    if path.as_os_str() == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

fn open(path: &Path) -> Result<impl Read> {
    let bytes: Box<dyn Read> = if path.as_os_str() == "-" {
        Box::new(std::io::stdin())
    } else {
        let file = File::open(path)?;
        if file.metadata()?.len() > MOST_BYTES {
            bail!("it is larger than the limit of 4 GiB");
        }
        Box::new(file)
    };
    Ok(DecodeReaderBytesBuilder::new().strip_bom(true).bom_override(true).build(bytes.take(MOST_BYTES)))
}

struct Reading<'a> {
    sink: &'a mut dyn Sink,
    receipt: Receipt,
    seen: BTreeSet<Kind>,
    /// The kinds of which an object was left out.
    partial: BTreeSet<Kind>,
}

/// Where in one file the reading is.
#[derive(Default)]
struct Place {
    file: String,
    at: Location,
    documents_before: usize,
    /// Counted from 1, and 0 outside a list.
    item: usize,
    /// How many lists, objects and records it knew for what they are.
    recognised: usize,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: document {}", self.file, self.documents_before + 1)?;
        if self.item > 0 { write!(f, ", item {}", self.item) } else { Ok(()) }
    }
}

impl<'a> Reading<'a> {
    fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, receipt: Receipt::default(), seen: BTreeSet::new(), partial: BTreeSet::new() }
    }

    fn finish(self) -> Result<Receipt> {
        for kind in self.partial {
            self.sink.take(Found::Sight(kind, Sight::Partial)).map_err(anyhow::Error::msg)?;
        }
        Ok(self.receipt)
    }

    fn file(&mut self, path: &Path, mut text: impl Read) -> Result<()> {
        let mut head = Vec::new();
        text.by_ref().take(4096).read_to_end(&mut head)?;
        let is_json = matches!(head.trim_ascii_start().first(), Some(b'{' | b'['));
        let reader = BufReader::with_capacity(1 << 16, head.chain(text));

        let (is_applied, unrecognised_before) = (self.sink.applies_in().is_some(), self.receipt.unrecognised);
        let at = Location { path: path.to_string_lossy().into(), line: 1 };
        let (mut place, mut is_cut) = (Place { file: name_of(path), at, ..Place::default() }, false);
        let mut take = |piece: Piece| {
            match piece {
                Piece::Item { value, line, list_kind } => {
                    (place.item, place.at.line) = (place.item + 1, line);
                    return self.value(value, list_kind.as_deref(), &mut place);
                }
                Piece::Whole { value, line } => {
                    place.at.line = line;
                    self.value(value, None, &mut place)
                }
                Piece::ListEnd(fields) => {
                    is_cut |= !is_json && lacks_its_closing_kind(&fields);
                    place.recognised += usize::from(std::mem::take(&mut place.item) == 0);
                    self.list_end(&fields, &place);
                }
            }
            place.documents_before += 1;
        };
        let faulty_line = if is_json {
            // Counting lines slows the parser, and only manifests' findings name them.
            let line = Line::new(1);
            let outcome = match is_applied {
                true => documents::read_json(CountingLines(reader, &line), &line, &mut take),
                false => documents::read_json(reader, &line, &mut take),
            };
            match outcome {
                Err(error) if error.is_eof() => bail!(CUT_SHORT),
                outcome => outcome.err().map(|error| error.line()),
            }
        } else {
            match read_yaml(reader, if is_applied { Scalars::AsApplied } else { Scalars::AsWritten }, &mut take) {
                Ok(()) => None,
                Err(YamlFault::Syntax { line }) => Some(line),
                Err(YamlFault::SyntaxInList { line }) => bail!(damaged_list(line)),
                Err(YamlFault::AliasesTooLarge { line }) => {
                    bail!("by line {line} its YAML aliases expand to far more than the file's size; use fewer of them")
                }
            }
        };
        match faulty_line {
            Some(line) if place.item > 0 => bail!(damaged_list(line)),
            Some(line) => bail!("it cannot be read as YAML or JSON, at line {line}; {WHAT_TO_GIVE}"),
            None if is_cut => bail!(CUT_SHORT),
            None if place.recognised > 0 => self.receipt.files += 1,
            None => {
                self.receipt.unrecognised = unrecognised_before;
                self.receipt.skipped_files.push(place.file);
            }
        }
        Ok(())
    }

    fn list_end(&mut self, fields: &Value, place: &Place) {
        self.note_error(fields, place);
        // A list that names its kind shows that there are none, even when it is empty.
        let of_items = fields["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
        let kind = of_items.and_then(|name| Kind::find(fields["apiVersion"].as_str(), name));
        kind.into_iter().for_each(|kind| self.see(kind));

        let is_set = |token: &Value| token.as_str().is_some_and(|token| !token.is_empty());
        if is_set(&fields["metadata"]["continue"]) {
            self.partial.extend(kind);
            self.receipt.leave_out(kind, &format!("{place}: the list is incomplete: it is one page of several"));
        } else if is_set(&fields["nextLink"]) || is_set(&fields["NextPageLink"]) {
            self.receipt.cautions.push(format!("{place}: the list is incomplete: it is one page of several"));
        }
    }

    fn note_error(&mut self, document: &Value, place: &Place) -> bool {
        let Some(error) = saved_error(document) else { return false };
        self.receipt.leave_out(None, &format!("{}: it holds an error: {}", place.file, one_line(error, 200)));
        true
    }

    fn see(&mut self, kind: Kind) {
        if self.seen.insert(kind) {
            self.receipt.problems.extend(self.sink.take(Found::Sight(kind, Sight::Complete)).err());
        }
    }

    fn value(&mut self, mut value: Value, list_kind: Option<&str>, place: &mut Place) {
        let own_kind =
            value["kind"].as_str().filter(|_| value.get("metadata").is_some() || value.get("apiVersion").is_some());
        let of_list = list_kind.and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
        let kind_name = own_kind.or(of_list).map(str::to_owned);

        if let Some(items) = take_items(&mut value) {
            place.recognised += usize::from(items.is_empty());
            items.into_iter().for_each(|item| self.value(item, value["kind"].as_str(), place));
            return self.list_end(&value, place);
        }
        if self.note_error(&value, place) && value.get("spec").is_none() {
            return;
        }
        let outcome = match kind_name {
            Some(kind_name) => self.object(value, &kind_name, place),
            None => match Record::recognise(&value) {
                Some(record) => self.azure_record(record, &value, place),
                None if value.get("metadata").is_some() && value.get("spec").is_some() => {
                    return self.receipt.leave_out(None, &format!("{place}: an object without a kind is left out"));
                }
                None => return self.receipt.unrecognised += usize::from(!value.is_null()),
            },
        };
        place.recognised += 1;
        if let Err(problem) = outcome {
            self.receipt.problems.push(one_line(&format!("{place}: {problem}"), 600));
        }
    }

    fn azure_record(&mut self, record: Result<Record, String>, value: &Value, place: &Place) -> Result<(), String> {
        let mut record = record.map_err(|lack| format!("{lack}; save it again with -o json and without --query"))?;
        if let Some(cut) = Cut::find(&mut record, value) {
            let (file, fields, command) = (&place.file, all_of(&cut.fields), cut.call.command());
            let caution = format!("{file}: it lacks {fields}, which are unknown; run without --query: {command}");
            if !self.receipt.cautions.contains(&caution) {
                self.receipt.cautions.push(caution);
            }
            self.sink.take(Found::Azure(Record::Cut(cut.call)))?;
        }
        self.receipt.azure_records += 1;
        self.sink.take(Found::Azure(record))
    }

    fn object(&mut self, mut value: Value, kind_name: &str, place: &Place) -> Result<(), String> {
        if kind_name == SNAPSHOT_KIND
            && value["apiVersion"].as_str().is_some_and(|version| version.starts_with("provdiag.dev/"))
        {
            return self.snapshot_header(value);
        }
        drop_nulls(&mut value);
        let mut is_used = self.sink.inspect(&value, &place.at);
        if REVISION_KINDS.iter().any(|(kind, _)| *kind == kind_name)
            && let Ok(revision) = Revision::deserialize(&value)
            && revision.owner().is_some()
        {
            self.sink.take(Found::Revision(Box::new(revision)))?;
            is_used = true;
        }
        let (api_version, name) = (value["apiVersion"].as_str(), value["metadata"]["name"].as_str());
        let title = format!("{kind_name} {}", name.unwrap_or("without a name"));
        let Some(kind) = Kind::find(api_version, kind_name) else {
            match Kind::meant_by(api_version.unwrap_or_default(), kind_name) {
                _ if is_used => {}
                Some(meant) => {
                    let right = format!("apiVersion {} and kind {}", meant.api_version(), meant.name());
                    self.leave_out(meant, &format!("{place}: {title} is left out: write {right}"));
                }
                None => *self.receipt.other_kinds.entry(one_line(kind_name, 63)).or_default() += 1,
            }
            return Ok(());
        };

        // Other namespaces' ConfigMaps tell nothing of whether the autoscaler's was saved.
        if kind != Kind::ConfigMap || value["metadata"]["namespace"] == "kube-system" {
            self.see(kind);
        }
        match read_object(kind, &value, self.sink.applies_in()).and_then(|object| self.sink.take(Found::Object(object)))
        {
            Ok(()) => *self.receipt.objects.entry(kind).or_default() += 1,
            Err(error) => self.leave_out(kind, &format!("{place}: {title} is left out: {error}")),
        }
        Ok(())
    }

    fn leave_out(&mut self, kind: Kind, problem: &str) {
        self.partial.insert(kind);
        self.receipt.leave_out(Some(kind), problem);
    }

    fn snapshot_header(&mut self, value: Value) -> Result<(), String> {
        if value["version"] != SNAPSHOT_VERSION {
            let version = &value["version"];
            return Err(format!(
                "the snapshot has version {version}, and this release reads version {SNAPSHOT_VERSION}"
            ));
        }
        let header: SnapshotHeader =
            serde_json::from_value(value).map_err(|error| format!("the snapshot's header: {error}"))?;
        self.seen.extend(header.sight.iter().filter(|(_, sight)| **sight != Sight::NotSaved).map(|(kind, _)| kind));
        self.sink.take(Found::Snapshot(Box::new(header)))
    }
}

/// kubectl prints `kind: List` after the items, and YAML that ends early is still YAML.
fn lacks_its_closing_kind(list: &Value) -> bool {
    list.get("apiVersion").is_some() && !list["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
}

/// The items of a list within a list, as `jq --slurp` makes of several outputs.
fn take_items(value: &mut Value) -> Option<Vec<Value>> {
    let is_kubernetes = value.get("kind").is_some();
    let key = ["items", "Items", "value"].into_iter().find(|key| is_kubernetes || value.get(key).is_some());
    let list = if value.is_array() { value } else { value.get_mut(key?)? };
    list.as_array_mut().map(std::mem::take)
}

/// What `2>&1` leaves of a failed kubectl or az happens to be YAML, and the API server's own refusal is a `Status`.
fn saved_error(value: &Value) -> Option<&str> {
    if value["kind"] == "Status" {
        return value["message"].as_str();
    }
    let is_error = |key: &str| key.eq_ignore_ascii_case("error") || key.starts_with("Error from server");
    let (_, error) = value.as_object()?.iter().find(|(key, _)| is_error(key))?;
    error.as_str().or(error["message"].as_str())
}

fn read_object(kind: Kind, value: &Value, namespace: Option<Name>) -> Result<Object, String> {
    let mut track = serde_path_to_error::Track::new();
    let read = kind.read(serde_path_to_error::Deserializer::new(value, &mut track));
    let mut object = read.map_err(|error| format!("{}: {error}", track.path()))?;
    let meta = object.meta_mut();
    if meta.name.is_empty() {
        meta.name = value["metadata"]["generateName"].as_str().ok_or("metadata.name is missing")?.into();
    }
    // kubectl does the same with a manifest's namespace.
    meta.namespace = if kind.is_namespaced() {
        meta.namespace.non_empty().cloned().or(namespace).unwrap_or_else(|| "default".into())
    } else {
        Default::default()
    };
    Ok(object)
}

/// Templates often render an empty field as null, which the API server reads as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
