//! Why a VM was not created, from Azure's raw error or from the sentence that Karpenter puts in its place.

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::name::{Message, Name};
use crate::text::{mask_ids, one_line, pattern};

/// How far beyond the failed offering an error reaches. Karpenter stops asking for what is within reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// Nothing is avoided: the next launch in the pool meets the same error.
    Pool,
    /// Every spot VM.
    Spot,
    /// The size and larger ones of its quota family, in one zone.
    Zone,
    /// Those sizes in every numbered zone, or in no zone, whichever was tried.
    Scope,
    /// Those sizes anywhere.
    Region,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Quota {
    /// Karpenter's own wording leaves out the family's name.
    Family(Option<Name>),
    Regional,
    Spot,
}

/// A setting of the pool's VMs that an error or a policy objects to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    HostEncryption,
    DiskKey,
    TrustedLaunch,
    Tags,
    OsDisk,
    Image,
    Size,
}

/// Only the words are stored, so that a later release reads an old memory with its own, better rules.
#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    code: Name,
    text: Message,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct LaunchError {
    /// The condition's reason or the backoff's code.
    pub code: Name,
    /// With ids masked.
    pub text: Message,
    /// `Unknown` for a message that is no failure of Azure's, such as a node class that is not ready.
    pub reason: Reason,
    pub reach: Reach,
    /// Whether it holds for spot and on-demand alike.
    pub either_capacity: bool,
    pub quota: Option<Quota>,
}

impl From<Stored> for LaunchError {
    fn from(stored: Stored) -> Self {
        Self::read(stored.code, &stored.text)
    }
}

impl From<LaunchError> for Stored {
    fn from(error: LaunchError) -> Self {
        Self { code: error.code, text: error.text }
    }
}

/// A call that never got Azure's answer. Whatever wraps it speaks of what was being attempted, not of what failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unanswered {
    Network,
    Credential,
}

impl Unanswered {
    /// With the words from the marker on. The network comes first, since it also fails the request for a token.
    fn find(text: &str) -> Option<(Self, &str)> {
        let network = pattern!(
            r#"(?:proxyconnect tcp|Client\.Timeout exceeded|(?:Get|Put|Post) "[^"]*": (?:unexpected )?EOF|dial (?:tcp|udp)|(?:read|write) tcp|net/http: TLS handshake timeout|x509: |tls: failed to verify).*"#
        );
        let credential = pattern!(
            r"(?:(?:Default\w+|ManagedIdentity|WorkloadIdentity|ClientAssertion|ClientSecret|ChainedToken)Credential\b|[fF]ailed to (?:acquire a|refresh the) [tT]oken|Identity not found).*"
        );
        // A VM's own bootstrap prints such errors too, and that is no failure of the provisioner's call.
        if text.contains("VMExtension") {
            return None;
        }
        let entra = || pattern!(r"AADSTS\d+.*").find(text);
        let found = |kind: Self, found: Option<regex::Match<'_>>| found.map(|found| (kind, &text[found.start()..]));
        found(Self::Credential, entra())
            .or_else(|| found(Self::Network, network.find(text)))
            .or_else(|| found(Self::Credential, credential.find(text).filter(|_| !text.contains("RESPONSE 429"))))
    }
}

