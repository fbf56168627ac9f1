//! The difference between two projections of an object, as a JSON Patch and as lines to commit.
//!
//! The stored object has fields that a projection lacks, so only leaves and list entries are ever removed.

use serde_json::{Map, Value, json};

/// The fields that tell one entry of a list from the others.
const IDENTITIES: [&str; 4] = ["name", "key", "topologyKey", "containerPort"];
/// Node affinity's, which may not be left without terms.
const REQUIRED_TERMS: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Default)]
pub(super) struct Operations {
    pub tests: Vec<Value>,
    pub changes: Vec<Value>,
}

impl Operations {
    pub fn test(&mut self, path: &str, value: &Value) {
        let test = json!({"op": "test", "path": path, "value": value});
        if !self.tests.contains(&test) {
            self.tests.push(test);
        }
    }

    pub fn compare(&mut self, path: &str, before: &Value, after: &Value) {
        match (before, after) {
            _ if before == after => {}
            (Value::Null, _) => self.changes.push(json!({"op": "add", "path": path, "value": after})),
            (Value::Object(before), _) if !(after.is_null() && path.ends_with(REQUIRED_TERMS)) => {
                for key in keys_of(before, after) {
                    let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
                    self.compare(&path, before.get(key).unwrap_or(&Value::Null), &after[key]);
                }
            }
            (Value::Array(before), _) if before.iter().all(Value::is_object) => {
                self.compare_lists(path, before, after.as_array().map_or(&[], Vec::as_slice))
            }
            _ => {
                // The API server rewrites a container's quantities, so their stored form is not known.
                if !before.is_object() && !path.contains("/resources/") {
                    self.test(path, before);
                }
                self.changes.push(match after {
                    Value::Null => json!({"op": "remove", "path": path}),
                    _ => json!({"op": "replace", "path": path, "value": after}),
                });
            }
        }
    }

    fn compare_lists(&mut self, path: &str, before: &[Value], after: &[Value]) {
        let is_same_length = before.len() == after.len();
        // From the end, so that a removal does not move those still to come.
        for (place, entry) in before.iter().enumerate().rev() {
            let path = format!("{path}/{place}");
            if if is_same_length { *entry == after[place] } else { after.contains(entry) } {
                continue;
            }
            identity(entry).into_iter().for_each(|(field, value)| self.test(&format!("{path}/{field}"), value));
            match is_same_length {
                true => self.compare(&path, entry, &after[place]),
                false => self.changes.push(json!({"op": "remove", "path": path})),
            }
        }
        let added = after.iter().filter(|entry| !is_same_length && !before.contains(entry));
        self.changes.extend(added.map(|entry| json!({"op": "add", "path": format!("{path}/-"), "value": entry})));
    }
}

fn keys_of<'a>(before: &'a Map<String, Value>, after: &'a Value) -> impl Iterator<Item = &'a String> {
    before.keys().chain(after.as_object().into_iter().flat_map(Map::keys).filter(|key| !before.contains_key(*key)))
}

fn identity(entry: &Value) -> Option<(&'static str, &Value)> {
    IDENTITIES.into_iter().find_map(|field| Some((field, entry.get(field)?)))
}

/// What differs, as a strategic merge would have it: `null` for what goes, and a list whole unless its entries have names.
pub(super) fn changed_lines(before: &Value, after: &Value) -> Value {
    match (before, after) {
        (Value::Object(before), Value::Object(_) | Value::Null) => {
            let own = |key: &String| before.get(key).unwrap_or(&Value::Null);
            let changed = keys_of(before, after).filter(|key| *own(key) != after[key]);
            changed.map(|key| (key.clone(), changed_lines(own(key), &after[key]))).collect()
        }
        (Value::Array(before), Value::Array(after)) if after.iter().all(|entry| entry.get("name").is_some()) => {
            let named = |(before, after): (&Value, &Value)| {
                let mut entry = changed_lines(before, after);
                entry["name"] = after["name"].clone();
                entry
            };
            before.iter().zip(after).filter(|(before, after)| before != after).map(named).collect()
        }
        _ => after.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(mut stored: Value, before: Value, after: Value) -> Option<Value> {
        let mut operations = Operations::default();
        operations.compare("", &before, &after);
        let patch: json_patch::Patch =
            serde_json::from_value(json!([operations.tests, operations.changes].concat())).unwrap();
        json_patch::patch(&mut stored, &patch).ok().map(|()| stored)
    }

    #[test]
    fn a_patch_leaves_what_the_projection_lacks() {
        let stored = json!({"metadata": {"labels": {"a/b": "1"}, "annotations": {"keep": "me"}}});
        let patched = applied(stored, json!({"metadata": {"labels": {"a/b": "1"}}}), json!({}));
        assert_eq!(patched.unwrap(), json!({"metadata": {"labels": {}, "annotations": {"keep": "me"}}}));
    }

    #[test]
    fn a_stale_patch_fails_instead_of_editing_another_entry() {
        let taints = |keys: &[&str]| json!({"taints": keys.iter().map(|key| json!({"key": key})).collect::<Vec<_>>()});
        let (before, after) = (taints(&["a", "b", "c"]), taints(&["b"]));
        assert_eq!(applied(before.clone(), before.clone(), after.clone()).unwrap(), after);
        assert_eq!(applied(taints(&["new", "a", "b", "c"]), before, after), None);
        assert_eq!(applied(json!({"cpu": "96"}), json!({"cpu": "8"}), json!({"cpu": "24"})), None);
    }
}
