//! An Azure VM size: the labels that Karpenter gives it, and the room that it has for pods.

use crate::cloud::size::{AMD_GPU, LabelValue, Life, Measure, NVIDIA_GPU, Size};
use crate::name::Name;
use crate::scheduling::{CPU, MEMORY, PODS, Quantity, Resources, keys};
use crate::text::pattern;

/// The parts of a name such as `Standard_NC24ads_A100_v4`.
#[derive(Debug, PartialEq)]
pub struct SizeName<'a> {
    /// `NC`
    pub family: &'a str,
    /// `ads`
    pub features: &'a str,
    /// `A100`
    pub accelerator: Option<&'a str>,
    /// `4`
    pub version: Option<&'a str>,
    /// `Standard_E4-2s_v3` offers two of its four vCPUs.
    pub constrained: bool,
}

impl<'a> SizeName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let size = name.strip_prefix("Standard_")?;
        let mut segments = size.split('_');
        let head = segments.next()?;
        let (family, rest) = head.split_at(head.find(|c: char| !c.is_ascii_uppercase()).filter(|at| *at > 0)?);
        let (number, features) =
            rest.split_at(rest.find(|c: char| c != '-' && !c.is_ascii_digit()).unwrap_or(rest.len()));
        let is_number = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_accelerator =
            |text: &&str| !matches!(*text, "Promo" | "NDR") && text.starts_with(|c: char| c.is_ascii_uppercase());
        (!number.is_empty()).then(|| Self {
            family,
            features,
            accelerator: segments.clone().find(is_accelerator),
            version: segments.find_map(|segment| segment.strip_prefix('v').filter(is_number)),
            constrained: number.contains('-'),
        })
    }

    pub fn series(&self) -> String {
        let version = self.version.map(|version| format!("_v{version}")).unwrap_or_default();
        format!("{}{}{version}", self.family, self.features)
    }

    /// Why Karpenter never launches a size of this name, in any region.
    pub fn exclusion(name: &str) -> Option<&'static str> {
        let parsed = SizeName::parse(name)?;
        if parsed.constrained {
            Some("has constrained vCPUs")
        } else if parsed.family.starts_with("DC") || parsed.family.starts_with("EC") {
            Some("is a confidential size")
        } else if matches!(name, "Standard_E64i_v3" | "Standard_E64is_v3") {
            Some("is not supported by AKS")
        } else if pattern!(r"^Standard_(A[01]|B1|B2[ap]?ts|DS?1|F1)([a-z_]|$)").is_match(name) {
            Some("has under 2 vCPUs or 3.5 GiB")
        } else if pattern!(r"^Standard_(NV\d+(as_v4|s_v2)$|NP|NCC)").is_match(name) {
            Some("has an accelerator that Karpenter does not support")
        } else {
            None
        }
    }
}

impl Size {
    /// A size with what its name implies.
    pub fn named(name: Name, vcpus: u32, memory_mib: u32) -> Self {
        let (arm, premium_storage) = SizeName::parse(&name).map_or((false, false), |parsed| {
            // The Grace processor of the GB sizes is an Arm one.
            let arm = parsed.features.contains('p') || parsed.accelerator.is_some_and(|name| name.starts_with("GB"));
            (arm, parsed.features.contains('s') || matches!(parsed.family, "DS" | "GS"))
        });
        Self { name, vcpus, memory_mib, arm, premium_storage, ..Self::default() }
    }

    pub fn suits_karpenter(&self) -> bool {
        self.vcpus >= 2
            && self.memory_mib >= 3584
            && SizeName::parse(&self.name).is_some()
            && SizeName::exclusion(&self.name).is_none()
    }

    /// By Azure's announcements up to 2026. A promotional size counts as retired.
    pub fn life(&self) -> Life {
        if pattern!(r"_Promo$|^Standard_(NC\d+r?s_v3|NV\d+s_v[23]|NV\d+as_v4)$").is_match(&self.name) {
            return Life::Retired;
        }
        let until_2028 = pattern!(r"^Standard_(A\d+m?_v2|B\d+[lm]?s|DS?\d+(_v2)?|F\d+s?|GS?\d+|[FL]\d+s(_v2)?)$");
        if until_2028.is_match(&self.name) { Life::Retiring } else { Life::Current }
    }

