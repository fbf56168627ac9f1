//! A running pod's name, without an allocation of its own: replicas differ only in its last few characters.

use crate::name::Name;

const ENDING: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PodName {
    stem: Name,
    /// Padded with zeros, which no name has.
    ending: [u8; ENDING],
}

impl PodName {
    pub fn of(name: &Name) -> Self {
        let place = name.rfind('-').filter(|place| name.len() - place <= ENDING && name.is_ascii());
        let mut own =
            Self { stem: place.map_or_else(|| name.clone(), |place| name[..place].into()), ending: [0; ENDING] };
        let ending = &name.as_bytes()[place.unwrap_or(name.len())..];
        own.ending[..ending.len()].copy_from_slice(ending);
        own
    }

    pub fn whole(&self) -> String {
        self.stem
            .chars()
            .chain(self.ending.iter().take_while(|byte| **byte != 0).map(|byte| char::from(*byte)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_back_any_name() {
        for name in ["web-7d9f-x7k2p", "db-0", "a-1234567", "a-12345678", "plain", "", "-", "a-", "é-é"] {
            assert_eq!(PodName::of(&name.into()).whole(), name);
        }
    }
}
