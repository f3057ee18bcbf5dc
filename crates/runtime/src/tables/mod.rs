//! The ops on hash tables.

mod entries;
mod table;
mod vocabulary;

use tenrace_host::{Node, Wordpiece};
use tenrace_ir::{Attr, Kind, Op, UNKNOWN, keys};
use tenrace_tensor::{Result, Tensor, bail, ensure};

use self::entries::Item;
pub(crate) use self::table::Table;
use self::vocabulary::{Field, Format};
use crate::host::{accept, fixed};
use crate::state::{handle_to, resource};
use crate::{Call, HostOp, Planner};

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    use Kind::*;
    let graph = planner.graph;
    let node = Node { graph, op };
    accept(
        node,
        match graph.kind(op) {
            TfHashTable | TfHashTableV2 | TfAnonymousHashTable => creation(node, false)?,
            TfMutableHashTableV2
            | TfMutableHashTableOfTensorsV2
            | TfAnonymousMutableHashTable
            | TfAnonymousMutableHashTableOfTensors => creation(node, true)?,
            TfMutableDenseHashTableV2 | TfAnonymousMutableDenseHashTable => dense_creation(node)?,
            TfInitializeTable | TfInitializeTableV2 => fixed(|[handle, keys, values], _| {
                ensure!(keys.shape().len() == 1, "the keys must be a vector, not of shape {:?}", keys.shape());
                initializable(&handle)?.import(&keys, &values).map(|()| Vec::new())
            }),
            TfInitializeTableFromTextFile | TfInitializeTableFromTextFileV2 => {
                let format = format(node)?;
                fixed(move |[handle, name], call| {
                    ensure!(
                        name.shape().is_empty(),
                        "the file's name must be a scalar, not of shape {:?}",
                        name.shape()
                    );
                    format.load(initializable(&handle)?, &name.strings()?[0], &call.engine.files).map(|()| Vec::new())
                })
            }
            TfLookupTableFind | TfLookupTableFindV2 => {
                fixed(|[handle, keys, defaults], _| Ok(vec![table(&handle)?.find(&keys, &defaults)?]))
            }
            TfLookupTableImport | TfLookupTableImportV2 => {
                let noted =
                    graph.attrs(op).get(tenrace_formats::CHECKPOINT_KEYS).and_then(|keys| keys.as_list(Attr::as_str));
                let restored_from = noted.and_then(|keys| Some(keys.first_chunk()?.map(String::from)));
                fixed(move |[handle, keys, values], _| {
                    let table = table(&handle)?;
                    restored_from.iter().for_each(|keys| _ = table.restored_from.set(keys.clone()));
                    table.import(&keys, &values).map(|()| Vec::new())
                })
            }
            TfInitializeTableFromDataset => fixed(|[handle, dataset], call| {
                let [keys, values] = &crate::datasets::stacked(&dataset, call)?[..] else {
                    bail!("the dataset must have pairs of a key and a value")
                };
                initializable(&handle)?.import(keys, values).map(|()| Vec::new())
            }),
            TfLookupTableInsertV2 => {
                fixed(|[handle, keys, values], _| table(&handle)?.insert(&keys, &values).map(|()| Vec::new()))
            }
            TfLookupTableRemoveV2 => fixed(|[handle, keys], _| table(&handle)?.remove(&keys).map(|()| Vec::new())),
            TfLookupTableSize | TfLookupTableSizeV2 => {
                fixed(|[handle], _| Ok(vec![Tensor::scalar(table(&handle)?.len() as i64)]))
            }
            TfLookupTableExportV2 => {
                let declared = Vec::from_iter(graph.results(op).iter().map(|&result| graph.ty(result).dtype()));
                fixed(move |[handle], _| {
                    let table = table(&handle)?;
                    let key = table.key.dtype;
                    let value = table.value.dtype;
                    ensure!(
                        declared == [Some(key), Some(value)],
                        "the table is from {key} to {value}, unlike the results"
                    );
                    table.export()
                })
            }
            TfWordpieceTokenizeWithOffsets => {
                let wordpiece = Wordpiece::new(node)?;
                fixed(move |[words, handle], call| {
                    table(&handle)?.as_vocabulary(|has| wordpiece.tokenize(&words, has, &call.engine.pool))
                })
            }
            _ => return Ok(None),
        },
    )
}

fn table(handle: &Tensor) -> Result<&Table> {
    resource(handle, "table")
}

fn initializable(handle: &Tensor) -> Result<&Table> {
    let table = table(handle)?;
    ensure!(!table.is_mutable(), "only a static table can be initialised");
    Ok(table)
}

fn value_item(node: Node) -> Result<Item> {
    let shape = node.optional(keys::VALUE_SHAPE, Node::get)?.unwrap_or(Some(Vec::new()));
    let Some(shape) = shape.filter(|shape| shape.len() <= 1 && !shape.contains(&UNKNOWN)) else {
        bail!("a table's values must be scalars, or vectors of a known size")
    };
    Ok(Item { dtype: node.get(keys::VALUE_DTYPE)?, shape })
}

/// The handle of the table that `op` stands for, which `create` makes if the session has none yet.
fn shared(op: Op, call: &Call, value: &Item, create: impl FnOnce() -> Result<Table>) -> Result<Vec<Tensor>> {
    let handle = call.state.of(op, || create().and_then(handle_to))?;
    ensure!(table(&handle)?.value == *value, "another table of the same name has values of another type or shape");
    Ok(vec![handle])
}

fn creation(node: Node, mutable: bool) -> Result<Box<dyn HostOp>> {
    let key = Item { dtype: node.get(keys::KEY_DTYPE)?, shape: Vec::new() };
    let op = node.op;
    let empty = Table::new(key, value_item(node)?, mutable)?;
    Ok(fixed(move |[], call| shared(op, call, &empty.value, || Ok(empty.fork()))))
}

fn dense_creation(node: Node) -> Result<Box<dyn HostOp>> {
    let op = node.op;
    let value = value_item(node)?;
    let initial = node.count(keys::INITIAL_NUM_BUCKETS)?;
    let max_load = node.get(keys::MAX_LOAD_FACTOR)?;
    ensure!(initial >= 4 && initial.is_power_of_two(), "the number of buckets must be a power of 2, at least 4");
    ensure!(max_load > 0.0 && max_load < 1.0, "max_load_factor must lie between 0 and 1, not {max_load}");
    Ok(fixed(move |[empty, deleted], call| {
        shared(op, call, &value, || Table::dense(&empty, &deleted, value.clone(), initial, max_load))
    }))
}

fn format(node: Node) -> Result<Format> {
    let delimiter = node.optional(keys::DELIMITER, Node::bytes)?;
    let &[delimiter] = delimiter.as_deref().unwrap_or(b"\t") else { bail!("the delimiter must be one byte") };
    let size = node.get(keys::VOCAB_SIZE)?;
    ensure!(size == -1 || size > 0, "vocab_size must be positive, or -1 for all lines, not {size}");
    Ok(Format {
        key: Field::new(node.get(keys::KEY_INDEX)?)?,
        value: Field::new(node.get(keys::VALUE_INDEX)?)?,
        size: usize::try_from(size).ok(),
        delimiter,
        offset: node.get(keys::OFFSET_INT)?,
    })
}
