//! A NodePool's limits.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::name::Name;
use crate::scheduling::{Quantity, ResourceList};

/// The API server stores them as they were typed, `100` or `"100"`, and a patch must test for that very form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    amounts: ResourceList,
    written: BTreeMap<Name, Value>,
}

impl Limits {
    pub fn set(&mut self, resource: &Name, amount: Quantity) {
        self.amounts.insert(resource.clone(), amount);
        self.written.insert(resource.clone(), amount.to_string().into());
    }
}

impl Deref for Limits {
    type Target = ResourceList;

    fn deref(&self) -> &ResourceList {
        &self.amounts
    }
}

impl Serialize for Limits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Limits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = BTreeMap::<Name, Value>::deserialize(deserializer)?;
        let amount = |(resource, value): (&Name, &Value)| match Quantity::deserialize(value) {
            Ok(amount) => Ok((resource.clone(), amount)),
            Err(error) => Err(D::Error::custom(format!("{resource}: {error}"))),
        };
        Ok(Self { amounts: written.iter().map(amount).collect::<Result<_, _>>()?, written })
    }
}
