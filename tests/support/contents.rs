//! What a control plane has stored, and how to put that back after a test.
//!
//! This goes straight to etcd. So it misses no kind of object, and no finalizer or grace period holds it up. The API
//! server learns of the changes as it would of another API server's.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// etcd takes no more operations than this in one transaction.
const MOST_OPERATIONS: usize = 128;

/// Every object, by its key in etcd, such as `/registry/pods/default/web`.
pub struct Contents(BTreeMap<String, Stored>);

struct Stored {
    revision: Value,
    value: Value,
}

impl Contents {
    pub fn of(plane: &ControlPlane) -> Self {
        Self::read(plane, json!({}))
    }

    fn read(plane: &ControlPlane, options: Value) -> Self {
        // The range ends before the character that follows the slash.
        let range = options.with(json!({"key": base64("/registry/"), "range_end": base64("/registry0")}));
        let entry = |found: &Value| {
            let key = String::from_utf8(BASE64_STANDARD.decode(found["key"].text()).unwrap()).unwrap();
            (key, Stored { revision: found["mod_revision"].clone(), value: found["value"].clone() })
        };
        Self(plane.etcd_api.create("/v3/kv/range", &range)["kvs"].items().iter().map(entry).collect())
    }

    /// The keys of the objects that have been made, changed or deleted since.
    pub fn changed_keys(&self, plane: &ControlPlane) -> Vec<String> {
        let Self(now) = Self::read(plane, json!({"keys_only": true}));
        let made = now.keys().filter(|key| !self.0.contains_key(*key));
        let others = self.0.iter().filter(|(key, old)| now.get(*key).is_none_or(|new| new.revision != old.revision));
        made.chain(others.map(|(key, _)| key)).cloned().collect()
    }

    pub fn put_back(&mut self, keys: &[String], plane: &ControlPlane) {
        for keys in keys.chunks(MOST_OPERATIONS) {
            let undo = |key: &String| match self.0.get(key) {
                Some(old) => json!({"request_put": {"key": base64(key), "value": old.value}}),
                None => json!({"request_delete_range": {"key": base64(key)}}),
            };
            let transaction = json!({"success": Value::from_iter(keys.iter().map(undo))});
            let answer = plane.etcd_api.create("/v3/kv/txn", &transaction);
            for key in keys {
                if let Some(old) = self.0.get_mut(key) {
                    old.revision = answer["header"]["revision"].clone();
                }
            }
        }
    }
}
