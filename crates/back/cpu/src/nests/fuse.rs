//! Fusion: decides which nodes share a loop nest, and which values go to memory.
//!
//! A value that is computed where it is used costs no memory traffic, so each node joins the nest of its readers if it
//! can. It cannot if that would compute it twice, or give the nest a second fold. For two dense layers:
//!
//! ```text
//! nodes                                 groups
//! p = mul(view(x), view(w))        ┐
//! s = fold(p)                      │    one nest, with the fold s, which writes h
//! h = max(add(s, view(bias)), 0)   ┘
//! q = mul(view(h), view(v))        ┐    one nest, with the fold y, which writes y
//! y = fold(q)                      ┘
//! ```
//!
//! `h` goes to memory, since the second product reads each of its elements many times.
//!
//! Nodes are visited last to first, so that each knows the groups that read it. A view is only a way to address, and
//! joins all its readers. A map or a fold joins the earliest one, and is stored from there if others need it too. A
//! node that can join none starts a group of its own, and a node that nothing reads is dropped.
//!
//! One kind of map is computed more than once on purpose. A mask such as `column <= row` is large, but takes a few cheap
//! ops on small values. Storing it would make attention's memory grow with the square of the length. A formula for
//! weights joins every product that reads it too, since packing evaluates it ahead of all calls.
//!
//! A few cheap ops on one large value, such as `x - mean`, are also computed by each reader, if they would otherwise need
//! a nest of their own. A reader then loads `x` in place of the difference, and a pass over memory is saved.

use tenrace_prims::open::Layout;
use tenrace_prims::{Combine, Prim};

use crate::arithmetic::is_cheap;
use crate::nodes::{NodeId, NodeKind, Nodes, Part};

/// Bounds a kernel's size, and the depth of recursion over it.
const MOST_MEMBERS: usize = 96;
/// A longer chain of views is cut by a copy.
const MOST_VIEWS: usize = 32;
/// A value is computed anew by each reader if it has at least so many elements, takes at most so many ops, and comes
/// from values that are so many times smaller.
const FEWEST_RECOMPUTED_ELEMENTS: usize = 1 << 16;
const MOST_RECOMPUTED_OPS: usize = 12;
const LEAST_REPETITION: usize = 16;
/// A value that is a few ops on one large value takes at most so many. Its other operands are so many times smaller.
const MOST_DERIVING_OPS: usize = 10;
const LEAST_REPETITION_BESIDE: usize = 4;

/// The nodes of one loop nest.
pub struct Group {
    /// The node that the nest writes, or writes a part of.
    pub root: NodeId,
    pub part: Option<usize>,
    /// The one fold that it computes.
    pub fold: Option<NodeId>,
    /// Other members that go to memory.
    pub shared: Vec<SharedMember>,
    members: usize,
}

/// A member of a group that later steps read too.
#[derive(Clone, Copy)]
pub struct SharedMember {
    pub node: NodeId,
    /// It is computed inside the group's fold.
    pub in_reduction: bool,
}

pub struct Fusion {
    /// In order of execution.
    pub groups: Vec<Group>,
    /// For each node, whether its readers find it in memory.
    pub stored: Vec<bool>,
}

/// One path from a group's root down to a node.
#[derive(Clone, Copy)]
struct Use {
    group: usize,
    /// The path enters the group's fold.
    in_reduction: bool,
    /// The group's loops visit each of the node's elements once, in order.
    in_order: bool,
    /// They visit some element more than once.
    repeats: bool,
}

struct Fuser<'a> {
    nodes: &'a Nodes,
    /// Latest first.
    groups: Vec<Group>,
    /// For each node, the paths to it that are known so far.
    uses: Vec<Vec<Use>>,
    /// For each node, the first node that needs it in memory.
    needed_in_memory: Vec<Option<NodeId>>,
    /// See [`epilogues`].
    is_epilogue: Vec<bool>,
    /// See [`costs_to_recompute`].
    costs_to_recompute: Vec<Option<usize>>,
    /// See [`derivations`].
    derivations: Vec<Derivation>,
}

