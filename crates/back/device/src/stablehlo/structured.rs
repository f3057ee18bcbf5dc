//! The ops that move, reduce and contract.

use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

use crate::stablehlo::elementwise::{self, convert};
use crate::stablehlo::text::{Name, Text, array, listed};
use crate::stablehlo::{Writer, integer_convolution};

impl Writer<'_> {
    pub(crate) fn structured(&mut self, prim: Prim, operands: &[Name], dtype: DType, shape: &[usize]) -> Result<Name> {
        let text = &mut self.text;
        if let Prim::Iota { axis, .. } = prim {
            return Ok(text.iota(axis, dtype, shape));
        }
        let (x, all) = (&operands[0], Vec::from_iter(operands));
        let precision = if self.options.tf32 { "DEFAULT" } else { "HIGHEST" };
        let precision = format!("precision_config = [{0}, {0}]", format!("#stablehlo<precision {precision}>"));
        Ok(match prim {
            Prim::Bitcast { to } => elementwise::bitcast(text, x, to, shape),
            Prim::Requantize { multipliers, shifts, axis, rounding } => {
                elementwise::requantize(text, x, [&multipliers, &shifts], axis, rounding != "single")?
            }
            Prim::Reshape { .. } => text.reshape(x, shape),
            Prim::Transpose { order } => {
                text.op("transpose", &all, &format!("permutation = {}", array(order)), dtype, shape)
            }
            Prim::Broadcast { .. } => text.broadcast(x, &Vec::from_iter(0..shape.len()), shape),
            Prim::Slice { starts, steps, .. } => slice(text, x, &starts, &steps, shape),
            Prim::Pad { low, high, interior } => {
                let [low, high, interior] = [low, high, interior].map(array);
                let attrs =
                    format!("edge_padding_low = {low}, edge_padding_high = {high}, interior_padding = {interior}");
                text.op("pad", &all, &attrs, dtype, shape)
            }
            Prim::Concatenate { axis } => {
                text.op("concatenate", &all, &format!("dimension = {axis} : i64"), dtype, shape)
            }
            Prim::DynamicSlice { .. } => {
                let (starts, attrs) = (indices(text, &operands[1..])?, format!("slice_sizes = {}", array(shape)));
                text.op("dynamic_slice", &Vec::from_iter([x].into_iter().chain(&starts)), &attrs, dtype, shape)
            }
            Prim::DynamicUpdateSlice => {
                let starts = indices(text, &operands[2..])?;
                text.op("dynamic_update_slice", &Vec::from_iter(operands[..2].iter().chain(&starts)), "", dtype, shape)
            }
            Prim::Gather { axis } => {
                let places = indices(text, &operands[1..])?;
                gather(text, x, &places[0], axis, shape)
            }
            Prim::Scatter { combine } => {
                let mut places = indices(text, &operands[1..2])?.remove(0);
                if combine == Combine::Replace {
                    places = only_the_last(text, &places, shape[0])?;
                }
                scatter(text, combine, [x, &places, &operands[2]])
            }
            Prim::Reduce { combine, axes, accumulator, .. } => {
                let terms = convert(text, x, accumulator)?;
                let total = fold(text, "reduce", combine, &terms, &format!("dimensions = {}", array(axes)), shape)?;
                convert(text, &total, dtype)?
            }
            Prim::Scan { combine, axis } => {
                let sizes = Vec::from_iter((0..shape.len()).map(|other| if other == axis { shape[axis] } else { 1 }));
                let padding = padding(sizes.iter().map(|&size| [size as i64 - 1, 0]));
                fold(
                    text,
                    "reduce_window",
                    combine,
                    x,
                    &format!("window_dimensions = {}, {padding}", array(sizes)),
                    shape,
                )?
            }
            Prim::Window { combine, sizes, strides, dilations, low, high } => {
                let padding = padding(low.iter().zip(&high).map(|(&low, &high)| [low as i64, high as i64]));
                let [sizes, strides, dilations] = [sizes, strides, dilations].map(array);
                let attrs = format!(
                    "window_dimensions = {sizes}, window_strides = {strides}, window_dilations = {dilations}, {padding}"
                );
                if combine == Combine::MaxNumber {
                    let numbers = without_nan(text, x)?;
                    return fold(text, "reduce_window", Combine::Max, &numbers, &attrs, shape);
                }
                fold(text, "reduce_window", combine, x, &attrs, shape)?
            }
            Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator, .. } => {
                let numbers = dot_numbers([lhs_batch, rhs_batch], [lhs_contracting, rhs_contracting]);
                let attrs = format!("{numbers}, {precision}");
                contract(text, "dot_general", operands, &attrs, [accumulator, dtype], shape)?
            }
            Prim::Conv { accumulator, .. } if accumulator.is_integer() => {
                integer_convolution::write(text, &prim, [x, &operands[1]], shape)?
            }
            Prim::Conv { strides, dilations, input_dilations, low, high, groups, accumulator, .. } => {
                let spatial = String::from_iter((0..strides.len()).map(|axis| format!("{axis}, ")));
                let padding = padding(low.iter().zip(&high).map(|(&low, &high)| [low, high]));
                let [strides, dilations, input_dilations] = [strides, dilations, input_dilations].map(array);
                let attrs = format!(
                    "dimension_numbers = #stablehlo.conv<[b, {spatial}f]x[{spatial}i, o]->[b, {spatial}f]>, \
                     window_strides = {strides}, lhs_dilation = {input_dilations}, rhs_dilation = {dilations}, \
                     {padding}, feature_group_count = {groups} : i64, batch_group_count = 1 : i64, {precision}"
                );
                contract(text, "convolution", operands, &attrs, [accumulator, dtype], shape)?
            }
            Prim::AllReduce { replicas, group_size } => {
                let count = replicas.len();
                ensure!(*self.replicas.get_or_insert(count) == count, "its sums disagree on the count of replicas");
                let groups = listed(replicas.chunks(group_size).map(|group| format!("[{}]", listed(group))));
                let attrs =
                    format!("replica_groups = dense<[{groups}]> : tensor<{}x{group_size}xi64>", count / group_size);
                combining(text, "all_reduce", Combine::Add, &all, &attrs, shape)
            }
            _ => bail!("it has no form in StableHLO"),
        })
    }
}