/// The first row with a marker in the code or the text wins: (markers, reason, reach, either capacity type).
#[rustfmt::skip]
const RULES: [(&[&str], Reason, Reach, bool); 18] = [
    (&["resolving node class", "NodeClassReadinessUnknown", "resolving NodeClass readiness"], Reason::Unknown, Reach::Pool, true),
    (&["RequestDisallowedByPolicy", "disallowed by policy"], Reason::PolicyDenied, Reach::Pool, true),
    (&["SubnetIsFull", "InsufficientSubnetSize", "does not have enough capacity for"], Reason::SubnetFull, Reach::Pool, true),
    (&["AuthorizationFailed", "not have authorization", "not have permission", "InvalidAuthenticationToken",
       "ExpiredAuthenticationToken", "RESPONSE 401", "StatusCode=401", "RBACMissing"], Reason::AuthorizationFailed, Reach::Pool, true),
    (&["RESPONSE 429", "StatusCode=429", "HTTPStatusCode: 429", "TooManyRequests", "Throttled", "too many requests"], Reason::Throttled, Reach::Pool, true),
    (&["LowPriorityCores", "LowPriorityQuota"], Reason::QuotaExceeded, Reach::Spot, false),
    (&["Total Regional Cores", "vCPU quota limit for subscription"], Reason::QuotaExceeded, Reach::Pool, false),
    (&["vCPU quota for", "Cores quota", "QuotaExceeded", "SubscriptionQuotaReached", "quota limits of Core",
       "InsufficientVCPUQuota"], Reason::QuotaExceeded, Reach::Region, false),
    (&["VMSizeNotSupported", "is not supported for this subscription", "is not supported for subscription",
       "is not allowed in your subscription"], Reason::SkuNotAvailable, Reach::Region, true),
    (&["SkuNotAvailable", "SKUNotAvailable", "requested SKU is unavailable"], Reason::SkuNotAvailable, Reach::Scope, false),
    (&["OverconstrainedZonalAllocation", "different zone, capacity type or VM size"], Reason::CapacityUnavailable, Reach::Zone, false),
    (&["OverconstrainedAllocation", "allocate resources in all zones"], Reason::CapacityUnavailable, Reach::Scope, false),
    (&["ZonalAllocationFail", "allocate resources in the selected zone"], Reason::CapacityUnavailable, Reach::Zone, true),
    (&["AllocationFail", "allocate resources with selected VM size", "do not have sufficient capacity"], Reason::CapacityUnavailable, Reach::Scope, true),
    (&["VMExtensionProvisioning", "VMExtensionError", "creating VM CSE"], Reason::NodeNotRegistered, Reach::Pool, true),
    (&["RegistrationFailed", "Scale-up timed out", "failed to register within"], Reason::NodeNotRegistered, Reach::Pool, true),
    (&["instance types were unavailable", "no instance types available"], Reason::OfferingsUnavailable, Reach::Pool, true),
    (&["RESPONSE 403", "StatusCode=403"], Reason::AuthorizationFailed, Reach::Pool, true),
];

impl LaunchError {
    pub fn read(code: Name, raw: &str) -> Self {
        let unruled = pattern!("-{20,}").replace_all(raw, " ");
        let text = Message::from(one_line(&mask_ids(&unruled), 1500).as_str());
        // The text first: old releases gave every error the same code, and one code covers two quotas.
        let rule_in = |words: &str| RULES.iter().find(|rule| rule.0.iter().any(|marker| words.contains(marker)));
        let (_, reason, reach, either_capacity) =
            match (Unanswered::find(&text), rule_in(&text).or_else(|| rule_in(&code))) {
                (Some((Unanswered::Credential, _)), _) => (&[][..], Reason::AuthorizationFailed, Reach::Pool, true),
                (Some((Unanswered::Network, _)), _) | (None, None) => {
                    (&[][..], Reason::LaunchFailed, Reach::Pool, true)
                }
                (None, Some(rule)) => *rule,
            };
        let quota = (reason == Reason::QuotaExceeded).then(|| match reach {
            Reach::Spot => Quota::Spot,
            Reach::Pool => Quota::Regional,
            _ => Quota::Family(capture(pattern!(r"(?:approved|family) ([\w ]+?Family)"), &text).map(Name::from)),
        });
        Self { code, text, reason, reach, either_capacity, quota }
    }

    pub fn unanswered(&self) -> Option<Unanswered> {
        Unanswered::find(&self.text).map(|(kind, _)| kind)
    }

    /// False where an event or a status cut it short.
    pub fn is_whole(&self) -> bool {
        !self.text.ends_with("<truncated>") && !self.text.ends_with("...")
    }

    pub fn is_capacity_restriction(&self) -> bool {
        self.text.contains("Capacity Restrictions")
    }

    pub fn is_timeout(&self) -> bool {
        self.text.contains(" timed out")
    }

