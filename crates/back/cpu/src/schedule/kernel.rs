//! A scheduled kernel: what one call of generated code computes, and which generator writes it.

use tenrace_tensor::DType;

use super::bands::Bands;
use super::relayout::Relayout;
use super::tiling::Tiling;
use super::transforms::{InputTransform, OutputTransform, WholeOperand};
use crate::buffer::{BufferId, Buffers, Storage};
use crate::nests::{Address, Nest};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Plain loops. The nests have their first `shared` loops in common, and run one after the other inside those.
    Loops {
        nests: Vec<Nest>,
        shared: usize,
    },
    /// A sum of products in register tiles.
    Tiles(Nest, Tiling),
    Bands(Bands),
    Relayout(Relayout),
    InputTransform(InputTransform),
    OutputTransform(OutputTransform),
}

/// A place where a kernel names a buffer.
pub enum OperandMut<'a> {
    /// A load or a store of a nest, with the type of its elements.
    Address(&'a mut Address, DType),
    /// The start of a buffer, which a transform addresses in its own way.
    Whole(&'a mut BufferId),
}

impl Kernel {
    pub fn plain_loops(nest: Nest) -> Kernel {
        Kernel::Loops { nests: vec![nest], shared: 0 }
    }

    pub fn nests(&self) -> Vec<&Nest> {
        match self {
            Kernel::Loops { nests, .. } => nests.iter().collect(),
            Kernel::Tiles(nest, _) => vec![nest],
            Kernel::Bands(bands) => bands.stages.iter().flat_map(Kernel::nests).collect(),
            Kernel::Relayout(_) | Kernel::InputTransform(_) => Vec::new(),
            Kernel::OutputTransform(transform) => vec![&transform.epilogue],
        }
    }

    /// The nests of plain loops or of tiles.
    pub fn nests_mut(&mut self) -> &mut [Nest] {
        match self {
            Kernel::Loops { nests, .. } => nests,
            Kernel::Tiles(nest, _) => std::slice::from_mut(nest),
            _ => &mut [],
        }
    }

    /// Whether it needs the sizes of the call.
    pub fn is_open(&self) -> bool {
        matches!(self, Kernel::Relayout(_)) || self.nests().into_iter().any(Nest::is_open)
    }

    /// The operands that no nest describes.
    pub fn whole_operands(&self) -> Vec<WholeOperand> {
        match self {
            Kernel::Loops { .. } | Kernel::Tiles(..) | Kernel::Bands(_) => Vec::new(),
            Kernel::Relayout(relayout) => relayout.operands(),
            Kernel::InputTransform(transform) => transform.operands(),
            Kernel::OutputTransform(transform) => transform.operands(),
        }
    }

    /// The buffer of each load, and of each other operand that is read.
    pub fn reads(&self) -> Vec<BufferId> {
        let loads = self.nests().into_iter().flat_map(Nest::loads).map(|load| load.address.buffer);
        let others = self.whole_operands().into_iter().filter(|operand| !operand.writes);
        loads.chain(others.map(|operand| operand.buffer)).collect()
    }

    /// The buffer of each store, and of each other operand that is written.
    pub fn writes(&self) -> Vec<BufferId> {
        let stores = self.nests().into_iter().flat_map(|nest| &nest.stores).map(|store| store.to.buffer);
        let others = self.whole_operands().into_iter().filter(|operand| operand.writes);
        stores.chain(others.map(|operand| operand.buffer)).collect()
    }

    /// Visits each place that names a buffer. In each nest or transform, the results come first.
    pub fn for_each_operand(&mut self, mut visit: &mut dyn FnMut(OperandMut)) {
        match self {
            Kernel::Bands(bands) => {
                for stage in &mut bands.stages {
                    stage.for_each_operand(visit);
                }
                for local in &mut bands.locals {
                    visit(OperandMut::Whole(&mut local.buffer));
                }
            }
            Kernel::Relayout(Relayout { dense, padded, .. }) => {
                visit(OperandMut::Whole(dense));
                visit(OperandMut::Whole(padded));
            }
            Kernel::Loops { nests, .. } => {
                for nest in nests {
                    visit_nest(nest, &mut [], &mut visit);
                }
            }
            Kernel::Tiles(nest, _) => visit_nest(nest, &mut [], &mut visit),
            Kernel::InputTransform(InputTransform { points, image, energy_weights, retry_flag, .. }) => {
                for buffer in [points, image, energy_weights, retry_flag] {
                    visit(OperandMut::Whole(buffer));
                }
            }
            Kernel::OutputTransform(OutputTransform { epilogue, products, retry_flag, .. }) => {
                visit_nest(epilogue, &mut [products, retry_flag], &mut visit);
            }
        }
    }

    /// Whether every access stays inside its buffer. Winograd's filters have no memory until they are packed.
    pub fn is_in_bounds(&self, buffers: &Buffers) -> bool {
        let size = |buffer: BufferId| match buffers[buffer].storage {
            Storage::WinogradFilter(_) => 0,
            _ => buffers[buffer].bytes,
        };
        if let Kernel::Bands(bands) = self {
            return bands.is_in_bounds(size);
        }
        self.nests().iter().all(|nest| nest.is_in_bounds(size))
            && self.whole_operands().iter().all(|operand| operand.bytes <= size(operand.buffer))
    }
}

/// Visits the stores of `nest`, then the `others` of the kernel that it is in, and then its loads.
fn visit_nest(nest: &mut Nest, others: &mut [&mut BufferId], visit: &mut impl FnMut(OperandMut)) {
    for (address, dtype) in nest.store_addresses_mut() {
        visit(OperandMut::Address(address, dtype));
    }
    for buffer in others {
        visit(OperandMut::Whole(buffer));
    }
    for (address, dtype) in nest.load_addresses_mut() {
        visit(OperandMut::Address(address, dtype));
    }
}

impl OperandMut<'_> {
    pub fn buffer(&mut self) -> &mut BufferId {
        match self {
            OperandMut::Address(address, _) => &mut address.buffer,
            OperandMut::Whole(buffer) => buffer,
        }
    }
}

