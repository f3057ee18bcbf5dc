//! The packed weights that a model's plans share. Generated copy kernels make them.

use std::sync::Arc;

use foldhash::HashMap;
use tenrace_pool::Direction;
use tenrace_tensor::{Result, Tensor};

use super::cache::Cache;
use super::kernels::KernelCache;
use crate::emit::spec;
use crate::jit::Processor;
use crate::memory::Memory;
use crate::plan::{Weights, WeightsId};
use crate::run::PackedWeights;
use crate::schedule::arena::ALIGNMENT;
use crate::schedule::packing::Packing;

pub struct WeightCache {
    processor: Processor,
    weights: Cache<WeightsId, PackedWeights>,
}

impl WeightCache {
    pub fn new(processor: Processor) -> WeightCache {
        WeightCache { processor, weights: Cache::default() }
    }

    /// The packed copy of each of `weights` that is to have one. Those that no plan has are packed together.
    pub fn get_all(
        &mut self,
        weights: &[Weights],
        kernels: &mut KernelCache,
    ) -> Result<Vec<Option<Arc<PackedWeights>>>> {
        let mut ids = Vec::new();
        let mut jobs = HashMap::default();
        for one in weights {
            if let Some(packing) = &one.packing {
                ids.push(one.id());
                jobs.insert(one.id(), (&one.sources[..], packing));
            }
        }
        let packed = self.weights.get_all(&ids, |missing| {
            pack(&Vec::from_iter(missing.iter().map(|&id| jobs[id])), kernels, &self.processor)
        })?;
        let mut packed = packed.into_iter();
        Ok(weights.iter().map(|one| one.packing.as_ref().and_then(|_| packed.next())).collect())
    }
}

/// Packs the sources of all `jobs` into one piece of memory.
#[allow(unsafe_code)]
fn pack(
    jobs: &[(&[Tensor], &Packing)],
    kernels: &mut KernelCache,
    processor: &Processor,
) -> Result<Vec<PackedWeights>> {
    let aligned_bytes = |packing: &Packing| packing.bytes().next_multiple_of(ALIGNMENT);
    let bytes = jobs.iter().map(|(_, packing)| aligned_bytes(packing)).sum();
    let memory = Arc::new(Memory::new(bytes)?);
    memory.populate(bytes, &processor.pool);

    let mut packed = Vec::new();
    let mut specs = Vec::new();
    let mut calls = Vec::new();
    let mut offset = 0;
    for &(sources, packing) in jobs {
        let weights = PackedWeights { memory: memory.clone(), offset, _sources: sources.to_vec() };
        let mut buffers = vec![weights.address()];
        buffers.extend(sources.iter().map(|source| source.bytes().as_ptr().expose_provenance()));
        for (spec, operands) in spec::separate_packing(packing, sources) {
            let table: Vec<usize> = operands.iter().map(|operand| operand.address(&buffers)).collect();
            specs.push(spec);
            calls.push((table, sources));
        }
        packed.push(weights);
        offset += aligned_bytes(packing);
    }

    for (kernel, (table, sources)) in kernels.get_all(&specs)?.iter().zip(&calls) {
        // SAFETY: the copy was checked against its sources, which `jobs` keeps alive, and against its part of
        // `memory`, which nobody else has yet.
        unsafe { kernel.call(table, &[], processor, Direction::Forwards) };
        for buffer in sources.iter().filter_map(Tensor::buffer) {
            buffer.release();
        }
    }
    Ok(packed)
}
