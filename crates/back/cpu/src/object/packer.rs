//! Packs weights for any target on this host. A packing is loop nests, which mean the same on every machine.

use std::collections::HashMap;
use std::sync::Arc;

use tenrace_codegen::{Isa, Target};
use tenrace_pool::{Direction, Pool};
use tenrace_tensor::{Result, Tensor};

use crate::emit::spec::{self, Operand, Spec};
use crate::emit::{self, codegen_error};
use crate::jit::{self, CompiledKernel, Processor};
use crate::schedule::packing::Packing;

pub struct Packer {
    /// Without a back end for the host, the copies are interpreted.
    host: Option<Target>,
    processor: Processor,
    kernels: HashMap<Spec, CompiledKernel>,
}

impl Packer {
    pub fn new(pool: &Arc<Pool>) -> Packer {
        let host = Target::all_on_host().into_iter().next();
        Packer { host, processor: Processor { pool: pool.clone(), emulator: None }, kernels: HashMap::new() }
    }

    /// Fills `packed`, which is zeroed. The packing is [`Packing::detached`].
    #[allow(unsafe_code)]
    pub fn pack(&mut self, packing: &Packing, sources: &[Tensor], packed: &mut [u8]) -> Result<()> {
        assert_eq!(packed.len(), packing.bytes());
        for (spec, operands) in spec::separate_packing(packing, sources) {
            let Some(host) = &self.host else {
                interpret(&spec, &operands, sources, packed)?;
                continue;
            };
            if !self.kernels.contains_key(&spec) {
                let kernel = jit::compile(&[&spec], host, &self.processor.pool, None)?.remove(0);
                self.kernels.insert(spec.clone(), kernel);
            }
            let mut buffers = vec![packed.as_mut_ptr().expose_provenance()];
            buffers.extend(sources.iter().map(|source| source.bytes().as_ptr().expose_provenance()));
            let table: Vec<usize> = operands.iter().map(|operand| operand.address(&buffers)).collect();
            // SAFETY: the copy was checked against the sizes of all its buffers, and was compiled for this host.
            unsafe { self.kernels[&spec].call(&table, &[], &self.processor, Direction::Forwards) };
        }
        Ok(())
    }
}

/// Runs a copy's kernel SSA. The interpreter has one piece of memory, so all that it touches goes there.
fn interpret(spec: &Spec, operands: &[Operand], sources: &[Tensor], packed: &mut [u8]) -> Result<()> {
    // Any target would do whose pointers can hold the host's.
    let (function, launch) = emit::kernel(spec, &Target::new(Isa::Avx2));
    let mut memory = packed.to_vec();
    let mut offsets = vec![0];
    for source in sources {
        offsets.push(memory.len());
        memory.extend_from_slice(source.bytes());
    }
    let table_offset = memory.len();
    memory.resize(table_offset + size_of::<u64>() * operands.len(), 0);
    let start = memory.as_ptr().addr();
    let buffers = Vec::from_iter(offsets.iter().map(|offset| start + offset));
    for (word, operand) in memory[table_offset..].chunks_mut(size_of::<u64>()).zip(operands) {
        word.copy_from_slice(&(operand.address(&buffers) as u64).to_le_bytes());
    }
    let arguments = [start + table_offset, 0, launch.tasks].map(|word| word as u64);
    tenrace_codegen::interpret(&function, &arguments, &mut memory, |_| 0).map_err(codegen_error)?;
    packed.copy_from_slice(&memory[..packed.len()]);
    Ok(())
}

#[cfg(test)]
mod tests {
    use tenrace_prims::{Builder, Prim};
    use tenrace_tensor::DType::F32;

    use super::*;
    use crate::schedule::{Schedule, Variant};

    #[test]
    fn a_host_without_a_back_end_packs_the_same_bytes() {
        let mut builder = Builder::new();
        let x = builder.argument(F32, &[1, 16, 16, 32]);
        let values: Vec<f32> = (0..9 * 32 * 37).map(|i| i as f32 / 7.0).collect();
        let filter = builder.constant(Tensor::new(&[3, 3, 32, 37], &values).unwrap());
        let [strides, dilations, input_dilations] = [0; 3].map(|_| vec![1, 1]);
        let (low, high) = (vec![1; 2], vec![1; 2]);
        let conv =
            Prim::Conv { strides, dilations, input_dilations, low, high, groups: 1, accumulator: F32, result: F32 };
        let y = builder.apply(conv, &[x, filter]).unwrap();
        let (program, pool) = (builder.finish(&[y]), Arc::new(Pool::new(1)));
        let variants = [Variant::Fastest, Variant::Retry];
        for (target, variant) in Isa::ALL.map(Target::new).iter().zip(variants.into_iter().cycle()) {
            let schedule = Schedule::new(&program, target, variant).unwrap();
            let (sources, packing) = schedule.packed[0].1.detached(&schedule.buffers);
            let [native, interpreted] = [Target::all_on_host().pop(), None].map(|host| {
                let mut packed = vec![0; packing.bytes()];
                Packer { host, ..Packer::new(&pool) }.pack(&packing, &sources, &mut packed).unwrap();
                packed
            });
            assert!(native == interpreted && native.iter().any(|&byte| byte != 0));
        }
    }
}
