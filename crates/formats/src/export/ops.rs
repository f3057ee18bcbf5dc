//! One op as a node: its name in TensorFlow, and the attributes that TensorFlow wants for its operands and results.

use std::collections::HashMap;
use std::sync::LazyLock;

use tenrace_ir::{Attr, Attrs, Graph, Kind, Op, Type, Value};
use tenrace_tensor::{Error, Result, bail, ensure};

/// A line of `signatures.txt`.
struct Signature {
    operands: &'static str,
    results: &'static str,
    attrs: &'static str,
}

static SIGNATURES: LazyLock<HashMap<&str, Signature>> = LazyLock::new(|| {
    let row = |line: &'static str| {
        let [name, operands, results, attrs] = Vec::from_iter(line.split('|')).try_into().ok()?;
        Some((name, Signature { operands, results, attrs }))
    };
    include_str!("signatures.txt").lines().filter(|line| !line.starts_with('#')).filter_map(row).collect()
});

/// What a node says, besides its name and inputs.
pub struct Described {
    pub op: String,
    pub attrs: Attrs,
    /// For each result, its group's name and its place there.
    pub ports: Vec<(&'static str, usize)>,
}

/// `operands` and `results` are those that carry tensors.
pub fn describe(graph: &Graph, op: Op, operands: &[Value], results: &[Value]) -> Result<Described> {
    let mut given = graph.attrs(op).clone();
    let name = match graph.kind(op) {
        Kind::ArithConstant => "Const",
        Kind::TfExecutorNextIterationSource => "NextIteration",
        Kind::FuncCall | Kind::TfLegacyCall => "StatefulPartitionedCall",
        _ if graph.name(op) == "tensor.cast" => "Identity",
        _ => graph.name(op).trim_start_matches("tf.").trim_start_matches("tf_executor."),
    };
    given.remove("callee").into_iter().for_each(|callee| given.set("f", callee));
    if let (Kind::TfVarHandleOp, [handle]) = (graph.kind(op), results)
        && let Type::Resource(held) = graph.ty(*handle).element()
        && let [held] = &held[..]
    {
        given.set("dtype", held.element().clone());
        given.set("shape", Attr::Shape(held.dims().map(<[_]>::to_vec)));
    }
    ensure!(graph.regions(op).is_empty(), "a node cannot hold a region");
    let Some(signature) = SIGNATURES.get(name) else {
        // A custom op keeps what it was read with.
        ensure!(graph.kind(op) == Kind::Unknown && graph.name(op).starts_with("tf."), "TensorFlow has no such op");
        return Ok(Described { op: name.to_owned(), attrs: given, ports: Vec::new() });
    };
    let is_kept = |name: &str| name == "device" || signature.attrs.split(' ').any(|known| known == name);
    let kept = given.iter().filter(|(name, attr)| is_kept(name) || name.starts_with('_') && **attr != Attr::Unit);
    let mut attrs = Attrs::from_iter(kept.map(|(name, attr)| (name.to_owned(), attr.clone())));
    let segments = |name: &str| given.get(name).and_then(Attr::as_ints);
    let (names, specs): (Vec<_>, Vec<_>) = signature.results.split(' ').filter_map(|port| port.split_once(':')).unzip();
    let sizes = derive(&specs, &graph.types(results), segments("resultSegmentSizes"), &given, &mut attrs)?;
    let specs = Vec::from_iter(signature.operands.split_whitespace());
    derive(&specs, &graph.types(operands), segments("operandSegmentSizes"), &given, &mut attrs)?;
    let ports = names.into_iter().zip(sizes).flat_map(|(name, size)| (0..size).map(move |index| (name, index)));
    Ok(Described { op: name.to_owned(), attrs, ports: ports.collect() })
}

/// Sets the attributes that `specs` take from `types`, and returns the size of each group.
fn derive(
    specs: &[&str],
    mut types: &[Type],
    segments: Option<Vec<i64>>,
    given: &Attrs,
    attrs: &mut Attrs,
) -> Result<Vec<usize>> {
    let is_list = |spec: &str| spec.contains(['*', '.']);
    let lists = specs.iter().filter(|spec| is_list(spec)).count();
    let stated = |(index, spec): (usize, &&str)| match (spec.split_once('*'), spec.strip_suffix("...")) {
        (None, None) => Some(1),
        _ if lists == 1 => None,
        _ if segments.is_some() => segments.as_ref()?.get(index).map(|&size| size as usize),
        (Some((count, _)), _) => given.get(count)?.as_int().map(|count| count as usize),
        (_, Some(list)) => given.get(list)?.as_array().map(<[_]>::len),
    };
    let stated = Vec::from_iter(specs.iter().enumerate().map(stated));
    let known = stated.iter().flatten().fold(0, |sum: usize, &size| sum.saturating_add(size));
    // The first list of unknown size takes all that is left.
    let mut rest = types.len().checked_sub(known);
    let sizes = Vec::from_iter(stated.iter().map(|size| size.or_else(|| rest.replace(0)).unwrap_or(0)));
    ensure!(rest == Some(0) && known <= types.len(), "TensorFlow's op has another number of operands or results");
    for (spec, &size) in specs.iter().zip(&sizes) {
        let group = types.split_off(..size).ok_or_else(|| Error::invalid("its lists do not add up"))?;
        let (count, name) = spec.split_once('*').map_or((None, *spec), |(count, name)| (Some(count), name));
        count.into_iter().for_each(|count| attrs.set(count.to_owned(), size));
        let elements = Vec::from_iter(group.iter().map(|ty| ty.element().clone()));
        let is_known = elements.iter().all(|element| crate::node::type_number(element).is_some());
        match (name.strip_suffix("..."), elements.first()) {
            (Some(list), _) if is_known => attrs.set(list.to_owned(), elements),
            _ if name == "-" => {}
            (None, Some(element)) if is_known => attrs.set(name.to_owned(), element.clone()),
            (list, _) => match (given.get(list.unwrap_or(name)), size) {
                (Some(attr), _) => attrs.set(list.unwrap_or(name).to_owned(), attr.clone()),
                (None, 0) => {}
                (None, _) => bail!("the type of an operand or result is not one of TensorFlow's"),
            },
        }
    }
    Ok(sizes)
}
