//! Recognises Azure's records by content, in the REST shape and in the shape that `az ... -o json` prints.

use serde_json::Value;

use super::data::{AzureData, Call, ManagedCluster};
use super::table::built_in_size;
use crate::cloud::account::{AgentPoolRecord, SizeScale, Sku, SubnetUsage, Usage};
use crate::cloud::price::Price;
use crate::cloud::size::Size;
use crate::name::Name;
use crate::scheduling::Taint;
use crate::text::pattern;

pub enum Record {
    Usage(Usage),
    Skus(Vec<Sku>),
    Subnet(SubnetUsage),
    Pool(Box<AgentPoolRecord>),
    Cluster(ManagedCluster, Vec<AgentPoolRecord>),
    Price {
        region: Name,
        size: Name,
        price: Price,
    },
    /// This call's saved answer lacks fields.
    Cut(Call),
    /// Azure's, but of no use here, such as a disk SKU.
    Irrelevant,
}

/// A JSON value whose fields are found in any letter case, with or without hyphens, at the top or in `properties`.
#[derive(Clone, Copy)]
pub(super) struct Loose<'a>(pub &'a Value);

impl<'a> Loose<'a> {
    pub fn at(self, field: &str) -> Self {
        self.get(field).unwrap_or(Self(&Value::Null))
    }

    /// Tells a field that is null from one that is not there.
    pub fn get(self, field: &str) -> Option<Self> {
        let same = |key: &str| {
            key.bytes().filter(|byte| *byte != b'-').map(|byte| byte.to_ascii_lowercase()).eq(field.bytes())
        };
        let find = |value: &'a Value| value.as_object()?.iter().find(|(key, _)| same(key)).map(|(_, value)| value);
        find(self.0).or_else(|| find(self.0.get("properties")?)).map(Self)
    }

    pub fn exists(self) -> bool {
        !self.0.is_null()
    }

    pub fn text(self) -> &'a str {
        self.0.as_str().unwrap_or_default()
    }

    fn name(self) -> Name {
        self.text().into()
    }

    fn is(self, expected: &str) -> bool {
        self.text().eq_ignore_ascii_case(expected)
    }

    fn flag(self) -> Option<bool> {
        self.exists().then(|| self.0.as_bool().unwrap_or(self.is("true")))
    }

    fn number(self) -> Option<f64> {
        self.0.as_f64().or_else(|| self.text().parse().ok())
    }

    fn count(self) -> Option<u32> {
        self.number().map(|number| number as u32)
    }

    pub fn items(self) -> impl Iterator<Item = Loose<'a>> {
        self.0.as_array().into_iter().flatten().map(Loose)
    }
}

impl AzureData {
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Usage(usage) => drop(self.usages.insert(Usage::key(&usage.name), usage)),
            Record::Skus(skus) => self.skus.extend(skus),
            Record::Subnet(subnet) => self.subnets.push(subnet),
            Record::Pool(pool) => drop(self.pools.insert(pool.name.clone(), *pool)),
            Record::Cluster(cluster, pools) => {
                self.cluster = Some(cluster);
                for pool in pools {
                    self.pools.entry(pool.name.clone()).or_insert(pool);
                }
            }
            Record::Price { region, size, price } => drop(self.prices.entry(region).or_default().insert(size, price)),
            Record::Cut(call) => drop(self.cut.insert(call)),
            Record::Irrelevant => {}
        }
    }
}

impl Record {
    /// `None` if the value is not one of Azure's records; an error if it is one that lacks what we need.
    pub fn recognise(value: &Value) -> Option<Result<Self, String>> {
        let record = Loose(value);
        let has = |field| record.at(field).exists();
        let (what, read) = if has("currentvalue") {
            ("usage", usage(record))
        } else if has("locationinfo") || has("resourcetype") {
            ("SKU", sku(record))
        } else if has("agentpoolprofiles") || has("noderesourcegroup") {
            ("managed cluster", Some(cluster(record)))
        } else if has("vmsize") || has("virtualmachinesprofile") {
            ("agent pool", pool(record).map(|pool| Self::Pool(Box::new(pool))))
        } else if has("retailprice") {
            return Some(price(record));
        } else {
            return None;
        };
        Some(read.ok_or_else(|| format!("an Azure {what} lacks its name or its figures")))
    }
}

