//! The steps of a schedule or a plan. `K` is a kernel: first as it is scheduled, then as a call of machine code.

use std::ops::Range;
use std::sync::Arc;

use tenrace_prims::Prim;

use super::kernel::Kernel;
use crate::buffer::{BufferId, Buffers, TensorBuffer};

#[derive(Clone)]
pub struct Step<K> {
    pub action: Action<K>,
    /// The node of the model that this comes from.
    pub origin: Option<Arc<str>>,
    /// The nodes of the model that its kernels compute, in no order, some more than once.
    pub fused: Vec<Arc<str>>,
}

#[derive(Clone)]
pub enum Action<K> {
    Run(K),
    /// Kernels that do not depend on one another, whose tasks are shared out together.
    Siblings(Vec<K>),
    Pipeline(Pipeline<K>),
    TopK(TopK<K>),
    /// Between buffers of one size.
    Copy {
        from: BufferId,
        to: BufferId,
    },
    Interpret {
        prim: Prim,
        operands: Vec<TensorBuffer>,
        result: TensorBuffer,
    },
    Check {
        message: String,
        ok: TensorBuffer,
        witness: TensorBuffer,
    },
    /// Runs `condition`, and then, while that leaves the bool `flag` true, `body` and `condition` again.
    Loop {
        flag: BufferId,
        condition: Vec<Step<K>>,
        body: Vec<Step<K>>,
    },
    /// Runs the branch that the int32 `index` counts, or the last.
    Case {
        index: BufferId,
        branches: Vec<Vec<Step<K>>>,
    },
}

/// `core.top_k` of a matrix of `scores`.
#[derive(Clone)]
pub struct TopK<K> {
    pub scores: BufferId,
    pub result: BufferId,
    pub rows: usize,
    pub columns: usize,
    pub k: usize,
    /// What computes the scores, if this step does. Their buffer then holds one block for each thread.
    pub product: Option<BlockProduct<K>>,
}

/// A product whose tasks come block by block of its columns. It writes the element of a row and a column at
/// `row * columns_per_block + column`, so its caller moves the address back by the first column of the block.
#[derive(Clone)]
pub struct BlockProduct<K> {
    pub kernel: K,
    pub columns_per_block: usize,
    pub tasks_per_block: usize,
}

/// Kernels that run depth first, each reading what the one before it wrote.
#[derive(Clone)]
pub struct Pipeline<K> {
    pub stages: Vec<K>,
    /// One after each stage but the last.
    pub line_buffers: Vec<LineBuffer>,
    /// Independent pieces of work, each done in order by one thread.
    pub chunks: Vec<Vec<Command>>,
}

/// The part of a tensor between two stages that one thread holds at a time.
#[derive(Clone, Copy)]
pub struct LineBuffer {
    /// Holds the line buffers of all threads, one after another.
    pub buffer: BufferId,
    pub bytes_per_thread: usize,
}

/// What a thread does next in a chunk of a pipeline.
#[derive(Clone)]
pub enum Command {
    /// Does some tasks of a stage. The origins are the bytes of their tensors at which the line buffers before and
    /// after the stage now start.
    Call { stage: usize, tasks: Range<usize>, input_origin: usize, output_origin: usize },
    /// Moves the bytes `kept` of a line buffer to its start.
    Slide { line_buffer: usize, kept: Range<usize> },
}

impl<K> Pipeline<K> {
    /// The line buffer that `stage` reads, unless it is the first.
    pub fn input_of(&self, stage: usize) -> Option<LineBuffer> {
        Some(self.line_buffers[stage.checked_sub(1)?])
    }

    /// The line buffer that `stage` writes, unless it is the last.
    pub fn output_of(&self, stage: usize) -> Option<LineBuffer> {
        self.line_buffers.get(stage).copied()
    }
}

