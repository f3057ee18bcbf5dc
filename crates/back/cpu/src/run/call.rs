//! One call of a plan: gives each buffer an address, has a frame run the steps, and gathers the results.

use std::sync::atomic::{AtomicU32, Ordering};

use smallvec::SmallVec;
use tenrace_prims::Interrupt;
use tenrace_prims::open::Layout;
use tenrace_tensor::{Result, Tensor, ensure};

use super::LoadedPlan;
use super::frame::Frame;
use super::guard_pages::{Edge, Guarded};
use super::profile::{Profile, StepTime};
use super::workspace::Workspace;
use crate::plan::Place;

/// What stays the same if a call is made again with another plan.
struct Arguments<'a> {
    inputs: &'a mut [Tensor],
    sizes: &'a [usize],
    interrupt: &'a Interrupt,
    profile: Option<&'a mut Profile>,
    /// The end of each buffer that is to touch a guard page.
    guarded_edge: Option<Edge>,
}

/// For each result, the tensor that steps write it to, unless it is an input or a constant.
type Outputs = Vec<Option<Tensor>>;

impl LoadedPlan {
    /// `sizes` has the value of each symbol of an open plan.
    ///
    /// The inputs are donated: one that has no other owner may be changed, and become a result. If the call fails, but
    /// for an interrupt, they are as they were.
    pub fn run(&self, inputs: &mut [Tensor], sizes: &[usize], interrupt: &Interrupt) -> Result<Vec<Tensor>> {
        if !self.uses_guard_pages {
            return self.call(Arguments { inputs, sizes, interrupt, profile: None, guarded_edge: None });
        }
        let call = |inputs: &mut [Tensor], edge| {
            self.call(Arguments { inputs, sizes, interrupt, profile: None, guarded_edge: Some(edge) })
        };
        call(&mut inputs.to_vec(), Edge::Start)?;
        call(inputs, Edge::End)
    }

    /// Runs the plan, and times each step.
    pub fn profile(
        &self,
        inputs: &mut [Tensor],
        sizes: &[usize],
        interrupt: &Interrupt,
    ) -> Result<(Vec<Tensor>, Vec<StepTime>)> {
        let mut profile = Profile::default();
        let arguments = Arguments { inputs, sizes, interrupt, profile: Some(&mut profile), guarded_edge: None };
        let outputs = self.call(arguments)?;
        Ok((outputs, profile.into_times()))
    }

    fn call(&self, mut arguments: Arguments) -> Result<Vec<Tensor>> {
        let Arguments { inputs, sizes, .. } = &arguments;
        ensure!(self.accepts(inputs, sizes), "a plan for {:?} was given {inputs:?} at {sizes:?}", self.plan.inputs);
        let retry_flag = AtomicU32::new(0);
        let mut workspace = self.workspaces.take(self.plan.arena_bytes)?;
        let results = self.call_in(&mut workspace, &retry_flag, &mut arguments);
        self.workspaces.give_back(workspace);

        // Once the flag is set, not even an error is to be trusted.
        if let Some(retry) = &self.retry
            && retry_flag.load(Ordering::Relaxed) != 0
        {
            if let Some(profile) = &mut arguments.profile {
                profile.clear();
            }
            return retry.get()?.call(arguments);
        }
        results
    }

    /// Kernels trust the inputs to be as long as the plan says, so their safety rests on this.
    fn accepts(&self, inputs: &[Tensor], sizes: &[usize]) -> bool {
        let expected = &self.plan.inputs;
        let mut pairs = inputs.iter().zip(expected);
        if inputs.len() != expected.len() || pairs.clone().any(|(input, (dtype, _))| input.dtype() != *dtype) {
            return false;
        }
        let Some(open) = &self.plan.open else { return pairs.all(|(input, (_, shape))| input.shape() == shape) };
        let has_shape = |(input, axes): (&Tensor, &Vec<Layout>)| {
            axes.iter().map(|axis| axis.count_at(sizes)).eq(input.shape().iter().copied())
        };
        open.domain.contains(sizes) && inputs.iter().zip(&open.inputs).all(has_shape)
    }

