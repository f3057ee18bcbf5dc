//! One call of a layer, as its function sees it: settings, arguments and weights.
//!
//! A call notes each setting and argument that is read. One that is left over could change the answer, and is an error.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use serde_json::Value as Json;
use tenrace_ir::{Type, Value};
use tenrace_tensor::{DType, Error, Result, bail, ensure};

use super::builder::Builder;
use super::json;
use super::model::{Arguments, Layer, Tree};
use super::slots::{Owner, Role, Slot};

/// No count or size in a setting is greater, so that products of a few cannot overflow.
const MOST_OF_A_SIZE: i64 = i32::MAX as i64;
/// Settings that matter only to training, or that say again what the graph says.
const IDLE_SETTINGS: &[&str] = &[
    "name",
    "trainable",
    "dtype",
    "seed",
    "rng_type",
    "dropout",
    "recurrent_dropout",
    "batch_input_shape",
    "input_dtype",
    "input_length",
    "unit_forget_bias",
    "implementation",
    "unroll",
    "use_cudnn",
    "lora_rank",
    "lora_alpha",
    "flash_attention",
];
const IDLE_SUFFIXES: [&str; 3] = ["_initializer", "_regularizer", "_constraint"];

/// A tensor between layers. Its mask is false at the steps of a sequence that are only padding.
#[derive(Clone, Copy)]
pub struct Flow {
    pub value: Value,
    pub mask: Option<Value>,
}

impl From<Value> for Flow {
    fn from(value: Value) -> Flow {
        Flow { value, mask: None }
    }
}

/// The types that a layer keeps its weights in and computes in.
#[derive(Clone, Copy)]
pub struct Policy {
    pub variables: DType,
    pub compute: DType,
}

/// The policy that a `dtype` setting names, unless it is absent.
pub fn policy(setting: &Json) -> Result<Option<Policy>> {
    if setting.is_null() {
        return Ok(None);
    }
    let is_plain =
        matches!(setting["class_name"].as_str(), Some("DTypePolicy" | "FloatDTypePolicy" | "Policy" | "PolicyV1"));
    let name = setting.as_str().or(setting["config"]["name"].as_str().filter(|_| is_plain)).unwrap_or_default();
    let is_mixed = name.starts_with("mixed_");
    match DType::from_name(name.trim_start_matches("mixed_"))
        .filter(|&dtype| dtype.is_plain() || dtype == DType::String)
    {
        Some(compute) => Ok(Some(Policy { variables: if is_mixed { DType::F32 } else { compute }, compute })),
        None => Err(Error::unsupported(format_args!(
            "its dtype policy {} is not supported; save the model before it is quantised, and use `--precision`",
            json::brief(setting)
        ))),
    }
}

pub struct Call<'a> {
    builder: &'a mut Builder,
    pub layer: &'a Layer<'a>,
    pub owner: Owner,
    pub policy: Policy,
    pub arguments: Arguments<Flow>,
    /// The names of the settings and arguments that have been read, and the places of positional arguments.
    read: RefCell<BTreeSet<String>>,
    /// How many weights have been asked for.
    weights: usize,
}

impl Deref for Call<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.builder
    }
}

impl DerefMut for Call<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        self.builder
    }
}

