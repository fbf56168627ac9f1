//! Helpers for wording, and for keeping other people's text inert.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::LazyLock;

use jiff::SignedDuration;
use regex::Regex;

/// Compiles a pattern on first use.
macro_rules! pattern {
    ($source:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| crate::text::compile($source));
        &*COMPILED
    }};
}
pub(crate) use pattern;

/// Words and digits are ASCII here. Unicode's classes cost megabytes, and match digits that no number parser takes.
pub fn compile(source: &str) -> Regex {
    let ascii = source.replace(r"\w", "[[:word:]]").replace(r"\d", "[[:digit:]]").replace(r"\b", r"(?-u:\b)");
    Regex::new(&ascii).expect("the pattern is valid")
}

/// Control characters drive terminals, and direction marks reorder what a reader sees.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// At most `limit` characters on one line, with single spaces and nothing that a terminal would act on.
pub fn one_line(raw: &str, limit: usize) -> String {
    if raw.len() <= limit && is_plain(raw) {
        return raw.to_owned();
    }
    let mut line = String::new();
    let words = raw.split(|c: char| c.is_whitespace() || is_active(c)).filter(|word| !word.is_empty());
    for (count, c) in words.flat_map(|word| [" ", word]).skip(1).flat_map(str::chars).enumerate() {
        if count == limit {
            line.pop();
            line.push('…');
            break;
        }
        line.push(c);
    }
    line
}

fn is_plain(raw: &str) -> bool {
    raw.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !raw.contains("  ") && raw.trim().len() == raw.len()
}

static AZURE_ID: LazyLock<Regex> = LazyLock::new(|| {
    // The last alternative is an id that a message's length limit cut short.
    Regex::new(concat!(
        "(?i-u)[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}",
        r"|[0-9a-f]{8}-[0-9a-f-]{0,27}(?:\.\.\.|<truncated>|(?u:…))",
    ))
    .expect("the pattern is valid")
});

/// Hides subscription, tenant and principal ids, which a namespace's viewers should not learn.
pub fn mask_ids(raw: &str) -> Cow<'_, str> {
    AZURE_ID.replace_all(raw, "<id>")
}

/// One shell word that means exactly `word`.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(Cow::Borrowed("''"))
}

/// `a`, `a or b`, `a, b or c`, `a, b, c or 4 more`.
pub fn either<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, "or")
}

/// `a`, `a and b`, `a, b and c`, `a, b, c and 4 more`.
pub fn all_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, "and")
}

fn list<T: Display>(items: impl IntoIterator<Item = T>, conjunction: &str) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(4).map(|item| item.to_string()).collect();
    let rest = items.count();
    if rest > 0 {
        shown[3] = format!("{} more", rest + 1);
    }
    match shown.split_last() {
        None => "none".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} {conjunction} {last}", others.join(", ")),
    }
}

/// `1 node`, `3 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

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

/// A duration as kubectl prints an age: `45s`, `14m`, `3h`, `2d`.
pub fn age(duration: SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_is_bounded_and_inert() {
        assert_eq!(one_line("a\n\n  b\x1b[31m\u{202e}c", 50), "a b [31m c");
        assert_eq!(one_line(&"é".repeat(500_000), 4), "ééé…");
        assert_eq!(one_line("four", 4), "four");
    }

    #[test]
    fn ids_are_masked_even_when_cut_short() {
        assert_eq!(mask_ids("/subscriptions/11111111-2222-3333-4444-55555555555A/x"), "/subscriptions/<id>/x");
        assert_eq!(mask_ids("client '11111111-2222-33..."), "client '<id>");
        assert_eq!(mask_ids("aks-apps-30740685-vmss"), "aks-apps-30740685-vmss");
    }

    #[test]
    fn near_misses_are_typos_and_not_siblings() {
        assert_eq!(near_miss("teir", ["team", "tier"]), Some("tier"));
        assert_eq!(near_miss("sku-family", ["karpenter.azure.com/sku-family"]), Some("karpenter.azure.com/sku-family"));
        assert_eq!(near_miss("eastus-1", ["eastus-2"]), None);
        assert_eq!(near_miss("web", ["wet"]), None);
    }

    #[test]
    fn long_lists_say_how_many_are_left_out() {
        assert_eq!(either(1..=2), "1 or 2");
        assert_eq!(all_of(1..=4), "1, 2, 3 and 4");
        assert_eq!(all_of(1..=9), "1, 2, 3 and 6 more");
    }
}