fn usage(record: Loose) -> Option<Record> {
    let (used, limit) = (record.at("currentvalue").number()? as i64, record.at("limit").number()? as i64);
    let name = record.at("name").at("value").name().non_empty()?.clone();
    Some(match name.as_str() {
        // Gateway subnets report -1.
        _ if used < 0 || limit < 0 => Record::Irrelevant,
        "SubnetSpace" => Record::Subnet(SubnetUsage { id: record.at("id").name(), free: (limit - used).max(0) }),
        _ => Record::Usage(Usage { name, used, limit }),
    })
}

/// The Retail Prices API has many meters for one size. Only Linux on demand is its list price.
fn price(record: Loose) -> Result<Record, String> {
    let currency = record.at("currencycode");
    if currency.exists() && !currency.is("USD") {
        return Err(format!("a price is in {}, and must be in USD", currency.name()));
    }
    let (region, size) = (record.at("armregionname").text(), record.at("armskuname").name());
    if region.is_empty() || !["armskuname", "type", "productname", "metername"].iter().all(|it| record.at(it).exists())
    {
        return Err("an Azure price lacks its size, region, type, product or meter".to_owned());
    }
    let is_usual = record.at("type").is("Consumption")
        && !pattern!(r"(?i)windows|cloud ?services").is_match(record.at("productname").text())
        && !pattern!(r"(?i)spot|low priority").is_match(record.at("metername").text());
    let price = record.at("retailprice").number().and_then(Price::of_dollars).filter(|_| is_usual);
    Ok(price.map_or(Record::Irrelevant, |price| Record::Price { region: region.to_lowercase().into(), size, price }))
}

fn sku(record: Loose) -> Option<Record> {
    if record.at("resourcetype").exists() && !record.at("resourcetype").is("virtualMachines") {
        return Some(Record::Irrelevant);
    }
    let capability = |name: &str| {
        let found = record.at("capabilities").items().find(|capability| capability.at("name").is(name));
        found.map_or(Loose(&Value::Null), |capability| capability.at("value"))
    };
    let name = record.at("name").name().non_empty()?.clone();
    let known = built_in_size(&name);
    let vcpus = capability("vCPUs").count().or(known.map(|size| size.vcpus));
    let memory_mib =
        capability("MemoryGB").number().map(|gib| (gib * 1024.0) as u32).or(known.map(|size| size.memory_mib));
    let Some((vcpus, memory_mib)) = vcpus.zip(memory_mib) else { return Some(Record::Irrelevant) };

    let implied = known.cloned().unwrap_or_else(|| Size::named(name.clone(), vcpus, memory_mib));
    let nvme_allowed = capability("SupportedEphemeralOSDiskPlacements").text().contains("NvmeDisk");
    let disks = [
        capability("NvmeDiskSizeInMiB").number().filter(|_| nvme_allowed).map(|mib| mib * 1_048_576.0),
        capability("CachedDiskBytes").number(),
        capability("MaxResourceVolumeMB").number().map(|mib| mib * 1_048_576.0),
    ];
    let generations = capability("HyperVGenerations");
    let architecture = capability("CpuArchitectureType");
    let size = Size {
        quota_family: record.at("family").name().non_empty().unwrap_or(&implied.quota_family).clone(),
        gpus: capability("GPUs").count().unwrap_or(implied.gpus),
        arm: if architecture.exists() { architecture.is("Arm64") } else { implied.arm },
        premium_storage: capability("PremiumIO").flag().unwrap_or(implied.premium_storage),
        accelerated_networking: capability("AcceleratedNetworkingEnabled").flag(),
        encryption_at_host: capability("EncryptionAtHostSupported").flag(),
        trusted_launch: generations
            .exists()
            .then(|| generations.text().contains("V2") && capability("TrustedLaunchDisabled").flag() != Some(true)),
        ephemeral_os_gb: match capability("EphemeralOSDiskSupported").flag() {
            Some(false) => Some(0),
            _ => disks.into_iter().flatten().find(|bytes| *bytes > 0.0).map(|bytes| (bytes / 1e9) as u32),
        },
        ..Size::named(name, vcpus, memory_mib)
    };

    let in_location = |info: Loose| {
        let location = info.at("location").text();
        let applies = |restriction: &Loose, kind: &str| {
            let places =
                restriction.at("restrictioninfo").at("locations").items().chain(restriction.at("values").items());
            let places: Vec<Loose> = places.collect();
            restriction.at("type").is(kind) && (places.is_empty() || places.iter().any(|place| place.is(location)))
        };
        let of_zones = record.at("restrictions").items().filter(|restriction| applies(restriction, "Zone"));
        let restricted_zones: Vec<Name> = of_zones
            .flat_map(|restriction| restriction.at("restrictioninfo").at("zones").items())
            .map(Loose::name)
            .collect();
        Sku {
            size: size.clone(),
            location: location.to_ascii_lowercase().into(),
            zones: info.at("zones").items().map(Loose::name).filter(|zone| !restricted_zones.contains(zone)).collect(),
            restricted_zones,
            restricted: record.at("restrictions").items().any(|restriction| applies(&restriction, "Location")),
            spot: capability("LowPriorityCapable").flag().unwrap_or(true),
        }
    };
    Some(Record::Skus(record.at("locationinfo").items().map(in_location).collect()))
}

