//! Loops and branches.

use foldhash::HashMap;
use tenrace_ir::{Op, Region, Type, Value};
use tenrace_tensor::{DType, Result, bail, ensure};

use super::{Builder, Scope};
use crate::Prim;

/// How deep regions may nest, which bounds the recursion of whatever walks a program.
const MAX_NESTING: usize = 64;

/// A finished region, for [`Builder::while_loop`] or [`Builder::case`]. Until then a stand-in op owns it.
pub struct Block {
    holder: Op,
}

/// A region that is set aside, unfinished.
pub struct Suspended(Scope);

impl Builder {
    /// How many regions are open.
    pub fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    /// Sets the innermost region aside. Ops go to its parent, ahead of the loop or branch that the region will be in.
    pub fn suspend_region(&mut self) -> Result<Suspended> {
        ensure!(self.depth() > 0, "no region is open");
        Ok(Suspended(self.scopes.remove(self.depth())))
    }

    /// Goes on with a region that was set aside. Its parent must be the innermost region again.
    pub fn resume_region(&mut self, Suspended(scope): Suspended) -> Result<()> {
        let parent = self.graph.parent(self.graph.owner(scope.region));
        ensure!(parent == Some(self.region()), "a region is used outside its parent");
        self.scopes.push(scope);
        Ok(())
    }

    /// Begins a region whose arguments have the types of `like`, and returns them. Ops go there until it is closed.
    pub fn open_region(&mut self, like: &[Value]) -> Result<Vec<Value>> {
        ensure!(self.scopes.len() <= MAX_NESTING, "loops and branches nest more than {MAX_NESTING} deep");
        let holder = self.insert(Prim::Case, &[], Vec::new());
        let region = self.graph.add_region(holder, &self.graph.types(like));
        self.scopes.push(Scope { region, results: HashMap::default() });
        self.holders.push(holder);
        Ok(self.graph.arguments(region).to_vec())
    }

    /// Ends the innermost region, which gives `yielded`.
    pub fn close_region(&mut self, yielded: &[Value]) -> Result<Block> {
        ensure!(self.scopes.len() > 1, "no region is open");
        self.ensure_visible(yielded)?;
        self.insert(Prim::Yield, yielded, Vec::new());
        let holder = self.graph.owner(self.region());
        self.scopes.pop();
        Ok(Block { holder })
    }

    /// Leaves the innermost region unfinished. Nothing in it reaches the program.
    pub fn discard_region(&mut self) {
        self.scopes.truncate((self.scopes.len() - 1).max(1));
    }

    /// A `core.while`. Both regions take the carried values; `condition` gives a bool scalar, `body` the next values.
    pub fn while_loop(&mut self, initial: &[Value], condition: Block, body: Block) -> Result<Vec<Value>> {
        let carried = self.graph.types(initial);
        self.ensure_signature(&condition, &carried, &[Type::ranked(DType::Bool, &[])])?;
        self.ensure_signature(&body, &carried, &carried)?;
        self.adopt(Prim::While, initial, carried, vec![condition, body])
    }

    /// A `core.case`. The branches take no arguments, and all give the same types.
    pub fn case(&mut self, index: Value, branches: Vec<Block>) -> Result<Vec<Value>> {
        ensure!(*self.graph.ty(index) == Type::ranked(DType::I32, &[]), "a branch index must be an int32 scalar");
        let Some(first) = branches.first() else { bail!("a case needs a branch") };
        let results = self.graph.types(self.graph.yielded(self.region_of(first)));
        branches.iter().try_for_each(|branch| self.ensure_signature(branch, &[], &results))?;
        self.adopt(Prim::Case, &[index], results, branches)
    }

    fn region_of(&self, block: &Block) -> Region {
        self.graph.regions(block.holder)[0]
    }

    fn ensure_signature(&self, block: &Block, arguments: &[Type], results: &[Type]) -> Result<()> {
        ensure!(self.graph.parent(block.holder) == Some(self.region()), "a region is used outside its parent");
        let region = self.region_of(block);
        for (verb, values, expected) in
            [("take", self.graph.arguments(region), arguments), ("give", self.graph.yielded(region), results)]
        {
            let found = self.graph.types(values);
            ensure!(found == expected, "a region must {verb} ({}), not ({})", listed(expected), listed(&found));
        }
        Ok(())
    }

    fn adopt(&mut self, prim: Prim, operands: &[Value], results: Vec<Type>, blocks: Vec<Block>) -> Result<Vec<Value>> {
        self.ensure_visible(operands)?;
        let op = self.insert(prim, operands, results);
        blocks.iter().for_each(|block| self.graph.move_regions(block.holder, op));
        Ok(self.graph.results(op).to_vec())
    }
}

fn listed(types: &[Type]) -> String {
    let shown = types.iter().filter_map(|ty| Some(format!("{}{:?}", ty.dtype()?, ty.dims()?)));
    shown.collect::<Vec<_>>().join(", ")
}
