//! Checks an op against its row and works out the type of its result. Back ends rely on all that is checked here.

use tenrace_tensor::{DType, Result, Tensor, bail, element_count, ensure};

use crate::{Combine, Prim};

/// Strides, dilations, window sizes and their padding stay below this, so that products with sizes cannot overflow.
const MAX_WINDOW_TERM: u64 = i32::MAX as u64;

/// The type of an operand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Operand<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Operand<'a> {
        Operand { dtype: tensor.dtype(), shape: tensor.shape() }
    }
}

/// The element type and shape of the result of `prim`, an op with one result and no regions.
pub(crate) fn infer(prim: &Prim, operands: &[Operand]) -> Result<(DType, Vec<usize>)> {
    let ports = prim.kind().info().operands;
    let fixed = ports.iter().filter(|port| !port.variadic).count();
    let fits = operands.len() == fixed || (fixed < ports.len() && operands.len() > fixed);
    ensure!(fits, "{} cannot take {} operands", prim.kind().name(), operands.len());
    let (dtype, shape) = match prim.is_elementwise() {
        true => elementwise(prim, operands)?,
        false => structured(prim, operands)?,
    };
    element_count(&shape)?;
    Ok((dtype, shape))
}

fn is_real(dtype: DType) -> bool {
    dtype.is_integer() || dtype.is_float()
}

fn is_number(dtype: DType) -> bool {
    is_real(dtype) || dtype.is_complex()
}

fn is_bits(dtype: DType) -> bool {
    dtype.is_integer() || dtype == DType::Bool
}

fn same_dtype(x: Operand, y: Operand) -> Result<()> {
    ensure!(x.dtype == y.dtype, "the operands must have one type, but they are {} and {}", x.dtype, y.dtype);
    Ok(())
}

fn elementwise(prim: &Prim, operands: &[Operand]) -> Result<(DType, Vec<usize>)> {
    use Prim::*;
    let shape = operands[0].shape;
    for other in operands {
        ensure!(other.shape == shape, "the operands must have one shape, but they are {shape:?} and {:?}", other.shape);
    }
    let data = &operands[usize::from(*prim == Select)..];
    data.iter().try_for_each(|&other| same_dtype(data[0], other))?;
    let dtype = data[0].dtype;
    let accepted = match prim {
        Neg | Abs | Add | Sub | Mul | Div | Pow => is_number(dtype),
        Rem | Max | Min | Lt | Le => is_real(dtype),
        Not | And | Or | Xor => is_bits(dtype),
        Popcount | ShiftLeft | ShiftRight => dtype.is_integer(),
        Bounded { axis, run, least, most } => dtype.is_integer() && *axis < shape.len() && *run > 0 && least <= most,
        Floor | Ceil | Round | Erf | Erfc | Atan2 => dtype.is_float(),
        Real | Imag => dtype.is_complex(),
        Complex => matches!(dtype, DType::F32 | DType::F64),
        Eq | Ne | Select => true,
        Convert { to } => {
            ensure!(dtype == *to || (dtype.is_plain() && to.is_plain()), "{dtype} cannot be converted to {to}");
            true
        }
        _ => dtype.is_float() || dtype.is_complex(),
    };
    ensure!(accepted, "{} is not defined for {dtype}", prim.kind().name());
    ensure!(*prim != Select || operands[0].dtype == DType::Bool, "a condition must be bool, not {}", operands[0].dtype);
    let result = match (prim, dtype) {
        (Eq | Ne | Lt | Le, _) => DType::Bool,
        (Convert { to }, _) => *to,
        (Abs | Real | Imag, DType::C64) => DType::F32,
        (Abs | Real | Imag, DType::C128) => DType::F64,
        (Complex, DType::F32) => DType::C64,
        (Complex, _) => DType::C128,
        _ => dtype,
    };
    Ok((result, shape.to_vec()))
}

