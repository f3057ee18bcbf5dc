//! Operands whose values decide what is built. They are computed on the spot, from constants and the examples of
//! arguments; the program then holds only for those examples.

use std::collections::{BTreeSet, HashMap};

use tenrace_ir::{Graph, Kind, Source, Value};
use tenrace_prims::{Combine, Prim, evaluate};
use tenrace_tensor::{DType, Tensor, element_count, ensure};

use crate::{Cx, Result, Stop};

/// The most elements of an argument that a computed value may depend on. Larger ones are data, not shapes.
const SMALL_ARGUMENT: usize = 64;
/// The most elements that may be computed for one value. More is work for generated code.
const LIGHT_WORK: usize = 1 << 14;

impl Cx<'_> {
    /// The elements of `x`. Stops with [`Stop::Cut`] if they are too costly to know now.
    pub fn value(&mut self, x: Value) -> Result<Tensor> {
        if let Some(tensor) = self.builder.known(x) {
            return Ok(tensor);
        }
        let (graph, mut tensors) = (self.builder.graph(), HashMap::new());
        let needed = self.needed_for(x)?;
        if self.builder.is_probing() {
            self.decisive.extend(decisive_arguments(graph, &needed));
        }
        for value in needed {
            let tensor = match graph.source(value) {
                Source::Argument(_, place) => {
                    self.keyed.insert(place);
                    // The program may keep it as a constant, long after the caller has changed its array.
                    self.examples[place].clone().ok_or(Stop::Cut)?.into_owned()
                }
                Source::Result(op, _) => {
                    let operands: Vec<&Tensor> = graph.operands(op).iter().map(|operand| &tensors[operand]).collect();
                    let prim = Prim::of(graph, op).expect("the builder made it");
                    if self.builder.is_probing() {
                        self.margins.extend(margins_of(&prim, &operands));
                    }
                    evaluate(&prim, &operands)?
                }
            };
            tensors.insert(value, tensor);
        }
        Ok(tensors[&x].clone())
    }

    /// Notes that what is built holds only while `a` stays on its side of `b`, or equals it.
    pub fn note_order(&mut self, a: i64, b: i64) {
        if self.builder.is_probing() {
            self.margins.push(margin(a, b));
        }
    }

    /// Notes that what is built holds only for this very `size`.
    pub fn note_exact(&mut self, size: usize) {
        // A margin must be a linear function of the symbols, and a square is one only if it is constant.
        self.note_order((size as i64 % (1 << 20)).pow(2), 0);
    }

    /// `x` and all that it depends on, each value after its operands.
    fn needed_for(&self, x: Value) -> Result<BTreeSet<Value>> {
        let graph = self.builder.graph();
        // A cut would not bring this op any nearer to its operands.
        let unlimited = self.is_argument(x) || self.operands_are_given();
        let (mut needed, mut pending, mut work) = (BTreeSet::new(), vec![x], 0usize);
        while let Some(value) = pending.pop() {
            if !needed.insert(value) || graph.constant(value).is_some() {
                continue;
            }
            let affordable = match graph.producer(value) {
                None => self.is_argument(value) && (unlimited || self.count(value) <= SMALL_ARGUMENT),
                Some(op) => {
                    pending.extend(graph.operands(op));
                    let reads_all =
                        matches!(graph.kind(op), Kind::CoreReduce | Kind::CoreWindow | Kind::CoreDot | Kind::CoreConv);
                    let read = graph.operands(op).iter().filter(|_| reads_all).map(|&operand| self.count(operand));
                    work = read.chain([self.count(value)]).fold(work, usize::saturating_add);
                    graph.regions(op).is_empty() && (unlimited || work <= LIGHT_WORK)
                }
            };
            if !affordable {
                return Err(Stop::Cut);
            }
        }
        Ok(needed)
    }

    /// Whether `x` is an argument of the program, not of a loop in it.
    fn is_argument(&self, x: Value) -> bool {
        let graph = self.builder.graph();
        matches!(graph.source(x), Source::Argument(region, _) if graph.kind(graph.owner(region)) == Kind::FuncFunc)
    }

    fn operands_are_given(&self) -> bool {
        let mut pairs = self.source.operands(self.op).iter().zip(self.operands(self.op));
        pairs.all(|(&source, &value)| self.source.constant(source).is_some() || self.is_argument(value))
    }

    /// Whether the elements of `x` are the same in every call, so that reading them keys nothing.
    pub fn is_constant(&self, x: Value) -> bool {
        self.builder.known(x).is_some()
    }

    /// Whether `x` is a real constant that holds `number` everywhere.
    pub fn is_splat(&self, x: Value, number: f64) -> bool {
        self.builder.splat_value(x).is_some_and(|scalar| scalar.to_f64s().is_ok_and(|values| values == [number]))
    }

    /// The least and the greatest that an element of the integer `x` can be, where that is plain to see.
    pub fn bounds(&self, mut x: Value) -> Option<(i64, i64)> {
        let graph = self.builder.graph();
        loop {
            if let Some(&range) = self.ranges.get(&x) {
                return Some(range);
            }
            let by_type = match self.dtype(x) {
                DType::Bool => Some((0, 1)),
                DType::U8 => Some((0, u8::MAX.into())),
                DType::U16 => Some((0, u16::MAX.into())),
                _ => None,
            };
            let Some(op) = graph.producer(x) else { return by_type };
            let (dtype, operand) = (self.dtype(x), graph.operands(op).first().copied());
            match Prim::of(graph, op)? {
                Prim::Constant { value } => {
                    let values = value.to_i64s().ok()?;
                    return Some((*values.iter().min()?, *values.iter().max()?));
                }
                Prim::Iota { shape, axis, .. } if dtype.size() >= 4 && i32::try_from(shape[axis]).is_ok() => {
                    return Some((0, shape[axis] as i64 - 1));
                }
                Prim::Reshape { .. } | Prim::Transpose { .. } | Prim::Broadcast { .. } | Prim::Slice { .. } => {
                    x = operand?
                }
                Prim::Convert { to } if to.is_signed() && widens(self.dtype(operand?), to) => x = operand?,
                _ => return by_type,
            }
        }
    }

    /// The integers in `x`, whatever its shape.
    pub fn ints(&mut self, x: Value) -> Result<Vec<i64>> {
        ensure!(self.is_integer(x), "expected an integer tensor, found {}", self.dtype(x));
        Ok(self.value(x)?.to_i64s()?)
    }

    /// The one integer in `x`. `name` is the operand's, for the error, here and below.
    pub fn int(&mut self, x: Value, name: &str) -> Result<i64> {
        ensure!(self.count(x) == 1, "{name} must be a scalar, but has the shape {:?}", self.shape(x));
        Ok(self.ints(x)?[0])
    }

    /// The integers in a vector. As in TensorFlow, a scalar passes for a vector of one.
    pub fn vector(&mut self, x: Value, name: &str) -> Result<Vec<i64>> {
        ensure!(self.rank(x) <= 1, "{name} must be a vector, but has the shape {:?}", self.shape(x));
        self.ints(x)
    }

    /// The integers in a vector, none of which may be negative.
    pub fn sizes(&mut self, x: Value, name: &str) -> Result<Vec<usize>> {
        non_negative(&self.vector(x, name)?, name)
    }

    /// The shape that a vector spells.
    pub fn shape_from(&mut self, x: Value, name: &str) -> Result<Vec<usize>> {
        let shape = self.sizes(x, name)?;
        element_count(&shape)?;
        Ok(shape)
    }

    /// The two columns of a `rows` by 2 matrix of sizes, such as paddings.
    pub fn size_pairs(&mut self, x: Value, rows: usize, name: &str) -> Result<[Vec<usize>; 2]> {
        ensure!(self.shape(x) == [rows, 2], "{name} must have the shape [{rows}, 2], not {:?}", self.shape(x));
        let sizes = non_negative(&self.ints(x)?, name)?;
        Ok([0, 1].map(|column| sizes.iter().skip(column).step_by(2).copied().collect()))
    }
}

