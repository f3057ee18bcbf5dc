//! Pipelines: runs a chain of kernels depth first, so that what they hand to each other stays in one core's cache.
//!
//! The kernels are unchanged: each still addresses whole tensors. But a thread calls each for a few tasks at a time,
//! with the address of an intermediate tensor shifted so that the part in use falls in a small *line buffer* of its
//! own. For a kernel `f` whose rows feed a convolution `g` of three taps:
//!
//! ```text
//! before                after                        the line buffer holds
//! t = f(x), all rows    f on rows 0..5               t[0..5]
//! y = g(t), all rows    g on rows 0..4
//!                       slide rows 3..5 to the start t[3..5]
//!                       f on rows 5..9               t[3..9]
//!                       g on rows 4..8
//!                       ...
//! ```
//!
//! The last stage's tasks are cut into *chunks*, which threads take, and each chunk into *bands* like the two above. A
//! chunk begins by computing again the rows above its first, so more chunks share better but repeat more work.
//!
//! This module finds the chains and the sizes, and `commands` works out what each chunk does.

mod commands;

use tenrace_codegen::Target;

use self::commands::{Chunks, Link};
use super::joiner::Joiner;
use super::kernel::Kernel;
use super::ranges::task_ranges;
use super::step::{Action, LineBuffer, Pipeline, Step};
use crate::buffer::{Buffers, Storage};

const MOST_STAGES: usize = 6;
/// The counts of chunks for each thread that are tried in turn, each with the share of a stage that it may repeat.
const CHUNKINGS: [(usize, f64); 4] = [(8, 0.0), (4, 0.02), (2, 0.03), (1, 0.08)];

/// Joins the chains among `steps` that gain from it into pipelines for so many `threads`.
pub fn join(steps: &mut Vec<Step<Kernel>>, buffers: &mut Buffers, target: &Target, threads: usize) {
    Joiner::new(steps, buffers, target, threads).in_every_block(steps, Joiner::join_pipelines);
}

impl Joiner<'_> {
    fn join_pipelines(&mut self, steps: &mut Vec<Step<Kernel>>) {
        let mut first = 0;
        while first < steps.len() {
            if let Some(pipeline) = self.longest_pipeline(&steps[first..]) {
                for line_buffer in &pipeline.line_buffers {
                    let bytes = line_buffer.bytes_per_thread * self.threads;
                    self.buffers[line_buffer.buffer].storage = Storage::PerThread(bytes);
                }
                let later_stages: Vec<_> = steps.drain(first + 1..first + pipeline.stages.len()).collect();
                steps[first].fused.extend(later_stages.into_iter().flat_map(|step| step.fused));
                steps[first].action = Action::Pipeline(pipeline);
            }
            first += 1;
        }
    }

    /// The longest worthwhile pipeline that starts with the first of `steps`.
    fn longest_pipeline(&self, steps: &[Step<Kernel>]) -> Option<Pipeline<Kernel>> {
        let mut chain = Vec::new();
        let mut links = Vec::new();
        for step in steps.iter().take(MOST_STAGES) {
            let Action::Run(kernel) = &step.action else { break };
            if !chain.is_empty() {
                let Some(link) = self.link(&chain, kernel) else { break };
                links.push(link);
            }
            chain.push(kernel);
        }
        while !links.is_empty() {
            if let Some(chunks) = self.best_chunks(&links) {
                let stages = chain[..=links.len()].iter().map(|&kernel| kernel.clone()).collect();
                let line_buffer =
                    |(link, bytes_per_thread): (&Link, usize)| LineBuffer { buffer: link.buffer, bytes_per_thread };
                let line_buffers = links.iter().zip(chunks.capacities).map(line_buffer).collect();
                return Some(Pipeline { stages, line_buffers, chunks: chunks.commands });
            }
            links.pop();
        }
        None
    }

    /// The tensor that the last of `chain` hands to `consumer` and to nobody else, if it is too large for the cache.
    fn link(&self, chain: &[&Kernel], consumer: &Kernel) -> Option<Link> {
        let producer = chain.last()?;
        let mut results = producer.writes();
        results.retain(|&buffer| !matches!(self.buffers[buffer].storage, Storage::RetryFlag));
        let [buffer] = results[..] else { return None };
        let is_private = self.buffers[buffer].is_scratch() && self.mentions[buffer.0] == 2;
        if !is_private || !consumer.reads().contains(&buffer) {
            return None;
        }

        let bytes = self.buffers[buffer].bytes;
        let is_worthwhile = bytes > self.target.l2 * self.threads
            || (chain.len() > 1 && bytes > self.target.l2)
            || matches!(consumer, Kernel::InputTransform(_) | Kernel::OutputTransform(_));
        if !is_worthwhile {
            return None;
        }

        // One thread would overwrite what another has yet to read.
        let read: Vec<_> = chain.iter().chain([&consumer]).flat_map(|kernel| kernel.reads()).collect();
        if consumer.writes().iter().any(|buffer| read.contains(buffer)) {
            return None;
        }
        let written = task_ranges(producer, buffer, bytes, self.target)?;
        let read = task_ranges(consumer, buffer, bytes, self.target)?;
        Some(Link { buffer, written, read })
    }

    /// The most chunks that repeat little work, in bands whose line buffers fit the cache together.
    fn best_chunks(&self, links: &[Link]) -> Option<Chunks> {
        let tasks = links.last()?.read.len();
        let cached_bytes = self.target.l2 * 3 / 4;
        let tensor_bytes: usize = links.iter().map(|link| self.buffers[link.buffer].bytes).sum();
        for (per_thread, most_repeated) in CHUNKINGS {
            let count = per_thread * self.threads;
            if count > tasks {
                continue;
            }
            let mut band = (tasks * cached_bytes / tensor_bytes).clamp(1, tasks);
            let mut chunks = Chunks::new(links, count, band);
            // The rows that a band keeps for the next take room too.
            for _ in 0..3 {
                if chunks.bytes_per_thread() > cached_bytes && band > 1 {
                    band = band * 2 / 3;
                    chunks = Chunks::new(links, count, band);
                }
            }
            let halves_memory = chunks.bytes_per_thread() * self.threads * 2 <= tensor_bytes;
            if halves_memory && chunks.repeated_share(links) <= most_repeated {
                return Some(chunks);
            }
        }
        None
    }
}