/// The attribute that pairs the axes of a product's two operands.
pub fn dot_numbers(batch: [Vec<usize>; 2], contracting: [Vec<usize>; 2]) -> String {
    let [lhs_batch, rhs_batch] = batch.map(listed);
    let [lhs_contracting, rhs_contracting] = contracting.map(listed);
    format!(
        "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{lhs_batch}], rhs_batching_dimensions = \
         [{rhs_batch}], lhs_contracting_dimensions = [{lhs_contracting}], rhs_contracting_dimensions = \
         [{rhs_contracting}]>"
    )
}

fn padding(sides: impl ExactSizeIterator<Item = [i64; 2]>) -> String {
    let rank = sides.len();
    let pairs = if rank == 0 { String::new() } else { format!("[{}]", listed(sides.map(|it| format!("{it:?}")))) };
    format!("padding = dense<{pairs}> : tensor<{rank}x2xi64>")
}

/// `x` with minus infinity for each NaN, since StableHLO's maximum gives NaN if either operand is.
fn without_nan(text: &mut Text, x: &Name) -> Result<Name> {
    let least = text.spread(&Tensor::scalar(f64::NEG_INFINITY), x.dtype, &x.shape)?;
    let is_nan = text.compare(x, "NE", x);
    Ok(text.like("select", &[&is_nan, &least, x]))
}

/// StableHLO steps only forwards.
pub fn slice(text: &mut Text, x: &Name, starts: &[usize], steps: &[i64], shape: &[usize]) -> Name {
    let axes = || 0..shape.len();
    let strides = Vec::from_iter(axes().map(|at| if shape[at] > 1 { steps[at].unsigned_abs() as usize } else { 1 }));
    let span = |axis: usize| (shape[axis] - 1) * strides[axis];
    let first = |axis: usize| starts[axis] - if steps[axis] < 0 { span(axis) } else { 0 };
    let (firsts, limits) = (array(axes().map(first)), array(axes().map(|axis| first(axis) + span(axis) + 1)));
    let attrs = format!("start_indices = {firsts}, limit_indices = {limits}, strides = {}", array(&strides));
    let (part, backwards) = (text.op("slice", &[x], &attrs, x.dtype, shape), axes().filter(|&axis| steps[axis] < 0));
    match Vec::from_iter(backwards) {
        axes if axes.is_empty() => part,
        axes => text.op("reverse", &[&part], &format!("dimensions = {}", array(axes)), x.dtype, shape),
    }
}

