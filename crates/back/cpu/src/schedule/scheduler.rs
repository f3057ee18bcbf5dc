//! Walks the nodes in order, gives each stored value a buffer, and makes the steps that fill it.

use foldhash::HashMap;
use tenrace_codegen::Target;
use tenrace_tensor::{Error, Result};

use super::kernel::Kernel;
use super::packing::Packing;
use super::relayout::Relayout;
use super::step::{Action, Step, TopK};
use super::tiling::{self, Tiling};
use super::transforms::{InputTransform, OutputTransform};
use crate::buffer::{BufferId, Buffers, Storage, TensorBuffer};
use crate::nests::Nest;
use crate::nests::build::{Built, NeedsMemory, Request, build};
use crate::nests::fuse::{Group, fuse};
use crate::nodes::{BlockId, NodeId, NodeKind, Nodes, Region, Shaped};

pub struct Scheduler<'a> {
    nodes: &'a Nodes,
    buffers: &'a mut Buffers,
    target: &'a Target,
    /// The nodes that the steps so far have put in memory.
    buffer_of: HashMap<NodeId, BufferId>,
    /// The steps so far of each block.
    blocks: Vec<Vec<Step<Kernel>>>,
    packed: Vec<(BufferId, Packing)>,
}

impl<'a> Scheduler<'a> {
    pub fn new(nodes: &'a Nodes, buffers: &'a mut Buffers, target: &'a Target) -> Scheduler<'a> {
        let blocks = vec![Vec::new(); nodes.blocks];
        Scheduler { nodes, buffers, target, buffer_of: HashMap::default(), blocks, packed: Vec::new() }
    }

    pub fn add_all_nodes(&mut self) -> Result<()> {
        let fusion = fuse(self.nodes);
        let mut groups = &fusion.groups[..];
        for id in (0..self.nodes.list.len()).filter(|&id| fusion.stored[id]) {
            let (own, later) = groups.split_at(groups.iter().take_while(|group| group.root == id).count());
            self.add_node(id, own)?;
            groups = later;
        }
        Ok(())
    }

    /// Copies each result that is in scratch or has padding to an output, and gives the buffers that hold the results.
    pub fn add_results(&mut self) -> Vec<TensorBuffer> {
        let mut results = Vec::new();
        for (index, result) in self.nodes.results.iter().enumerate() {
            let mut tensor = self.tensor(result);
            let layout = self.nodes.result_layouts[index].clone();
            if self.buffers[tensor.buffer].is_scratch() || layout.is_some() {
                let output = self.buffers.add(Storage::Output(index), self.buffers[tensor.buffer].bytes);
                let action = match layout {
                    None => Action::Copy { from: tensor.buffer, to: output },
                    Some(layout) => Action::Run(Kernel::Relayout(Relayout {
                        layout,
                        element_bytes: tensor.dtype.size(),
                        dense: output,
                        padded: tensor.buffer,
                        to_dense: true,
                    })),
                };
                self.push(0, result.node, action);
                tensor.buffer = output;
            }
            results.push(tensor);
        }
        results
    }

    /// The steps of the function's body, and how to fill each buffer of packed weights.
    pub fn finish(mut self) -> (Vec<Step<Kernel>>, Vec<(BufferId, Packing)>) {
        (self.blocks.swap_remove(0), self.packed)
    }

    fn temporary(&mut self, id: NodeId) -> BufferId {
        self.buffers.temporary(self.nodes[id].dtype, self.nodes[id].count)
    }

    fn tensor(&self, value: &Shaped) -> TensorBuffer {
        let dtype = self.nodes[value.node].dtype;
        TensorBuffer { buffer: self.buffer_of[&value.node], dtype, shape: value.shape.clone() }
    }

    fn push(&mut self, block: BlockId, origin: NodeId, action: Action<Kernel>) {
        self.blocks[block].push(Step { action, origin: self.nodes[origin].origin.clone(), fused: Vec::new() });
    }

    /// Puts the node in memory; `groups` are those that it is the root of.
    fn add_node(&mut self, id: NodeId, groups: &[Group]) -> Result<()> {
        let node = &self.nodes[id];
        let action = match &node.kind {
            NodeKind::Memory(buffer) => {
                self.buffer_of.insert(id, *buffer);
                return Ok(());
            }
            NodeKind::Bitcast(source) => {
                self.buffer_of.insert(id, self.buffer_of[source]);
                return Ok(());
            }
            NodeKind::Spread(dense) => {
                let padded = self.temporary(id);
                self.buffer_of.insert(id, padded);
                let layout = node.layout.clone().expect("only an open input is spread");
                let element_bytes = node.dtype.size();
                Action::Run(Kernel::Relayout(Relayout {
                    layout,
                    element_bytes,
                    dense: *dense,
                    padded,
                    to_dense: false,
                }))
            }
            NodeKind::TopK { scores, k } => {
                let result = self.temporary(id);
                self.buffer_of.insert(id, result);
                let (rows, columns) = (scores.shape[0], scores.shape[1]);
                Action::TopK(TopK { scores: self.buffer_of[&scores.node], result, rows, columns, k: *k, product: None })
            }
            NodeKind::Interpret(prim, operands, shape) => {
                let result = TensorBuffer { buffer: self.temporary(id), dtype: node.dtype, shape: shape.clone() };
                self.buffer_of.insert(id, result.buffer);
                let operands = operands.iter().map(|operand| self.tensor(operand)).collect();
                Action::Interpret { prim: prim.clone(), operands, result }
            }
            NodeKind::InputTransform { image, patches, channels, energy_weights, retry_flag } => {
                let points = self.temporary(id);
                self.buffer_of.insert(id, points);
                Action::Run(Kernel::InputTransform(InputTransform {
                    patches: patches.clone(),
                    channels: *channels,
                    image: self.buffer_of[image],
                    energy_weights: *energy_weights,
                    points,
                    retry_flag: *retry_flag,
                }))
            }
            NodeKind::Check { message, ok, witness } => {
                Action::Check { message: message.clone(), ok: self.tensor(ok), witness: self.tensor(witness) }
            }
            NodeKind::Loop { carried, initial, condition, body } => {
                self.parallel_copy(node.block, id, initial, carried);
                Action::Loop {
                    flag: self.buffer_of[&condition.results[0]],
                    condition: std::mem::take(&mut self.blocks[condition.block]),
                    body: self.finish_region(id, body, carried),
                }
            }
            NodeKind::Case { index, results, branches } => {
                let branches = branches.iter().map(|branch| self.finish_region(id, branch, results)).collect();
                Action::Case { index: self.buffer_of[index], branches }
            }
            _ => return self.add_groups(id, groups),
        };
        self.push(node.block, id, action);
        Ok(())
    }

    /// The steps of a region of `owner`, ending with its results in `carried`.
    fn finish_region(&mut self, owner: NodeId, region: &Region, carried: &[BufferId]) -> Vec<Step<Kernel>> {
        self.parallel_copy(region.block, owner, &region.results, carried);
        std::mem::take(&mut self.blocks[region.block])
    }

    /// Copies `values` to `targets` as if all at once: a value that is itself a target is saved first.
    fn parallel_copy(&mut self, block: BlockId, owner: NodeId, values: &[NodeId], targets: &[BufferId]) {
        let mut copies = Vec::new();
        for (&value, &to) in values.iter().zip(targets) {
            let mut from = self.buffer_of[&value];
            if from == to {
                continue;
            }
            if targets.contains(&from) {
                let saved = self.temporary(value);
                self.push(block, owner, Action::Copy { from, to: saved });
                from = saved;
            }
            copies.push(Action::Copy { from, to });
        }
        for copy in copies {
            self.push(block, owner, copy);
        }
    }

    /// Puts a node in memory that loop nests compute: one for each of `groups`.
    fn add_groups(&mut self, id: NodeId, groups: &[Group]) -> Result<()> {
        let node = &self.nodes[id];
        let parts = match &node.kind {
            NodeKind::Assemble(parts) => parts.clone(),
            // It is a shared member of a later root's group, which stores it.
            _ if groups.is_empty() => return Ok(()),
            _ => vec![self.nodes.whole(id)],
        };
        let buffer = self.temporary(id);
        let mut groups = groups.iter().peekable();
        for (index, part) in parts.into_iter().enumerate() {
            let Some(group) = groups.next_if(|group| group.part.is_none_or(|own| own == index)) else {
                self.push(node.block, id, Action::Copy { from: self.buffer_of[&part.value], to: buffer });
                continue;
            };
            let shared: Vec<_> = group.shared.iter().map(|&member| (member, self.temporary(member.node))).collect();
            let request = Request { part, buffer, fold: group.fold, shared: shared.clone() };
            self.add_nest(node.block, request, &mut HashMap::default())?;
            for (member, buffer) in shared {
                self.buffer_of.insert(member.node, buffer);
            }
        }
        self.buffer_of.insert(id, buffer);
        Ok(())
    }

    /// Adds the kernel for `request`, after those for the members that turn out to need memory. Their buffers go in
    /// `spilled`, for this request alone, since another reader may be in a block where they have not been filled.
    ///
    /// This ends on every program. Each round of the loop puts one more node in memory, by a request that is smaller
    /// than this one: for an earlier node, or for the same node without the destination's view.
    fn add_nest(
        &mut self,
        block: BlockId,
        mut request: Request,
        spilled: &mut HashMap<NodeId, BufferId>,
    ) -> Result<()> {
        loop {
            let in_memory = |id| self.buffer_of.get(&id).or(spilled.get(&id)).copied();
            let built = build(self.nodes, self.buffers, &in_memory, &request);
            let chosen = built.and_then(|Built { nest, members }| Ok((self.choose_kernel(nest, &request)?, members)));
            let missing = match chosen {
                Ok((kernel, members)) => {
                    self.add_kernel(block, request.fold.unwrap_or(request.part.value), kernel, &members);
                    return Ok(());
                }
                Err(NeedsMemory(id)) => id,
            };

            let part = self.nodes.whole(missing);
            let is_same_request =
                missing == request.part.value && part.to == request.part.to && request.part.indices.is_empty();
            if is_same_request || in_memory(missing).is_some() {
                let node = self.nodes[missing].origin.as_deref().unwrap_or_default();
                return Err(Error::unsupported(format!(
                    "node '{node}': no loop nest can compute it, which is a fault in tenrace; --interpret runs it"
                )));
            }
            let buffer = self.temporary(missing);
            // If it is the fold, the members inside it go with it.
            let fold = request.fold.take_if(|fold| *fold == missing);
            let shared: Vec<_> =
                request.shared.extract_if(.., |(member, _)| fold.is_some() && member.in_reduction).collect();
            self.add_nest(block, Request { part, buffer, fold, shared: shared.clone() }, spilled)?;
            for (member, buffer) in shared {
                spilled.insert(member.node, buffer);
            }
            spilled.insert(missing, buffer);
        }
    }

    /// Picks the generator for `nest`. A fold whose epilogue stands in the way of a faster one must be stored first.
    fn choose_kernel(&self, nest: Nest, request: &Request) -> Result<Kernel, NeedsMemory> {
        let Some(fold) = request.fold else { return Ok(Kernel::plain_loops(nest)) };
        if let NodeKind::OutputTransform { products, patches, channels, retry_flag } = &self.nodes[fold].kind {
            if !nest.can_vectorise(OutputTransform::CHANNEL_LOOP) {
                return Err(NeedsMemory(fold));
            }
            return Ok(Kernel::OutputTransform(OutputTransform {
                patches: patches.clone(),
                channels: *channels,
                products: self.buffer_of[products],
                retry_flag: *retry_flag,
                epilogue: nest,
            }));
        }
        let is_constant = |buffer| self.buffers[buffer].is_constant();
        if let Some((nest, tiling)) = tiling::choose(&nest, self.target, &is_constant) {
            return Ok(Kernel::Tiles(nest, tiling));
        }
        if !tiling::is_worthwhile(&nest, &is_constant) {
            return Ok(Kernel::plain_loops(nest));
        }
        if !request.is_fold_alone(self.nodes) {
            return Err(NeedsMemory(fold));
        }
        match self.repeated_formula(&nest, fold) {
            Some(formula) => Err(NeedsMemory(formula)),
            None => Ok(Kernel::plain_loops(nest)),
        }
    }

    /// The node of a factor of the product `fold` that is a formula, if `nest` would compute it many times over.
    fn repeated_formula(&self, nest: &Nest, fold: NodeId) -> Option<NodeId> {
        let NodeKind::Fold(fold) = &self.nodes[fold].kind else { return None };
        let NodeKind::Map(_, factors) = &self.nodes[fold.operand].kind else { return None };
        factors.iter().zip(nest.factors()?).find_map(|(&node, expr)| match &self.nodes[node].kind {
            NodeKind::View(source, view) if nest.direct_load(expr).is_none() && self.nodes[node].is_constant => {
                Some(*source).filter(|&source| view.repeats(self.nodes[source].count) && self.nodes[source].count > 1)
            }
            _ => None,
        })
    }

    fn add_kernel(&mut self, block: BlockId, origin: NodeId, mut kernel: Kernel, members: &[NodeId]) {
        if let Kernel::Tiles(nest, tiling) = &mut kernel
            && !tiling.depthwise
        {
            self.pack_right_factor(block, origin, nest, tiling);
        }
        let fused = members.iter().filter_map(|&id| self.nodes[id].origin.clone()).collect();
        self.blocks[block].push(Step { action: Action::Run(kernel), origin: self.nodes[origin].origin.clone(), fused });
    }

    /// Constant weights are always packed, once. Another right factor is packed in each call, where that pays.
    fn pack_right_factor(&mut self, block: BlockId, origin: NodeId, nest: &mut Nest, tiling: &mut Tiling) {
        let packing = Packing::new(nest, tiling, self.buffers, self.target);
        if packing.is_constant(self.buffers) {
            let buffer = self.buffers.add(Storage::Packed, packing.bytes());
            packing.redirect(nest, tiling, buffer, self.target);
            self.packed.push((buffer, packing));
        } else if packing.pays_at_run_time(nest, tiling.vectors * self.target.lanes, self.target) {
            let buffer = self.buffers.add(Storage::Scratch, packing.bytes());
            let copies = packing.nests_for_call(buffer, nest);
            packing.redirect(nest, tiling, buffer, self.target);
            for copy in copies {
                self.push(block, origin, Action::Run(Kernel::plain_loops(copy)));
            }
        }
    }
}