    pub fn size(&self) -> Option<&str> {
        capture(pattern!(r"\b(Standard_[A-Z]+\d[\w-]*)(?:$|[^\w.-]|\.(?:$|[^.]))"), &self.text)
    }

    pub fn zone(&self) -> Option<&str> {
        capture(pattern!(r"zone \(?([a-z][a-z0-9]*-\d|0)\b"), &self.text)
    }

    pub fn is_spot(&self) -> Option<bool> {
        let named = pattern!(r"(?:level|regional|with|type) (spot|on-demand)\b");
        if self.reach == Reach::Spot { Some(true) } else { capture(named, &self.text).map(|word| word == "spot") }
    }

    /// The limit, its use and the vCPUs that were asked for, in Azure's current or older wording.
    pub fn quota_figures(&self) -> Option<[i64; 3]> {
        let figures = pattern!(
            r"(?:Current Limit|Maximum allowed): (\d+), Current (?:Usage|in use): (\d+), Additional (?:Required|requested): (\d+)"
        );
        let found = figures.captures(&self.text)?;
        Some([found[1].parse().ok()?, found[2].parse().ok()?, found[3].parse().ok()?])
    }

    pub fn subnet(&self) -> Option<&str> {
        capture(pattern!(r"(?:Subnet '?(?:\S*/)?|/subnets/)([\w.-]+)'? with address prefix"), &self.text)
            .or_else(|| capture(pattern!(r"/subnets/([\w.-]+)(?:['\s]|$)"), &self.text))
    }

    pub fn address_prefix(&self) -> Option<&str> {
        capture(pattern!(r"address prefix ([\da-f.:]+/\d+)"), &self.text)
    }

    /// A linked authorization error first names the action that is allowed.
    pub fn missing_action(&self) -> Option<&str> {
        capture(pattern!(r"not have (?:permission|authorization) to perform action(?:\(s\))? '([\w./*]+)'"), &self.text)
    }

