//! Arrow's columns as tensors, and tensors as columns. The first axis counts rows, and each level of lists is another.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType,
};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, ListArray, StringArray, downcast_primitive_array, make_array,
};
use arrow_buffer::{Buffer as ArrowBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, TimeUnit};
use tenrace_tensor::{Buffer, DType, Error, Result, Tensor, bail, ensure};

use super::Typed;
use crate::arrays::{convert, json};

/// The numbers that both have.
const NUMBERS: [(DType, DataType); 11] = [
    (DType::F32, DataType::Float32),
    (DType::F64, DataType::Float64),
    (DType::F16, DataType::Float16),
    (DType::I8, DataType::Int8),
    (DType::I16, DataType::Int16),
    (DType::I32, DataType::Int32),
    (DType::I64, DataType::Int64),
    (DType::U8, DataType::UInt8),
    (DType::U16, DataType::UInt16),
    (DType::U32, DataType::UInt32),
    (DType::U64, DataType::UInt64),
];

/// For a column of lists: how many of its first rows have the length of the first, that length, and their items.
fn even_lists(column: &dyn Array) -> Option<(usize, usize, ArrayRef)> {
    fn even<O: arrow_array::OffsetSizeTrait>(lists: &arrow_array::GenericListArray<O>) -> (usize, usize, ArrayRef) {
        let length = lists.offsets().lengths().next().unwrap_or(0);
        let rows = lists.offsets().lengths().take_while(|&other| other == length).count();
        (rows, length, lists.values().slice(lists.offsets()[0].as_usize(), rows * length))
    }
    match column.data_type() {
        DataType::List(_) => Some(even(column.as_list::<i32>())),
        DataType::LargeList(_) => Some(even(column.as_list::<i64>())),
        &DataType::FixedSizeList(_, length) => {
            Some((column.len(), length as usize, column.as_fixed_size_list().values().clone()))
        }
        _ => None,
    }
}

/// How many of the first rows make one tensor: they have one shape, and no null.
pub fn rows_alike(column: &dyn Array) -> usize {
    let nulls = column.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let present = nulls.map_or(column.len(), |nulls| nulls.iter().take_while(|&is_there| is_there).count());
    match even_lists(column) {
        Some((rows, 0, _)) => rows.min(present),
        Some((_, length, items)) => (rows_alike(&items) / length).min(present),
        None => present,
    }
}

fn without_dictionary(column: &ArrayRef) -> Result<ArrayRef> {
    let Some(coded) = column.as_any_dictionary_opt() else { return Ok(column.clone()) };
    arrow_select::take::take(coded.values(), coded.keys(), None).map_err(Error::invalid)
}

pub fn tensor(column: &ArrayRef) -> Result<Tensor> {
    ensure!(column.logical_null_count() == 0, "it has a null; fill those in, with NaN for a missing number");
    if let Some((rows, length, items)) = even_lists(column) {
        ensure!(rows == column.len(), "its lists differ in length; pad them");
        let items = tensor(&items)?;
        return items.reshaped(&[&[rows, length], &items.shape()[1..]].concat());
    }
    elements(&without_dictionary(column)?)
}

/// A vector of a flat column. Where that has a null, the element means nothing.
fn elements(column: &ArrayRef) -> Result<Tensor> {
    fn strings<'a>(cells: impl Iterator<Item = Option<&'a (impl AsRef<[u8]> + ?Sized + 'a)>>) -> Result<Tensor> {
        let strings = Vec::from_iter(cells.map(|cell| cell.map_or(Vec::new(), |cell| cell.as_ref().to_vec())));
        Tensor::from_strings(&[strings.len()], strings)
    }
    match column.data_type() {
        DataType::Boolean => Ok(Tensor::vector(&Vec::from_iter(column.as_boolean().values()))),
        DataType::Utf8 => strings(column.as_string::<i32>().iter()),
        DataType::LargeUtf8 => strings(column.as_string::<i64>().iter()),
        DataType::Utf8View => strings(column.as_string_view().iter()),
        DataType::Binary => strings(column.as_binary::<i32>().iter()),
        DataType::LargeBinary => strings(column.as_binary::<i64>().iter()),
        DataType::BinaryView => strings(column.as_binary_view().iter()),
        DataType::FixedSizeBinary(_) => strings(column.as_fixed_size_binary().iter()),
        &DataType::Decimal128(_, scale) => {
            let scaled = |&digits: &i128| digits as f64 / 10f64.powi(scale.into());
            Ok(Tensor::vector(&Vec::from_iter(column.as_primitive::<Decimal128Type>().values().iter().map(scaled))))
        }
        // That of lists which are all empty.
        DataType::Null => Tensor::zeros(DType::F32, &[column.len()]),
        other => {
            let Some(&(dtype, _)) = NUMBERS.iter().find(|(_, number)| number == other) else {
                bail!("it is of the type {other}; make it numbers, strings or lists of those")
            };
            let bytes = downcast_primitive_array!(column => column.values().inner().as_slice(), _ => &[]);
            Tensor::from_buffer(dtype, &[column.len()], Buffer::copy_of(bytes))
        }
    }
}

