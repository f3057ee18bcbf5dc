//! The random ops. With the same seeds they give the bits that TensorFlow gives on a CPU, or under `jit_compile` those
//! that XLA gives.
//!
//! An op is a thing to draw and a source for the generator, and the two vary freely.

mod philox;
mod sample;
mod threefry;
mod xla;

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use tenrace_host::Node;
use tenrace_ir::{Kind, Op, keys};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, element_count, ensure};

use self::philox::Philox;
use self::sample::Distribution;
use self::threefry::ThreeFry;
use self::xla::Generator;
use crate::host::{accept, fixed};
use crate::state::{handle_to, resource};
use crate::variables::{UNINITIALISED, variable};
use crate::{Call, HostOp, Planner, lock};

/// TensorFlow's numbers for its algorithms.
const PHILOX: i32 = 1;
const THREEFRY: i32 = 2;
const AUTO_SELECT: i32 = 3;
/// A stateful generator moves on by this many blocks for each number drawn.
const BLOCKS_PER_NUMBER: u64 = 256;

#[derive(Clone, Copy)]
enum Draw {
    Fill(Distribution),
    Multinomial,
    Shuffle,
}

#[derive(Clone, Copy)]
enum Source {
    /// The op keeps a generator in the session, which starts from its attributes.
    Session(Op, [u64; 2]),
    /// One operand is the seed.
    Seed { is_xla: bool },
    /// Three operands are the key, the counter and the algorithm.
    Key,
}

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    use Distribution::*;
    use Kind::*;
    let node = Node { graph: planner.graph, op };
    let kind = planner.graph.kind(op);
    let is_xla = planner.graph.flag(op, keys::XLA_MEANING);
    let draw = match kind {
        TfStatelessShuffle if is_xla => return Err(xla::refuse_shuffle()),
        TfRandomUniform | TfStatelessRandomUniform | TfStatelessRandomUniformV2 => Draw::Fill(Uniform),
        TfRandomStandardNormal | TfStatelessRandomNormal | TfStatelessRandomNormalV2 => Draw::Fill(Normal),
        TfTruncatedNormal | TfStatelessTruncatedNormal | TfStatelessTruncatedNormalV2 => Draw::Fill(TruncatedNormal),
        TfRandomUniformInt | TfStatelessRandomUniformInt | TfStatelessRandomUniformIntV2 => Draw::Fill(Integer),
        TfStatelessRandomUniformFullInt | TfStatelessRandomUniformFullIntV2 => Draw::Fill(Bits),
        TfMultinomial | TfStatelessMultinomial => Draw::Multinomial,
        TfRandomShuffle | TfStatelessShuffle => Draw::Shuffle,
        TfStatelessRandomGetAlg => return accept(node, fixed(|[], _| Ok(vec![Tensor::scalar(PHILOX)]))),
        TfStatelessRandomGetKeyCounter | TfStatelessRandomGetKeyCounterAlg => {
            let algorithm = (kind == TfStatelessRandomGetKeyCounterAlg).then(|| Tensor::scalar(PHILOX));
            return accept(
                node,
                fixed(move |[seed], _| {
                    let Philox { key, counter } = from_seed(&seed, is_xla)?;
                    let parts = [Tensor::vector(&[key]), Tensor::vector(&halves(counter))];
                    Ok(parts.into_iter().chain(algorithm.clone()).collect())
                }),
            );
        }
        TfRngReadAndSkip => return accept(node, fixed(|inputs, _| Ok(vec![read_and_skip(inputs)?]))),
        _ => return Ok(None),
    };
    let takes = |name| kind.info().operands.iter().any(|port| port.name == name);
    let seed = |key| node.get(key).map(i64::cast_unsigned);
    let source = match (takes("seed"), takes("key")) {
        (true, _) => Source::Seed { is_xla },
        (_, true) => Source::Key,
        _ => Source::Session(op, [seed(keys::SEED)?, seed(keys::SEED2)?]),
    };
    let dtype = node.result_dtype()?;
    let run = move |inputs: Vec<Tensor>, call: &Call| Ok(vec![draw.run(source, is_xla, dtype, &inputs, call)?]);
    accept(node, Box::new(run))
}

impl Draw {
    fn run(self, source: Source, is_xla: bool, dtype: DType, inputs: &[Tensor], call: &Call) -> Result<Tensor> {
        match (self, inputs) {
            (Draw::Fill(distribution), [shape, rest @ ..]) => {
                let shape = sizes(shape)?;
                let count = element_count(&shape)? as u64;
                // TensorFlow does not look at the bounds of no numbers.
                match source.take(rest, count.wrapping_mul(BLOCKS_PER_NUMBER), call)? {
                    _ if count == 0 => Tensor::zeros(dtype, &shape),
                    (Generator::Philox(philox), bounds) if !(is_xla && dtype.is_float()) => {
                        distribution.fill(philox, dtype, &shape, bounds)
                    }
                    (generator, bounds) => generator.fill(distribution, dtype, &shape, bounds),
                }
            }
            (Draw::Multinomial, [logits, samples, rest @ ..]) => {
                let (&[rows, (1..)], true) = (logits.shape(), logits.dtype().is_float()) else {
                    bail!("logits must be a matrix of floats with one class or more, not {logits:?}")
                };
                let (&[], &[samples @ 0..=i32::MAX]) = (samples.shape(), samples.values::<i32>()?) else {
                    bail!("num_samples must be a scalar that is not negative, not {samples:?}")
                };
                let words = (rows as u64).wrapping_mul((samples as u64).next_multiple_of(4) * 2);
                let philox = source.take_philox(rest, words.wrapping_mul(BLOCKS_PER_NUMBER), call)?;
                let multinomial = if is_xla { xla::multinomial } else { sample::multinomial };
                multinomial(philox, logits, [rows, samples as usize], dtype)
            }
            (Draw::Shuffle, [value, rest @ ..]) => {
                let words = sample::rows_to_shuffle(value) as u64 - 1;
                sample::shuffle(source.take_philox(rest, words.div_ceil(4), call)?, value)
            }
            _ => bail!("an operand is missing"),
        }
    }
}

