//! The bytes of an object as they gather. Each kernel and each weight is added once, however many steps use it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use tenrace_codegen::{Function, Target};
use tenrace_pool::Pool;
use tenrace_tensor::{Result, Tensor};

use super::format::{BasedAddress, base, weights};
use super::packer::Packer;
use crate::emit::spec::Spec;
use crate::emit::{self, Launch, codegen_error};
use crate::plan::{Weights, WeightsId};
use crate::schedule::arena::ALIGNMENT;

/// A kernel in the object's code.
#[derive(Clone, Copy)]
pub struct PlacedKernel {
    pub address: BasedAddress,
    pub launch: Launch,
}

pub struct Contents<'a> {
    pub target: &'a Target,
    pub code: Vec<u8>,
    /// Where each function lies in `code`.
    pub functions: Vec<Range<usize>>,
    pub weights: Vec<u8>,
    pool: Arc<Pool>,
    kernels: HashMap<Spec, PlacedKernel>,
    routines: HashMap<&'static str, BasedAddress>,
    /// The tensors keep the addresses in their key from being reused.
    constants: HashMap<WeightsId, (BasedAddress, Vec<Tensor>)>,
    packer: Packer,
}

impl<'a> Contents<'a> {
    pub fn new(target: &'a Target) -> Contents<'a> {
        let pool = Arc::new(Pool::new(tenrace_platform::cores()));
        Contents {
            target,
            code: Vec::new(),
            functions: Vec::new(),
            weights: vec![0; weights::HEADER_BYTES],
            packer: Packer::new(&pool),
            pool,
            kernels: HashMap::new(),
            routines: HashMap::new(),
            constants: HashMap::new(),
        }
    }

    /// The routine of this name, which `generate` makes if it is new.
    pub fn routine(&mut self, name: &'static str, generate: fn(&Target) -> Function) -> Result<BasedAddress> {
        if !self.routines.contains_key(name) {
            let code = tenrace_codegen::compile(generate(self.target), self.target, None).map_err(codegen_error)?;
            let address = self.add_code(code.bytes());
            self.routines.insert(name, address);
        }
        Ok(self.routines[name])
    }

    fn add_code(&mut self, bytes: &[u8]) -> BasedAddress {
        let start = append(&mut self.code, bytes, ALIGNMENT);
        let number = self.functions.len();
        self.functions.push(start..self.code.len());
        BasedAddress::new(base::CODE, if self.target.is_virtual() { number } else { start })
    }

    /// The kernel for each of `specs`. New ones are compiled on all threads.
    pub fn kernels(&mut self, specs: &[Spec]) -> Result<Vec<PlacedKernel>> {
        let new: Vec<&Spec> = specs.iter().filter(|&spec| !self.kernels.contains_key(spec)).collect();
        let target = self.target;
        let compiled = self.pool.map(&new, |spec| {
            let (function, launch) = emit::kernel(spec, target);
            tenrace_codegen::compile(function, target, None).map(|code| (code, launch))
        });
        for (spec, compiled) in new.into_iter().zip(compiled) {
            let (code, launch) = compiled.map_err(codegen_error)?;
            let address = self.add_code(code.bytes());
            self.kernels.insert(spec.clone(), PlacedKernel { address, launch });
        }
        Ok(specs.iter().map(|spec| self.kernels[spec]).collect())
    }

    /// Where `weights` lie, which are packed and added if they are new.
    pub fn place(&mut self, weights: &Weights) -> Result<BasedAddress> {
        if let Some((address, _)) = self.constants.get(&weights.id()) {
            return Ok(*address);
        }
        let source = weights.sources[0].bytes();
        let offset = match &weights.packing {
            None => append(&mut self.weights, source, source.len().next_power_of_two().min(ALIGNMENT)),
            Some(packing) => {
                let offset = append(&mut self.weights, &[], ALIGNMENT);
                self.weights.resize(offset + packing.bytes(), 0);
                self.packer.pack(packing, &weights.sources, &mut self.weights[offset..])?;
                offset
            }
        };
        let address = BasedAddress::new(base::WEIGHTS, offset);
        self.constants.insert(weights.id(), (address, weights.sources.clone()));
        Ok(address)
    }

    /// Adds a table of the target's words, and gives its offset.
    pub fn table(&mut self, words: impl IntoIterator<Item = i64>) -> usize {
        let size = self.target.pointer_bytes();
        let offset = append(&mut self.weights, &[], size);
        for word in words {
            self.weights.extend_from_slice(&word.to_le_bytes()[..size]);
        }
        offset
    }
}

/// Adds `bytes` to `section` at the next multiple of `alignment`, and gives their offset.
fn append(section: &mut Vec<u8>, bytes: &[u8], alignment: usize) -> usize {
    let offset = section.len().next_multiple_of(alignment);
    section.resize(offset, 0);
    section.extend_from_slice(bytes);
    offset
}
