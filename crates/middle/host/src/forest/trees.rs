//! The trees as they are read, from which each way of evaluating them makes its own tables.

use tenrace_tensor::{Result, ensure};

use super::conditions::Condition;

const MAX_NODES: usize = 1 << 30;

/// The nodes of all trees in preorder, a node's negative side first. Leaves are numbered in that order, through all trees.
#[derive(Default)]
pub struct Trees {
    pub nodes: Vec<Node>,
    pub roots: Vec<Root>,
    /// For each leaf, the first sum that it adds to.
    pub sums: Vec<u32>,
    /// What each leaf adds.
    pub values: Vec<f32>,
    /// The splits above the next node, each with whether that is on its positive side.
    open: Vec<(usize, bool)>,
}

#[derive(Clone, Copy)]
pub struct Root {
    pub node: usize,
    pub first_leaf: usize,
}

pub struct Node {
    /// A leaf has none.
    pub condition: Option<Condition>,
    /// The first leaf at or under it.
    pub first_leaf: u32,
    /// The child for which its condition holds. The other one is the next node.
    pub positive: u32,
}

impl Trees {
    /// The tree of the next node.
    pub fn current(&self) -> usize {
        self.roots.len() - usize::from(!self.is_whole())
    }

    pub fn is_whole(&self) -> bool {
        self.open.is_empty()
    }

    fn push(&mut self, condition: Option<Condition>) -> Result<()> {
        ensure!(self.nodes.len() < MAX_NODES, "a forest may have {MAX_NODES} nodes");
        if self.is_whole() {
            self.roots.push(Root { node: self.nodes.len(), first_leaf: self.sums.len() });
        }
        self.nodes.push(Node { condition, first_leaf: self.sums.len() as u32, positive: 0 });
        Ok(())
    }

    pub fn push_split(&mut self, condition: Condition) -> Result<()> {
        self.push(Some(condition))?;
        self.open.push((self.nodes.len() - 1, false));
        Ok(())
    }

    pub fn push_leaf(&mut self, sum: usize) -> Result<()> {
        self.push(None)?;
        self.sums.push(sum as u32);
        while self.open.pop_if(|(_, is_positive)| *is_positive).is_some() {}
        if let Some((split, is_positive)) = self.open.last_mut() {
            *is_positive = true;
            self.nodes[*split].positive = self.nodes.len() as u32;
        }
        Ok(())
    }

    /// The root of each tree, and where the next one's would be.
    pub fn bounds(&self) -> impl Iterator<Item = (Root, Root)> {
        let end = Root { node: self.nodes.len(), first_leaf: self.sums.len() };
        self.roots.iter().copied().zip(self.roots.iter().copied().skip(1).chain([end]))
    }
}
