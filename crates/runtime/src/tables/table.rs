//! What the handle of a table points to.

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use tenrace_tensor::{DType, Error, Result, Tensor, bail, element_count, ensure};

use super::entries::{Entries, Item};

/// The most bytes that the padding of a dense table's export may take.
const MAX_PADDING: usize = 1 << 30;

enum Store {
    /// Filled once, and then read without a lock.
    Static(OnceLock<Arc<Entries>>),
    /// Copied on the first write while another session shares it.
    Mutable(RwLock<Arc<Entries>>),
}

/// What sets a dense table apart. TensorFlow keeps it in an array of buckets, which it exports and imports whole.
#[derive(Clone)]
struct Buckets {
    /// The keys that mark a bucket as empty and as deleted.
    reserved: [Vec<u8>; 2],
    initial: usize,
    max_load: f64,
}

/// A hash table.
pub(crate) struct Table {
    pub(super) key: Item,
    pub(super) value: Item,
    buckets: Option<Buckets>,
    store: Store,
    /// Where a checkpoint held its keys and its values.
    pub(super) restored_from: OnceLock<[String; 2]>,
}

impl Table {
    pub(super) fn new(key: Item, value: Item, mutable: bool) -> Result<Table> {
        if !(key.dtype.is_integer() || key.dtype == DType::String)
            || matches!(value.dtype, DType::Resource | DType::Variant)
        {
            return Err(Error::unsupported(format!("a table from {} to {} is not supported", key.dtype, value.dtype)));
        }
        ensure!(element_count(&key.shape)? > 0, "a key must have an element");
        element_count(&value.shape)?;
        let store = if mutable {
            Store::Mutable(RwLock::new(Arc::new(Entries::new(&value))))
        } else {
            Store::Static(OnceLock::new())
        };
        Ok(Table { key, value, buckets: None, store, restored_from: OnceLock::new() })
    }

    pub(super) fn dense(empty: &Tensor, deleted: &Tensor, value: Item, initial: usize, max_load: f64) -> Result<Table> {
        let key = Item { dtype: empty.dtype(), shape: empty.shape().to_vec() };
        ensure!(key.shape.len() <= 1, "the empty key must be a scalar or a vector, not of shape {:?}", key.shape);
        ensure!(key.batch_of(deleted, "keys")?.is_empty(), "the empty key and the deleted key differ in shape");
        let table = Table::new(key, value, true)?;
        let mut reserved = [Vec::new(), Vec::new()];
        for (bytes, tensor) in reserved.iter_mut().zip([empty, deleted]) {
            table.key.each_key(tensor, |_, key| {
                *bytes = key.to_vec();
                Ok(())
            })?;
        }
        ensure!(reserved[0] != reserved[1], "the empty key and the deleted key must differ");
        Ok(Table { buckets: Some(Buckets { reserved, initial, max_load }), ..table })
    }

    /// A table with the same contents and a life of its own. No entry is copied.
    pub fn fork(&self) -> Table {
        let store = match &self.store {
            Store::Static(entries) => Store::Static(entries.clone()),
            Store::Mutable(entries) => {
                Store::Mutable(RwLock::new(entries.read().unwrap_or_else(PoisonError::into_inner).clone()))
            }
        };
        let (buckets, restored_from) = (self.buckets.clone(), self.restored_from.clone());
        Table { key: self.key.clone(), value: self.value.clone(), buckets, store, restored_from }
    }

    /// Whether one is a fork of the other, and neither has changed since.
    pub fn shares_entries_with(&self, other: &Table) -> bool {
        let address = |table: &Table| table.read(|entries| Ok(std::ptr::from_ref(entries))).ok();
        address(self) == address(other)
    }

    /// Where a checkpoint holds the keys and the values of this table, whose shared name is `name`.
    pub fn checkpoint_keys(&self, name: &str) -> [String; 2] {
        self.restored_from.get().cloned().unwrap_or_else(|| ["keys", "values"].map(|part| format!("{name}-{part}")))
    }

    fn read<T>(&self, look: impl FnOnce(&Entries) -> Result<T>) -> Result<T> {
        match &self.store {
            Store::Static(entries) => look(entries.get().ok_or_else(|| Error::broken("the table is not initialised"))?),
            Store::Mutable(entries) => look(&entries.read().unwrap_or_else(PoisonError::into_inner)),
        }
    }

    pub fn check_initialised(&self) -> Result<()> {
        self.read(|_| Ok(()))
    }

    fn write(&self, change: impl FnOnce(&mut Arc<Entries>) -> Result<()>) -> Result<()> {
        let Store::Mutable(entries) = &self.store else { bail!("a static table cannot be changed") };
        change(&mut entries.write().unwrap_or_else(PoisonError::into_inner))
    }

    fn is_reserved(&self, key: &[u8]) -> bool {
        self.buckets.as_ref().is_some_and(|buckets| buckets.reserved.iter().any(|reserved| reserved == key))
    }

