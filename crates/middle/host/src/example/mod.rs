//! The ops that parse `Example` and `SequenceExample` messages. They differ only in how keys and results are laid out.

mod column;
mod wire;

use tenrace_ir::keys::Key;
use tenrace_ir::{Graph, Kind, Op, keys};
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use self::column::{Column, Part};
use crate::Kernel;
use crate::node::Node;
use crate::operands::{dims, scalar_string};

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let node = Node { graph, op };
    Ok(Some(match graph.kind(op) {
        Kind::TfParseExample => parse_example(node)?,
        Kind::TfParseExampleV2 => parse_example_v2(node)?,
        Kind::TfParseSingleExample => parse_single_example(node)?,
        Kind::TfParseSequenceExample => parse_sequence_example_by_attributes(node)?,
        Kind::TfParseSequenceExampleV2 => parse_sequence_example(node)?,
        Kind::TfParseSingleSequenceExample => parse_single_sequence_example(node)?,
        _ => return Ok(None),
    }))
}

/// The names of the features that become sparse, dense and ragged results.
struct Keys<'a> {
    sparse: Vec<&'a [u8]>,
    dense: Vec<&'a [u8]>,
    ragged: Vec<&'a [u8]>,
}

fn borrowed(strings: &[Vec<u8>]) -> Vec<&[u8]> {
    strings.iter().map(Vec::as_slice).collect()
}

impl<'a> Keys<'a> {
    /// From an operand for each of the three kinds.
    fn of_vectors(keys: &'a [Tensor]) -> Result<Keys<'a>> {
        let read = |place: usize| keys[place].strings().map(borrowed);
        Ok(Keys { sparse: read(0)?, dense: read(1)?, ragged: read(2)? })
    }

    /// From an operand for each key, taken from the front of `inputs`.
    fn of_scalars(inputs: &mut &'a [Tensor], sparse: usize, dense: usize) -> Result<Keys<'a>> {
        let mut read = |count| take(inputs, count)?.iter().map(|key| scalar_string(key, "keys")).collect::<Result<_>>();
        Ok(Keys { sparse: read(sparse)?, dense: read(dense)?, ragged: Vec::new() })
    }
}

fn take<'a, T>(items: &mut &'a [T], count: usize) -> Result<&'a [T]> {
    items.split_off(..count).ok_or_else(|| Error::invalid("its operands and results do not fit its number of features"))
}

fn shapes(node: Node, key: Key<Vec<Option<Vec<usize>>>>, may_pad: bool) -> Result<Vec<Vec<usize>>> {
    column::check_shapes(node.get(key)?, may_pad)
}

