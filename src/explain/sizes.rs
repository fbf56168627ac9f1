//! No size has the labels that are asked for, or too few do.

use super::commands::list_skus;
use super::names::{capitalized, either_zone, the_pool};
use super::notes::{Notes, Wording};
use crate::cloud::ClassFilter;
use crate::cloud::azure::SizeName;
use crate::engine::causes::sizes::{NoSizeMatches, SIZES_PER_CLAIM, SizeGap, TooFewValues};
use crate::engine::scene::Scene;
use crate::name::Name;
use crate::phrases::all_of;
use crate::scheduling::keys;

impl Wording for NoSizeMatches {
    fn summary(&self, at: &Scene) -> String {
        let (key, wanted, pool) = (keys::short(&self.key), &self.wanted, the_pool(at));
        let thing = if keys::OF_OFFERINGS.contains(&self.key.as_str()) { "offering" } else { "size" };
        match &self.gap {
            SizeGap::NoSuchValue if self.is_contradiction => {
                format!("The requirements of {pool} on {key} contradict each other, so no {thing} meets them")
            }
            SizeGap::NoSuchValue => {
                let asker = if self.by_pod { "The pod".to_owned() } else { capitalized(&pool) };
                format!("{asker} asks for {}", impossible_value(self, at, thing))
            }
            SizeGap::NotWith(others) => {
                let others = all_of(others.iter().map(|(key, wanted)| format!("{} {wanted}", keys::short(key))));
                format!("No {thing} in {pool} has {key} {wanted} together with {others}")
            }
            SizeGap::Class(filter, example) => {
                let (class, why) = (at.node_pool().map_or("", |pool| pool.class_name()), class_setting(*filter));
                format!("AKSNodeClass \"{class}\" removes every matching size in {pool}, such as {example}: {why}")
            }
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        note_unlisted(at, &self.unlisted, notes);
        if self.key == keys::ZONE {
            notes.step(format!("The region's zones are {}", either_zone(at.world.catalog.zones())));
        }
        let owner = if self.by_pod { "the workload's selector".to_owned() } else { the_pool(at) };
        notes.fall_back_on(match (&self.gap, self.slip(at)) {
            (SizeGap::Class(..), _) => {
                "Give these pods a NodePool with a node class of its own; this one's setting may be a safeguard"
                    .to_owned()
            }
            (_, Some((typed, meant))) => {
                format!("Write {meant} in place of {typed} in {owner}; values are case-sensitive")
            }
            (_, None) => format!("Widen or correct {} in {owner}", self.key),
        });
    }
}

/// What is asked for, and why no `thing` has it.
fn impossible_value(cause: &NoSizeMatches, at: &Scene, thing: &str) -> String {
    let (key, wanted) = (keys::short(&cause.key), &cause.wanted);
    let mut names = wanted.listed().unwrap_or_default().iter();
    if let Some((typed, meant)) = cause.slip(at) {
        format!("{key} \"{typed}\", which no {thing} has; did you mean \"{meant}\"?")
    } else if let Some((name, why)) = names.find_map(|name| Some((name, SizeName::exclusion(name)?))) {
        format!("{name}, which Karpenter never launches because it {why}")
    } else if cause.unlisted.is_empty() {
        format!("{key} {wanted}, which no {thing} in {} has", the_pool(at))
    } else {
        format!("{key} {wanted}, which provdiag does not know and Karpenter has not launched")
    }
}

fn class_setting(filter: ClassFilter) -> &'static str {
    match filter {
        ClassFilter::ImageFamily => "imageFamily AzureLinux lacks its GPU driver",
        ClassFilter::GpuDriver => "AMD GPUs need gpu.mode None",
        ClassFilter::HostEncryption => "it lacks encryptionAtHost",
        ClassFilter::LocalDns => "LocalDNS needs 4 vCPUs",
        ClassFilter::ArtifactStreaming => "artifactStreaming does not run on arm64",
        ClassFilter::TrustedLaunch => "it does not support security.trustedLaunch",
    }
}

pub fn note_unlisted(at: &Scene, unlisted: &[Name], notes: &mut Notes) {
    if !unlisted.is_empty() {
        notes.unknown(format!(
            "The built-in size table lacks {}; give provdiag the output of: {}",
            all_of(unlisted),
            list_skus(at.world)
        ));
    } else if at.node_pool().is_some() && at.world.catalog.listed.is_none() {
        notes.unknown(format!("Sizes newer than the built-in table were not considered: {}", list_skus(at.world)));
    }
}

impl Wording for TooFewValues {
    fn summary(&self, at: &Scene) -> String {
        let (pool, key, demanded) = (capitalized(&the_pool(at)), keys::short(&self.key), self.demanded);
        let (count, found) = (self.found.len(), all_of(&self.found));
        let which = if self.is_among_cheapest { format!("{SIZES_PER_CLAIM} cheapest ") } else { String::new() };
        format!(
            "{pool} demands {demanded} values of {key} (minValues), and the {which}sizes that suit the pod have {count}: {found}"
        )
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        notes.advise(format!(
            "Allow more values of {} in {} among the sizes that suit the pod",
            self.key,
            the_pool(at)
        ));
        note_unlisted(at, &[], notes);
        notes.unknown("Karpenter's MIN_VALUES_POLICY is in no object; the default, Strict, is assumed");
    }
}
