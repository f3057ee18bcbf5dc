//! What a back end tells the allocator about its registers and its ops.

use crate::{Kind, Ty};

/// A register, numbered over all classes. Each back end maps these numbers to the hardware's. Of several registers
/// that suit equally well, the allocator takes the lowest.
pub(crate) type Reg = u8;
/// A set of registers, with a bit for each.
pub(crate) type RegSet = u64;

pub(crate) const MAX_REGS: usize = RegSet::BITS as usize;
pub(crate) const NO_REGS: RegSet = 0;
pub(crate) const ALL_REGS: RegSet = !0;

/// The set that has only `reg`.
pub(crate) const fn only(reg: Reg) -> RegSet {
    1 << reg
}

pub(crate) fn contains(set: RegSet, reg: Reg) -> bool {
    set & only(reg) != NO_REGS
}

/// The members of `set`, lowest first.
pub(crate) fn members(mut set: RegSet) -> impl Iterator<Item = Reg> {
    std::iter::from_fn(move || {
        if set == NO_REGS {
            return None;
        }
        let lowest = set.trailing_zeros() as Reg;
        set &= set - 1;
        Some(lowest)
    })
}

/// A register class: registers that can stand in for each other. A value's type decides its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Scalar,
    Vector,
    /// The mask registers of AVX-512.
    Predicate,
}

impl Class {
    pub const COUNT: usize = 3;
    pub const ALL: [Class; Class::COUNT] = [Class::Scalar, Class::Vector, Class::Predicate];
}

/// One back end, as the allocator sees it.
pub(crate) struct Machine {
    /// For each class, the registers that may be allocated.
    pub allocatable: [RegSet; Class::COUNT],
    /// The class of a `Ty::Mask`.
    pub mask_class: Class,
    /// The registers in which the function's parameters arrive.
    pub parameters: &'static [Reg],
    /// The registers of a `Call`, whose first operand is the callee. Those that it does not clobber are callee-saved,
    /// so our own function must save them before it uses them.
    pub call: Convention,
    /// The registers of a `Return`.
    pub exit: Convention,
    /// The constraints of each op, indexed by `Kind`.
    pub constraints: &'static [Constraints],
}

impl Machine {
    pub fn class(&self, ty: Ty) -> Class {
        match ty {
            Ty::I64 | Ty::Ptr | Ty::Flag => Class::Scalar,
            Ty::F32x | Ty::I32x | Ty::I16x | Ty::F64Part => Class::Vector,
            Ty::Mask | Ty::MaskPart => self.mask_class,
            Ty::F64x => unreachable!("a vector of float64 is split before it needs registers"),
        }
    }

    pub fn regs_of(&self, class: Class) -> RegSet {
        self.allocatable[class as usize]
    }

    pub fn constraints_of(&self, kind: Kind) -> &'static Constraints {
        &self.constraints[kind as usize]
    }
}

/// What an op asks of its registers. The build script derives this from the op's row.
pub(crate) struct Constraints {
    /// The ways to encode the op, the preferred one first. An op with none is not an op of this machine.
    pub forms: &'static [Form],
    /// The op writes its result before it has read all its operands, so they may not share a register.
    pub early_clobber: bool,
    /// The type of a scratch register that the op needs.
    pub temporary: Option<Ty>,
    /// The op's fixed registers, if it cannot work in just any.
    pub convention: Option<&'static Convention>,
}

/// One way to encode an op. For example, x86 has three forms of multiply-add, which differ in the operand that they
/// overwrite and the one that may be in memory.
pub(crate) struct Form {
    /// The index of the operand whose register the result overwrites, in a two-address instruction.
    pub tied: Option<usize>,
    /// The index of the operand that need not be in a register.
    pub memory: Option<usize>,
}

/// The fixed registers of a call, or of an op such as x86's division.
pub(crate) struct Convention {
    pub operands: &'static [Reg],
    pub result: Reg,
    /// The registers whose contents are lost. They include those of the operands and the result.
    pub clobbers: RegSet,
}
