//! The tables that an object's routines walk. Every field is a word of the target's pointer size.

/// The most threads that work on one call, the caller's included.
pub const MOST_THREADS: usize = 16;

/// The entries of the table that `run` is given. Inputs follow them, and then outputs.
pub mod base {
    pub const CODE: usize = 0;
    pub const WEIGHTS: usize = 1;
    pub const SCRATCH: usize = 2;
    pub const TEAM: usize = 3;
    pub const CANCEL: usize = 4;
    pub const INPUTS: usize = 5;
}

/// Bytes from the start of the weights, whose first word is the offset of the first [`Record`].
pub mod weights {
    /// Four bytes of zeros.
    pub const ZERO: usize = 8;
    pub const HEADER_BYTES: usize = 16;
}

/// Bytes from the start of the scratch. The first three fields have four bytes each.
pub mod scratch {
    pub const RETRY_FLAG: usize = 0;
    /// Its lowest bit is the direction of the last call. Either value will do, so it needs no first one.
    pub const DIRECTION: usize = 4;
    /// How many threads were lent when the call began.
    pub const HELPERS: usize = 8;
    pub const ARENA: usize = 64;
}

/// What `run` returns.
pub mod status {
    pub const DONE: usize = 0;
    pub const CANCELLED: usize = 1;
    pub const FIRST_CHECK: usize = 2;
}

/// An address that is known only in a call: an entry of `run`'s table, and an offset from it.
#[derive(Clone, Copy, Debug)]
pub struct BasedAddress {
    pub base: usize,
    pub offset: i64,
}

impl BasedAddress {
    pub fn new(base: usize, offset: usize) -> BasedAddress {
        BasedAddress { base, offset: offset as i64 }
    }

    pub fn plus(self, offset: isize) -> BasedAddress {
        BasedAddress { offset: self.offset + offset as i64, ..self }
    }

    pub fn words(self) -> [i64; 2] {
        [self.base as i64, self.offset]
    }
}

/// The first word of a record.
pub mod opcode {
    pub const CALL: i64 = 0;
    pub const RESOLVE: i64 = 1;
    pub const JUMP: i64 = 2;
    pub const JUMP_IF_ALL: i64 = 3;
    pub const SKIP: i64 = 4;
    pub const TURN: i64 = 5;
    pub const EXIT: i64 = 6;
}

pub const RECORD_WORDS: usize = 5;

/// One instruction for `run`. A *slot* is a word of the scratch that holds an address, and is named by its offset.
/// Jumps name records by their number.
#[derive(Clone, Copy, Debug)]
pub enum Record {
    /// Has at most `threads` threads do `tasks` tasks. The slot holds a routine, and those after it its operands. A
    /// routine is called with its operands, a first task, an end, and the number of the thread.
    Call {
        slot: usize,
        tasks: usize,
        threads: usize,
        alternates: bool,
    },
    /// Fills `count` slots from a list of addresses in the weights.
    Resolve {
        list: usize,
        count: usize,
        slot: usize,
    },
    Jump {
        to: usize,
    },
    /// Jumps if none of `count` bytes is zero.
    JumpIfAll {
        bytes: BasedAddress,
        count: usize,
        to: usize,
    },
    /// Skips as many records as four bytes say, but no more than `most`.
    Skip {
        count: BasedAddress,
        most: usize,
    },
    /// Reverses the direction of the calls that alternate.
    Turn,
    Exit {
        status: usize,
    },
}

impl Record {
    pub fn words(self) -> [i64; RECORD_WORDS] {
        let word = |n: usize| n as i64;
        match self {
            Record::Call { slot, tasks, threads, alternates } => {
                [opcode::CALL, word(slot), word(tasks), word(threads), alternates.into()]
            }
            Record::Resolve { list, count, slot } => [opcode::RESOLVE, word(list), word(count), word(slot), 0],
            Record::Jump { to } => [opcode::JUMP, word(to), 0, 0, 0],
            Record::JumpIfAll { bytes, count, to } => {
                [opcode::JUMP_IF_ALL, word(bytes.base), bytes.offset, word(count), word(to)]
            }
            Record::Skip { count, most } => [opcode::SKIP, word(count.base), count.offset, word(most), 0],
            Record::Turn => [opcode::TURN, 0, 0, 0, 0],
            Record::Exit { status } => [opcode::EXIT, word(status), 0, 0, 0],
        }
    }
}

/// A pipeline is a routine whose tasks are chunks. Its operands are the weights, the scratch, the first thread's table
/// of operands, and a list: the bytes of each thread's table, then the offset of each chunk's first command, then the
/// end.
///
/// A *stage* is the slot of its routine, its count of operands, and two words for each: the bytes between two threads'
/// line buffers, and which word of a command to subtract. A *command* is the offset of its stage, a first task, an end,
/// and the three words that an operand may subtract.
pub mod commands {
    /// This word is zero.
    pub const NO_ORIGIN: i64 = 3;
    pub const INPUT_ORIGIN: i64 = 4;
    pub const OUTPUT_ORIGIN: i64 = 5;
    pub const WORDS: usize = 6;
}
