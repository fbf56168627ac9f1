//! Why the API server refused to make a pod, as a workload's controller passes it on.

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::objects::Kind;
use crate::scheduling::{Quantity, ResourceList};
use crate::text::pattern;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Refusal {
    /// Both lists have only the entries that were exceeded.
    OverQuota {
        quota: Name,
        requested: ResourceList,
        limited: ResourceList,
    },
    /// A quota wants a request or a limit that a container does not state.
    Unstated {
        quota: Name,
    },
    /// By a LimitRange, which is not named.
    OutOfRange {
        resource: Name,
        bound: Quantity,
    },
    RequestOverLimit {
        resource: Name,
        limit: Quantity,
    },
    PodSecurity {
        level: Name,
    },
    Missing {
        kind: Kind,
        name: Name,
    },
    WebhookDenies(Name),
    WebhookFails(Name),
    Policy(Name),
    Other,
}

/// The API server's own words, without the pod's name, which differs at each try.
pub fn without_preamble(message: &str) -> &str {
    let preamble = pattern!(concat!(
        r"^(?:Error creating(?: job)?: |Failed to create new replica set \S+ |[Cc]reate (?:Claim \S+ for )?Pod \S+ in StatefulSet \S+ failed error: )?",
        r#"(?:failed to create PVC \S+: )?(?:[\w.]+ "[^"]*" is (?:forbidden|invalid): |Internal error occurred: )?"#,
    ));
    &message[preamble.find(message).map_or(0, |found| found.end())..]
}

impl Refusal {
    /// The part of its words that this type does not hold, such as a webhook's own text.
    pub fn detail<'w>(&self, words: &'w str) -> &'w str {
        let lead = match self {
            Self::Unstated { .. } => "must specify ",
            Self::PodSecurity { .. } => "\": ",
            Self::WebhookDenies(_) | Self::Policy(_) => "request: ",
            _ => "",
        };
        words.split_once(lead).map_or(words, |(_, detail)| detail)
    }

    /// Every pattern is anchored at the start, so that a webhook's text cannot pass for another refusal.
    pub fn parse(words: &str) -> Self {
        let first = |pattern: &regex::Regex| Some(Name::from(&pattern.captures(words)?[1]));
        let missing = |kind: Kind, pattern| first(pattern).map(|name| Self::Missing { kind, name });
        let figure = |pattern: &regex::Regex| {
            let found = pattern.captures(words)?;
            Some((Name::from(&found[1]), found[2].parse().ok()?))
        };
        let out_of_range = |pattern| figure(pattern).map(|(resource, bound)| Self::OutOfRange { resource, bound });

        (over_quota(words))
            .or_else(|| first(pattern!(r"^failed quota: (\S+): must specify")).map(|quota| Self::Unstated { quota }))
            .or_else(|| out_of_range(pattern!(r"^\[?m(?:ax|in)imum (\S+) usage per \w+ is ([\d.]*\w+)")))
            .or_else(|| out_of_range(pattern!(r"^\[?(\S+) max limit to request ratio per \w+ is ([\d.]*\w+)")))
            .or_else(|| {
                let over = pattern!(
                    r#"^\[?spec\.\S+ Invalid value: "\S+": must be less than or equal to (\S+) limit of ([\d.]*\w+)"#
                );
                figure(over).map(|(resource, limit)| Self::RequestOverLimit { resource, limit })
            })
            .or_else(|| first(pattern!(r#"^violates PodSecurity "(\w+)"#)).map(|level| Self::PodSecurity { level }))
            .or_else(|| missing(Kind::PriorityClass, pattern!(r"^no PriorityClass with name (\S+) was found")))
            .or_else(|| missing(Kind::RuntimeClass, pattern!(r#"^pod rejected: RuntimeClass "(\S+)" not found"#)))
            .or_else(|| missing(Kind::ServiceAccount, pattern!(r"^error looking up service account \S+/(\S+): ")))
            .or_else(|| first(pattern!(r#"^admission webhook "([\w.-]+)" denied"#)).map(Self::WebhookDenies))
            .or_else(|| first(pattern!(r#"^failed calling webhook "([\w.-]+)""#)).map(Self::WebhookFails))
            .or_else(|| first(pattern!(r"^ValidatingAdmissionPolicy '([\w.-]+)' ")).map(Self::Policy))
            .unwrap_or(Self::Other)
    }
}

fn over_quota(words: &str) -> Option<Refusal> {
    let found = pattern!(r"^exceeded quota: (\S+), requested: (\S+), used: \S+, limited: (\S+)").captures(words)?;
    let list = |text: &str| -> Option<ResourceList> {
        let entry =
            |entry: &str| entry.split_once('=').and_then(|(key, value)| Some((key.into(), value.parse().ok()?)));
        text.split(',').map(entry).collect()
    };
    Some(Refusal::OverQuota { quota: found[1].into(), requested: list(&found[2])?, limited: list(&found[3])? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhooks_text_passes_for_no_other_refusal() {
        let text = r#"Error creating: admission webhook "a.example.com" denied the request: pods "x" is forbidden: exceeded quota: team, requested: pods=1, used: pods=1, limited: pods=1"#;
        assert_eq!(Refusal::parse(without_preamble(text)), Refusal::WebhookDenies("a.example.com".into()));
    }

    #[test]
    fn two_tries_give_the_same_words() {
        let tries = [r#"Error creating: pods "web-"#, r#"Create Pod db-0 in StatefulSet db failed error: pods "db-0"#];
        let words = tries.map(|lead| without_preamble(&format!(r#"{lead}" is forbidden: no"#)).to_owned());
        assert_eq!(words, ["no", "no"]);
    }
}
