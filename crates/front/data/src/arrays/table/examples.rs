//! `tf.Example`s: those that a row is made into, and those of a TFRecord file as rows.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Message, Oneof};
use tenrace_formats::records::Records;
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use super::{Entries, Entry, Field, Row, Typed, Wanted, place_of};
use crate::arrays::{convert, json};

#[derive(Message)]
struct Example {
    #[prost(message, optional, tag = "1")]
    features: Option<Features>,
}

#[derive(Message)]
struct Features {
    #[prost(btree_map = "string, message", tag = "1")]
    feature: BTreeMap<String, Feature>,
}

#[derive(Message, PartialEq)]
struct Feature {
    #[prost(oneof = "List", tags = "1, 2, 3")]
    list: Option<List>,
}

#[derive(Oneof, PartialEq)]
enum List {
    #[prost(message, tag = "1")]
    Strings(Strings),
    #[prost(message, tag = "2")]
    Floats(Floats),
    #[prost(message, tag = "3")]
    Integers(Integers),
}

#[derive(Message, PartialEq)]
struct Strings {
    #[prost(bytes = "vec", repeated, tag = "1")]
    values: Vec<Vec<u8>>,
}

#[derive(Message, PartialEq)]
struct Floats {
    #[prost(float, repeated, tag = "1")]
    values: Vec<f32>,
}

#[derive(Message, PartialEq)]
struct Integers {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}

impl Feature {
    /// A scalar if it has one value, and otherwise a vector.
    fn to_tensor(&self) -> Result<Tensor> {
        let vector = match &self.list {
            Some(List::Strings(list)) => Tensor::from_strings(&[list.values.len()], list.values.clone())?,
            Some(List::Floats(list)) => Tensor::vector(&list.values),
            Some(List::Integers(list)) => Tensor::vector(&list.values),
            None => Tensor::vector::<f32>(&[]),
        };
        Ok(vector.reshaped(&[]).unwrap_or(vector))
    }
}

/// The example with one of `values` for each of `features`. An empty one is left out.
pub fn serialised(features: &[Field], values: &[Tensor]) -> Result<Vec<u8>> {
    let mut feature = BTreeMap::new();
    for (field, value) in features.iter().zip(values).filter(|(_, value)| !value.is_empty()) {
        let list = match value.dtype() {
            DType::String => List::Strings(Strings { values: value.strings()?.to_vec() }),
            DType::F32 => List::Floats(Floats { values: value.values()?.to_vec() }),
            _ => List::Integers(Integers { values: value.to_i64s()? }),
        };
        feature.insert(field.name.clone(), Feature { list: Some(list) });
    }
    Ok(Example { features: Some(Features { feature }) }.encode_to_vec())
}

fn features_of(record: &Bytes) -> Result<BTreeMap<String, Feature>> {
    let example =
        Example::decode(record.clone()).map_err(|error| Error::invalid(format!("it is no tf.Example: {error}")))?;
    Ok(example.features.unwrap_or_default().feature)
}

fn find(features: &BTreeMap<String, Feature>, name: &str) -> Result<Tensor> {
    let names = features.keys().map(String::as_str);
    match place_of(name, names.clone())?.and_then(|place| features.values().nth(place)) {
        Some(feature) => feature.to_tensor(),
        None => bail!("it has no feature '{name}'; it has {:.200}", format!("{:?}", Vec::from_iter(names))),
    }
}

fn kept_cell(value: &Tensor) -> Result<Typed> {
    ensure!(value.len() == 1, "a feature to keep must have one value, and this has {}", value.len());
    Ok(match value.strings() {
        Ok(strings) => Typed::of_bytes(&strings[0]),
        Err(_) => Typed::Json(json::files::spelled(value)?.concat()),
    })
}

/// Each field takes the feature of its name. With `are_whole`, the one field takes the record as it is.
pub fn entries(records: Records, wanted: Wanted, are_whole: bool) -> Entries {
    let row = move |number: u64, record: Bytes| {
        let features = if are_whole && wanted.kept.is_empty() { BTreeMap::new() } else { features_of(&record)? };
        let value = |field: &Field| {
            if are_whole {
                return field.shaped(Tensor::from_strings(&[], vec![record.to_vec()])?);
            }
            let value = find(&features, &field.name)?;
            let dtype = field.dtype.unwrap_or(value.dtype());
            convert(value, dtype)
                .and_then(|value| field.shaped(value))
                .map_err(|e| e.within(format_args!("'{}'", field.name)))
        };
        let values = wanted.fields.iter().map(value).collect::<Result<_>>()?;
        let kept = wanted.kept.iter().map(|name| kept_cell(&find(&features, name)?)).collect::<Result<_>>()?;
        Ok(Entry::Row(Row { number, values, kept, spans_from_line: None }))
    };
    Box::new((1..).zip(records).map(move |(number, record)| {
        row(number, record?).map_err(|error: Error| error.within(format_args!("record {number}")))
    }))
}
