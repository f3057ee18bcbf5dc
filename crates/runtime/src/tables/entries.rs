//! The contents of a hash table.

use indexmap::IndexSet;
use smallvec::SmallVec;
use tenrace_tensor::{Buffer, DType, Result, Tensor, ensure};

/// A key as bytes. Numbers and short words lie inline, so comparing them follows no pointer.
type Key = SmallVec<[u8; 24]>;

/// The type and shape of one key, or of one value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Item {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The leading axes of `tensor`, which count items of this kind.
    pub fn batch_of<'t>(&self, tensor: &'t Tensor, name: &str) -> Result<&'t [usize]> {
        ensure!(tensor.dtype() == self.dtype, "the table's {name} are {}, not {}", self.dtype, tensor.dtype());
        let shape = tensor.shape();
        let own = &self.shape;
        ensure!(shape.ends_with(own), "the shape {shape:?} of the {name} must end with the table's, {own:?}");
        Ok(&shape[..shape.len() - own.len()])
    }

    /// Visits each key of `keys`, which [`Item::batch_of`] has accepted, as bytes. A key has one element or more.
    pub fn each_key(&self, keys: &Tensor, mut visit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        if self.dtype.is_plain() {
            let keys = keys.bytes().chunks_exact(self.len() * self.dtype.size());
            return keys.enumerate().try_for_each(|(index, key)| visit(index, key));
        }
        let mut joined = Vec::new();
        keys.strings()?.chunks_exact(self.len()).enumerate().try_for_each(|(index, parts)| match parts {
            [only] => visit(index, only),
            _ => {
                joined.clear();
                for part in parts {
                    joined.extend(part.len().to_ne_bytes().iter().chain(part));
                }
                visit(index, &joined)
            }
        })
    }

    /// The inverse of [`Item::each_key`].
    pub fn keys_tensor<'k>(&self, keys: impl Iterator<Item = &'k [u8]>, shape: &[usize]) -> Result<Tensor> {
        if self.dtype.is_plain() {
            return Tensor::from_buffer(self.dtype, shape, Buffer::copy_of(&Vec::from_iter(keys.flatten().copied())));
        }
        if self.len() == 1 {
            return Tensor::from_strings(shape, keys.map(<[u8]>::to_vec).collect());
        }
        let mut strings = Vec::new();
        for mut joined in keys {
            while let Some((length, rest)) = joined.split_first_chunk() {
                let part;
                (part, joined) = rest.split_at(usize::from_ne_bytes(*length));
                strings.push(part.to_vec());
            }
        }
        Tensor::from_strings(shape, strings)
    }
}

/// The values of all entries, end to end. Only the vector that fits their type is used.
#[derive(Clone, Default)]
struct Values {
    bytes: Vec<u8>,
    strings: Vec<Vec<u8>>,
}

/// Keys and their values. The order of entries depends only on the operations so far, not on the hash's seed.
#[derive(Clone)]
pub(super) struct Entries {
    keys: IndexSet<Key, foldhash::fast::RandomState>,
    values: Values,
    /// How many bytes, and how many strings, make one value. One of the two is 0.
    widths: (usize, usize),
}

fn row<T>(items: &[T], width: usize, index: usize) -> &[T] {
    &items[index * width..][..width]
}

/// Overwrites the row at `index`, or appends it.
fn put_row<T: Clone>(items: &mut Vec<T>, index: usize, new: &[T]) {
    match items.get_mut(index * new.len()..(index + 1) * new.len()) {
        Some(old) => old.clone_from_slice(new),
        None => items.extend_from_slice(new),
    }
}

fn swap_remove_row<T>(items: &mut Vec<T>, width: usize, index: usize) {
    for offset in (0..width).rev() {
        items.swap_remove(index * width + offset);
    }
}

fn strings_of(tensor: &Tensor) -> &[Vec<u8>] {
    if tensor.dtype().is_plain() { &[] } else { tensor.strings().unwrap_or_default() }
}

impl Entries {
    pub fn new(value: &Item) -> Entries {
        let widths = if value.dtype.is_plain() { (value.len() * value.dtype.size(), 0) } else { (0, value.len()) };
        Entries { keys: IndexSet::default(), values: Values::default(), widths }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(|key| &key[..])
    }

    /// The bytes of the value of `key`.
    pub fn plain_value(&self, key: &[u8]) -> Option<&[u8]> {
        Some(row(&self.values.bytes, self.widths.0, self.keys.get_index_of(key)?))
    }

    /// Gives `key` the value at `index` of `values`. Returns whether that replaced a different value.
    pub fn insert(&mut self, key: &[u8], values: &Tensor, index: usize) -> bool {
        let bytes = row(values.bytes(), self.widths.0, index);
        let strings = row(strings_of(values), self.widths.1, index);
        let (place, is_new) = self.keys.insert_full(Key::from_slice(key));
        let differs = !is_new
            && (row(&self.values.bytes, self.widths.0, place), row(&self.values.strings, self.widths.1, place))
                != (bytes, strings);
        put_row(&mut self.values.bytes, place, bytes);
        put_row(&mut self.values.strings, place, strings);
        differs
    }

    pub fn remove(&mut self, key: &[u8]) {
        if let Some((place, _)) = self.keys.swap_remove_full(key) {
            swap_remove_row(&mut self.values.bytes, self.widths.0, place);
            swap_remove_row(&mut self.values.strings, self.widths.1, place);
        }
    }

    /// The value of each key, in a tensor of `shape`. An absent key gets the first of `defaults`, or with
    /// `default_each` the one in its own place.
    pub fn find(
        &self,
        key: &Item,
        keys: &Tensor,
        defaults: &Tensor,
        default_each: bool,
        shape: &[usize],
    ) -> Result<Tensor> {
        let value_of = |index, key: &[u8]| self.keys.get_index_of(key).ok_or(if default_each { index } else { 0 });
        if defaults.dtype().is_plain() {
            let mut found = Tensor::zeros(defaults.dtype(), shape)?;
            let into = found.bytes_mut();
            let width = self.widths.0;
            let defaults = defaults.bytes();
            key.each_key(keys, |index, key| {
                let value = value_of(index, key)
                    .map_or_else(|place| row(defaults, width, place), |place| row(&self.values.bytes, width, place));
                into[index * width..][..width].copy_from_slice(value);
                Ok(())
            })?;
            return Ok(found);
        }
        let mut found = Vec::new();
        let width = self.widths.1;
        let defaults = defaults.strings()?;
        let count = tenrace_tensor::element_count(shape)?;
        ensure!(found.try_reserve_exact(count).is_ok(), "{count} strings are too many");
        key.each_key(keys, |index, key| {
            found.extend_from_slice(
                value_of(index, key)
                    .map_or_else(|place| row(defaults, width, place), |place| row(&self.values.strings, width, place)),
            );
            Ok(())
        })?;
        Tensor::from_strings(shape, found)
    }

    /// All values, followed by zeros where `shape` has room for more.
    pub fn values_tensor(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(dtype, shape)?;
        if dtype.is_plain() {
            tensor.bytes_mut()[..self.values.bytes.len()].copy_from_slice(&self.values.bytes);
            return Ok(tensor);
        }
        let padding = std::iter::repeat_with(Vec::new);
        Tensor::from_strings(shape, self.values.strings.iter().cloned().chain(padding).take(tensor.len()).collect())
    }
}
