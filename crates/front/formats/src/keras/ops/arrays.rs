//! Ops that make, move or pick elements.

use serde_json::Value as Json;
use tenrace_ir::{Kind, UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

use crate::keras::builder::{Index, Size};
use crate::keras::call::{Call, Flow};
use crate::keras::model::Tree;
use crate::keras::{Version, json, layers};

const AXIS: &[&str] = &["axis"];
/// No op has more results.
const MOST_PARTS: usize = 4096;

fn sizes(call: &mut Call, place: usize, names: &[&str]) -> Result<Vec<Size>> {
    let tree = call.needed(place, names)?;
    call.sizes_of(&tree)
}

fn dims_of(sizes: &[Size]) -> Vec<usize> {
    sizes.iter().map(|size| size.dim()).collect()
}

pub fn cast(call: &mut Call) -> Result<Value> {
    let (x, dtype) = (call.first()?, call.required("dtype", call.named_type(1, &["dtype"])?)?);
    call.cast(x, dtype)
}

pub fn shape(call: &mut Call) -> Result<Value> {
    let (x, dtype) = (call.first()?, call.named_type(usize::MAX, &["out_type"])?);
    let sizes = call.build(tf::Shape(x))?;
    call.cast(sizes, dtype.unwrap_or(DType::I32))
}

pub fn filled_like(call: &mut Call, number: f64) -> Result<Value> {
    let x = call.first()?;
    let (sizes, dtype) = (call.sizes(x)?, call.named_type(1, &["dtype"])?.unwrap_or(call.dtype(x)));
    call.fill(&sizes, number, dtype)
}

pub fn range(call: &mut Call) -> Result<Value> {
    let (first, limit) = (call.needed(0, &["start"])?, call.parameter(1, &["limit"]));
    let step = call.parameter(2, &["delta"]).unwrap_or(Tree::Plain(1.into()));
    let bounds = match limit {
        Some(limit) => call.alike(&[first, limit, step])?,
        None => call.alike(&[Tree::Plain(0.into()), first, step])?,
    };
    let numbers = call.build(tf::Range(bounds[0], bounds[1], bounds[2]))?;
    let dtype = call.named_type(3, &["dtype"])?.unwrap_or(call.dtype(numbers));
    let numbers = call.with_dims(numbers, &[UNKNOWN]);
    call.cast(numbers, dtype)
}

pub fn one_hot(call: &mut Call) -> Result<Value> {
    let (x, depth) = (call.first()?, call.required("depth", call.one_axis(1, &["depth", "num_classes"])?)?);
    let (axis, dtype) = (call.one_axis(usize::MAX, AXIS)?.unwrap_or(-1), call.named_type(usize::MAX, &["dtype"])?);
    let indices = if call.dtype(x) == DType::I64 { x } else { call.cast(x, DType::I32)? };
    let [one, zero] = [1.0, 0.0].map(|number| tenrace_ir::rewriter::scalar_tensor(number, dtype.unwrap_or(DType::F32)));
    let y = call.build(tf::OneHot(indices, depth, one?, zero?))?;
    let dims = [call.dims(x)?, vec![Size::Fixed(depth).dim()]].concat();
    let y = call.with_dims(y, &dims);
    call.move_axis(y, -1, axis)
}

pub fn reshape(call: &mut Call) -> Result<Value> {
    let (x, sizes) = (call.first()?, sizes(call, 1, &["newshape", "shape"])?);
    call.reshape(x, &sizes)
}

pub fn broadcast(call: &mut Call) -> Result<Value> {
    let (x, sizes) = (call.first()?, sizes(call, 1, &["shape"])?);
    let shape = call.vector(&sizes)?;
    let y = call.build(tf::BroadcastTo(x, shape))?;
    Ok(call.with_dims(y, &dims_of(&sizes)))
}

pub fn expand(call: &mut Call) -> Result<Value> {
    let (x, axis) = (call.first()?, call.required("axis", call.one_axis(1, &["axis", "dim"])?)?);
    call.expand(x, axis)
}

pub fn squeeze(call: &mut Call) -> Result<Value> {
    let (x, axes) = (call.first()?, call.axes(1, &["axis", "squeeze_dims"])?);
    // As Keras sees it, a size that is not known is not 1.
    let ones = call.dims(x)?.into_iter().zip(0..).filter(|&(size, _)| size == 1).map(|(_, axis)| axis);
    let axes = axes.unwrap_or_else(|| ones.collect());
    if axes.is_empty() { Ok(x) } else { call.build(tf::Squeeze(x).squeeze_dims(axes)) }
}

pub fn transpose(call: &mut Call) -> Result<Value> {
    let x = call.first()?;
    let order = call.axes(1, &["axes", "perm"])?.unwrap_or(Vec::from_iter((0..call.rank(x)? as i64).rev()));
    let order = order.into_iter().map(|axis| call.axis(x, axis)).collect::<Result<Vec<_>>>()?;
    call.transpose(x, order)
}

pub fn swap_axes(call: &mut Call) -> Result<Value> {
    let x = call.first()?;
    let axis = |place, name| call.axis(x, call.required(name, call.one_axis(place, &[name])?)?);
    let mut order = Vec::from_iter(0..call.rank(x)?);
    order.swap(axis(1, "axis1")?, axis(2, "axis2")?);
    call.transpose(x, order)
}

pub fn move_axis(call: &mut Call) -> Result<Value> {
    let axis = |place, name| call.required(name, call.one_axis(place, &[name])?);
    let (from, to, x) = (axis(1, "source")?, axis(2, "destination")?, call.first()?);
    call.move_axis(x, from, to)
}

pub fn reverse(call: &mut Call) -> Result<Value> {
    let x = call.first()?;
    let axes = call.axes(1, AXIS)?.unwrap_or(Vec::from_iter(0..call.rank(x)? as i64));
    call.build(tf::ReverseV2(x, axes))
}

pub fn concatenate(call: &mut Call) -> Result<Value> {
    let (parts, axis) = (call.list()?, call.required("axis", call.one_axis(1, AXIS)?)?);
    call.concatenate(&parts, axis)
}

pub fn stack(call: &mut Call) -> Result<Value> {
    let (parts, axis) = (call.list()?, call.one_axis(1, AXIS)?.unwrap_or(0));
    call.build(tf::Pack(parts).axis(axis))
}

pub fn unstack(call: &mut Call) -> Result<Vec<Value>> {
    let (x, axis) = (call.first()?, call.one_axis(2, AXIS)?.unwrap_or(0));
    let count = call.one_axis(1, &["num"])?.map_or(call.dim(x, axis)?, |count| Size::Fixed(count).dim());
    ensure!(count <= MOST_PARTS, "the count of its results must be known, and at most {MOST_PARTS}");
    call.build(tf::Unpack(x, count).axis(axis))
}

/// Into equal parts, or as a list says: of their sizes in TensorFlow, and of the places between them in Keras 3.
pub fn split(call: &mut Call) -> Result<Vec<Value>> {
    const HOW: &[&str] = &["num_or_size_splits", "indices_or_sections"];
    let (x, axis) = (call.first()?, call.one_axis(2, AXIS)?.unwrap_or(0));
    let (numbers, is_list) =
        (call.required(HOW[0], call.axes(1, HOW)?)?, call.plain(1, HOW, |how| Some(how.is_array()))?);
    let count = if is_list == Some(true) { numbers.len() } else { Size::Fixed(numbers[0]).dim() };
    ensure!((1..=MOST_PARTS).contains(&count), "it must have from 1 to {MOST_PARTS} results");
    match (is_list, call.version) {
        (Some(true), Version::Two) => call.build(tf::SplitV(x, numbers, axis, count)),
        (Some(true), Version::Three) => {
            let bounds = Vec::from_iter(
                [None].into_iter().chain(numbers.into_iter().map(|it| Some(Size::Fixed(it)))).chain([None]),
            );
            let part = |pair: &[Option<Size>]| Index::Range { start: pair[0], stop: pair[1], step: Size::Fixed(1) };
            bounds.windows(2).map(|pair| call.index_axis(x, axis, part(pair))).collect()
        }
        _ => call.build(tf::Split(axis, x, count)),
    }
}

pub fn tile(call: &mut Call) -> Result<Value> {
    let (mut x, mut times) = (call.first()?, sizes(call, 1, &["multiples", "repeats"])?);
    while call.rank(x)? < times.len() {
        x = call.expand(x, 0)?;
    }
    times.splice(..0, vec![Size::Fixed(1); call.rank(x)? - times.len()]);
    let sizes = call
        .sizes(x)?
        .into_iter()
        .zip(&times)
        .map(|(size, &times)| call.scaled(size, times, 0))
        .collect::<Result<Vec<_>>>()?;
    let multiples = call.vector(&times)?;
    let y = call.build(tf::Tile(x, multiples))?;
    Ok(call.with_dims(y, &dims_of(&sizes)))
}

pub fn repeat(call: &mut Call) -> Result<Value> {
    let (x, times) = (call.first()?, call.required("repeats", call.one_axis(1, &["repeats"])?)?);
    let axis = call.required("axis", call.one_axis(2, AXIS)?)?;
    call.repeat_elements(x, axis, times)
}

pub fn pad(call: &mut Call) -> Result<Value> {
    let x = call.first()?;
    let amounts =
        call.plain(usize::MAX, &["paddings", "pad_width"], |json| json::tensor(json).and_then(|it| it.to_i64s()).ok())?;
    let (amounts, rank) = (call.required("paddings", amounts.filter(|amounts| !amounts.is_empty()))?, call.rank(x)?);
    let amounts = Tensor::new(&[rank, 2], &Vec::from_iter(amounts.into_iter().cycle().take(2 * rank)))?;
    let mode = call.plain(usize::MAX, &["mode"], |mode| Some(mode.as_str()?.to_uppercase()))?;
    let filling = call.parameter(1, &["constant_values"]);
    match mode.as_deref().unwrap_or("CONSTANT") {
        "CONSTANT" => {
            let filling = call.operand(&filling.unwrap_or(Tree::Plain(0.into())))?;
            let filling = call.cast_like(filling, x)?;
            call.build(tf::PadV2(x, amounts, filling))
        }
        mode @ ("REFLECT" | "SYMMETRIC") => call.build(tf::MirrorPad(x, amounts, mode)),
        mode => bail!("the mode '{mode}' is not supported"),
    }
}

pub fn gather(call: &mut Call) -> Result<Value> {
    let (mut x, mut indices, axis) = (call.first()?, call.tensor(1, &["indices"])?, call.one_axis(2, AXIS)?);
    if call.version == Version::Three {
        x = if axis.is_none() { call.build(tf::Reshape(x, vec![-1]))? } else { x };
        // A negative index counts from the end.
        let size = call.size(x, axis.unwrap_or(0))?;
        indices = call.cast(indices, DType::I32)?;
        indices = call.build(tf::SelectV2(tf::Less(indices, 0), tf::AddV2(indices, size), indices))?;
    }
    let batch = call.one_axis(usize::MAX, &["batch_dims"])?.unwrap_or(0);
    call.build(tf::GatherV2(x, indices, axis.unwrap_or(batch)).batch_dims(batch))
}

/// One item between the brackets of `x[...]`.
fn index(call: &mut Call, item: &Tree<Flow>) -> Result<Index> {
    let field = |tree: &Tree<Flow>, name: &str| match tree {
        Tree::Dict(fields) => fields.iter().find(|(key, _)| key == name).map(|(_, field)| field.clone()),
        Tree::Plain(json) => json.get(name).cloned().map(Tree::Plain),
        _ => None,
    };
    // Keras 3 wraps a slice as an object of a class.
    let slice = field(item, "config").unwrap_or_else(|| item.clone());
    if field(&slice, "start").is_some() {
        let mut bound = |name| {
            field(&slice, name)
                .filter(|it| !matches!(it, Tree::Plain(Json::Null)))
                .map(|it| call.size_of(&it))
                .transpose()
        };
        return Ok(Index::Range {
            start: bound("start")?,
            stop: bound("stop")?,
            step: bound("step")?.unwrap_or(Size::Fixed(1)),
        });
    }
    match item {
        Tree::Plain(Json::Null) => Ok(Index::NewAxis),
        Tree::Plain(json) if json["class_name"] == "__ellipsis__" => Ok(Index::Ellipsis),
        Tree::Tensor(flow) if call.rank(flow.value)? > 0 || !call.dtype(flow.value).is_integer() => {
            bail!("an index must be a scalar integer")
        }
        _ => call.size_of(item).map(Index::At),
    }
}

pub fn item(call: &mut Call) -> Result<Value> {
    let x = call.first()?;
    let items = match call.argument(Some(1), &["slice_spec", "key"]).unwrap_or(Tree::Plain(Json::Null)) {
        Tree::List(items) => items,
        Tree::Plain(Json::Array(items)) => items.into_iter().map(Tree::Plain).collect(),
        one => vec![one],
    };
    let indices = items.iter().map(|item| index(call, item)).collect::<Result<Vec<_>>>()?;
    if let [Index::At(place)] = indices[..] { call.element(x, place) } else { call.index(x, &indices) }
}

pub fn move_blocks(call: &mut Call, kind: Kind) -> Result<Value> {
    let (x, block) = (call.first()?, call.required("block_size", call.one_axis(1, &["block_size"])?)?);
    call.rewriter().make(kind, None, [x.into()], [(0, "block_size", block.into())])
}

pub fn resize(call: &mut Call) -> Result<Value> {
    let method = call.plain(2, &["method", "interpolation"], |method| Some(method.as_str()?.to_owned()))?;
    let method = method.as_deref().unwrap_or("bilinear");
    let x = if method == "nearest" { call.first()? } else { call.first_as_float()? };
    let Ok(sizes) = sizes(call, 1, &["size"])?.try_into() else { bail!("its size must have two entries") };
    call.ignore(&["fill_mode", "fill_value"]);
    if call.text("data_format", "channels_last")? != "channels_last" {
        return call.unsupported("data_format");
    }
    layers::resize(call, x, sizes, method.into())
}
