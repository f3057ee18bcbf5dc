//! The gradients of TensorFlow's fused LSTM and GRU cells. They are given the gates that the forward op computed.

use tenrace_ir::Value;
use tenrace_prims::Combine;
use tenrace_tensor::{DType, bail};

use crate::{Cx, Result};

/// What steps of an LSTM have computed, with the cell state before each.
#[derive(Clone, Copy)]
struct Steps([Value; 7]);

impl Cx<'_> {
    /// The gradient of the previous cell state, and those of the sums of the input gate, the candidate, the forget gate and
    /// the output gate.
    fn lstm_step_gradient(
        &mut self,
        steps: Steps,
        peepholes: Option<[Value; 3]>,
        [dcell, dhidden]: [Value; 2],
    ) -> Result<[Value; 5]> {
        let operands = [&steps.0[..], &[dcell, dhidden], peepholes.as_ref().map_or(&[], |all| all)].concat();
        let results = self.formula_list(&operands, |terms| {
            let [before, input, _, forget, output, candidate, squashed, dcell, dhidden] =
                std::array::from_fn(|at| terms[at]);
            let peepholes = &terms[9..];
            let doutput = output * (1.0 - output) * dhidden * squashed;
            let dcell = (1.0 - squashed * squashed) * dhidden * output + dcell;
            let dcell = peepholes.get(2).map_or(dcell, |&by| dcell + doutput * by);
            let dinput = input * (1.0 - input) * dcell * candidate;
            let dforget = forget * (1.0 - forget) * dcell * before;
            let dbefore =
                [dinput, dforget].into_iter().zip(peepholes).fold(dcell * forget, |sum, (gate, &by)| sum + gate * by);
            vec![dbefore, dinput, (1.0 - candidate * candidate) * dcell * input, dforget, doutput]
        })?;
        Ok(std::array::from_fn(|at| results[at]))
    }

    /// The gradients of wci, wcf and wco, from those of the input, forget and output gates.
    fn peephole_gradients(
        &mut self,
        Steps([before, _, cell, ..]): Steps,
        gates: [Value; 3],
        weights: [Value; 3],
        is_used: bool,
    ) -> Result<Vec<Value>> {
        let mut gradients = Vec::new();
        for ((gate, state), weights) in gates.into_iter().zip([before, before, cell]).zip(weights) {
            gradients.push(if is_used {
                self.ensure_sizes(weights, &self.shape(gate)[self.rank(gate) - 1..], "a peephole's weights")?;
                let products = self.mul(gate, state)?;
                self.reduce(Combine::Add, products, Vec::from_iter(0..self.rank(gate) - 1), false)?
            } else {
                self.zeros(self.dtype(weights), self.shape(weights))?
            });
        }
        Ok(gradients)
    }

    pub fn lstm_cell_gradient(&mut self, operands: Vec<Value>, use_peephole: bool) -> Result<Vec<Value>> {
        let [_, before, _, _, wci, wcf, wco, _, i, cs, f, o, ci, co, dcell, dhidden] = operands[..] else {
            bail!("it needs 16 operands")
        };
        self.ensure_rank(before, 2, "cs_prev")?;
        self.same_shape(&[&[before], &operands[8..]].concat())?;
        let (steps, peepholes) = (Steps([before, i, cs, f, o, ci, co]), [wci, wcf, wco]);
        let [dbefore, gates @ ..] =
            self.lstm_step_gradient(steps, use_peephole.then_some(peepholes), [dcell, dhidden])?;
        let dpeepholes = self.peephole_gradients(steps, [gates[0], gates[2], gates[3]], peepholes, use_peephole)?;
        Ok([vec![dbefore, self.concatenate(gates, 1)?], dpeepholes].concat())
    }

    /// The loop goes back in time, and keeps only the gradients of the gates. The products with the input and the weights
    /// are then taken for all steps at once. With `forget_second`, the forget gate comes before the candidate.
    pub fn block_lstm_gradient(
        &mut self,
        operands: Vec<Value>,
        use_peephole: bool,
        forget_second: bool,
    ) -> Result<Vec<Value>> {
        let [length, x, first_cell, first_hidden, w, wci, wcf, wco, _, i, cs, f, o, ci, co, h, dcells, dhiddens] =
            operands[..]
        else {
            bail!("it needs 18 operands")
        };
        let ([count, batch, inputs], [_, units]) =
            (self.shape_of_rank(x, "x")?, self.shape_of_rank(first_cell, "cs_prev")?);
        let (dtype, peepholes) = (self.dtype(x), [wci, wcf, wco]);
        self.ensure_sizes(w, &[inputs + units, 4 * units], "w")?;
        self.ensure_sizes(i, &[count, batch, units], "i")?;
        self.same_shape(&operands[9..])?;
        self.ensure_rank(length, 0, "seq_len_max")?;
        let length =
            self.check_indices(length, 0..count as i64 + 1, &format!("seq_len_max is {{}}, but x has {count} steps"))?;
        let [cells_before, hiddens_before] = [(first_cell, cs), (first_hidden, h)].map(|(first, after)| {
            self.ensure_sizes(first, &[batch, units], "the first state")?;
            let first = self.insert_axis(first, 0)?;
            let all = self.concatenate([first, after], 0)?;
            self.slice_axis(all, 0, 0, count)
        });
        let steps = Steps([cells_before?, i, cs, f, o, ci, co]);
        let (kernel, recurrent) = (self.slice_axis(w, 0, 0, inputs)?, self.slice_axis(w, 0, inputs, units)?);
        let places = if forget_second { [0, 2, 1, 3] } else { [0, 1, 2, 3] };

        let (none, no_gates) = (self.zeros(dtype, [1, batch, units])?, self.zeros(dtype, [count, batch, 4 * units])?);
        let state = self.repeat(count, &[none, none, no_gates], |cx, trip, state| {
            let time = cx.sub(count as i64 - 1, trip)?;
            let (mut step, mut incoming) = (steps, [dcells, dhiddens]);
            for all in step.0.iter_mut().chain(&mut incoming) {
                *all = cx.line_at(*all, 0, time)?;
            }
            for (own, &later) in incoming.iter_mut().zip(state) {
                *own = cx.formula([*own, later, time, length], |[own, later, time, length]| {
                    time.lt(length.to(DType::I32)).select(own + later, 0)
                })?;
            }
            let [dcell, gates @ ..] = cx.lstm_step_gradient(step, use_peephole.then_some(peepholes), incoming)?;
            let gates = cx.concatenate(places.map(|place| gates[place]), 2)?;
            Ok(vec![dcell, cx.matmul(gates, recurrent, false, true)?, cx.with_line(state[2], 0, time, gates)?])
        })?;

        let gates = state[2];
        let joined = self.concatenate([x, hiddens_before?], 2)?;
        let (joined, rows) =
            (self.reshape(joined, [count * batch, inputs + units])?, self.reshape(gates, [count * batch, 4 * units])?);
        let [input, forget, output] = [0, 2, 3].map(|gate| self.slice_axis(gates, 2, places[gate] * units, units));
        let mut results = vec![
            self.matmul(gates, kernel, false, true)?,
            self.index_axis(state[0], 0, 0)?,
            self.index_axis(state[1], 0, 0)?,
            self.matmul(joined, rows, true, false)?,
        ];
        results.extend(self.peephole_gradients(steps, [input?, forget?, output?], peepholes, use_peephole)?);
        results.push(self.reduce(Combine::Add, rows, [0], false)?);
        Ok(results)
    }

    /// The gradients of the input, of the previous state, of the candidate's sum, and of the sums of the two gates.
    pub fn gru_cell_gradient(&mut self, operands: Vec<Value>) -> Result<Vec<Value>> {
        let [x, hidden, w_ru, w_c, _, _, reset, update, candidate, dnext] = operands[..] else {
            bail!("it needs 10 operands")
        };
        let ([_, inputs], [_, units]) = (self.shape_of_rank(x, "x")?, self.shape_of_rank(hidden, "h_prev")?);
        self.same_shape(&[hidden, reset, update, candidate, dnext])?;
        self.ensure_sizes(w_ru, &[inputs + units, 2 * units], "w_ru")?;
        self.ensure_sizes(w_c, &[inputs + units, units], "w_c")?;
        let through = |cx: &mut Self, gradient: Value, weights: Value| -> Result<[Value; 2]> {
            let joined = cx.matmul(gradient, weights, false, true)?;
            Ok([cx.slice_axis(joined, 1, 0, inputs)?, cx.slice_axis(joined, 1, inputs, units)?])
        };
        let [dcandidate, dupdate] =
            self.formulas([dnext, update, hidden, candidate], |[dnext, update, old, new]| {
                [dnext * (1.0 - update) * (1.0 - new * new), dnext * (old - new) * update * (1.0 - update)]
            })?;
        let [dx_by_candidate, dkept] = through(self, dcandidate, w_c)?;
        let dreset = self.formula([dkept, hidden, reset], |[dkept, old, reset]| dkept * old * reset * (1.0 - reset))?;
        let dgates = self.concatenate([dreset, dupdate], 1)?;
        let [dx_by_gates, dhidden] = through(self, dgates, w_ru)?;
        let dhidden = self
            .formula([dhidden, dkept, reset, dnext, update], |[dhidden, dkept, reset, dnext, update]| {
                dhidden + dkept * reset + dnext * update
            })?;
        Ok(vec![self.add(dx_by_gates, dx_by_candidate)?, dhidden, dcandidate, dgates])
    }
}
