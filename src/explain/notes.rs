//! What each family of causes has to say, and where it goes.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::advice::Advice;
use crate::api::Evidence;
use crate::engine::scene::Scene;
use crate::objects::Condition;
use crate::text::{mask_ids, one_line};

pub trait Wording {
    /// One sentence with the names and numbers that matter.
    fn summary(&self, at: &Scene) -> String;

    /// Adds the steps, advice and unknowns that belong to this cause when it is the answer.
    fn explain(&self, at: &Scene, notes: &mut Notes);
}

#[derive(Default)]
pub struct Notes {
    pub chain: Vec<String>,
    pub advice: Vec<Advice>,
    pub unknowns: Vec<String>,
    pub evidence: Vec<Evidence>,
}

impl Notes {
    pub fn step(&mut self, sentence: impl Into<String>) {
        self.chain.push(sentence.into());
    }

    pub fn advise(&mut self, summary: impl Into<String>) {
        self.offer(Advice::new(summary));
    }

    pub fn advise_with(&mut self, summary: impl Into<String>, command: impl Into<String>) {
        self.offer(Advice::new(summary).with(command));
    }

    /// For where the search finds no fix that keeps every rule.
    pub fn fall_back_on(&mut self, summary: impl Into<String>) {
        self.offer(Advice::new(summary).fallback());
    }

    pub fn offer(&mut self, advice: Advice) {
        self.advice.push(advice);
    }

    pub fn unknown(&mut self, sentence: impl Into<String>) {
        self.unknowns.push(sentence.into());
    }

    pub fn cite(&mut self, source: &str, object: String, message: &str, first_seen: Option<Timestamp>, count: u32) {
        self.evidence.push(evidence(source, object, message, first_seen, count));
    }

    /// One of the figures that Azure gave when asked.
    pub fn cite_azure(&mut self, object: String, message: &str) {
        self.cite("azure", object, message, None, 1);
    }

    pub fn cite_condition(&mut self, object: String, condition: &Condition, message: &str) {
        self.cite("karpenter", object, message, condition.last_transition_time, 1);
    }
}

pub fn evidence(source: &str, object: String, message: &str, first_seen: Option<Timestamp>, count: u32) -> Evidence {
    Evidence {
        source: source.to_owned(),
        object,
        message: message.to_owned(),
        first_seen: first_seen.map(to_time),
        count,
    }
}

/// The API keeps whole seconds.
pub fn to_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

/// Bounded, on one line, and without Azure's ids.
pub fn tidy(text: &mut String, limit: usize) {
    *text = one_line(&mask_ids(text), limit);
}