    pub fn gpu_maker(&self) -> Option<&'static str> {
        let amd = self.name.contains("_V710_") || self.name.contains("_MI300X_");
        if amd { Some("amd") } else { (self.gpus > 0).then_some("nvidia") }
    }

    pub fn gpus_of(&self, resource: &str) -> u32 {
        match (resource, self.gpu_maker()) {
            (NVIDIA_GPU, Some("nvidia")) | (AMD_GPU, Some("amd")) => self.gpus,
            _ => 0,
        }
    }

    /// Azure Linux has drivers for NVIDIA's V100 to H200 generations only.
    pub fn runs_azure_linux(&self) -> bool {
        let has_drivers = pattern!(r"^Standard_(N[CD]\w+_v[345]|ND40rs_v2|NV\w+_A10_v5)$");
        self.gpu_maker().is_none_or(|maker| maker == "nvidia" && has_drivers.is_match(&self.name))
    }

    /// Without Azure's word, only the series that are known to lack it: generation 1, Ampere's, and the first M.
    pub fn has_trusted_launch(&self) -> bool {
        let lacks_it =
            pattern!(r"^Standard_(A\d+m?_v2|[DFG]\d+|D\d+_v[23](_Promo)?|E\d+_v3|[BDE]\d+p[a-z]*_v[25]|M\d+[a-z]*)$");
        self.trusted_launch.unwrap_or_else(|| !lacks_it.is_match(&self.name))
    }

    /// The labels that depend on the size alone, always with the same keys in the same order.
    pub fn labels(&self) -> [(&'static str, LabelValue); 16] {
        use LabelValue::*;
        let is = |value: &dyn ToString| Is(value.to_string());
        let name = SizeName::parse(&self.name);
        let part = |pick: fn(&SizeName) -> String| name.as_ref().map_or(Unknown, |name| Is(pick(name)));
        // The provider's parser of names does not take MI300X for an accelerator.
        let gpu_name = name.as_ref().and_then(|name| name.accelerator).filter(|token| *token != "MI300X");
        [
            (keys::INSTANCE_TYPE, is(&self.name)),
            (keys::SKU_NAME, is(&self.name)),
            (keys::ARCH, is(&self.arch())),
            (keys::SKU_FAMILY, part(|name| name.family[..1].to_owned())),
            (keys::SKU_SERIES, part(|name| name.series())),
            (keys::SKU_VERSION, part(|name| name.version.unwrap_or("1").to_owned())),
            (keys::SKU_CPU, is(&self.vcpus)),
            (keys::AKS_CPU, is(&self.vcpus)),
            (keys::SKU_MEMORY, is(&self.memory_mib)),
            (keys::AKS_MEMORY, is(&self.memory_mib)),
            (keys::GPU_COUNT, is(&self.gpus)),
            (keys::GPU_MAKER, self.gpu_maker().map_or(Absent, |maker| is(&maker))),
            (keys::GPU_NAME, self.gpu_maker().and(gpu_name).map_or(Absent, |token| is(&token))),
            (keys::PREMIUM_STORAGE, is(&self.premium_storage)),
            (keys::ACCELERATED_NETWORKING, self.accelerated_networking.map_or(Unknown, |has| is(&has))),
            (
                keys::EPHEMERAL_OS_SIZE,
                self.ephemeral_os_gb.map_or(Unknown, |gb| if gb == 0 { Absent } else { is(&gb) }),
            ),
        ]
    }

    pub fn is_of_family(&self, family: &str) -> bool {
        let letters = |text| str::bytes(text).filter(|byte| *byte != b' ').map(|byte| byte.to_ascii_lowercase());
        !family.is_empty() && letters(&self.quota_family).eq(letters(family))
    }

    /// A size's amount of a resource that no node class changes; zero for any other.
    pub fn amount(&self, resource: &str, measure: Measure) -> Quantity {
        match (resource, measure) {
            (CPU, Measure::Allocatable) => self.allocatable_cpu(),
            (CPU, Measure::Capacity) => Quantity::whole(self.vcpus.into()),
            (MEMORY, Measure::Allocatable) => self.allocatable_memory(),
            (MEMORY, Measure::Capacity) => self.memory_capacity(),
            _ => Quantity::whole(self.gpus_of(resource).into()),
        }
    }

    /// What Karpenter counts against a NodePool's memory limit: 7.5% under the nominal size.
    pub fn memory_capacity(&self) -> Quantity {
        let bytes = i64::from(self.memory_mib / 1024) << 30;
        Quantity::whole(bytes - (bytes as f64 * 0.075).ceil() as i64)
    }

    pub fn allocatable_cpu(&self) -> Quantity {
        let reserved = tapered(self.vcpus.into(), &[(1.0, 0.06), (2.0, 0.04), (4.0, 0.02), (f64::MAX, 0.01)]);
        Quantity::whole(self.vcpus.into()) - Quantity::millis((reserved * 1000.0) as i64)
    }

    /// Karpenter's estimate, which is what it launches by. The kubelet's real figure is larger.
    pub fn allocatable_memory(&self) -> Quantity {
        self.reported_allocatable_memory.unwrap_or_else(|| {
            let rates = [(4.0, 0.25), (8.0, 0.20), (16.0, 0.10), (128.0, 0.06), (f64::MAX, 0.02)];
            let reserved_gib = tapered(f64::from(self.memory_mib) / 1024.0, &rates);
            self.memory_capacity() - Quantity::mebibytes((reserved_gib * 1024.0) as i64 + 750)
        })
    }

    /// An estimate of what an AKS agent pool's kubelet reports, for a pool that has no node to show it.
    pub fn agent_allocatable(&self, max_pods: u32) -> Resources {
        let reserved_cpu = match self.vcpus {
            ..=1 => 60,
            2..=3 => 100,
            cores => 100 + 10 * i64::from(cores),
        };
        let nominal = i64::from(self.memory_mib);
        let reserved_memory = (20 * i64::from(max_pods) + 50).min(nominal / 4) + 100;
        let mut room = Resources::default();
        room.set(CPU, Quantity::whole(self.vcpus.into()) - Quantity::millis(reserved_cpu));
        // The operating system sees about 2.5% less than the nominal size.
        room.set(MEMORY, Quantity::mebibytes(nominal - nominal / 40 - reserved_memory));
        room.set(PODS, Quantity::whole(max_pods.into()));
        for gpu in [NVIDIA_GPU, AMD_GPU] {
            room.set(gpu, Quantity::whole(self.gpus_of(gpu).into()));
        }
        room
    }
}