    fn call_in(
        &self,
        workspace: &mut Workspace,
        retry_flag: &AtomicU32,
        arguments: &mut Arguments,
    ) -> Result<Vec<Tensor>> {
        let sizes: SmallVec<[i32; 8]> = arguments.sizes.iter().map(|&size| size as i32).collect();
        let mut outputs = self.find_buffers(workspace, arguments, &sizes, retry_flag)?;
        let mut guarded = match arguments.guarded_edge {
            Some(edge) => self.move_beside_guard_pages(&mut workspace.buffers, arguments.inputs, &outputs, edge)?,
            None => Vec::new(),
        };
        workspace.operands.clear();
        workspace.operands.extend(self.plan.operands.iter().map(|operand| operand.address(&workspace.buffers)));
        workspace.direction = workspace.direction.reversed();

        let mut frame = Frame {
            loaded: self,
            inputs: arguments.inputs,
            sizes: arguments.sizes,
            buffers: &workspace.buffers,
            operands: &workspace.operands,
            objects: Default::default(),
            interrupt: arguments.interrupt,
            retry_flag,
            direction: workspace.direction,
            profile: arguments.profile.as_deref_mut(),
        };
        frame.run_block(&self.plan.steps)?;

        for (place, memory) in &mut guarded {
            if let Place::Output(index) = place
                && let Some(output) = &mut outputs[*index]
            {
                output.bytes_mut().copy_from_slice(memory.bytes_mut());
            }
        }
        let mut results = Vec::with_capacity(outputs.len());
        for (output, result) in outputs.into_iter().zip(&self.plan.results) {
            results.push(match output {
                Some(output) => output,
                None => frame.tensor(result)?,
            });
        }
        Ok(results)
    }

    /// Notes each buffer's address in `workspace`, and makes the outputs.
    fn find_buffers(
        &self,
        workspace: &mut Workspace,
        arguments: &mut Arguments,
        sizes: &[i32],
        retry_flag: &AtomicU32,
    ) -> Result<Outputs> {
        let mut outputs: Outputs = vec![None; self.plan.results.len()];
        // For each output that is an input, the address of both.
        let mut taken_over: SmallVec<[(usize, usize); 4]> = SmallVec::new();
        for donation in &self.plan.donations {
            let input = &mut arguments.inputs[donation.input];
            let result = &self.plan.results[donation.output];
            if input.is_sole_owner() && input.dtype() == result.dtype && arguments.guarded_edge.is_none() {
                taken_over.push((donation.output, input.bytes_mut().as_mut_ptr().expose_provenance()));
                outputs[donation.output] = Some(input.reshaped(&result.shape)?);
            }
        }
        workspace.buffers.clear();
        for buffer in &self.plan.buffers {
            workspace.buffers.push(match buffer.place {
                Place::Input(index) => match arguments.inputs.get(index) {
                    Some(input) => input.bytes().as_ptr().expose_provenance(),
                    None => sizes.as_ptr().expose_provenance(),
                },
                Place::Output(index) => match taken_over.iter().find(|&&(output, _)| output == index) {
                    Some(&(_, address)) => address,
                    None => {
                        let output = outputs[index].insert(self.new_output(index, arguments.sizes)?);
                        output.bytes_mut().as_mut_ptr().expose_provenance()
                    }
                },
                Place::Weights(number) => self.address_of_weights(number),
                Place::Scratch(offset) => workspace.arena.address() + offset,
                Place::RetryFlag => retry_flag.as_ptr().expose_provenance(),
                Place::Object => 0,
            });
        }
        Ok(outputs)
    }

    fn new_output(&self, index: usize, sizes: &[usize]) -> Result<Tensor> {
        let result = &self.plan.results[index];
        let Some(open) = &self.plan.open else { return Tensor::to_overwrite(result.dtype, &result.shape) };
        Tensor::zeros(result.dtype, &Vec::from_iter(open.results[index].iter().map(|axis| axis.count_at(sizes))))
    }

    /// Moves each buffer to memory of its own, with its contents unless it is scratch, and changes its address to
    /// match.
    #[allow(unsafe_code)]
    fn move_beside_guard_pages(
        &self,
        addresses: &mut [usize],
        inputs: &[Tensor],
        outputs: &Outputs,
        edge: Edge,
    ) -> Result<Vec<(Place, Guarded)>> {
        let mut moved = Vec::new();
        for (buffer, address) in self.plan.buffers.iter().zip(addresses) {
            // The arrays of an open plan's caller are shorter than their capacity.
            let tensor = match buffer.place {
                Place::RetryFlag | Place::Object => continue,
                Place::Input(index) => inputs.get(index),
                Place::Output(index) => outputs[index].as_ref(),
                Place::Weights(_) | Place::Scratch(_) => None,
            };
            let bytes = tensor.map_or(buffer.allocated_bytes, |tensor| tensor.bytes().len());
            let mut memory = Guarded::new(bytes, edge)?;
            if !matches!(buffer.place, Place::Scratch(_)) {
                let start = std::ptr::with_exposed_provenance(*address);
                // SAFETY: the address is valid and initialised for so many bytes, and no kernel runs yet.
                let contents = unsafe { std::slice::from_raw_parts(start, bytes) };
                memory.bytes_mut().copy_from_slice(contents);
            }
            *address = memory.address();
            moved.push((buffer.place, memory));
        }
        Ok(moved)
    }
}
