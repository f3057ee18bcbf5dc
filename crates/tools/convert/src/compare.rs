//! Runs models on the same inputs, and measures how far their outputs are apart.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tenrace_data::arrays::Array;
use tenrace_ir::{Attr, Attrs, Graph, Quantization, Value, keys};
use tenrace_runtime::{Interrupt, Module, Options, Session, Signature};
use tenrace_tensor::{DType, Result, Tensor, bail};

use crate::quantize::{dequantized, quantized};
use crate::{Progress, Trial};

/// A loaded model that takes and gives real numbers, even where its inputs and outputs are quantised.
pub struct Runner {
    session: Session,
    /// By signature, whether it is an input, and name.
    levels: BTreeMap<(String, bool, String), Quantization>,
}

/// What one call gives, by name.
pub(crate) type Outputs = BTreeMap<String, Tensor>;

/// The differences of all outputs, by signature and name.
#[derive(Default)]
pub(crate) struct Differences(BTreeMap<(String, String), Difference>);

impl Differences {
    pub fn add(&mut self, trial: &Trial, expected: &Outputs, given: &Outputs) -> Result<()> {
        for (name, reference) in expected {
            let only = given.values().next().filter(|_| given.len() == 1 && expected.len() == 1);
            let Some(tensor) = given.get(name).or(only) else { bail!("only one model has the output '{name}'") };
            let blank =
                || Difference { signature: trial.signature.clone(), output: name.clone(), ..Difference::default() };
            let difference = self.0.entry((trial.signature.clone(), name.clone())).or_insert_with(blank);
            difference.add(reference, tensor).map_err(|error| error.within(format_args!("output '{name}'")))?;
        }
        Ok(())
    }

    pub fn into_list(self) -> Vec<Difference> {
        self.0.into_values().collect()
    }
}

/// How one output of a model differs from that of a reference, over any number of calls.
#[derive(Clone, Debug, Default)]
pub struct Difference {
    pub signature: String,
    pub output: String,
    /// The largest difference between two elements. It is infinite where one is not finite and the other not the same.
    pub largest: f64,
    /// How many elements differ, and how many there are.
    pub unequal: usize,
    pub count: usize,
    /// Whether elements are strings, booleans or integers, for which a count says more than a size.
    pub is_discrete: bool,
    squared_error: f64,
    squared_size: f64,
}

impl Difference {
    /// The root mean square of the differences over that of the reference; for discrete elements, the share that differ.
    pub fn relative(&self) -> f64 {
        match self.unequal {
            0 => 0.0,
            _ if self.is_discrete => self.unequal as f64 / self.count as f64,
            _ => (self.squared_error / self.squared_size).sqrt(),
        }
    }

    /// The largest relative error among the outputs.
    pub fn worst(differences: &[Difference]) -> f64 {
        differences.iter().map(Difference::relative).fold(0.0, f64::max)
    }

    pub(crate) fn add(&mut self, reference: &Tensor, other: &Tensor) -> Result<()> {
        if reference.shape() != other.shape() || reference.dtype().is_plain() != other.dtype().is_plain() {
            bail!(
                "one model gives {}{:?}, the other {}{:?}",
                reference.dtype(),
                reference.shape(),
                other.dtype(),
                other.shape()
            );
        }
        self.is_discrete = !reference.dtype().is_float() && !reference.dtype().is_complex();
        if !reference.dtype().is_plain() {
            self.count += reference.len();
            self.unequal += reference.strings()?.iter().zip(other.strings()?).filter(|(a, b)| a != b).count();
        } else if self.is_discrete && !other.dtype().is_float() {
            // Doubles would take neighbouring 64-bit integers for the same.
            reference
                .to_i64s()?
                .into_iter()
                .zip(other.to_i64s()?)
                .for_each(|(a, b)| self.note(a.abs_diff(b) as f64, 0.0));
        } else {
            for (a, b) in reals(reference)?.into_iter().zip(reals(other)?) {
                let error = if a == b || a.is_nan() && b.is_nan() { 0.0 } else { (a - b).abs() };
                self.note(if error.is_nan() { f64::INFINITY } else { error }, if a.is_finite() { a } else { 0.0 });
            }
        }
        Ok(())
    }

    fn note(&mut self, error: f64, size: f64) {
        self.count += 1;
        self.unequal += usize::from(error > 0.0);
        self.largest = self.largest.max(error);
        self.squared_error += error * error;
        self.squared_size += size * size;
    }
}

/// The elements as doubles, a complex one as two.
fn reals(tensor: &Tensor) -> Result<Vec<f64>> {
    let part = if tensor.dtype() == DType::C64 { DType::F32 } else { DType::F64 };
    match tensor.buffer().filter(|_| tensor.dtype().is_complex()) {
        Some(buffer) => Tensor::from_buffer(part, &[2 * tensor.len()], buffer.clone())?.to_f64s(),
        None => tensor.to_f64s(),
    }
}