fn cluster(record: Loose) -> Record {
    let network = record.at("networkprofile");
    let mut segments = record.at("id").text().split('/');
    let group = segments.find(|segment| segment.eq_ignore_ascii_case("resourceGroups")).and(segments.next());
    let cluster = ManagedCluster {
        name: record.at("name").name(),
        resource_group: group.unwrap_or_default().into(),
        location: record.at("location").text().to_ascii_lowercase().into(),
        pods_use_subnet: network.at("networkplugin").is("azure") && !network.at("networkpluginmode").is("overlay"),
        node_subnet: record.at("hostedsystemprofile").at("nodesubnetid").name(),
        balances_similar_groups: record.at("autoscalerprofile").at("balancesimilarnodegroups").flag().unwrap_or(false),
        scale_up_delay: record.at("autoscalerprofile").at("newpodscaleupdelay").name(),
    };
    Record::Cluster(cluster, record.at("agentpoolprofiles").items().filter_map(pool).collect())
}

/// Preview versions of the API give one `autoscale` object for the list, and a list of `sizes` for the size.
fn scales(record: Loose) -> Vec<SizeScale> {
    let profile = record.at("virtualmachinesprofile").at("scale");
    let automatic = profile.at("autoscale");
    let all = automatic.items().chain(automatic.0.is_object().then_some(automatic)).chain(profile.at("manual").items());
    let read = |scale: Loose| {
        let size = scale.at("sizes").items().next().unwrap_or(scale.at("size")).name().non_empty()?.clone();
        let present = record.at("virtualmachinenodesstatus").items().find(|status| status.at("size").is(&size));
        Some(SizeScale {
            count: scale.at("count").count().or(present.and_then(|status| status.at("count").count())),
            min_count: scale.at("mincount").count(),
            max_count: scale.at("maxcount").count(),
            size,
        })
    };
    all.filter_map(read).collect()
}

fn pool(record: Loose) -> Option<AgentPoolRecord> {
    let labels = record.at("nodelabels").0.as_object().into_iter().flatten();
    let error = record.at("status").at("provisioningerror");
    let spot = record.at("scalesetpriority").is("Spot");
    let mut taints: Vec<Taint> =
        record.at("nodetaints").items().filter_map(|taint| Taint::parse(taint.text())).collect();
    let spot_taint = Taint::parse("kubernetes.azure.com/scalesetpriority=spot:NoSchedule");
    taints.extend(spot_taint.filter(|taint| spot && !taints.contains(taint)));
    Some(AgentPoolRecord {
        name: record.at("name").name().non_empty()?.clone(),
        size: record.at("vmsize").name(),
        count: record.at("count").count().unwrap_or(0),
        min_count: record.at("mincount").count(),
        max_count: record.at("maxcount").count().filter(|_| record.at("enableautoscaling").flag() != Some(false)),
        max_pods: record.at("maxpods").count(),
        os_disk_gb: record.at("osdisksizegb").count().filter(|gb| *gb > 0),
        zones: record.at("availabilityzones").items().map(Loose::name).collect(),
        labels: labels.map(|(key, value)| (key.as_str().into(), Loose(value).name())).collect(),
        taints,
        system: record.at("mode").is("System"),
        spot,
        windows: record.at("ostype").is("Windows"),
        os_sku: record.at("ossku").name(),
        stopped: record.at("powerstate").at("code").is("Stopped"),
        subnet: record.at("vnetsubnetid").name(),
        pod_subnet: record.at("podsubnetid").name(),
        takes_static_blocks: record.at("podipallocationmode").is("StaticBlock"),
        error: format!("{} {}", error.at("code").text(), error.at("message").text()).as_str().into(),
        ephemeral_os: record.at("osdisktype").is("Ephemeral"),
        deallocates: record.at("scaledownmode").is("Deallocate"),
        scales: scales(record),
        lacks_shape: false,
        lacks_counts: false,
    })
}
