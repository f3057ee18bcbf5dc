//! The memory that a call works in, kept for the next call so that none has to allocate it.

use std::sync::{Mutex, PoisonError};

use tenrace_pool::Direction;
use tenrace_tensor::Result;

use crate::memory::Memory;

pub(super) struct Workspace {
    pub arena: Memory,
    /// The address of each buffer.
    pub buffers: Vec<usize>,
    /// The address of each operand of each kernel.
    pub operands: Vec<usize>,
    /// The order in which the last call began to do tasks.
    pub direction: Direction,
}

/// The idle workspaces of a model's plans: one for each call that has run at the same time as the others.
#[derive(Default)]
pub struct Workspaces(Mutex<Vec<Workspace>>);

impl Workspaces {
    pub(super) fn take(&self, arena_bytes: usize) -> Result<Workspace> {
        let idle = self.0.lock().unwrap_or_else(PoisonError::into_inner).pop();
        if let Some(workspace) = idle.filter(|workspace| workspace.arena.bytes() >= arena_bytes) {
            return Ok(workspace);
        }
        let arena = Memory::new(arena_bytes)?;
        Ok(Workspace { arena, buffers: Vec::new(), operands: Vec::new(), direction: Direction::Forwards })
    }

    pub(super) fn give_back(&self, workspace: Workspace) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(workspace);
    }

    /// Fails at once if an arena of this size cannot be had.
    pub fn reserve(&self, arena_bytes: usize) -> Result<()> {
        let workspace = self.take(arena_bytes)?;
        self.give_back(workspace);
        Ok(())
    }
}