/// The name of a signature's argument or result.
pub(crate) fn key(attrs: Option<&Attrs>) -> Option<String> {
    Some(attrs?.get("tf_saved_model.index_path")?.as_list(Attr::as_str)?.join("."))
}

impl Runner {
    /// Loads a graph that was imported from `path`, or made from the model there.
    pub fn new(graph: Graph, path: &Path, options: &Options) -> Result<Runner> {
        let mut levels = BTreeMap::new();
        for function in graph.functions() {
            let body = graph.body(function);
            let inputs =
                graph.arguments(body).iter().enumerate().map(|(i, x)| (true, graph.argument_attrs(function, i), x));
            let outputs =
                graph.yielded(body).iter().enumerate().map(|(i, x)| (false, graph.result_attrs(function, i), x));
            let ends: Vec<(bool, Option<&Attrs>, &Value)> = inputs.chain(outputs).collect();
            for signature in graph.get(function, keys::EXPORTED_NAMES).into_iter().flatten() {
                levels.extend(ends.iter().filter_map(|&(is_input, attrs, &value)| {
                    Some(((signature.clone(), is_input, key(attrs)?), graph.ty(value).quantization()?.clone()))
                }));
            }
        }
        Ok(Runner { session: Session::new(Arc::new(Module::from_graph(graph, path, options)?))?, levels })
    }

    /// In order of name.
    pub fn signatures(&self) -> &[Signature] {
        self.session.module().signatures()
    }

    /// What the integers of an input or an output stand for, if it is quantised.
    fn levels(&self, signature: &Signature, is_input: bool, name: &str) -> Option<&Quantization> {
        self.levels.get(&(signature.name.clone(), is_input, name.to_owned()))
    }

    /// The signatures as [`Runner::call`] has them: with floats in place of quantised inputs.
    fn real_signatures(&self) -> Vec<Signature> {
        let mut signatures = self.signatures().to_vec();
        for (real, own) in signatures.iter_mut().zip(self.signatures()) {
            let quantised = real.inputs.iter_mut().filter(|spec| self.levels(own, true, &spec.name).is_some());
            quantised.for_each(|spec| spec.dtype = Some(DType::F32));
        }
        signatures
    }

    /// One call of each signature on made-up inputs, of sizes for which this model gives outputs that are not empty.
    pub fn made_up_trials(&self) -> Result<Vec<Trial>> {
        let works = |trial: &Trial| self.call(trial).is_ok_and(|outputs| !outputs.values().any(Tensor::is_empty));
        self.real_signatures().iter().map(|signature| Trial::made_up_to_fit(signature, works)).collect()
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    /// The index of the signature to call, and its inputs. A model's only signature answers to any name.
    pub(crate) fn arrange(&self, trial: &Trial) -> Result<(usize, Vec<Tensor>)> {
        let index = self.session.module().find(Some(&*trial.signature).filter(|_| self.signatures().len() > 1))?;
        let signature = &self.signatures()[index];
        let named =
            trial.inputs.iter().map(|(name, array)| (name, (self.levels(signature, true, name), array.clone())));
        let inputs = signature.arrange(named, |(levels, array): (_, Array), dtype| match levels {
            Some(levels) if array.clone().into_tensor(None)?.dtype() != levels.storage => {
                quantized(&array.into_tensor(Some(DType::F32))?, levels)
            }
            _ => array.into_tensor(dtype),
        })?;
        Ok((index, inputs))
    }

    /// The outputs by name.
    pub fn call(&self, trial: &Trial) -> Result<BTreeMap<String, Tensor>> {
        let (index, inputs) = self.arrange(trial)?;
        let signature = &self.signatures()[index];
        let outputs = self.session.call(index, inputs, &Interrupt::default())?;
        let real = |(spec, tensor): (&tenrace_runtime::Spec, Tensor)| {
            let levels = self.levels(signature, false, &spec.name);
            Ok((spec.name.clone(), levels.map_or(Ok(tensor.clone()), |levels| dequantized(&tensor, levels))?))
        };
        signature.outputs.iter().zip(outputs).map(real).collect()
    }

    /// Calls this model and `other`, each from its first state, and compares every output of this one.
    pub fn compare(&self, other: &Runner, trials: &[Trial], progress: Progress) -> Result<Vec<Difference>> {
        self.session.reset().and(other.session.reset())?;
        let mut differences = Differences::default();
        for (done, trial) in trials.iter().enumerate() {
            progress("comparing", done, trials.len());
            differences.add(trial, &self.call(trial)?, &other.call(trial)?)?;
        }
        progress("comparing", trials.len(), trials.len());
        Ok(differences.into_list())
    }
}