impl Source {
    fn take_philox(self, operands: &[Tensor], blocks: u64, call: &Call) -> Result<Philox> {
        match self.take(operands, blocks, call)?.0 {
            Generator::Philox(philox) => Ok(philox),
            Generator::ThreeFry(_) => Err(Error::unsupported("this op does not take ThreeFry; use alg='philox'")),
        }
    }

    /// The generator, and the operands after those that gave it. A session's generator moves on by `blocks`.
    fn take<'a>(self, operands: &'a [Tensor], blocks: u64, call: &Call) -> Result<(Generator, &'a [Tensor])> {
        match (self, operands) {
            (Source::Session(op, seeds), rest) => {
                let handle = call.state.of(op, || {
                    let unseeded = || [0, 1].map(|half| RandomState::new().hash_one(half));
                    let [seed, seed2] = if seeds == [0, 0] { unseeded() } else { seeds };
                    handle_to(Mutex::new(Philox::seeded(seed, seed2)))
                })?;
                let mut generator = lock(resource::<Mutex<Philox>>(&handle, "generator")?);
                let next = generator.skipped(blocks);
                Ok((Generator::Philox(std::mem::replace(&mut generator, next)), rest))
            }
            (Source::Seed { is_xla }, [seed, rest @ ..]) => Ok((Generator::Philox(from_seed(seed, is_xla)?), rest)),
            (Source::Key, [key, counter, algorithm, rest @ ..]) => {
                match (is_threefry(algorithm)?, key.shape(), key.values()?, counter.shape(), counter.values()?) {
                    (true, [_], &[key], [_], &[counter, ..]) => {
                        Ok((Generator::ThreeFry(ThreeFry { key, counter }), rest))
                    }
                    (_, [_], &[key], [_], &[low, high, ..]) => {
                        Ok((Generator::Philox(Philox { key, counter: joined(low, high) }), rest))
                    }
                    _ => bail!(
                        "the key must have shape [1] and the counter [2], not {:?} and {:?}",
                        key.shape(),
                        counter.shape()
                    ),
                }
            }
            _ => bail!("an operand is missing"),
        }
    }
}

fn halves(counter: u128) -> [u64; 2] {
    [counter as u64, (counter >> 64) as u64]
}

fn joined(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

fn sizes(shape: &Tensor) -> Result<Vec<usize>> {
    let sizes = shape.to_i64s()?.into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>().ok();
    let wrong = || Error::invalid(format!("the shape must be a vector of sizes that are not negative, not {shape:?}"));
    sizes.filter(|_| shape.shape().len() == 1).ok_or_else(wrong)
}

fn from_seed(seed: &Tensor, is_xla: bool) -> Result<Philox> {
    ensure!(seed.shape() == [2], "the seed must have shape [2], not {:?}", seed.shape());
    let seed = seed.to_i64s()?;
    if is_xla {
        return Ok(xla::from_seed([seed[0], seed[1]]));
    }
    Ok(Philox::scrambled(seed[0].cast_unsigned(), seed[1].cast_unsigned()))
}

fn is_threefry(algorithm: &Tensor) -> Result<bool> {
    match (algorithm.shape(), algorithm.values()?) {
        ([], [PHILOX | AUTO_SELECT]) => Ok(false),
        ([], [THREEFRY]) => Ok(true),
        _ => bail!("{algorithm:?} does not name an algorithm"),
    }
}

/// Gives the state of a `tf.random.Generator`, which is its counter and its key, and moves it on.
fn read_and_skip([handle, algorithm, numbers]: [Tensor; 3]) -> Result<Tensor> {
    let (&[], &[numbers]) = (numbers.shape(), numbers.values::<u64>()?) else { bail!("delta must be a scalar") };
    let mut state = variable(&handle)?.lock();
    let Some(state) = state.as_mut() else { return Err(Error::broken(UNINITIALISED)) };
    if let (true, [counter, key, ..]) = (is_threefry(&algorithm)?, state.values_mut::<i64>()?) {
        let old = Tensor::vector(&[*counter, *key, 0]);
        *counter = counter.wrapping_add_unsigned(numbers.wrapping_mul(BLOCKS_PER_NUMBER));
        return Ok(old);
    }
    let (1, [low, high, key, ..]) = (state.shape().len(), state.values_mut::<i64>()?) else {
        bail!("the state of a Philox generator is a vector of 3 numbers or more")
    };
    let old = Tensor::vector(&[*low, *high, *key]);
    let skipped = u128::from(numbers.wrapping_mul(BLOCKS_PER_NUMBER));
    [*low, *high] =
        halves(joined(low.cast_unsigned(), high.cast_unsigned()).wrapping_add(skipped)).map(u64::cast_signed);
    Ok(old)
}