pub fn fuse(nodes: &Nodes) -> Fusion {
    let count = nodes.list.len();
    let is_epilogue = epilogues(nodes);
    let mut fuser = Fuser {
        nodes,
        groups: Vec::new(),
        uses: vec![Vec::new(); count],
        needed_in_memory: vec![None; count],
        derivations: derivations(nodes, &is_epilogue),
        is_epilogue,
        costs_to_recompute: costs_to_recompute(nodes),
    };
    for result in &nodes.results {
        fuser.need_in_memory(result.node, count);
    }
    let view_depths = view_depths(nodes);
    let mut stored = vec![false; count];
    for id in (0..count).rev() {
        let ends_long_chain = view_depths[id] % MOST_VIEWS == MOST_VIEWS - 1;
        if ends_long_chain && !fuser.uses[id].is_empty() {
            fuser.need_in_memory(id, id);
        }
        stored[id] = fuser.visit(id);
    }
    fuser.groups.reverse();
    Fusion { groups: fuser.groups, stored }
}

/// For each node, the length of the chain of views that ends in it.
fn view_depths(nodes: &Nodes) -> Vec<usize> {
    let mut depths = vec![0; nodes.list.len()];
    for (id, node) in nodes.list.iter().enumerate() {
        if let NodeKind::View(source, _) = node.kind {
            depths[id] = depths[source] + 1;
        }
    }
    depths
}

/// For each large node that a few cheap ops make from small values: how many ops that takes.
fn costs_to_recompute(nodes: &Nodes) -> Vec<Option<usize>> {
    let mut costs: Vec<Option<usize>> = Vec::with_capacity(nodes.list.len());
    for node in &nodes.list {
        let is_large = node.count >= FEWEST_RECOMPUTED_ELEMENTS && node.dtype.size() <= 4;
        let cost = match &node.kind {
            NodeKind::View(source, _) if nodes[*source].count * LEAST_REPETITION <= node.count => Some(0),
            NodeKind::View(source, _) => costs[*source],
            NodeKind::Map(prim, operands) if is_cheap(prim) => {
                operands.iter().map(|&operand| costs[operand]).sum::<Option<usize>>().map(|cost| cost + 1)
            }
            _ => None,
        };
        costs.push(cost.filter(|&cost| is_large && cost <= MOST_RECOMPUTED_OPS));
    }
    costs
}

/// How a node comes from the one large value that it reads.
#[derive(Clone, Copy)]
struct Derivation {
    /// That value, which may be the node itself. `None` if it reads only small ones.
    source: Option<NodeId>,
    /// The cheap ops on the way.
    ops: usize,
}

fn derivations(nodes: &Nodes, is_epilogue: &[bool]) -> Vec<Derivation> {
    let mut found: Vec<Derivation> = Vec::with_capacity(nodes.list.len());
    for (id, node) in nodes.list.iter().enumerate() {
        let derived = match &node.kind {
            NodeKind::View(source, _) if nodes[*source].count * LEAST_REPETITION_BESIDE <= node.count => {
                Some(Derivation { source: None, ops: 0 })
            }
            NodeKind::Map(prim, operands) if is_cheap(prim) && !is_epilogue[id] => {
                let mut sources = operands.iter().filter_map(|&operand| found[operand].source);
                let source = sources.next();
                let is_as_narrow = source.is_none_or(|source| nodes[source].dtype.size() <= 4);
                let ops = 1 + operands.iter().map(|&operand| found[operand].ops).sum::<usize>();
                let is_derived = sources.all(|other| Some(other) == source) && is_as_narrow && ops <= MOST_DERIVING_OPS;
                is_derived.then_some(Derivation { source, ops })
            }
            _ => None,
        };
        found.push(derived.unwrap_or(Derivation { source: Some(id), ops: 0 }));
    }
    found
}

/// For each node, whether it is a fold or continues one element by element, so that it belongs in the fold's nest.
fn epilogues(nodes: &Nodes) -> Vec<bool> {
    // A value that is rearranged or folded again must leave its fold's nest anyway.
    let mut leaves_nest = vec![false; nodes.list.len()];
    for node in &nodes.list {
        match &node.kind {
            NodeKind::View(source, _) | NodeKind::Read(source, ..) | NodeKind::InputTransform { image: source, .. } => {
                leaves_nest[*source] = true;
            }
            NodeKind::Fold(fold) => {
                leaves_nest[fold.operand] = true;
                if let NodeKind::Map(Prim::Mul, factors) = &nodes[fold.operand].kind {
                    for &factor in factors {
                        leaves_nest[factor] = true;
                    }
                }
            }
            _ => {}
        }
    }
    let mut is_epilogue = Vec::with_capacity(nodes.list.len());
    for node in &nodes.list {
        is_epilogue.push(match &node.kind {
            NodeKind::Fold(_) | NodeKind::OutputTransform { .. } => true,
            NodeKind::Map(_, operands) => operands.iter().any(|&id| is_epilogue[id] && !leaves_nest[id]),
            _ => false,
        });
    }
    is_epilogue
}