#[cfg(test)]
mod tests {
    use tenrace_codegen::{Isa, Target};
    use tenrace_prims::{Builder, Prim};
    use tenrace_tensor::Tensor;

    use super::*;
    use crate::schedule::step::Action;
    use crate::schedule::{Schedule, Variant};

    fn winograd_convolution() -> Schedule {
        let mut builder = Builder::new();
        let image = builder.argument(DType::F32, &[1, 18, 21, 32]);
        let mut rng = fastrand::Rng::with_seed(0);
        let weights: Vec<f32> = (0..9 * 32 * 40).map(|_| rng.f32() - 0.5).collect();
        let filter = builder.constant(Tensor::new(&[3, 3, 32, 40], &weights).unwrap());
        let conv = Prim::Conv {
            strides: vec![1; 2],
            dilations: vec![1; 2],
            input_dilations: vec![1; 2],
            low: vec![1; 2],
            high: vec![1; 2],
            groups: 1,
            accumulator: DType::F32,
            result: DType::F32,
        };
        let result = builder.apply(conv, &[image, filter]).unwrap();
        Schedule::new(&builder.finish(&[result]), &Target::new(Isa::Avx2), Variant::Fastest).unwrap()
    }

    #[test]
    fn a_transform_is_out_of_bounds_if_any_of_its_buffers_is_a_byte_short() {
        let Schedule { steps, buffers, .. } = winograd_convolution();
        let mut checked = 0;
        for step in &steps {
            let Action::Run(kernel @ (Kernel::InputTransform(_) | Kernel::OutputTransform(_))) = &step.action else {
                continue;
            };
            assert!(kernel.is_in_bounds(&buffers));
            for buffer in step.buffers() {
                let mut shortened = buffers.clone();
                shortened[buffer].bytes -= 1;
                assert!(!kernel.is_in_bounds(&shortened), "{buffer:?} of {kernel:?}");
                checked += 1;
            }
        }
        assert_eq!(checked, 4 + 3);
    }
}
