//! A kernel's tasks: how its code counts them, and what a caller must know to hand them out.

use tenrace_codegen::Kind;

use super::bundle::{Bundle, CodeBuilder};
use super::evaluate::Context;
use crate::nests::Nest;

/// Below this, handing work to other threads costs more than it saves.
const PARALLEL_CYCLES: f64 = 4000.0;
/// Only the kernel knows how many tasks its open loops have. Its caller hands out at most this many *shares* of them.
const MOST_SHARES: usize = 128;

/// How a kernel is to be called.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub tasks: usize,
    /// A rough estimate, for all tasks, with every open loop at its capacity.
    pub cycles: f64,
    /// The tasks must run one after another.
    pub in_order: bool,
    /// Each task reads weights of its own. A caller that repeats the kernel should then alternate the order of the
    /// tasks, so that the weights read last, which are still in cache, are read first.
    pub alternates: bool,
}

impl Launch {
    /// Tasks that may run in any order.
    pub fn new(tasks: usize, cycles: f64) -> Launch {
        Launch { tasks, cycles, in_order: false, alternates: false }
    }

    /// Whether several threads should do the tasks, in a call that uses this `fill` of the loops' capacity.
    pub fn is_shared(self, fill: f64) -> bool {
        !self.in_order && self.cycles * fill >= PARALLEL_CYCLES
    }
}

/// How many values one digit of a task's number has.
#[derive(Clone, Copy)]
pub struct Count<'a> {
    pub most: usize,
    /// `None` if it is always `most`.
    pub actual: Option<Bundle<'a>>,
}

impl<'a> Count<'a> {
    pub fn fixed(count: usize) -> Count<'a> {
        Count { most: count, actual: None }
    }

    /// The pieces of `grain` iterations in a loop of `capacity`, or of `extent` if that is known only at run time.
    pub fn new(capacity: usize, extent: Option<Bundle<'a>>, grain: usize) -> Count<'a> {
        Count { most: capacity.div_ceil(grain), actual: extent.map(|extent| extent.div_ceil(grain)) }
    }

    pub fn of_loop(context: Context<'a>, nest: &Nest, dim: usize, grain: usize) -> Count<'a> {
        Count::new(nest.extents[dim], context.extent(nest, dim), grain)
    }

    fn value(self, code: &'a CodeBuilder) -> Bundle<'a> {
        self.actual.unwrap_or_else(|| code.size(self.most as i64))
    }
}

/// The tasks that one call of a kernel is to do.
#[derive(Clone, Copy)]
pub struct TaskRange<'a> {
    pub code: &'a CodeBuilder,
    /// The first task and the end. `None` for all tasks.
    ends: Option<[Bundle<'a>; 2]>,
}

/// The digits of a task's number, most significant first. `None` is a digit that is always 0.
pub type Digits<'a> = Vec<Option<Bundle<'a>>>;

impl<'a> TaskRange<'a> {
    pub fn between(begin: Bundle<'a>, end: Bundle<'a>) -> TaskRange<'a> {
        TaskRange { code: begin.code, ends: Some([begin, end]) }
    }

    pub fn all(code: &'a CodeBuilder) -> TaskRange<'a> {
        TaskRange { code, ends: None }
    }

    /// Emits the loop over the tasks, which are numbered in the mixed radix `counts`. `body` is given the number of a
    /// task, and its digits. Gives the count of tasks that the kernel's caller is to hand out.
    pub fn for_each(self, counts: &[Count<'a>], body: impl FnOnce(Bundle<'a>, Digits<'a>)) -> usize {
        let code = self.code;
        let total = || counts.iter().fold(code.size(1), |total, count| total * count.value(code));
        let mut launched = counts.iter().map(|count| count.most).product::<usize>();
        let [begin, end] = match self.ends {
            None => [code.size(0), total()],
            Some(ends) if counts.iter().all(|count| count.actual.is_none()) => ends,
            Some(shares) => {
                launched = launched.min(MOST_SHARES);
                shares.map(|share| (share * total()).binary(Kind::DivU, launched as i64))
            }
        };
        code.for_range((begin, end, 1), |number| body(number, digits(number, counts)));
        launched
    }
}

/// `number` in the mixed radix `counts`. With the counts `[2, 1, 5]`, the task 7 is `[1, None, 2]`.
pub fn digits<'a>(mut number: Bundle<'a>, counts: &[Count<'a>]) -> Digits<'a> {
    let mut digits = vec![None; counts.len()];
    let Some(leading) = counts.iter().position(|count| count.most > 1) else { return digits };
    for place in (leading + 1..counts.len()).rev().filter(|&place| counts[place].most > 1) {
        let count = counts[place].value(number.code);
        let higher = number.binary(Kind::DivU, count);
        digits[place] = Some(number - higher * count);
        number = higher;
    }
    digits[leading] = Some(number);
    digits
}