impl Fuser<'_> {
    fn need_in_memory(&mut self, id: NodeId, reader: NodeId) {
        let first_reader = self.needed_in_memory[id].get_or_insert(reader);
        *first_reader = reader.min(*first_reader);
    }

    /// Gives the path to the new group's root.
    fn start_group(&mut self, root: NodeId, part: Option<usize>) -> Use {
        self.groups.push(Group { root, part, fold: None, shared: Vec::new(), members: 0 });
        Use { group: self.groups.len() - 1, in_reduction: false, in_order: true, repeats: false }
    }

    /// Places the node and passes its readers on to its operands. Says whether it goes to memory.
    fn visit(&mut self, id: NodeId) -> bool {
        let nodes = self.nodes;
        let uses = std::mem::take(&mut self.uses[id]);
        let is_read = self.needed_in_memory[id].is_some() || !uses.is_empty();
        let mut operands_in_memory: Vec<NodeId> = Vec::new();
        match &nodes[id].kind {
            NodeKind::Memory(_) => {}
            NodeKind::Check { ok, witness, .. } => operands_in_memory.extend([ok.node, witness.node]),
            NodeKind::Loop { initial, condition, body, .. } => {
                operands_in_memory.extend(initial.iter().chain(&condition.results).chain(&body.results));
            }
            NodeKind::Case { index, branches, .. } => {
                operands_in_memory.extend(branches.iter().flat_map(|branch| &branch.results).chain([index]));
            }
            _ if !is_read => return false,
            NodeKind::Spread(_) => {}
            NodeKind::TopK { scores, .. } => operands_in_memory.push(scores.node),
            NodeKind::Bitcast(source) | NodeKind::InputTransform { image: source, .. } => {
                operands_in_memory.push(*source);
            }
            NodeKind::Interpret(_, operands, _) => operands_in_memory.extend(operands.iter().map(|x| x.node)),
            NodeKind::Assemble(parts) => {
                for (index, part) in parts.iter().enumerate().rev() {
                    self.visit_part(id, index, part);
                }
            }
            NodeKind::Scan(fold, _) => {
                let path = self.start_group(id, None);
                self.groups[path.group].fold = Some(id);
                self.uses[fold.operand].push(Use { in_reduction: true, in_order: false, ..path });
            }
            NodeKind::Iota | NodeKind::Size(_) | NodeKind::View(..) => return self.visit_free(id, uses),
            NodeKind::Map(..) if self.is_recomputed(id, &uses) => return self.visit_free(id, uses),
            NodeKind::Read(..) | NodeKind::Map(..) | NodeKind::Fold(_) | NodeKind::OutputTransform { .. } => {
                return self.visit_computed(id, &uses);
            }
        }
        for operand in operands_in_memory {
            self.need_in_memory(operand, id);
        }
        true
    }

    fn visit_part(&mut self, whole: NodeId, index: usize, part: &Part) {
        if self.nodes.is_whole_copy(whole, part) {
            self.need_in_memory(part.value, whole);
            return;
        }
        let path = Use { in_order: part.indices.is_empty(), ..self.start_group(whole, Some(index)) };
        for index in &part.indices {
            self.uses[index.value].push(path);
        }
        self.uses[part.value].push(path);
    }

    /// Whether each reader of the map computes it. Any factor of a product but weights is stored, since tiles only
    /// load theirs.
    fn is_recomputed(&self, id: NodeId, uses: &[Use]) -> bool {
        let is_in_sum = |path: &Use| {
            let fold = self.groups[path.group].fold.map(|fold| &self.nodes[fold].kind);
            path.in_reduction && matches!(fold, Some(NodeKind::Fold(fold)) if fold.combine == Combine::Add)
        };
        let is_factor = |path: &Use| is_in_sum(path) && path.repeats;
        let is_cheap_mask = self.costs_to_recompute[id].is_some() && !uses.iter().any(is_factor);
        let is_weights = self.nodes[id].is_constant && uses.iter().all(is_in_sum);
        let node = &self.nodes[id];
        let saves_a_pass = self.derivations[id].ops > 0
            && node.count >= FEWEST_RECOMPUTED_ELEMENTS
            && node.dtype.size() >= 4
            && uses.iter().all(|path| !path.repeats && self.nodes[self.groups[path.group].root].block == node.block)
            && self.joinable_path(id, uses).is_none();
        self.needed_in_memory[id].is_none() && (is_cheap_mask || is_weights || saves_a_pass)
    }

    /// A node that costs nothing to repeat is in every group that reads it, unless it must be in memory anyway.
    fn visit_free(&mut self, id: NodeId, mut uses: Vec<Use>) -> bool {
        let is_stored = self.needed_in_memory[id].is_some();
        if is_stored {
            uses = vec![self.start_group(id, None)];
        }
        match &self.nodes[id].kind {
            NodeKind::View(source, view) => {
                let repeats = view.repeats(self.nodes[*source].count);
                for path in uses {
                    self.uses[*source].push(Use { in_order: false, repeats: path.repeats || repeats, ..path });
                }
            }
            NodeKind::Map(_, operands) => {
                for &operand in operands {
                    self.uses[operand].extend(&uses);
                }
            }
            _ => {}
        }
        is_stored
    }

    /// A node that takes work is in exactly one group.
    fn visit_computed(&mut self, id: NodeId, uses: &[Use]) -> bool {
        let Some(path) = self.joinable_path(id, uses) else {
            let path = self.start_group(id, None);
            self.add_member(id, path);
            return true;
        };
        let is_shared = self.is_read_outside(id, uses, path.group);
        if is_shared {
            self.groups[path.group].shared.push(SharedMember { node: id, in_reduction: path.in_reduction });
        }
        self.add_member(id, path);
        is_shared
    }

    fn is_read_outside(&self, id: NodeId, uses: &[Use], group: usize) -> bool {
        self.needed_in_memory[id].is_some() || uses.iter().any(|path| path.group != group)
    }

    /// The elements that the loops around `path` visit, if they are not all.
    fn layout_of_loops(&self, path: Use) -> Option<Layout> {
        let group = &self.groups[path.group];
        let root = &self.nodes[group.root];
        match (&root.kind, group.part, group.fold) {
            (_, _, Some(fold)) if path.in_reduction => self.nodes.layout_inside(fold),
            (NodeKind::Assemble(parts), Some(part), _) => parts[part].layout.clone(),
            _ => root.layout.clone(),
        }
    }

    /// The path by which the node can join the earliest group that reads it.
    fn joinable_path(&self, id: NodeId, uses: &[Use]) -> Option<Use> {
        let path = *uses.iter().max_by_key(|path| path.group)?;
        let group = &self.groups[path.group];

        let is_computed_once = if path.in_order {
            let mut in_group = uses.iter().filter(|other| other.group == path.group);
            in_group.all(|other| other.in_order && other.in_reduction == path.in_reduction)
        } else {
            // Out of order, the nest may skip elements, so it cannot store the node for others.
            uses.len() == 1 && !path.repeats && !self.is_read_outside(id, uses, path.group)
        };
        let is_in_time = self.needed_in_memory[id].is_none_or(|reader| group.root < reader);
        let has_room = group.members < MOST_MEMBERS && self.nodes[group.root].block == self.nodes[id].block;
        if !is_computed_once || !is_in_time || !has_room {
            return None;
        }
        // Other readers may need elements that this nest leaves out as padding.
        if self.is_read_outside(id, uses, path.group) && self.nodes[id].layout != self.layout_of_loops(path) {
            return None;
        }
        let can_take_fold = path.in_order && !path.in_reduction && group.fold.is_none();
        if self.is_epilogue[id] && !can_take_fold {
            return None;
        }
        Some(path)
    }

    /// Puts the node in the group of `path`, and extends that path to its operands.
    fn add_member(&mut self, id: NodeId, path: Use) {
        let group = &mut self.groups[path.group];
        group.members += 1;
        match &self.nodes[id].kind {
            NodeKind::Map(_, operands) => {
                for (place, operand) in operands.iter().enumerate() {
                    if !operands[..place].contains(operand) {
                        self.uses[*operand].push(path);
                    }
                }
            }
            NodeKind::Fold(fold) => {
                group.fold = Some(id);
                // What a fold reads may lie outside its buffer, so it must join the group, however full that is.
                group.members = group.members.min(MOST_MEMBERS / 2);
                self.uses[fold.operand].push(Use { in_reduction: true, in_order: fold.padded_axes.is_empty(), ..path });
            }
            NodeKind::OutputTransform { products, .. } => {
                group.fold = Some(id);
                self.need_in_memory(*products, id);
            }
            NodeKind::Read(source, _, indices) => {
                for index in indices {
                    self.uses[index.value].push(Use { in_order: false, ..path });
                }
                self.need_in_memory(*source, id);
            }
            _ => {}
        }
    }
}
