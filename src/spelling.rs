//! Tells a slip of the hand from a different name.

/// The candidate that `typed` is most likely a slip for: another letter case, a missing prefix, or a typo.
pub fn near_miss<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    fn tail(text: &str) -> &str {
        text.bytes().rposition(|byte| byte == b'/').map_or(text, |slash| &text[slash + 1..])
    }
    // Which characters occur. One edit changes at most two of these bits, so most candidates need no closer look.
    fn letters(text: &str) -> u64 {
        text.chars().fold(0, |bits, c| bits | 1 << (c.to_ascii_lowercase() as u32 % 64))
    }
    fn digits(text: &str) -> impl Iterator<Item = u8> {
        text.bytes().filter(u8::is_ascii_digit)
    }
    let own = tail(typed);
    let allowed = if own.len() < 4 { 0 } else { 1 + own.len() / 10 };
    let distance = |candidate: &str| {
        let other = tail(candidate);
        // Names that differ in a number, such as two zones, are different things and no typo.
        let comparable = other.len().abs_diff(own.len()) <= allowed
            && (letters(own) ^ letters(other)).count_ones() as usize <= 2 * allowed
            && digits(own).eq(digits(other));
        let distance = || strsim::osa_distance(&own.to_ascii_lowercase(), &other.to_ascii_lowercase());
        comparable.then(distance).filter(|found| *found <= allowed)
    };
    candidates
        .into_iter()
        .filter(|candidate| *candidate != typed)
        .filter_map(|candidate| Some((distance(candidate)?, candidate)))
        .min()
        .map(|(_, candidate)| candidate)
}

/// The three whose names are most like `typed`, for a message that says what there is.
pub fn nearest<T>(typed: &str, candidates: impl IntoIterator<Item = T>, name_of: impl Fn(&T) -> &str) -> Vec<T> {
    let mut all: Vec<T> = candidates.into_iter().collect();
    all.sort_by_cached_key(|it| (!name_of(it).contains(typed), strsim::osa_distance(typed, name_of(it))));
    all.truncate(3);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_misses_are_typos_and_not_siblings() {
        assert_eq!(near_miss("teir", ["team", "tier"]), Some("tier"));
        assert_eq!(near_miss("sku-family", ["karpenter.azure.com/sku-family"]), Some("karpenter.azure.com/sku-family"));
        assert_eq!(near_miss("eastus-1", ["eastus-2"]), None);
        assert_eq!(near_miss("web", ["wet"]), None);
    }
}
