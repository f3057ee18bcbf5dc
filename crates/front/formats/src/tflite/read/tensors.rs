//! The types and the contents of tensors.

use std::ops::Range;

use tenrace_ir::{Quantization, Type, UNKNOWN};
use tenrace_tensor::{DType, Error, Result, Tensor, element_count, ensure};

use super::{Model, item};
use crate::tflite::flat::Table;
use crate::tflite::{constants, sparse};

/// The shape that a tensor has until an input is resized.
pub fn shape(tensor: Table) -> Result<Vec<usize>> {
    let sizes = tensor.ints("shape")?;
    let shape: Option<Vec<usize>> = sizes.iter().map(|&size| size.try_into().ok()).collect();
    let shape = shape.ok_or_else(|| Error::invalid(format_args!("its shape {sizes:?} has a negative size")))?;
    element_count(&shape).map(|_| shape)
}

/// The declared type. Older files cannot tell a scalar from a tensor of unknown rank, so neither can we.
pub fn declared_type(tensor: Table) -> Result<Type> {
    let sizes = tensor.ints(if tensor.range("shape_signature")?.is_empty() { "shape" } else { "shape_signature" })?;
    ensure!(sizes.len() <= tenrace_tensor::MAX_RANK, "it has {} dimensions", sizes.len());
    let ranked = !sizes.is_empty() || tensor.int("has_rank")? != 0;
    let dims = sizes.into_iter().map(|size| size.try_into().unwrap_or(UNKNOWN)).collect();
    Ok(Type::tensor(element_type(tensor)?, ranked.then_some(dims)))
}

/// What a tensor with a scale for each block says of its blocks.
pub fn blocks(tensor: Table) -> Result<Option<Table>> {
    let Some(quantization) = tensor.table("quantization")? else { return Ok(None) };
    Ok(quantization.table("details")?.filter(|details| details.name == "BlockwiseQuantization"))
}

fn element_type(tensor: Table) -> Result<Type> {
    let name = tensor.word("type")?;
    let storage = constants::dtype(name)?;
    let Some(table) = tensor.table("quantization")?.filter(|_| storage.is_integer()) else { return Ok(storage.into()) };
    if blocks(tensor)?.is_some() {
        return Ok(storage.into());
    }
    if let Some(details) = table.table("details")? {
        return Err(Error::unsupported(format_args!("quantisation of the kind {} is not supported", details.name)));
    }
    let scales = Vec::from_iter(table.floats("scale")?.into_iter().map(f64::from));
    if scales.iter().all(|&scale| scale == 0.0) {
        return Ok(storage.into());
    }
    ensure!(scales.iter().all(|scale| scale.is_finite() && *scale >= 0.0), "it has a scale that is not positive");
    let mut zero_points = table.ints("zero_point")?;
    if zero_points.len() <= 1 {
        zero_points = vec![zero_points.first().copied().unwrap_or(0); scales.len()];
    }
    ensure!(zero_points.len() == scales.len(), "it has {} scales and {} zero points", scales.len(), zero_points.len());
    let (least, greatest) = Quantization::full_range(storage);
    let is_stored = |zero_point: &i64| (least..=greatest).contains(zero_point);
    ensure!(zero_points.iter().all(is_stored), "it has a zero point that {storage} cannot hold");
    let mut axis = None;
    if scales.len() > 1 {
        let shape = shape(tensor)?;
        // Some converters give a bias the axis of its filter.
        let stated = if shape.len() == 1 { 0 } else { table.size("quantized_dimension")? };
        ensure!(shape.get(stated) == Some(&scales.len()), "{} scales do not fit the shape {shape:?}", scales.len());
        axis = Some(stated);
    }
    let unused = constants::packed_bits(name).map_or(0, |bits| 8 - bits);
    Ok(Quantization { storage, range: (least >> unused, greatest >> unused), scales, zero_points, axis }.into())
}

/// Where bytes lie that `table` holds in the field `inside`, or beyond the flatbuffer by an offset and a size.
pub fn located(table: Table, [inside, offset, size]: [&str; 3]) -> Result<Range<usize>> {
    match table.size(offset)? {
        0 | 1 => table.range(inside),
        start => table.file.range(start, table.size(size)?),
    }
}

/// The contents of a constant; `None` for a tensor that has none.
pub fn contents(model: &Model, tensor: Table) -> Result<Option<Tensor>> {
    if tensor.int("external_buffer")? != 0 {
        return Err(Error::unsupported("its contents are in another file, which is not supported"));
    }
    let range = match tensor.int("buffer")? {
        0 => 0..0,
        index => located(item(&model.buffers, index, "buffer")?, ["data", "offset", "size"])?,
    };
    let (name, shape) = (tensor.word("type")?, shape(tensor)?);
    let (dtype, data) = (constants::dtype(name)?, model.bytes.slice(range).expect("the range is checked"));
    if let Some(sparsity) = tensor.table("sparsity")? {
        if constants::packed_bits(name).is_some() {
            return Err(Error::unsupported(format_args!("sparse constants of type {name} are not supported")));
        }
        return sparse::densify(sparsity, dtype, &shape, data.bytes()).map(Some);
    }
    if data.bytes().is_empty() {
        return shape.contains(&0).then(|| Tensor::zeros(dtype, &shape)).transpose();
    }
    if dtype == DType::String || constants::packed_bits(name).is_some() {
        tensor.file.spend(data.bytes().len())?;
    }
    constants::decode(name, &shape, data).map(Some)
}