fn structured(prim: &Prim, operands: &[Operand]) -> Result<(DType, Vec<usize>)> {
    let x = operands.first().copied().unwrap_or(Operand { dtype: DType::Bool, shape: &[] });
    let rank = x.shape.len();
    let shape = match prim {
        Prim::Constant { value } => return Ok((value.dtype(), value.shape().to_vec())),
        Prim::Iota { dtype, shape, axis } => {
            ensure!(is_real(*dtype), "there is no counting in {dtype}");
            distinct_axes(&[*axis], shape.len())?;
            return Ok((*dtype, shape.clone()));
        }
        Prim::Bitcast { to } => return Ok((*to, bitcast(x, *to)?)),
        Prim::Requantize { multipliers, shifts, axis, rounding } => {
            ensure!(x.dtype == DType::I32, "only int32 can be requantised, not {}", x.dtype);
            let count = multipliers.len();
            let fits = shifts.len() == count && (count == 1 || x.shape.get(*axis) == Some(&count));
            ensure!(fits, "{count} scales do not fit axis {axis} of {:?}", x.shape);
            let in_range = multipliers.iter().all(|&multiplier| i32::try_from(multiplier).is_ok())
                && shifts.iter().all(|shift| (-31..=30).contains(shift));
            ensure!(in_range, "a multiplier must fit int32, and a shift must lie from -31 to 30");
            ensure!(matches!(&**rounding, "single" | "double" | "exact"), "there is no rounding {rounding:?}");
            x.shape.to_vec()
        }
        Prim::Reshape { shape } => {
            ensure!(element_count(shape)? == element_count(x.shape)?, "{:?} cannot be reshaped to {shape:?}", x.shape);
            shape.clone()
        }
        Prim::Transpose { order } => {
            one_per_axis(rank, &[order.len()])?;
            distinct_axes(order, rank)?;
            sizes_at(x.shape, order)
        }
        Prim::Broadcast { shape } => {
            let fits = shape.len() == rank && x.shape.iter().zip(shape).all(|(&from, &to)| from == to || from == 1);
            ensure!(fits, "{:?} cannot be broadcast to {shape:?}", x.shape);
            shape.clone()
        }
        Prim::Slice { starts, steps, shape } => {
            one_per_axis(rank, &[starts.len(), steps.len(), shape.len()])?;
            element_count(shape)?;
            for axis in (0..rank).filter(|&axis| shape[axis] > 0) {
                let (first, inside) = (starts[axis] as i128, 0..x.shape[axis] as i128);
                let last = first + (shape[axis] as i128 - 1) * i128::from(steps[axis]);
                let fits = steps[axis] != 0 && inside.contains(&first) && inside.contains(&last);
                ensure!(fits, "a slice from {first} to {last} by {} leaves axis {axis} of {:?}", steps[axis], x.shape);
            }
            shape.clone()
        }
        Prim::Pad { low, high, interior } => {
            same_dtype(x, operands[1])?;
            ensure!(operands[1].shape.is_empty(), "the padding value must be a scalar, not {:?}", operands[1].shape);
            one_per_axis(rank, &[low.len(), high.len(), interior.len()])?;
            element_count(&[interior.iter().copied().max().unwrap_or(0)])?;
            let padded = |axis: usize| {
                let holes = x.shape[axis].saturating_sub(1).saturating_mul(interior[axis]);
                [low[axis], high[axis], holes].into_iter().fold(x.shape[axis], usize::saturating_add)
            };
            (0..rank).map(padded).collect()
        }
        Prim::Concatenate { axis } => concatenate(operands, *axis)?,
        Prim::DynamicSlice { shape } => {
            placed_inside(x, shape, &operands[1..])?;
            shape.clone()
        }
        Prim::DynamicUpdateSlice => {
            same_dtype(x, operands[1])?;
            placed_inside(x, operands[1].shape, &operands[2..])?;
            x.shape.to_vec()
        }
        Prim::Gather { axis } => {
            distinct_axes(&[*axis], rank)?;
            integer_indices(operands[1])?;
            let shape = [&x.shape[..*axis], operands[1].shape, &x.shape[axis + 1..]].concat();
            ensure!(x.shape[*axis] > 0 || shape.contains(&0), "nothing can be gathered from an empty axis");
            shape
        }
        Prim::Scatter { combine } => {
            let (indices, updates) = (operands[1], operands[2]);
            same_dtype(x, updates)?;
            integer_indices(indices)?;
            if *combine != Combine::Replace {
                combines(*combine, x.dtype)?;
            }
            let fits = rank > 0 && indices.shape.len() == 1 && updates.shape == [indices.shape, &x.shape[1..]].concat();
            ensure!(fits, "updates {:?} at indices {:?} do not fit {:?}", updates.shape, indices.shape, x.shape);
            x.shape.to_vec()
        }
        Prim::Reduce { combine, axes, accumulator, result } => {
            distinct_axes(axes, rank)?;
            ensure!(axes.is_sorted(), "the axes {axes:?} do not ascend");
            accumulates(*combine, &[x.dtype, *result], *accumulator)?;
            return Ok((*result, sizes_at(x.shape, &other_axes(rank, axes))));
        }
        Prim::AllReduce { replicas, group_size } => {
            combines(Combine::Add, x.dtype)?;
            let fits = *group_size > 0 && !replicas.is_empty() && replicas.len().is_multiple_of(*group_size);
            ensure!(fits && distinct_axes(replicas, replicas.len()).is_ok(), "{replicas:?} are not groups of replicas");
            x.shape.to_vec()
        }
        Prim::TopK { k } => {
            let &[rows, columns] = x.shape else { bail!("top_k takes a matrix, not the shape {:?}", x.shape) };
            ensure!(x.dtype == DType::F32, "top_k takes float32, not {}", x.dtype);
            ensure!((1..=columns).contains(k), "k must be from 1 to the {columns} columns, not {k}");
            ensure!(i32::try_from(columns).is_ok(), "top_k cannot count {columns} columns");
            return Ok((DType::I32, vec![rows, 2, *k]));
        }
        Prim::Scan { combine, axis } => {
            distinct_axes(&[*axis], rank)?;
            combines(*combine, x.dtype)?;
            x.shape.to_vec()
        }
        Prim::Window { combine, sizes, strides, dilations, low, high } => {
            if !(*combine == Combine::MaxNumber && x.dtype.is_float()) {
                combines(*combine, x.dtype)?;
            }
            one_per_axis(rank, &[sizes, strides, dilations, low, high].map(Vec::len))?;
            let count = |axis: usize| {
                let padding = [low[axis] as i128, high[axis] as i128];
                window_count(x.shape[axis], [sizes[axis], strides[axis], dilations[axis], 1], padding)
            };
            (0..rank).map(count).collect::<Result<_>>()?
        }
        Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator, result } => {
            accumulates(Combine::Add, &[x.dtype, operands[1].dtype, *result], *accumulator)?;
            let [batch, depth, rows] = dot_sizes(x.shape, lhs_batch, lhs_contracting)?;
            let [other_batch, other_depth, columns] = dot_sizes(operands[1].shape, rhs_batch, rhs_contracting)?;
            let fits = batch == other_batch && depth == other_depth;
            ensure!(fits, "{:?} and {:?} cannot be multiplied: the paired axes differ", x.shape, operands[1].shape);
            return Ok((*result, [batch, rows, columns].concat()));
        }
        Prim::Conv { strides, dilations, input_dilations, low, high, groups, accumulator, result } => {
            let filter = operands[1].shape;
            accumulates(Combine::Add, &[x.dtype, operands[1].dtype, *result], *accumulator)?;
            let outputs = conv_outputs(x.shape, filter, *groups)?;
            one_per_axis(rank - 2, &[strides.len(), dilations.len(), input_dilations.len(), low.len(), high.len()])?;
            let mut shape = vec![x.shape[0]];
            for axis in 0..rank - 2 {
                let terms = [filter[axis], strides[axis], dilations[axis], input_dilations[axis]];
                shape.push(window_count(x.shape[axis + 1], terms, [low[axis].into(), high[axis].into()])?);
            }
            shape.push(outputs);
            return Ok((*result, shape));
        }
        _ => bail!("{} does not compute one value from its operands alone", prim.kind().name()),
    };
    Ok((x.dtype, shape))
}

