//! The tensors in the nested arguments and results of a saved Python function, with a name for each.

use crate::calling::Nested;
use crate::proto::structured_value::{TensorSpec, TypeSpec};
use crate::proto::{FunctionSpec, StructuredValue};

/// A tensor, in the order that `tf.nest.flatten` gives.
pub struct Leaf<'a> {
    pub key: String,
    /// `None` for a part of a composite tensor.
    pub spec: Option<&'a TensorSpec>,
}

impl StructuredValue {
    fn items(&self) -> &[StructuredValue] {
        self.list_value.as_ref().or(self.tuple_value.as_ref()).map_or(&[], |sequence| &sequence.values)
    }

    /// The entries of a dictionary, by key, or of a named tuple.
    fn entries(&self) -> Vec<(&str, &StructuredValue)> {
        let fields = self.dict_value.iter().flat_map(|dictionary| &dictionary.fields);
        let pairs = self.named_tuple_value.iter().flat_map(|tuple| &tuple.values);
        let pairs = pairs.filter_map(|pair| Some((&*pair.key, pair.value.as_ref()?)));
        fields.map(|(key, value)| (key.as_str(), value)).chain(pairs).collect()
    }

    fn entry(&self, key: &str) -> Option<&StructuredValue> {
        self.entries().into_iter().find_map(|(own, value)| (own == key).then_some(value))
    }

    /// Its structure, with its tensors added to `leaves`. A tensor is called `name`, the items of a list `name_0` onwards,
    /// and the entries of a dictionary by their keys.
    fn nested<'a>(&'a self, name: &str, leaves: &mut Leaves<'a>) -> Nested {
        if let Some(spec) = &self.tensor_spec_value {
            return Nested::Tensor(leaves.add(name.to_owned(), Some(spec)));
        }
        if let Some(spec) = &self.type_spec_value {
            let parts = spec.part_names(spec.num_flat_components.min(MOST_PARTS) as usize).into_iter();
            return Nested::Composite(parts.map(|part| leaves.add(format!("{name}.{part}"), None)).collect());
        }
        let items =
            self.items().iter().enumerate().map(|(place, item)| item.nested(&format!("{name}_{place}"), leaves));
        let items = items.collect();
        let entries = self.entries().into_iter().map(|(key, value)| (key.to_owned(), value.nested(key, leaves)));
        match self {
            StructuredValue { list_value: Some(_), .. } => Nested::List(items),
            StructuredValue { tuple_value: Some(_), .. } => Nested::Tuple(items),
            StructuredValue { dict_value: Some(_), .. } => Nested::Dict(entries.collect()),
            StructuredValue { named_tuple_value: Some(_), .. } => Nested::Tuple(entries.map(|(_, it)| it).collect()),
            _ => {
                let number = self.int64_value.map(Into::into).or(self.float64_value.map(Into::into));
                let other = self.bool_value.map(Into::into).or(self.string_value.clone().map(Into::into));
                Nested::Constant(number.or(other).unwrap_or_default())
            }
        }
    }
}

/// The most tensors that one composite tensor may have.
const MOST_PARTS: u32 = 64;

impl TypeSpec {
    /// What each of the `count` tensors of such a composite tensor is.
    pub fn part_names(&self, count: usize) -> Vec<String> {
        let name = |place: usize| match (self.type_spec_class_name.as_str(), count, place) {
            ("SparseTensorSpec", 3, _) => ["indices", "values", "dense_shape"][place].to_owned(),
            ("RaggedTensorSpec", _, 0) => "values".to_owned(),
            ("RaggedTensorSpec", 2, _) => "row_splits".to_owned(),
            ("RaggedTensorSpec", ..) => format!("row_splits_{}", place - 1),
            _ => place.to_string(),
        };
        (0..count).map(name).collect()
    }
}

#[derive(Default)]
struct Leaves<'a> {
    all: Vec<Leaf<'a>>,
    taken: foldhash::HashSet<String>,
}

impl<'a> Leaves<'a> {
    /// Gives the tensor's key. One that is taken already gets the place of its tensor.
    fn add(&mut self, mut key: String, spec: Option<&'a TensorSpec>) -> String {
        while !self.taken.insert(key.clone()) {
            key += &format!("_{}", self.all.len());
        }
        self.all.push(Leaf { key: key.clone(), spec });
        key
    }
}

pub fn results(structure: &StructuredValue) -> (Nested, Vec<Leaf<'_>>) {
    let mut leaves = Leaves::default();
    let is_one = structure.tensor_spec_value.is_some() || structure.type_spec_value.is_some();
    (structure.nested(if is_one { "output_0" } else { "output" }, &mut leaves), leaves.all)
}

/// The arguments that a function was traced with.
pub struct Arguments<'a> {
    /// Each with the name of its parameter, and that parameter's default.
    all: Vec<(String, &'a StructuredValue, Option<&'a StructuredValue>)>,
}

impl<'a> Arguments<'a> {
    pub fn new(traced: &'a StructuredValue, function: Option<&'a FunctionSpec>) -> Arguments<'a> {
        let field = |name| function?.fullargspec.as_ref()?.entry(name);
        let [names, defaults] = ["args", "defaults"].map(|name| field(name).map_or(&[][..], StructuredValue::items));
        let names = names.get(usize::from(function.is_some_and(|function| function.is_method))..).unwrap_or_default();
        let mut all = Vec::new();
        for (place, value) in traced.items().first().map_or(&[][..], StructuredValue::items).iter().enumerate() {
            let name = names.get(place).and_then(|name| name.string_value.clone());
            // The defaults are those of the last parameters.
            let default = (place + defaults.len()).checked_sub(names.len()).and_then(|place| defaults.get(place));
            all.push((name.unwrap_or_else(|| format!("args_{place}")), value, default));
        }
        for (name, value) in traced.items().get(1).map(StructuredValue::entries).unwrap_or_default() {
            all.push((name.to_owned(), value, field("kwonlydefaults").and_then(|defaults| defaults.entry(name))));
        }
        Arguments { all }
    }

    /// The name and the structure of each, and all their tensors.
    pub fn nested(&self) -> (Vec<(String, Nested)>, Vec<Leaf<'a>>) {
        let mut leaves = Leaves::default();
        (self.all.iter().map(|(name, value, _)| (name.clone(), value.nested(name, &mut leaves))).collect(), leaves.all)
    }

    pub fn is_training(&self) -> bool {
        self.all.iter().any(|(name, value, _)| name == "training" && value.bool_value == Some(true))
    }

    /// How many parameters were given another value than their default.
    pub fn departures(&self) -> usize {
        self.all.iter().filter(|(_, value, default)| default.is_some_and(|default| default != *value)).count()
    }
}
