//! Lists, counts and ages, as they read in a sentence.

use std::fmt::Display;

use jiff::SignedDuration;

/// `a`, `a or b`, `a, b or c`, `a, b, c or 4 more`.
pub fn either<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, "or")
}

/// `a`, `a and b`, `a, b and c`, `a, b, c and 4 more`.
pub fn all_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, "and")
}

/// To end a sentence with, or nothing.
pub fn did_you_mean(meant: Option<&str>) -> String {
    meant.map(|meant| format!("; did you mean \"{meant}\"?")).unwrap_or_default()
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
    fn long_lists_say_how_many_are_left_out() {
        assert_eq!(either(1..=2), "1 or 2");
        assert_eq!(all_of(1..=4), "1, 2, 3 and 4");
        assert_eq!(all_of(1..=9), "1, 2, 3 and 6 more");
    }
}
