//! The cells of recurrent layers: what one step does.
//!
//! The products with the input do not depend on the state, so they are made for all steps at once, ahead of the loop.

use tenrace_ir::{Value, tf};
use tenrace_tensor::Result;

use super::convolutions::Window;
use crate::keras::builder::{Index, Size};
use crate::keras::call::Call;

#[derive(Clone, Copy, PartialEq)]
pub enum Gates {
    Simple,
    Gru,
    Lstm,
}

impl Gates {
    /// From the class of a layer or of a cell.
    pub fn of(class: &str) -> Option<Gates> {
        match class.trim_end_matches("Cell") {
            "SimpleRNN" => Some(Gates::Simple),
            "GRU" | "CuDNNGRU" => Some(Gates::Gru),
            "LSTM" | "CuDNNLSTM" | "ConvLSTM1D" | "ConvLSTM2D" | "ConvLSTM3D" => Some(Gates::Lstm),
            _ => None,
        }
    }

    fn count(self) -> usize {
        match self {
            Gates::Simple => 1,
            Gates::Gru => 3,
            Gates::Lstm => 4,
        }
    }

    /// How many tensors the state has. The first is the output.
    pub fn states(self) -> usize {
        if self == Gates::Lstm { 2 } else { 1 }
    }
}

pub struct Cell {
    gates: Gates,
    pub units: usize,
    /// For a cell that convolves its state: how.
    window: Option<Window>,
    recurrent_kernel: Value,
    /// A GRU's gate for resetting acts on the state's product, and not on the state.
    resets_after: bool,
    /// A GRU that resets after its product has one.
    recurrent_bias: Option<Value>,
    /// The input's part of each gate, as `[batch, step, ..., gates * units]`.
    pub projected: Value,
}

impl Cell {
    /// `sequence` is `[batch, step, ..., channels]`.
    pub fn new(call: &mut Call, gates: Gates, sequence: Value) -> Result<Cell> {
        let window = call.layer.class.starts_with("Conv").then(|| Window::of(call)).transpose()?;
        call.dims_of_rank(sequence, 3 + window.as_ref().map_or(0, |window| window.taps.len()))?;
        let units = call.count(if window.is_some() { "filters" } else { "units" })?;
        let (inputs, width) = (call.dim(sequence, -1)?, units * gates.count());
        let shape = |rows| window.as_ref().map_or(vec![rows, width], |window| window.kernel([rows, width]));
        let mut kernel = call.weight("kernel", &shape(inputs))?;
        let mut recurrent_kernel = call.weight("recurrent kernel", &shape(units))?;
        let resets_after = gates == Gates::Gru && call.flag("reset_after", is_cudnn(call))?;
        let (bias, recurrent_bias) = if is_cudnn(call) {
            kernel = from_cudnn(call, kernel, gates, units)?;
            recurrent_kernel = from_cudnn(call, recurrent_kernel, gates, units)?;
            let both = call.weight("bias", &[2 * width])?;
            let halves = call.build(tf::Split(0, both, 2))?;
            match gates {
                Gates::Gru => (Some(halves[0]), Some(halves[1])),
                _ => (Some(call.build(tf::AddV2(halves[0], halves[1]))?), None),
            }
        } else {
            match call.weight_if("use_bias", "bias", &[2, width][usize::from(!resets_after)..])? {
                Some(both) if resets_after => {
                    let rows = call.build(tf::Unpack(both, 2))?;
                    (Some(rows[0]), Some(rows[1]))
                }
                bias => (bias, None),
            }
        };
        let products = match &window {
            Some(window) => {
                super::wrappers::for_each_step(call, sequence, |call, images| window.convolve(call, images, kernel))?
            }
            None => call.product(sequence, kernel)?,
        };
        let projected = bias.map_or(Ok(products), |bias| call.build(tf::BiasAdd(products, bias)))?;
        Ok(Cell {
            gates,
            units,
            window: window.map(|window| window.dense()),
            recurrent_kernel,
            resets_after,
            recurrent_bias,
            projected,
        })
    }