/// `a - b`, where a number beyond every size, such as the greatest int64, counts as a smaller one that still is.
fn margin(a: i64, b: i64) -> i64 {
    const BEYOND_SIZES: i64 = 1 << 48;
    a.clamp(-BEYOND_SIZES, BEYOND_SIZES) - b.clamp(-BEYOND_SIZES, BEYOND_SIZES)
}

/// The differences between the numbers that a maximum or a minimum chooses from.
fn margins_of(prim: &Prim, operands: &[&Tensor]) -> Vec<i64> {
    let numbers = |place: usize| operands[place].to_f64s().unwrap_or_default().into_iter().map(|number| number as i64);
    match prim {
        Prim::Max | Prim::Min => numbers(0).zip(numbers(1)).map(|(a, b)| margin(a, b)).collect(),
        Prim::Reduce { combine: Combine::Max, axes, .. } if axes.len() == operands[0].shape().len() => {
            let greatest = numbers(0).max().unwrap_or(0);
            numbers(0).map(|number| margin(greatest, number)).collect()
        }
        _ => Vec::new(),
    }
}

/// The arguments among `needed` that reach an op whose result may jump as they grow, such as a remainder or a test.
/// A maximum only bends, where its margins say.
fn decisive_arguments(graph: &Graph, needed: &BTreeSet<Value>) -> Vec<usize> {
    let mut decisive = BTreeSet::new();
    let mut places = Vec::new();
    for value in needed.iter().rev() {
        let op = match graph.source(*value) {
            Source::Argument(_, place) => {
                places.extend(decisive.contains(value).then_some(place));
                continue;
            }
            Source::Result(op, _) => op,
        };
        let operands = graph.operands(op);
        let jumps_with = match Prim::of(graph, op) {
            _ if decisive.contains(value) => operands,
            Some(Prim::Add | Prim::Sub | Prim::Mul | Prim::Neg | Prim::Max | Prim::Min) => &[],
            Some(Prim::Reshape { .. } | Prim::Transpose { .. } | Prim::Broadcast { .. }) => &[],
            Some(Prim::Slice { .. } | Prim::Concatenate { .. }) => &[],
            Some(Prim::Convert { to: DType::I32 | DType::I64 })
                if graph.ty(operands[0]).dtype() != Some(DType::F32) =>
            {
                &[]
            }
            Some(Prim::Reduce { combine: Combine::Add | Combine::Mul, .. }) => &[],
            Some(Prim::Reduce { combine: Combine::Max, .. }) if graph.ty(*value).dims() == Some(&[]) => &[],
            Some(Prim::Gather { .. } | Prim::DynamicSlice { .. }) => &operands[1..],
            Some(Prim::Select) => &operands[..1],
            _ => operands,
        };
        decisive.extend(jumps_with.iter().copied());
    }
    places
}

fn widens(from: DType, to: DType) -> bool {
    (from.is_integer() || from == DType::Bool) && from.size() < to.size()
}

/// `values` as sizes.
pub(crate) fn non_negative(values: &[i64], name: &str) -> Result<Vec<usize>> {
    ensure!(values.iter().all(|&value| value >= 0), "{name} must not be negative, but is {values:?}");
    Ok(values.iter().map(|&value| usize::try_from(value).unwrap_or(usize::MAX)).collect())
}