    /// Checks keys that the model looks up, adds or removes, and gives the axes that count them.
    fn batch_of<'t>(&self, keys: &'t Tensor) -> Result<&'t [usize]> {
        let batch = self.key.batch_of(keys, "keys")?;
        if self.buckets.is_some() {
            self.key.each_key(keys, |_, key| {
                ensure!(!self.is_reserved(key), "the table's empty key and its deleted key cannot be used as keys");
                Ok(())
            })?;
        }
        Ok(batch)
    }

    fn check_values(&self, values: &Tensor, batch: &[usize]) -> Result<()> {
        let counted = self.value.batch_of(values, "values")?;
        ensure!(counted == batch, "there are {batch:?} keys but {counted:?} values");
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.read(|entries| Ok(entries.len())).unwrap_or(0)
    }

    pub(super) fn find(&self, keys: &Tensor, defaults: &Tensor) -> Result<Tensor> {
        let batch = self.batch_of(keys)?;
        let counted = self.value.batch_of(defaults, "values")?;
        let shape = [batch, &self.value.shape].concat();
        let given = defaults.shape();
        ensure!(
            counted.is_empty() || counted == batch,
            "the default value must have shape {:?} or {shape:?}, not {given:?}",
            self.value.shape
        );
        // TensorFlow's static and dense tables accept a default for each key, but use only the first.
        let default_each = !counted.is_empty() && self.is_mutable() && self.buckets.is_none();
        self.read(|entries| entries.find(&self.key, keys, defaults, default_each, &shape))
    }

    /// Calls `look` with a test of whether the table has a word. As in TF Text, one whose id is -1 counts as absent.
    pub(super) fn as_vocabulary<T>(
        &self,
        look: impl FnOnce(&(dyn Fn(&[u8]) -> bool + Sync)) -> Result<T>,
    ) -> Result<T> {
        let (key, value) = (self.key.dtype, self.value.dtype);
        ensure!(
            (key, value) == (DType::String, DType::I64),
            "a vocabulary is from string to int64, not {key} to {value}"
        );
        self.read(|entries| look(&|word| entries.plain_value(word).is_some_and(|id| id != (-1i64).to_ne_bytes())))
    }

    pub fn is_mutable(&self) -> bool {
        matches!(self.store, Store::Mutable(_))
    }

    pub(super) fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_values(values, self.batch_of(keys)?)?;
        self.write(|entries| self.fill(Arc::make_mut(entries), keys, values))
    }

    pub(super) fn remove(&self, keys: &Tensor) -> Result<()> {
        self.batch_of(keys)?;
        self.write(|entries| {
            let entries = Arc::make_mut(entries);
            self.key.each_key(keys, |_, key| {
                entries.remove(key);
                Ok(())
            })
        })
    }

    fn fill(&self, entries: &mut Entries, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.key.each_key(keys, |index, key| {
            let replaced = !self.is_reserved(key) && entries.insert(key, values, index);
            ensure!(self.is_mutable() || !replaced, "the key {} is given two different values", shown(keys, index));
            Ok(())
        })
    }

    /// Replaces the contents of a mutable table, or initialises a static one.
    pub fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let mut keys = keys.clone();
        let mut values = values.clone();
        if let (Some(_), &[count, _]) = (&self.buckets, keys.shape()) {
            keys = keys.reshaped(&[&[count], &self.key.shape[..]].concat())?;
            values = values.reshaped(&[&[count], &self.value.shape[..]].concat())?;
        }
        self.check_values(&values, self.key.batch_of(&keys, "keys")?)?;
        let mut new = Entries::new(&self.value);
        self.fill(&mut new, &keys, &values)?;
        let Store::Static(entries) = &self.store else {
            return self.write(|entries| {
                *entries = Arc::new(new);
                Ok(())
            });
        };
        ensure!(!keys.is_empty(), "a static table needs one key or more");
        // Graphs initialise a table again on each run. TensorFlow compares only the sizes, and keeps the first.
        let size = new.len();
        ensure!(
            entries.get_or_init(|| Arc::new(new)).len() == size,
            "the table is already initialised with other data"
        );
        Ok(())
    }

    /// The keys and the values.
    pub fn export(&self) -> Result<Vec<Tensor>> {
        self.read(|entries| {
            let mut count = entries.len();
            let mut padding = &[][..];
            let mut shapes = [self.key.shape.clone(), self.value.shape.clone()];
            if let Some(Buckets { reserved, initial, max_load }) = &self.buckets {
                let needed = ((count as f64 / max_load).ceil() as usize).checked_next_power_of_two();
                (count, padding) = (needed.unwrap_or(usize::MAX).max(*initial), &reserved[0]);
                let row_bytes = padding.len() + (self.key.len() + self.value.len()) * size_of::<Vec<u8>>();
                ensure!(count - entries.len() <= MAX_PADDING / row_bytes, "{count} buckets are too many to export");
                shapes = [vec![self.key.len()], vec![self.value.len()]];
            }
            let [key_shape, value_shape] = shapes.map(|shape| [vec![count], shape].concat());
            let keys = entries.keys().chain(std::iter::repeat(padding)).take(count);
            Ok(vec![self.key.keys_tensor(keys, &key_shape)?, entries.values_tensor(self.value.dtype, &value_shape)?])
        })
    }
}

/// A scalar key, for a message.
fn shown(keys: &Tensor, index: usize) -> String {
    match keys.to_i64s() {
        Ok(numbers) => numbers[index].to_string(),
        Err(_) => format!("{:?}", String::from_utf8_lossy(keys.strings().map_or(&[][..], |strings| &strings[index]))),
    }
}