    pub fn policy(&self) -> Option<&str> {
        capture(pattern!(r#"policyAssignmentDisplayName\\?": ?\\?"([^"\\]+)"#), &self.text)
            .or_else(|| capture(pattern!(r"Reasons: '([^']+?)\.?'"), &self.text))
            .or_else(|| capture(pattern!(r#"policyAssignment\\?": ?\{ ?\\?"name\\?": ?\\?"([^"\\]+)"#), &self.text))
    }

    /// Looked for in Azure's own sentence and the policy's name, since a request's path names images and disks too.
    pub fn setting(&self) -> Option<Setting> {
        let words = format!("{} {}", self.policy().unwrap_or_default(), self.detail());
        let settings = [
            (pattern!(r"(?i)encryption[ -]?at[ -]?host|host[ -]based encryption"), Setting::HostEncryption),
            (pattern!(r"(?i)disk ?encryption ?set|customer-managed key"), Setting::DiskKey),
            (pattern!(r"(?i)trusted ?launch|secure ?boot|vtpm"), Setting::TrustedLaunch),
            (pattern!(r"(?i)\btag(s|ged|ging)?\b|InvalidTag"), Setting::Tags),
            (pattern!(r"(?i)\bos ?disk|disk ?size|DiffDisk"), Setting::OsDisk),
            (pattern!(r"(?i)\bimages?\b|ImageNotFound"), Setting::Image),
            (pattern!(r"(?i)\b(sizes?|skus?)\b"), Setting::Size),
        ];
        settings.into_iter().find(|(pattern, _)| pattern.is_match(&words)).map(|(_, setting)| setting)
    }

    pub fn exit_status(&self) -> Option<u32> {
        capture(pattern!(r"exit status=(\d+)"), &self.text)?.parse().ok()
    }

    /// Azure's own code and sentence, without the request and the wrapping.
    pub fn detail(&self) -> String {
        if let Some((_, innermost)) = Unanswered::find(&self.text) {
            return innermost.to_owned();
        }
        let code = capture(pattern!(r#"(?:ERROR CODE: |[cC]ode="?)(\w+)"#), &self.text);
        let message = capture(pattern!(r#"(?:"message": ?"|[mM]essage="?)((?:[^"\\]|\\.)+)"#), &self.text);
        match (code, message) {
            (Some(code), Some(message)) => format!("{code}: {message}"),
            (Some(code), None) => code.to_owned(),
            _ => pattern!(
                r"^(Failed to register: |NodeClaim \S+ event: |creating nodeclaim, |creating instance failed, )*"
            )
            .replace(&self.text, "")
            .into_owned(),
        }
    }
}

fn capture<'a>(pattern: &Regex, text: &'a str) -> Option<&'a str> {
    Some(pattern.captures(text)?.get(1)?.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> LaunchError {
        LaunchError::read("CreateInstanceFailed".into(), text)
    }

    #[test]
    fn raw_quota_errors_keep_their_figures() {
        let error = read(
            "failed to begin create AKS machine \"a\", unhandled error: OperationNotAllowed: Operation could not be \
             completed as it results in exceeding approved Standard NCASv3_T4 Family Cores quota. Location: eastus, \
             Current Limit: 10, Current Usage: 8, Additional Required: 4, (Minimum) New Limit Required: 12.",
        );
        assert_eq!(error.quota, Some(Quota::Family(Some("Standard NCASv3_T4 Family".into()))));
        assert_eq!(error.quota_figures(), Some([10, 8, 4]));
        let old = read(
            "results in exceeding quota limits of Core. Maximum allowed: 4, Current in use: 4, Additional requested: 2.",
        );
        assert_eq!((old.reason, old.quota_figures()), (Reason::QuotaExceeded, Some([4, 4, 2])));
    }

    #[test]
    fn karpenters_sentences_name_the_offering() {
        let error = read(
            "unable to allocate resources in the selected zone (eastus2-3) with spot capacity type and Standard_D8s_v5 \
             VM size. (will try a different zone, capacity type or VM size to fulfill your request)",
        );
        assert_eq!((error.reason, error.reach), (Reason::CapacityUnavailable, Reach::Zone));
        assert_eq!(
            (error.size(), error.zone(), error.is_spot()),
            (Some("Standard_D8s_v5"), Some("eastus2-3"), Some(true))
        );
        assert_eq!(read("VM size Standard_D8s_v...").size(), None, "a name that was cut short is no name");
    }

    #[test]
    fn a_call_that_got_no_answer_is_not_classed_by_its_wrapper() {
        let lookup = "Get \"https://example.test\": dial tcp: lookup example.test: no such host";
        for wrapper in
            ["resolving node class", "no instance types available", "checking vCPU quota for D2", "SubnetNotFound"]
        {
            let classed = |inner: &str| {
                let error = read(&format!("{wrapper}, {inner}"));
                (error.reason, error.unanswered(), error.detail()[..8].to_owned())
            };
            let (network, credential) = (Some(Unanswered::Network), Some(Unanswered::Credential));
            assert_eq!(classed(lookup), (Reason::LaunchFailed, network, "dial tcp".into()));
            assert_eq!(classed(&format!("WorkloadIdentityCredential: {lookup}")).1, network);
            let expired = classed("ClientSecretCredential failed. AADSTS7000222: The secret has expired");
            assert_eq!(expired, (Reason::AuthorizationFailed, credential, "AADSTS70".into()));
            assert_eq!(classed("DefaultAzureCredential: failed to acquire a token").1, credential);
        }
        assert_eq!(read("ManagedIdentityCredential failed. RESPONSE 429").reason, Reason::Throttled);
        assert_eq!(read("resolving node class: Get \"https://example.test\": EOF").reason, Reason::LaunchFailed);
        assert_eq!(read(&format!("VMExtensionProvisioningError: {lookup}")).reason, Reason::NodeNotRegistered);
    }

    #[test]
    fn unknown_text_is_kept() {
        let error = read("PUT https://x\nERROR CODE: DiskLocked\n{\"error\": {\"message\": \"The disk is locked.\"}}");
        assert_eq!((error.reason, error.detail().as_str()), (Reason::LaunchFailed, "DiskLocked: The disk is locked."));
    }
}