/// Settings.
impl<'a> Call<'a> {
    pub fn new(
        builder: &'a mut Builder,
        owner: Owner,
        layer: &'a Layer<'a>,
        arguments: Arguments<Flow>,
    ) -> Result<Call<'a>> {
        let float32 = Policy { variables: DType::F32, compute: DType::F32 };
        let policy = if layer.is_op() { None } else { policy(&layer.json["config"]["dtype"])? }.unwrap_or(float32);
        Ok(Call { builder, layer, owner, policy, arguments, read: RefCell::default(), weights: 0 })
    }

    /// Says that these settings or arguments do not change what inference gives.
    pub fn ignore(&self, names: &[&str]) {
        self.read.borrow_mut().extend(names.iter().map(|&name| name.to_owned()));
    }

    pub fn ignore_all_settings(&self) {
        self.read.borrow_mut().extend(self.layer.settings.keys().cloned());
    }

    /// `None` if it is absent or null.
    pub fn setting(&self, name: &str) -> Option<&'a Json> {
        self.ignore(&[name]);
        self.layer.settings.get(name).filter(|setting| !setting.is_null())
    }

    /// The setting as `read` takes it. `expected` says what that is.
    pub fn read<T>(&self, name: &str, expected: &str, read: impl Fn(&'a Json) -> Option<T>) -> Result<Option<T>> {
        let Some(setting) = self.setting(name) else { return Ok(None) };
        match read(setting) {
            Some(value) => Ok(Some(value)),
            None => bail!("its setting '{name}' must be {expected}, and is {}", json::brief(setting)),
        }
    }

    pub fn required<T>(&self, name: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| Error::invalid(format_args!("it lacks '{name}'")))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self
            .read(name, "true or false", |it| it.as_bool().or(it.as_u64().map(|number| number != 0)))?
            .unwrap_or(default))
    }

    pub fn number(&self, name: &str, default: f64) -> Result<f64> {
        Ok(self.read(name, "a number", json::number)?.unwrap_or(default))
    }

    pub fn text(&self, name: &str, default: &'a str) -> Result<&'a str> {
        Ok(self.read(name, "a string", Json::as_str)?.unwrap_or(default))
    }

    /// One integer, or a list of them.
    pub fn integers(&self, name: &str) -> Result<Option<Vec<i64>>> {
        self.read(name, "one or more integers", integers)
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.read(name, "an integer", |it| <[i64; 1]>::try_from(integers(it)?).ok().map(|[only]| only))
    }

    /// A positive integer that must be there.
    pub fn count(&self, name: &str) -> Result<usize> {
        Ok(self.counts(name, 1, None)?[0] as usize)
    }

    /// A positive integer for each of so many `axes`. One stands for all.
    pub fn counts(&self, name: &str, axes: usize, default: Option<i64>) -> Result<Vec<i64>> {
        let counts = self.required(name, self.integers(name)?.or(default.map(|default| vec![default])))?;
        let fits = [1, axes].contains(&counts.len()) && counts.iter().all(|&count| count > 0);
        ensure!(fits, "its setting '{name}' must be {axes} positive integers, and is {counts:?}");
        Ok(counts.into_iter().cycle().take(axes).collect())
    }

    /// The layer that the setting `name` holds.
    pub fn inner(&self, name: &str) -> Result<Layer<'a>> {
        Layer::of(self.required(name, self.setting(name))?)
    }

    pub fn unsupported<T>(&self, name: &str) -> Result<T> {
        let value = self.layer.settings.get(name).map(json::brief).unwrap_or_default();
        Err(Error::unsupported(format_args!("its setting '{name}' is {value}, which tenrace does not support")))
    }

    /// Fails if something that could change the answer has not been read. Null and false switch a feature off.
    pub fn check_all_read(&self) -> Result<()> {
        let read = self.read.borrow().clone();
        let is_off = |json: &Json| json.is_null() || *json == false;
        for (name, setting) in self.layer.settings {
            let is_idle =
                IDLE_SETTINGS.contains(&name.as_str()) || IDLE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
            if !is_idle && !is_off(setting) && !read.contains(name) {
                return self.unsupported(name);
            }
        }
        let positional =
            self.arguments.positional.iter().enumerate().skip(1).map(|(place, tree)| (place.to_string(), tree));
        for (name, tree) in positional.chain(self.arguments.named.iter().map(|(name, tree)| (name.clone(), tree))) {
            let is_absent = matches!(tree, Tree::Plain(json) if is_off(json) || json.as_array().is_some_and(|all| all.iter().all(is_off)));
            if !is_absent && !read.contains(&name) && name != "name" {
                return Err(Error::unsupported(format_args!(
                    "it is called with the argument '{name}', which tenrace does not support"
                )));
            }
        }
        Ok(())
    }
}

pub fn integers(json: &Json) -> Option<Vec<i64>> {
    let one = |json| json::integer(json).filter(|integer| (-MOST_OF_A_SIZE..=MOST_OF_A_SIZE).contains(integer));
    match json::unwrapped(json).0 {
        Json::Array(items) => items.iter().map(one).collect(),
        _ => Some(vec![one(json)?]),
    }
}

