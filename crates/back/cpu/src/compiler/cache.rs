//! A cache for what plans share. A value lives as long as some plan uses it.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use foldhash::HashMap;

pub struct Cache<K, V> {
    entries: HashMap<K, Weak<V>>,
    /// The size at which dead entries are next swept out.
    sweep_at: usize,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Cache { entries: HashMap::default(), sweep_at: 64 }
    }
}

impl<K: Clone + Eq + Hash, V> Cache<K, V> {
    /// The value of each key. `make` is given the keys that are missing, each once, and makes their values together.
    pub fn get_all<E>(&mut self, keys: &[K], make: impl FnOnce(&[&K]) -> Result<Vec<V>, E>) -> Result<Vec<Arc<V>>, E> {
        let mut found = HashMap::default();
        let mut missing = Vec::new();
        for key in keys {
            if let Entry::Vacant(entry) = found.entry(key) {
                let value = entry.insert(self.entries.get(key).and_then(Weak::upgrade));
                if value.is_none() {
                    missing.push(key);
                }
            }
        }
        if !missing.is_empty() {
            for (&key, value) in missing.iter().zip(make(&missing)?) {
                let value = Arc::new(value);
                self.entries.insert(key.clone(), Arc::downgrade(&value));
                found.insert(key, Some(value));
            }
        }
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|_, value| value.strong_count() > 0);
            self.sweep_at = 2 * self.entries.len() + 64;
        }
        Ok(keys.iter().filter_map(|key| found[key].clone()).collect())
    }
}