/// The cells as a text file has them. A null is empty text.
pub fn typed(column: &ArrayRef) -> Result<Vec<Typed>> {
    let column = &without_dictionary(column)?;
    let spelled = |spell: &dyn Fn(usize) -> Option<String>| {
        Vec::from_iter((0..column.len()).map(|row| Typed::Text(spell(row).unwrap_or_default())))
    };
    let cells = match column.data_type() {
        DataType::Date32 => spelled(&|row| Some(column.as_primitive::<Date32Type>().value_as_date(row)?.to_string())),
        DataType::Timestamp(unit, zone) => spelled(&|row| {
            let time = match unit {
                TimeUnit::Second => column.as_primitive::<TimestampSecondType>().value_as_datetime(row),
                TimeUnit::Millisecond => column.as_primitive::<TimestampMillisecondType>().value_as_datetime(row),
                TimeUnit::Microsecond => column.as_primitive::<TimestampMicrosecondType>().value_as_datetime(row),
                TimeUnit::Nanosecond => column.as_primitive::<TimestampNanosecondType>().value_as_datetime(row),
            };
            // With a zone, it is stored in UTC.
            Some(format!("{:?}{}", time?, if zone.is_some() { "Z" } else { "" }))
        }),
        DataType::Decimal128(..) => spelled(&|row| Some(column.as_primitive::<Decimal128Type>().value_as_string(row))),
        other => {
            let refused =
                |_| Error::invalid(format!("a column of the type {other} can be kept only in a .parquet file"));
            let values = elements(column).map_err(refused)?;
            match values.strings() {
                Ok(strings) => strings.iter().map(|bytes| Typed::of_bytes(bytes)).collect(),
                Err(_) => json::files::spelled(&values)?.into_iter().map(Typed::Json).collect(),
            }
        }
    };
    let or_empty = |(row, cell)| if column.is_null(row) { Typed::Text(String::new()) } else { cell };
    Ok(cells.into_iter().enumerate().map(or_empty).collect())
}

/// `earlier` is the type that the column had in earlier rows.
pub fn column(tensor: &Tensor, earlier: Option<&DataType>) -> Result<ArrayRef> {
    let mut innermost = earlier;
    while let Some(DataType::List(item)) = innermost {
        innermost = Some(item.data_type());
    }
    let mut column: ArrayRef = match tensor.dtype() {
        DType::Bool => Arc::new(BooleanArray::from(tensor.values::<bool>()?.to_vec())),
        DType::BF16 => return column(&convert(tensor.clone(), DType::F32)?, earlier),
        DType::String => {
            let bytes = BinaryArray::from_iter_values(tensor.strings()?);
            match StringArray::try_from_binary(bytes.clone()) {
                Ok(text) if innermost != Some(&DataType::Binary) => Arc::new(text),
                _ => Arc::new(bytes),
            }
        }
        dtype => {
            let Some((_, ty)) = NUMBERS.into_iter().find(|(own, _)| *own == dtype) else {
                bail!("Parquet has no {dtype}; write .npz")
            };
            let empty = arrow_array::new_empty_array(&ty).into_data().into_builder();
            let data = empty.len(tensor.len()).buffers(vec![ArrowBuffer::from_slice_ref(tensor.bytes())]).build();
            make_array(data.map_err(Error::invalid)?)
        }
    };
    // One element a row is a plain column, as in CSV, unless earlier rows had more.
    let shape = tensor.shape();
    if shape.iter().skip(1).all(|&size| size == 1) && !matches!(earlier, Some(DataType::List(_))) {
        return Ok(column);
    }
    ensure!(i32::try_from(tensor.len()).is_ok(), "it has too many elements for one batch; lower --batch-size");
    for axis in (1..shape.len()).rev() {
        let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(shape[axis], shape[..axis].iter().product()));
        let item = Arc::new(Field::new_list_field(column.data_type().clone(), true));
        column = Arc::new(ListArray::try_new(item, offsets, column, None).map_err(Error::invalid)?);
    }
    Ok(column)
}
