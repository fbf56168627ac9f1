//! Edits to a list that leave its other entries where they are, which keeps a patch short.

/// Puts the new entries where the first of those that they replace was, or else at the end.
pub(super) fn replace_where<T>(list: &mut Vec<T>, is_replaced: impl Fn(&T) -> bool, new: Vec<T>) {
    let place = list.iter().position(&is_replaced).unwrap_or(list.len());
    list.retain(|own| !is_replaced(own));
    list.splice(place..place, new);
}