/// What a dense feature is, where an example lacks it.
enum Missing<'a> {
    Defaults(&'a [Tensor]),
    /// Whether each list may be taken for empty, and whether the op returns the lists' lengths.
    Empty(&'a [bool], bool),
}

/// The results for one part of the examples. Their types are taken from the front of `dtypes`.
fn parse(
    serialized: &Tensor,
    keys: Keys,
    shapes: &[Vec<usize>],
    missing: Missing,
    dtypes: &mut &[DType],
) -> Result<Vec<Tensor>> {
    let rank = serialized.shape().len();
    ensure!(rank <= 1, "`serialized` must be a scalar or a vector, but has the shape {:?}", serialized.shape());
    let (part, given, dense_results) = match missing {
        Missing::Defaults(defaults) => (Part::Features, defaults.len(), 1),
        Missing::Empty(flags, with_lengths) => (Part::Lists, flags.len(), 1 + usize::from(with_lengths)),
    };
    let (sparse, dense, ragged) = (keys.sparse.len(), keys.dense.len(), keys.ragged.len());
    ensure!(shapes.len() == dense, "there are {dense} dense keys, but {} shapes", shapes.len());
    ensure!(given == dense, "there are {dense} dense keys, but {given} defaults");
    let sparse_dtypes = &take(dtypes, 3 * sparse)?[sparse..2 * sparse];
    let dense_dtypes = &take(dtypes, dense_results * dense)?[..dense];
    let ragged_dtypes = take(dtypes, ragged)?;
    let split_dtypes = take(dtypes, ragged * if part == Part::Lists { 2 } else { 1 })?;

    let names = [keys.sparse, keys.dense, keys.ragged].concat();
    let wanted: Vec<_> = names.into_iter().zip([sparse_dtypes, dense_dtypes, ragged_dtypes].concat()).collect();
    let columns = column::read(serialized, part, &wanted)?;
    let mut results = Vec::new();
    append(&mut results, columns[..sparse].iter().map(Column::sparse), &[0, 1, 2])?;
    let dense_columns = columns[sparse..sparse + dense].iter().zip(shapes);
    match missing {
        Missing::Defaults(defaults) => {
            for ((column, shape), default) in dense_columns.zip(defaults) {
                results.push(column.dense(shape, default)?);
            }
        }
        Missing::Empty(flags, _) => {
            let lists = dense_columns.zip(flags).map(|((column, shape), &flag)| column.dense_list(shape, flag));
            append(&mut results, lists, &[0, 1][..dense_results])?;
        }
    }
    let forms = columns[sparse + dense..].iter().zip(split_dtypes).map(|(column, &dtype)| column.ragged(dtype));
    append(&mut results, forms, if part == Part::Lists { &[0, 1, 2] } else { &[0, 2] })?;
    Ok(results)
}

/// Appends the first of the `wanted` tensors of every feature, then the second of every feature, and so on.
fn append<const N: usize>(
    results: &mut Vec<Tensor>,
    features: impl Iterator<Item = Result<[Tensor; N]>>,
    wanted: &[usize],
) -> Result<()> {
    let features = features.collect::<Result<Vec<_>>>()?;
    results.extend(wanted.iter().flat_map(|&place| features.iter().map(move |tensors| tensors[place].clone())));
    Ok(())
}

fn check_names(serialized: &Tensor, names: &Tensor) -> Result<()> {
    let fits = names.is_empty() || names.len() == serialized.len();
    ensure!(fits, "there are {} examples, but {} names", serialized.len(), names.len());
    Ok(())
}

fn parse_example(node: Node) -> Result<Kernel> {
    let (shapes, dtypes) = (shapes(node, keys::DENSE_SHAPES, true)?, node.result_dtypes()?);
    Ok(Box::new(move |inputs| {
        dims::<1>(&inputs[0], "serialized")?;
        check_names(&inputs[0], &inputs[1])?;
        let mut rest = &inputs[2..];
        let keys = Keys::of_scalars(&mut rest, dtypes.len().saturating_sub(shapes.len()) / 3, shapes.len())?;
        parse(&inputs[0], keys, &shapes, Missing::Defaults(rest), &mut &dtypes[..])
    }))
}

fn parse_example_v2(node: Node) -> Result<Kernel> {
    let (shapes, dtypes) = (shapes(node, keys::DENSE_SHAPES, true)?, node.result_dtypes()?);
    Ok(Box::new(move |inputs| {
        check_names(&inputs[0], &inputs[1])?;
        let keys = Keys::of_vectors(&inputs[2..5])?;
        let mut results = parse(&inputs[0], keys, &shapes, Missing::Defaults(&inputs[5..]), &mut &dtypes[..])?;
        // A lone example has no rows to split, and TensorFlow leaves those results empty.
        if inputs[0].shape().is_empty() {
            for splits in results.iter_mut().rev().take(inputs[4].len()) {
                *splits = Tensor::zeros(splits.dtype(), &[0])?;
            }
        }
        Ok(results)
    }))
}

fn parse_single_example(node: Node) -> Result<Kernel> {
    let (shapes, dtypes) = (shapes(node, keys::DENSE_SHAPES, true)?, node.result_dtypes()?);
    let (sparse, dense) = (node.byte_strings(keys::SPARSE_KEYS)?, node.byte_strings(keys::DENSE_KEYS)?);
    Ok(Box::new(move |inputs| {
        dims::<0>(&inputs[0], "serialized")?;
        let keys = Keys { sparse: borrowed(&sparse), dense: borrowed(&dense), ragged: Vec::new() };
        parse(&inputs[0], keys, &shapes, Missing::Defaults(&inputs[1..]), &mut &dtypes[..])
    }))
}

fn parse_sequence_example(node: Node) -> Result<Kernel> {
    let (context_shapes, dtypes) = (shapes(node, keys::CONTEXT_DENSE_SHAPES, false)?, node.result_dtypes()?);
    let list_shapes = shapes(node, keys::FEATURE_LIST_DENSE_SHAPES, false)?;
    Ok(Box::new(move |inputs| {
        let (serialized, dtypes) = (&inputs[0], &mut &dtypes[..]);
        check_names(serialized, &inputs[1])?;
        let (context, lists) = (Keys::of_vectors(&inputs[2..5])?, Keys::of_vectors(&inputs[5..8])?);
        let mut results = parse(serialized, context, &context_shapes, Missing::Defaults(&inputs[9..]), dtypes)?;
        results.extend(parse(serialized, lists, &list_shapes, Missing::Empty(inputs[8].values()?, true), dtypes)?);
        Ok(results)
    }))
}

/// The first version of the op has as attributes what the second has as operands.
fn parse_sequence_example_by_attributes(node: Node) -> Result<Kernel> {
    let vector = |strings: Vec<Vec<u8>>| Tensor::from_strings(&[strings.len()], strings);
    let (names, none) = (|key| node.byte_strings(key).and_then(vector), vector(Vec::new())?);
    let optional = node.byte_strings(keys::FEATURE_LIST_DENSE_MISSING_ASSUMED_EMPTY)?;
    let flags =
        Vec::from_iter(node.byte_strings(keys::FEATURE_LIST_DENSE_KEYS)?.iter().map(|key| optional.contains(key)));
    let context = [names(keys::CONTEXT_SPARSE_KEYS)?, names(keys::CONTEXT_DENSE_KEYS)?, none.clone()];
    let lists =
        [names(keys::FEATURE_LIST_SPARSE_KEYS)?, names(keys::FEATURE_LIST_DENSE_KEYS)?, none, Tensor::vector(&flags)];
    let second_version = parse_sequence_example(node)?;
    Ok(Box::new(move |inputs| second_version(&[&inputs[..2], &context, &lists, &inputs[2..]].concat())))
}

fn parse_single_sequence_example(node: Node) -> Result<Kernel> {
    let (context_shapes, dtypes) = (shapes(node, keys::CONTEXT_DENSE_SHAPES, false)?, node.result_dtypes()?);
    let list_shapes = shapes(node, keys::FEATURE_LIST_DENSE_SHAPES, false)?;
    let (context_sparse, list_sparse) = (node.count(keys::NCONTEXT_SPARSE)?, node.count(keys::NFEATURE_LIST_SPARSE)?);
    Ok(Box::new(move |inputs| {
        let (serialized, dtypes, mut rest) = (&inputs[0], &mut &dtypes[..], &inputs[2..inputs.len() - 1]);
        dims::<0>(serialized, "serialized")?;
        dims::<1>(&inputs[1], "feature_list_dense_missing_assumed_empty")?;
        let context = Keys::of_scalars(&mut rest, context_sparse, context_shapes.len())?;
        let lists = Keys::of_scalars(&mut rest, list_sparse, list_shapes.len())?;
        let optional = borrowed(inputs[1].strings()?);
        let flags: Vec<_> = lists.dense.iter().map(|key| optional.contains(key)).collect();
        let mut results = parse(serialized, context, &context_shapes, Missing::Defaults(rest), dtypes)?;
        results.extend(parse(serialized, lists, &list_shapes, Missing::Empty(&flags, false), dtypes)?);
        Ok(results)
    }))
}