/// The same numbers in one signed type that is wide enough for any size.
fn indices(text: &mut Text, values: &[Name]) -> Result<Vec<Name>> {
    let is_narrow = values.iter().all(|value| value.dtype == DType::I32 || value.dtype.size() < 4);
    let signed = |value: &Name| {
        let value = if value.dtype == DType::U64 { text.with("minimum", value, i64::MAX)? } else { value.clone() };
        Ok(text.cast(&value, if is_narrow { DType::I32 } else { DType::I64 }))
    };
    values.iter().map(signed).collect()
}

pub fn gather(text: &mut Text, x: &Name, places: &Name, axis: usize, shape: &[usize]) -> Name {
    let (rank, mut sizes) = (places.shape.len(), x.shape.clone());
    sizes[axis] = 1;
    let attrs = format!(
        "dimension_numbers = #stablehlo.gather<offset_dims = [{}], collapsed_slice_dims = [{axis}], start_index_map = \
         [{axis}], index_vector_dim = {rank}>, slice_sizes = {}",
        listed((0..axis).chain(axis + rank..shape.len())),
        array(sizes),
    );
    text.op("gather", &[x, places], &attrs, x.dtype, shape)
}

fn scatter(text: &mut Text, combine: Combine, operands: [&Name; 3]) -> Name {
    let attrs = format!(
        "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{}], inserted_window_dims = [0], \
         scatter_dims_to_operand_dims = [0], index_vector_dim = 1>",
        listed(1..operands[0].shape.len()),
    );
    combining(text, "scatter", combine, &operands, &attrs, &operands[0].shape)
}

/// `places`, with -1 for each that comes again later. A device applies updates in any order.
fn only_the_last(text: &mut Text, places: &Name, rows: usize) -> Result<Name> {
    let (order, none) = (text.iota(0, DType::I64, &places.shape), text.splat(-1, DType::I64, &[rows])?);
    let winners = scatter(text, Combine::Max, [&none, places, &order]);
    let winner = gather(text, &winners, places, 0, &places.shape);
    let (wins, dropped) = (text.compare(&winner, "EQ", &order), text.splat(-1, places.dtype, &places.shape)?);
    Ok(text.like("select", &[&wins, places, &dropped]))
}

/// An op whose region joins two elements of its first operand.
fn combining(text: &mut Text, name: &str, combine: Combine, operands: &[&Name], attrs: &str, shape: &[usize]) -> Name {
    let (dtype, outside) = (operands[0].dtype, text.open_region());
    let pair = [text.fresh(dtype, &[]), text.fresh(dtype, &[])];
    let joined = combine.prim().map_or(pair[1].clone(), |prim| text.like(elementwise::name(&prim), &pair.each_ref()));
    let (region, result) = (text.close_region(outside, &pair, &[joined]), text.fresh(dtype, shape));
    text.general(name, operands, &[region], attrs, std::slice::from_ref(&result));
    result
}

pub fn fold(text: &mut Text, name: &str, combine: Combine, x: &Name, attrs: &str, shape: &[usize]) -> Result<Name> {
    let identity = text.constant(&combine.identity(x.dtype)?);
    Ok(combining(text, name, combine, &[x, &identity], attrs, shape))
}

fn contract(
    text: &mut Text,
    name: &str,
    pair: &[Name],
    attrs: &str,
    types: [DType; 2],
    shape: &[usize],
) -> Result<Name> {
    let [accumulator, result] = types;
    let factors = [convert(text, &pair[0], accumulator)?, convert(text, &pair[1], accumulator)?];
    let total = text.op(name, &factors.each_ref(), attrs, accumulator, shape);
    convert(text, &total, result)
}