    /// The sizes of each tensor of the state.
    pub fn state_sizes(&self, call: &mut Call) -> Result<Vec<Size>> {
        let mut sizes = call.sizes(self.projected)?;
        sizes.remove(1);
        sizes.pop();
        sizes.push(Size::Fixed(self.units as i64));
        Ok(sizes)
    }

    /// The next state, from one step of [`Cell::projected`].
    pub fn step(&self, call: &mut Call, projected: Value, state: &[Value]) -> Result<Vec<Value>> {
        if self.gates == Gates::Gru {
            return Ok(vec![self.gru_step(call, projected, state[0])?]);
        }
        let recurrent = match &self.window {
            Some(window) => window.convolve(call, state[0], self.recurrent_kernel)?,
            None => call.product(state[0], self.recurrent_kernel)?,
        };
        let sums = call.build(tf::AddV2(projected, recurrent))?;
        if self.gates == Gates::Simple {
            return Ok(vec![activate(call, sums)?]);
        }
        let parts = call.build(tf::Split(-1, sums, 4))?;
        let [input, forget, output] = [gate(call, parts[0])?, gate(call, parts[1])?, gate(call, parts[3])?];
        let candidate = activate(call, parts[2])?;
        let memory = call.build(tf::AddV2(tf::Mul(forget, state[1]), tf::Mul(input, candidate)))?;
        let shown = activate(call, memory)?;
        Ok(vec![call.build(tf::Mul(output, shown))?, memory])
    }

    fn gru_step(&self, call: &mut Call, projected: Value, last: Value) -> Result<Value> {
        let of_input = call.build(tf::Split(-1, projected, 3))?;
        let (resets_after, gated) = (self.resets_after, 2 * self.units as i64);
        let of_state = if resets_after {
            let products = call.product(last, self.recurrent_kernel)?;
            let sums = self.recurrent_bias.map_or(Ok(products), |bias| call.build(tf::BiasAdd(products, bias)))?;
            call.build(tf::Split(-1, sums, 3))?
        } else {
            let kernel = call.index_axis(self.recurrent_kernel, 1, Index::between(0, gated))?;
            call.build(tf::Split(-1, tf::MatMul(last, kernel), 2))?
        };
        let mut sum_through_gate = |place: usize| {
            let sum = call.build(tf::AddV2(of_input[place], of_state[place]))?;
            gate(call, sum)
        };
        let (update, reset) = (sum_through_gate(0)?, sum_through_gate(1)?);
        let recalled = if resets_after {
            call.build(tf::Mul(reset, of_state[2]))?
        } else {
            let kernel = call.index_axis(self.recurrent_kernel, 1, Index::between(gated, 0))?;
            call.build(tf::MatMul(tf::Mul(reset, last), kernel))?
        };
        let sum = call.build(tf::AddV2(of_input[2], recalled))?;
        let candidate = activate(call, sum)?;
        call.build(tf::AddV2(tf::Mul(update, last), tf::Mul(tf::Sub(1.0, update), candidate)))
    }
}

/// Whether the layer is one of those that ran only on a GPU. They hold their weights themselves, in cuDNN's layout.
pub fn is_cudnn(call: &Call) -> bool {
    call.layer.class.starts_with("CuDNN")
}

/// cuDNN takes the elements of each gate's block of `kernel`, in their order, as the transposed block.
fn from_cudnn(call: &mut Call, kernel: Value, gates: Gates, units: usize) -> Result<Value> {
    let [rows, width] = [call.size(kernel, 0)?, call.size(kernel, 1)?];
    let [gates, units] = [gates.count(), units].map(|size| Size::Fixed(size as i64));
    let blocks = call.reshape(kernel, &[rows, gates, units])?;
    let blocks = call.move_axis(blocks, 1, 0)?;
    let transposed = call.reshape(blocks, &[gates, units, rows])?;
    let blocks = call.move_axis(transposed, 2, 0)?;
    call.reshape(blocks, &[rows, width])
}

fn activate(call: &mut Call, x: Value) -> Result<Value> {
    call.activate("activation", "tanh", x)
}

fn gate(call: &mut Call, x: Value) -> Result<Value> {
    call.activate("recurrent_activation", "sigmoid", x)
}
