//! The arrays and attributes of an HDF5 file, as Keras writes them.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{ByteOrder, Dataset, Datatype, Hdf5File, OpenOptions};
use tenrace_tensor::{Buffer, DType, Error, Result, Tensor, bail, element_count, ensure};

use crate::snapshot;

pub const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
const MOST_GROUPS: usize = 1 << 20;
const DEEPEST_GROUP: usize = 256;
/// All compressed arrays together may be this many times the size of the file. Weights hardly compress at all.
const MOST_GROWTH: usize = 100;

/// An array, or why it cannot be read. That matters only if a layer needs it.
pub type Array = Result<Tensor>;

pub struct Hdf5 {
    file: Hdf5File,
    bytes: Buffer,
    /// How many bytes may yet be copied out of the file.
    room: std::cell::Cell<usize>,
}

struct Shared(Buffer);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

fn damaged(error: hdf5_reader::error::Error) -> Error {
    Error::invalid(format_args!("the HDF5 file is damaged or cut short: {error}"))
}

/// The strings of the attribute `name`. Keras cuts a long list into the attributes `name0`, `name1` and so on.
fn names(group: &Group, name: &str) -> Result<Option<Vec<String>>> {
    let attributes = group.attributes().map_err(damaged)?;
    let find = |name: &str| attributes.iter().find(|attribute| attribute.name == name);
    let mut parts = Vec::from_iter(find(name));
    parts.extend((0..).map_while(|number| find(&format!("{name}{number}"))));
    let mut strings = Vec::new();
    // An empty list is stored as one of floats.
    for part in parts.iter().filter(|part| !part.shape.contains(&0)) {
        strings.extend(part.read_strings().map_err(damaged)?);
    }
    Ok((!parts.is_empty()).then_some(strings))
}

fn element_type(dataset: &Dataset) -> Result<DType> {
    let name = match *dataset.dtype() {
        Datatype::FloatingPoint { size, .. } => format!("float{}", 8 * u32::from(size)),
        Datatype::FixedPoint { size, signed, .. } => {
            format!("{}int{}", if signed { "" } else { "u" }, 8 * u32::from(size))
        }
        // HDF5 has no such type, so Keras names it in an attribute.
        Datatype::Opaque { size: 2, .. } => {
            dataset.attribute("dtype").and_then(|name| name.read_string()).unwrap_or_default()
        }
        _ => String::new(),
    };
    let dtype = DType::from_name(&name).filter(|dtype| dtype.is_plain());
    dtype.ok_or_else(|| Error::unsupported(format_args!("it has elements of the type {:?}", dataset.dtype())))
}

impl Hdf5 {
    /// Links to other files are never followed.
    pub fn open(path: &Path) -> Result<Hdf5> {
        let bytes = snapshot::weights(path)?;
        let room = bytes.bytes().len().saturating_mul(MOST_GROWTH);
        let options = OpenOptions::default().with_chunk_cache_bytes(0).with_max_chunk_bytes(room);
        Ok(Hdf5 {
            file: Hdf5File::from_owner(Shared(bytes.clone()), options).map_err(damaged)?,
            bytes,
            room: room.into(),
        })
    }

    pub fn text_of_root(&self, attribute: &str) -> Result<Option<String>> {
        Ok(names(&self.file.root_group().map_err(damaged)?, attribute)?.map(|parts| parts.concat()))
    }

    /// For a file in the older layout: the weights of each layer in their order, by the name of the layer.
    pub fn layer_lists(&self) -> Result<Option<BTreeMap<String, Vec<Array>>>> {
        let mut top = self.file.root_group().map_err(damaged)?;
        if let Ok(inner) = top.group("model_weights") {
            top = inner;
        }
        let Some(layers) = names(&top, "layer_names")? else { return Ok(None) };
        // A name with slashes in it is a path, so every group is looked up in one table.
        let (groups, mut arrays) = self.walk(top)?;
        let mut lists = BTreeMap::new();
        for layer in layers {
            let Some(group) = groups.get(&layer) else {
                bail!("it lists the layer '{layer}', but has no group for it")
            };
            let mut array = |name: String| match arrays.remove(&format!("{layer}/{name}")) {
                Some(array) => array,
                None => bail!("the file lists '{name}', but does not hold it"),
            };
            let list = names(group, "weight_names")?.unwrap_or_default().into_iter().map(&mut array).collect();
            lists.entry(layer).or_insert(list);
        }
        Ok(Some(lists))
    }

    /// Every array, by its path.
    pub fn arrays(&self) -> Result<Vec<(String, Array)>> {
        Ok(self.walk(self.file.root_group().map_err(damaged)?)?.1.into_iter().collect())
    }

    /// The groups and the arrays under `top`, by their paths from there.
    fn walk(&self, top: Group) -> Result<(BTreeMap<String, Group>, BTreeMap<String, Array>)> {
        let (mut groups, mut arrays, mut seen) = (BTreeMap::new(), BTreeMap::new(), HashSet::new());
        let mut pending = vec![(String::new(), top, 0)];
        while let Some((path, group, depth)) = pending.pop() {
            ensure!(seen.insert(group.address()), "its group '{path}' is linked to twice");
            ensure!(
                seen.len() <= MOST_GROUPS && depth <= DEEPEST_GROUP,
                "it has too many groups, or nests them too deep"
            );
            let joined = |name: &str| if depth == 0 { name.to_owned() } else { format!("{path}/{name}") };
            let (children, datasets) = group.members().map_err(damaged)?;
            arrays.extend(datasets.iter().map(|dataset| (joined(dataset.name()), self.array(dataset))));
            pending.extend(children.into_iter().map(|child| (joined(child.name()), child, depth + 1)));
            groups.insert(path, group);
        }
        Ok((groups, arrays))
    }

    fn array(&self, dataset: &Dataset) -> Array {
        let dtype = element_type(dataset)?;
        let shape = Vec::from_iter(dataset.shape().iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)));
        let length = element_count(&shape)?.saturating_mul(dtype.size());
        let in_place = self.in_place(dataset, length);
        if in_place.as_ref().is_none_or(|bytes| bytes.bytes().as_ptr().align_offset(dtype.size()) != 0) {
            let Some(left) = self.room.get().checked_sub(length) else {
                bail!("the arrays grow to over {MOST_GROWTH} times the size of the file")
            };
            self.room.set(left);
        }
        if let Some(bytes) = in_place {
            return Tensor::from_buffer(dtype, &shape, bytes);
        }
        let mut tensor = Tensor::zeros(dtype, &shape)?;
        dataset.read_native_bytes_into(tensor.bytes_mut()).map_err(damaged)?;
        Ok(tensor)
    }

    /// The `length` bytes of an array that lies in the file just as a tensor has it. They can leave memory once packed.
    fn in_place(&self, dataset: &Dataset, length: usize) -> Option<Buffer> {
        let Datatype::FloatingPoint { byte_order: ByteOrder::LittleEndian, .. } = dataset.dtype() else { return None };
        let header = self.file.get_or_parse_header(dataset.address()).ok()?;
        let (address, size) = header.messages.iter().find_map(|message| match message {
            HdfMessage::DataLayout(message) => match message.layout {
                DataLayout::Contiguous { address, size } => Some((address, size)),
                _ => None,
            },
            _ => None,
        })?;
        let start = usize::try_from(address).ok().filter(|_| size == length as u64)?;
        self.bytes.slice(start..start.checked_add(length)?)
    }
}