/// A reservation whose rate falls in steps. Floats, because the provider truncates a float and we must match it.
fn tapered(amount: f64, rates: &[(f64, f64)]) -> f64 {
    let floors = [0.0].into_iter().chain(rates.iter().map(|(ceiling, _)| *ceiling));
    floors.zip(rates).map(|(floor, (ceiling, rate))| (amount.min(*ceiling) - floor).max(0.0) * rate).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocatable_matches_the_providers_figures() {
        for (vcpus, mib, cpu, memory) in [
            (2, 3584, 1900, 1_253_677_465),
            (2, 8192, 1900, 5_226_731_929),
            (4, 16384, 3860, 12_313_637_683),
            (8, 32768, 7820, 27_174_266_470),
            (64, 262_144, 63260, 240_719_704_883),
        ] {
            let size = Size::named("Standard_D2_v2".into(), vcpus, mib);
            assert_eq!(size.allocatable_cpu(), Quantity::millis(cpu));
            assert_eq!(size.allocatable_memory(), Quantity::whole(memory));
        }
    }

    #[test]
    fn names_give_series_and_accelerator() {
        let parts = |name| SizeName::parse(name).map(|parsed| (parsed.series(), parsed.accelerator));
        assert_eq!(parts("Standard_NC24ads_A100_v4"), Some(("NCads_v4".into(), Some("A100"))));
        assert_eq!(parts("Standard_DS2_v2_Promo"), Some(("DS_v2".into(), None)));
        assert_eq!(parts("Standard_M128bds_3_v3"), Some(("Mbds_v3".into(), None)));
        assert_eq!(parts("Standard_B2ms"), Some(("Bms".into(), None)));
        assert_eq!(parts("standard_f16s_v2"), None);
    }
}
