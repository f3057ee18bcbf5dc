//! Shorthand for the scalar code of an object's routines.

use tenrace_codegen::{Ty, Width};

use crate::emit::{Bundle, CodeBuilder};

impl<'a> Bundle<'a> {
    /// The bytes of a pointer.
    pub(super) fn word_bytes(self) -> i64 {
        self.code.with(|b| b.pointer_bytes() as i64)
    }

    fn word_width(self) -> Width {
        if self.word_bytes() == 8 { Width::B64 } else { Width::B32 }
    }

    /// The address of the word at `index` from here.
    pub(super) fn at(self, index: Bundle<'a>) -> Bundle<'a> {
        self.advanced(index, self.word_bytes())
    }

    /// The address `count` words from here.
    pub(super) fn after(self, count: usize) -> Bundle<'a> {
        self.plus(count as i64 * self.word_bytes())
    }

    /// Reads the word at `index` from here.
    pub(super) fn word(self, index: usize) -> Bundle<'a> {
        self.after(index).read(self.word_width())
    }

    pub(super) fn words<const N: usize>(self) -> [Bundle<'a>; N] {
        std::array::from_fn(|index| self.word(index))
    }

    pub(super) fn set_word(self, value: Bundle<'a>) {
        self.write(value, self.word_width());
    }

    pub(super) fn read(self, width: Width) -> Bundle<'a> {
        self.map(|b, at| b.load_int(Ty::Ptr, at, width, false, false))
    }

    pub(super) fn write(self, value: Bundle<'a>, width: Width) {
        self.code.with(|b| b.store_int(self.value(), value.value(), width));
    }

    pub(super) fn read_atomically(self, width: Width) -> Bundle<'a> {
        self.map(|b, at| b.atomic_load(at, width)).cast(Ty::Ptr)
    }

    /// Calls the routine at this address.
    pub(super) fn call(self, arguments: [Bundle<'a>; 4]) {
        self.code.with(|b| b.call(self.value(), &arguments.map(Bundle::value)));
    }
}

impl CodeBuilder {
    /// What `yes` gives if `flag` holds, and what `no` gives if not.
    pub(super) fn either<'a, const N: usize>(
        &'a self,
        flag: Bundle<'a>,
        yes: impl FnOnce() -> [Bundle<'a>; N],
        no: impl FnOnce() -> [Bundle<'a>; N],
    ) -> [Bundle<'a>; N] {
        let mut open = self.with(|b| b.open_if(flag.value()));
        let first = yes().map(Bundle::value);
        self.with(|b| b.otherwise(&mut open, &first));
        let second = no().map(Bundle::value);
        let results = self.with(|b| b.close_if(open, &second));
        std::array::from_fn(|index| self.one(|_| results[index]))
    }

    /// Runs `body`, which gives whether to run it again and the next carried values. Gives the last of those.
    pub(super) fn again_while<'a, const N: usize>(
        &'a self,
        carried: [Bundle<'a>; N],
        body: impl FnOnce([Bundle<'a>; N]) -> (Bundle<'a>, [Bundle<'a>; N]),
    ) -> [Bundle<'a>; N] {
        let received = self.with(|b| b.open_repeat(&carried.map(Bundle::value)));
        let (again, next) = body(std::array::from_fn(|index| self.one(|_| received[index])));
        let last = self.with(|b| b.close_repeat(again.value(), &next.map(Bundle::value)));
        std::array::from_fn(|index| self.one(|_| last[index]))
    }
}