impl<K> Step<K> {
    /// The lists of steps inside a loop or a branch.
    pub fn blocks(&self) -> Vec<&[Step<K>]> {
        match &self.action {
            Action::Loop { condition, body, .. } => vec![condition, body],
            Action::Case { branches, .. } => branches.iter().map(Vec::as_slice).collect(),
            _ => Vec::new(),
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Vec<Step<K>>> {
        match &mut self.action {
            Action::Loop { condition, body, .. } => vec![condition, body],
            Action::Case { branches, .. } => branches.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// The kernels that the step calls, those of its blocks aside.
    pub fn kernels(&self) -> &[K] {
        match &self.action {
            Action::Run(kernel) => std::slice::from_ref(kernel),
            Action::Siblings(kernels) => kernels,
            Action::Pipeline(pipeline) => &pipeline.stages,
            Action::TopK(TopK { product: Some(product), .. }) => std::slice::from_ref(&product.kernel),
            _ => &[],
        }
    }
}

/// The same steps with each kernel converted, in the order in which they stand.
pub fn map_kernels<K, L>(steps: Vec<Step<K>>, convert: &mut impl FnMut(K) -> L) -> Vec<Step<L>> {
    let mut mapped = Vec::with_capacity(steps.len());
    for Step { action, origin, fused } in steps {
        let action =
            match action {
                Action::Run(kernel) => Action::Run(convert(kernel)),
                Action::Siblings(kernels) => Action::Siblings(kernels.into_iter().map(&mut *convert).collect()),
                Action::Pipeline(Pipeline { stages, line_buffers, chunks }) => {
                    let stages = stages.into_iter().map(&mut *convert).collect();
                    Action::Pipeline(Pipeline { stages, line_buffers, chunks })
                }
                Action::TopK(TopK { scores, result, rows, columns, k, product }) => {
                    let product = product.map(|BlockProduct { kernel, columns_per_block, tasks_per_block }| {
                        BlockProduct { kernel: convert(kernel), columns_per_block, tasks_per_block }
                    });
                    Action::TopK(TopK { scores, result, rows, columns, k, product })
                }
                Action::Copy { from, to } => Action::Copy { from, to },
                Action::Interpret { prim, operands, result } => Action::Interpret { prim, operands, result },
                Action::Check { message, ok, witness } => Action::Check { message, ok, witness },
                Action::Loop { flag, condition, body } => {
                    Action::Loop { flag, condition: map_kernels(condition, convert), body: map_kernels(body, convert) }
                }
                Action::Case { index, branches } => {
                    let branches = branches.into_iter().map(|branch| map_kernels(branch, convert)).collect();
                    Action::Case { index, branches }
                }
            };
        mapped.push(Step { action, origin, fused });
    }
    mapped
}

impl Step<Kernel> {
    /// The buffers that this step names, once for each mention, those of its blocks aside.
    pub fn own_buffers(&self) -> Vec<BufferId> {
        let of_kernels = self.kernels().iter().flat_map(|kernel| [kernel.reads(), kernel.writes()].concat());
        match &self.action {
            Action::Run(_) | Action::Siblings(_) | Action::Pipeline(_) => of_kernels.collect(),
            Action::TopK(top_k) => of_kernels.chain([top_k.scores, top_k.result]).collect(),
            Action::Copy { from, to } => vec![*from, *to],
            Action::Interpret { operands, result, .. } => operands.iter().chain([result]).map(|x| x.buffer).collect(),
            Action::Check { ok, witness, .. } => vec![ok.buffer, witness.buffer],
            Action::Loop { flag: buffer, .. } | Action::Case { index: buffer, .. } => vec![*buffer],
        }
    }

    /// The buffers that this step and its blocks name, once for each mention.
    pub fn buffers(&self) -> Vec<BufferId> {
        let mut buffers = self.own_buffers();
        for step in self.blocks().into_iter().flatten() {
            buffers.extend(step.buffers());
        }
        buffers
    }

    /// Makes this step and its blocks name `new` wherever they name `old`.
    pub fn replace_buffer(&mut self, old: BufferId, new: BufferId) {
        let replace = |buffer: &mut BufferId| {
            if *buffer == old {
                *buffer = new;
            }
        };
        match &mut self.action {
            Action::Run(kernel) => kernel.for_each_operand(&mut |mut operand| replace(operand.buffer())),
            Action::Siblings(kernels) | Action::Pipeline(Pipeline { stages: kernels, .. }) => {
                for kernel in kernels {
                    kernel.for_each_operand(&mut |mut operand| replace(operand.buffer()));
                }
            }
            Action::TopK(top_k) => {
                assert!(top_k.product.is_none(), "buffers are merged before kernels are joined");
                replace(&mut top_k.scores);
                replace(&mut top_k.result);
            }
            Action::Copy { from, to } => {
                replace(from);
                replace(to);
            }
            Action::Interpret { operands, result, .. } => {
                for tensor in operands.iter_mut().chain([result]) {
                    replace(&mut tensor.buffer);
                }
            }
            Action::Check { ok, witness, .. } => {
                replace(&mut ok.buffer);
                replace(&mut witness.buffer);
            }
            Action::Loop { flag: buffer, .. } | Action::Case { index: buffer, .. } => replace(buffer),
        }
        for step in self.blocks_mut().into_iter().flatten() {
            step.replace_buffer(old, new);
        }
    }
}

/// For each buffer, how often `steps` name it.
pub fn count_mentions(steps: &[Step<Kernel>], buffers: &Buffers) -> Vec<usize> {
    let mut mentions = vec![0; buffers.count()];
    for buffer in steps.iter().flat_map(Step::buffers) {
        mentions[buffer.0] += 1;
    }
    mentions
}