/// Arguments.
impl Call<'_> {
    /// The argument at `place`, or else the one with any of these `names`. `None` if it is absent or null.
    pub fn argument(&self, place: Option<usize>, names: &[&str]) -> Option<Tree<Flow>> {
        self.ignore(names);
        self.ignore(&[&place.map(|place| place.to_string()).unwrap_or_default()]);
        let named =
            || self.arguments.named.iter().find(|(name, _)| names.contains(&name.as_str())).map(|(_, tree)| tree);
        let tree = place.and_then(|place| self.arguments.positional.get(place)).or_else(named);
        tree.filter(|tree| !matches!(tree, Tree::Plain(Json::Null))).cloned()
    }

    /// The first tensor in such an argument.
    pub fn tensor_argument(&self, place: Option<usize>, name: &str) -> Option<Flow> {
        self.argument(place, &[name])?.tensors().first().map(|&&flow| flow)
    }

    pub fn is_called_with(&self, flag: &str) -> bool {
        matches!(self.argument(None, &[flag]), Some(Tree::Plain(Json::Bool(true))))
    }

    /// The tensors of the first argument. Masks that are passed by name take the place of their own.
    pub fn inputs(&self) -> Vec<Flow> {
        let first = self.argument(Some(0), &["inputs", "sequences", "query", "x"]);
        let mut flows = Vec::from_iter(first.iter().flat_map(Tree::tensors).copied());
        let masks = match self.argument(None, &["mask"]) {
            Some(Tree::List(masks)) => masks,
            other => Vec::from_iter(other),
        };
        for (flow, mask) in flows.iter_mut().zip(masks) {
            flow.mask = mask.tensors().first().map(|mask| mask.value).or(flow.mask);
        }
        flows
    }

    /// The only input, in whatever type it has.
    pub fn raw_input(&self) -> Result<Flow> {
        match self.inputs()[..] {
            [only] => Ok(only),
            ref others => bail!("it takes one tensor, and is given {}", others.len()),
        }
    }

    /// `x` in the type that the layer computes in, if both are floats.
    pub fn autocast(&mut self, x: Value) -> Result<Value> {
        let compute = self.policy.compute;
        let has_policy = !self.layer.json["config"]["dtype"].is_null() && self.flag("autocast", true)?;
        if has_policy && self.dtype(x).is_float() && compute.is_float() { self.cast(x, compute) } else { Ok(x) }
    }

    /// The only input, after [`Call::autocast`].
    pub fn input(&mut self) -> Result<Value> {
        let x = self.raw_input()?.value;
        self.autocast(x)
    }

    /// The only input in the type that the layer computes in, even if it is of integers.
    pub fn float_input(&mut self) -> Result<Value> {
        let (x, compute) = (self.raw_input()?.value, self.policy.compute);
        self.cast(x, compute)
    }
}

/// Weights.
impl Call<'_> {
    /// The layer's next weight. A later call of the layer gets the same ones in turn.
    pub fn slot(&mut self, name: &'static str, role: Role, ty: Type) -> Value {
        self.weights += 1;
        if let Some(slot) = self.builder.slots.get(&self.owner).and_then(|slots| slots.get(self.weights - 1)) {
            return slot.placeholder;
        }
        let placeholder = self.builder.placeholder(ty);
        self.builder.slots.entry(self.owner.clone()).or_default().push(Slot { name, role, placeholder });
        placeholder
    }

    /// The next weight, as `dtype`. Any of its `dims` may be unknown.
    pub fn weight_as(&mut self, name: &'static str, role: Role, dims: &[usize], dtype: DType) -> Result<Value> {
        let stored = self.slot(name, role, Type::ranked(self.policy.variables, dims));
        self.cast(stored, dtype)
    }

    /// The next trainable weight, in the type that the layer computes in.
    pub fn weight(&mut self, name: &'static str, dims: &[usize]) -> Result<Value> {
        self.weight_as(name, Role::Trainable, dims, self.policy.compute)
    }

    /// Such a weight if the layer's setting `flag` says that it has one, as it does by default.
    pub fn weight_if(&mut self, flag: &str, name: &'static str, dims: &[usize]) -> Result<Option<Value>> {
        self.flag(flag, true)?.then(|| self.weight(name, dims)).transpose()
    }

    /// Runs `build` with the weights of the part of the layer that its `attribute` holds, which is the one at `order`.
    pub fn in_part<T>(
        &mut self,
        order: usize,
        attribute: &'static str,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let step = super::slots::Step {
            order,
            attribute,
            class: None,
            name: attribute.to_owned(),
            is_trainable: true,
            shared_id: None,
        };
        self.owner.push(step);
        let weights = std::mem::take(&mut self.weights);
        let location = self.location.as_ref().map(|layer| format!("{layer}/{attribute}").into());
        let location = std::mem::replace(&mut self.location, location);
        let built = build(self);
        (self.weights, self.location) = (weights, location);
        self.owner.pop();
        built
    }
}