/// The sizes of `shape` at `axes`.
pub(crate) fn sizes_at(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    axes.iter().map(|&axis| shape[axis]).collect()
}

/// The axes below `rank` that are not among `axes`, ascending.
pub(crate) fn other_axes(rank: usize, axes: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

fn one_per_axis(rank: usize, lengths: &[usize]) -> Result<()> {
    ensure!(lengths.iter().all(|&length| length == rank), "each list needs {rank} entries, not {lengths:?}");
    Ok(())
}

fn distinct_axes(axes: &[usize], rank: usize) -> Result<()> {
    let valid = axes.iter().enumerate().all(|(place, axis)| *axis < rank && !axes[..place].contains(axis));
    ensure!(valid, "{axes:?} are not distinct axes of a tensor of rank {rank}");
    Ok(())
}

fn integer_indices(indices: Operand) -> Result<()> {
    ensure!(indices.dtype.is_integer(), "indices must be integers, not {}", indices.dtype);
    Ok(())
}

fn combines(combine: Combine, dtype: DType) -> Result<()> {
    let accepted = match combine {
        Combine::Add | Combine::Mul => is_number(dtype),
        Combine::Max | Combine::Min => is_real(dtype),
        Combine::And | Combine::Or => is_bits(dtype),
        Combine::Replace | Combine::MaxNumber => false,
    };
    ensure!(accepted, "{dtype} values cannot be combined by {:?}", combine.name());
    Ok(())
}

fn accumulates(combine: Combine, converted: &[DType], accumulator: DType) -> Result<()> {
    combines(combine, accumulator)?;
    match converted.iter().find(|dtype| !dtype.is_plain()) {
        Some(dtype) => bail!("{dtype} values cannot be accumulated"),
        None => Ok(()),
    }
}

fn bitcast(x: Operand, to: DType) -> Result<Vec<usize>> {
    let (old, new) = (x.dtype.size(), to.size());
    // Other bits than 0 and 1 would not be a bool.
    ensure!(old > 0 && new > 0 && (to != DType::Bool || x.dtype == to), "{} cannot be bitcast to {to}", x.dtype);
    let mut shape = x.shape.to_vec();
    if old > new {
        shape.push(old / new);
    } else if old < new {
        ensure!(shape.pop() == Some(new / old), "to make {to}, the last size of {:?} must be {}", x.shape, new / old);
    }
    Ok(shape)
}

fn concatenate(parts: &[Operand], axis: usize) -> Result<Vec<usize>> {
    let Some(&first) = parts.first() else { bail!("there is nothing to concatenate") };
    distinct_axes(&[axis], first.shape.len())?;
    let mut shape = first.shape.to_vec();
    for &part in &parts[1..] {
        same_dtype(first, part)?;
        let agrees = |other: usize| other == axis || part.shape[other] == shape[other];
        let fits = part.shape.len() == shape.len() && (0..shape.len()).all(agrees);
        ensure!(fits, "the shapes {:?} and {:?} must match in all dimensions but {axis}", first.shape, part.shape);
        shape[axis] = shape[axis].saturating_add(part.shape[axis]);
    }
    Ok(shape)
}

fn placed_inside(x: Operand, part: &[usize], starts: &[Operand]) -> Result<()> {
    one_per_axis(x.shape.len(), &[part.len(), starts.len()])?;
    ensure!(part.iter().zip(x.shape).all(|(part, whole)| part <= whole), "{part:?} does not fit in {:?}", x.shape);
    for &start in starts {
        integer_indices(start)?;
        ensure!(start.shape.is_empty(), "a start must be a scalar, not {:?}", start.shape);
    }
    Ok(())
}

/// The sizes of the batch, contracting and free axes of one operand.
fn dot_sizes(shape: &[usize], batch: &[usize], contracting: &[usize]) -> Result<[Vec<usize>; 3]> {
    let paired = [batch, contracting].concat();
    distinct_axes(&paired, shape.len())?;
    Ok([batch, contracting, &other_axes(shape.len(), &paired)].map(|axes| sizes_at(shape, axes)))
}

fn conv_outputs(x: &[usize], filter: &[usize], groups: usize) -> Result<usize> {
    let (&[_, .., channels], &[.., inputs, outputs]) = (x, filter) else {
        bail!("a convolution needs two axes or more, not {x:?} and {filter:?}");
    };
    let grouped = groups > 0 && inputs.checked_mul(groups) == Some(channels) && outputs.is_multiple_of(groups);
    ensure!(x.len() == filter.len() && grouped, "the filter {filter:?} in {groups} groups does not fit {x:?}");
    Ok(outputs)
}

/// How many places a window has along an axis. `terms` are its size, stride and dilation, and the input's dilation.
fn window_count(length: usize, terms: [usize; 4], padding: [i128; 2]) -> Result<usize> {
    let valid = terms.iter().all(|&term| (1..=MAX_WINDOW_TERM).contains(&(term as u64)));
    ensure!(valid, "a window's size, stride and dilations must be from 1 to {MAX_WINDOW_TERM}, not {terms:?}");
    ensure!(padding.iter().all(|side| side.abs() <= MAX_WINDOW_TERM.into()), "the padding {padding:?} is too large");
    let [size, stride, dilation, input_dilation] = terms.map(|term| term as i128);
    let padded = ((length as i128 - 1) * input_dilation + 1).max(0) + padding[0] + padding[1];
    element_count(&[usize::try_from(padded.max(0)).unwrap_or(usize::MAX)])?;
    let room = padded - ((size - 1) * dilation + 1);
    Ok(if room < 0 { 0 } else { (room / stride + 1) as usize })
}
