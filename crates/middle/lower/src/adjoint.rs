//! Gradients that are derived from a forward op's primitives, by reverse-mode differentiation.
//!
//! The forward op is built into a scratch program. That is then walked from its result back to its first argument, and
//! each primitive passes the gradient of its result on to its operands:
//!
//! ```text
//! forward, in the scratch program     backward, in ours
//! near = gather(x, places)            dnear = dy * weights
//! y    = near * weights               dx    = scatter_add(zeros, places, dnear)
//! ```
//!
//! A forward value that a backward step needs, such as `weights`, is copied over when it is first asked for. So the
//! gradient of a linear op never computes that op. What comes out is primitives like any others, and fuses as they do.

use std::collections::{HashMap, HashSet};

use tenrace_ir::{Graph, Kind, Op, Value};
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, Error};

use crate::{Cx, Result};

impl Cx<'_> {
    /// The gradient with respect to the first of `inputs`, given the gradient `dy` of what `forward` makes of them.
    /// `forward` can read the values of the other inputs only if they are constants.
    pub fn pull_back<const N: usize>(
        &mut self,
        inputs: [Value; N],
        dy: Value,
        forward: impl FnOnce(&mut Cx, [Value; N]) -> Result<Value>,
    ) -> Result<Value> {
        // The scratch program folds its sizes into constants.
        for size in inputs.iter().chain([&dy]).flat_map(|&x| self.shape(x)).collect::<Vec<_>>() {
            self.note_exact(size);
        }
        let mut scratch = Cx::new(self.source);
        let stand_ins: [Value; N] =
            std::array::from_fn(|place| match self.builder.known(inputs[place]).filter(|_| place > 0) {
                Some(tensor) => scratch.constant(tensor),
                None => scratch.argument(self.dtype(inputs[place]), &self.shape(inputs[place]), None),
            });
        scratch.begin(self.op, stand_ins.to_vec());
        let y = forward(&mut scratch, stand_ins)?;
        self.ensure_sizes(dy, &scratch.shape(y), "the incoming gradient")?;
        let dy = self.convert(dy, scratch.dtype(y))?;
        let program = scratch.builder.finish(&[y]);

        let copies = stand_ins.into_iter().zip(inputs).collect();
        let mut tape = Tape { cx: self, graph: program.graph(), copies };
        match tape.backward(&Vec::from_iter(program.graph().ops(program.body())), stand_ins[0], (y, dy))? {
            Some(gradient) => Ok(gradient),
            None => self.zeros(self.dtype(inputs[0]), self.shape(inputs[0])),
        }
    }

    /// As [`Cx::pull_back`], for a `forward` that is linear in its one input, of which only the type matters.
    pub fn transposed_map(
        &mut self,
        (dtype, shape): (DType, &[usize]),
        dy: Value,
        forward: impl FnOnce(&mut Cx, Value) -> Result<Value>,
    ) -> Result<Value> {
        let zeros = self.zeros(dtype, shape)?;
        self.pull_back([zeros], dy, |cx, [x]| forward(cx, x))
    }
}

/// A forward program, and the program that its gradient is built in.
struct Tape<'t, 'g> {
    cx: &'t mut Cx<'g>,
    graph: &'t Graph,
    /// The forward values that have been copied over.
    copies: HashMap<Value, Value>,
}

impl Tape<'_, '_> {
    fn prim(&self, op: Op) -> Prim {
        Prim::of(self.graph, op).expect("the builder made it")
    }

    fn type_of(&self, forward: Value) -> (DType, Vec<usize>) {
        let ty = self.graph.ty(forward);
        (ty.dtype().expect("a core value is a tensor"), ty.dims().unwrap_or_default().to_vec())
    }

    fn copy(&mut self, forward: Value) -> Result<Value> {
        if let Some(&copy) = self.copies.get(&forward) {
            return Ok(copy);
        }
        let op = self.graph.producer(forward).expect("every argument has its copy");
        let operands = self.graph.operands(op).iter().map(|&operand| self.copy(operand)).collect::<Result<Vec<_>>>()?;
        let copy = self.cx.apply(self.prim(op), &operands)?;
        self.copies.insert(forward, copy);
        Ok(copy)
    }

    /// The gradient of `x`, unless `y` does not vary with it.
    fn backward(&mut self, ops: &[Op], x: Value, (y, dy): (Value, Value)) -> Result<Option<Value>> {
        let graph = self.graph;
        let mut varying = HashSet::from([x]);
        for &op in ops {
            match (graph.kind(op), graph.operands(op), graph.results(op)) {
                (Kind::CoreCheck, &[ok, witness], _) => {
                    let Prim::Check { message } = self.prim(op) else { unreachable!("it is a check") };
                    let (ok, witness) = (self.copy(ok)?, self.copy(witness)?);
                    self.cx.builder.check(ok, witness, &message)?;
                }
                (Kind::CoreFloor | Kind::CoreCeil | Kind::CoreRound, ..) => {}
                (_, operands, &[result]) if operands.iter().any(|operand| varying.contains(operand)) => {
                    // A test, or an index that is computed from floats, is constant almost everywhere.
                    let dtype = self.type_of(result).0;
                    varying.extend((dtype.is_float() || dtype == self.type_of(x).0).then_some(result));
                }
                _ => {}
            }
        }
        let mut gradients = HashMap::from([(y, dy)]);
        for &op in ops.iter().rev() {
            let result = graph.results(op).first().filter(|result| varying.contains(result));
            let Some(dy) = result.and_then(|result| gradients.remove(result)) else { continue };
            for (place, operand) in graph.operands(op).iter().enumerate().filter(|(_, it)| varying.contains(it)) {
                let share = self.share(op, place, dy)?;
                let total = gradients.get(operand).map_or(Ok(share), |&earlier| self.cx.add(earlier, share))?;
                gradients.insert(*operand, total);
            }
        }
        Ok(gradients.remove(&x))
    }

    /// What the operand of `op` at `place` gets of the gradient `dy` of its result.
    fn share(&mut self, op: Op, place: usize, dy: Value) -> Result<Value> {
        let operands = self.graph.operands(op);
        let (dtype, shape) = self.type_of(operands[place]);
        let axes = 0..shape.len();
        match (self.prim(op), place) {
            (Prim::Add, _) | (Prim::Sub, 0) => Ok(dy),
            (Prim::Sub | Prim::Neg, _) => self.cx.apply(Prim::Neg, &[dy]),
            (prim @ Prim::Mul, _) | (prim @ Prim::Div, 0) => {
                let factor = self.copy(operands[1 - place])?;
                self.cx.apply(prim, &[dy, factor])
            }
            (Prim::Select, 1 | 2) => {
                let condition = self.copy(operands[0])?;
                if place == 1 { self.cx.select(condition, dy, 0) } else { self.cx.select(condition, 0, dy) }
            }
            (Prim::Convert { .. }, _) => self.cx.convert(dy, dtype),
            (Prim::Reshape { .. }, _) => self.cx.reshape(dy, shape),
            (Prim::Transpose { order }, _) => {
                let mut back = Vec::from_iter(axes);
                back.sort_by_key(|&axis| order[axis]);
                self.cx.transpose(dy, back)
            }
            (Prim::Broadcast { shape: spread }, _) => {
                self.cx.reduce(Combine::Add, dy, Vec::from_iter(axes.filter(|&axis| shape[axis] != spread[axis])), true)
            }
            (Prim::Reduce { combine: Combine::Add, axes: summed, .. }, _) => {
                let kept = axes.map(|axis| if summed.contains(&axis) { 1 } else { shape[axis] });
                let dy = self.cx.convert(dy, dtype)?;
                let dy = self.cx.reshape(dy, Vec::from_iter(kept))?;
                self.cx.broadcast(dy, shape)
            }
            (Prim::Concatenate { axis }, _) => {
                let start = operands[..place].iter().map(|&part| self.type_of(part).1[axis]).sum();
                self.cx.slice_axis(dy, axis, start, shape[axis])
            }
            (Prim::Pad { low, interior, .. }, 0) => {
                let steps = interior.iter().map(|&holes| holes as i64 + 1).collect();
                self.cx.apply(Prim::Slice { starts: low, steps, shape }, &[dy])
            }
            (Prim::Slice { starts, steps, .. }, _) => self.cx.unsliced(dy, &starts, &steps, &shape),
            (Prim::Gather { axis }, 0) => {
                let indices = self.copy(operands[1])?;
                self.cx.ungathered(dy, indices, axis, shape)
            }
            (Prim::Window { combine: Combine::Add, sizes, strides, dilations, low, high }, _) => {
                self.cx.transposed_map((dtype, &shape), dy, |cx, x| {
                    let zero = cx.zeros(dtype, [])?;
                    let mut sums = cx.apply(Prim::Pad { low, high, interior: vec![0; axes.len()] }, &[x, zero])?;
                    for axis in axes {
                        let windows = cx.windows_along(sums, axis, [sizes[axis], strides[axis], dilations[axis]])?;
                        sums = cx.reduce(Combine::Add, windows, [axis + 1], false)?;
                    }
                    Ok(sums)
                })
            }
            _ => Err(Error::broken(format!("{} has no gradient here", self.graph.name(op))).into()),
        }
    }
}

impl Cx<'_> {
    /// Zeros of `shape`, with `slice` where a `core.slice` would take it from.
    fn unsliced(&mut self, slice: Value, starts: &[usize], steps: &[i64], shape: &[usize]) -> Result<Value> {
        let (mut low, mut high, mut interior) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, count) in self.shape(slice).into_iter().enumerate() {
            let step = if count == 1 { 1 } else { steps[axis].unsigned_abs() as usize };
            let reach = (count - 1) * step;
            let first = if steps[axis] < 0 { starts[axis] - reach } else { starts[axis] };
            low.push(first);
            high.push(shape[axis] - first - reach - 1);
            interior.push(step - 1);
        }
        let ascending = self.reverse(slice, Vec::from_iter((0..shape.len()).filter(|&axis| steps[axis] < 0)))?;
        let zero = self.zeros(self.dtype(slice), [])?;
        self.apply(Prim::Pad { low, high, interior }, &[ascending, zero])
    }

    /// Zeros of `shape`, with each slice of `gathered` added where a `core.gather` would take it from.
    fn ungathered(&mut self, gathered: Value, indices: Value, axis: usize, mut shape: Vec<usize>) -> Result<Value> {
        let (length, count) = (shape[axis], self.count(indices));
        let places = self.formula([indices], |[index]| index.max(0).min(length as i64 - 1))?;
        let places = self.reshape(places, [count])?;
        shape[axis] = count;
        let rows = self.reshape(gathered, &shape)?;
        let rows = self.move_axis(rows, axis, 0)?;
        let zeros = self.zeros(self.dtype(rows), [&[length], &self.shape(rows)[1..]].concat())?;
        let sums = self.apply(Prim::Scatter { combine: Combine::Add }, &[zeros, places, rows])?;
        self.move_axis(sums, 0, axis)
    }
}
