//! Evaluates a nest's expressions, and makes its stores, at one iteration of its loops.
//!
//! Arithmetic on float16 and bfloat16 is done in float32, and keeps its extra bits from op to op. A value is rounded to
//! its type where it is stored, and before an op that a small difference could send another way, such as a comparison.

use tenrace_codegen::{Kind, Target, Ty, Width};
use tenrace_prims::Prim;
use tenrace_prims::open::Extent;
use tenrace_tensor::DType;

use super::bundle::{Bundle, CodeBuilder};
use super::conversions::{round_to_half, widen, wrap};
use super::{elements, elementwise};
use crate::affine::Affine;
use crate::arithmetic::Number;
use crate::buffer::{BufferId, SIZE_BYTES};
use crate::nests::{Address, ExprId, Nest, Store, Term};

/// The kernel that is being written.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub code: &'a CodeBuilder,
    pub target: &'a Target,
    /// The address of each operand.
    pub operands: &'a [Bundle<'a>],
    /// For each operand, whether its loads may be shared and hoisted.
    pub stable: &'a [bool],
    /// The address of the sizes of the call, if the kernel is open.
    pub sizes: Option<Bundle<'a>>,
    /// The band that the nests are for, if they are a stage.
    pub band: Option<Band<'a>>,
}

/// Where a band lies in the loops that its stages share. The last of those counts its rows.
#[derive(Clone, Copy)]
pub struct Band<'a> {
    /// The first index of each shared loop, unless that is always 0.
    pub origin: &'a [Option<Bundle<'a>>],
    /// How many rows it has, where bands differ in that.
    pub rows: Option<Bundle<'a>>,
    /// How many keys it needs, where it leaves out masked ones. The stages' own open loops are then all over the keys.
    pub keys: Option<Bundle<'a>>,
}

impl<'a> Context<'a> {
    /// The value of `extent` in this call.
    fn size(self, extent: &Extent, ty: Ty) -> Bundle<'a> {
        let mut size = self.code.one(|b| b.int(ty, extent.constant));
        for &(symbol, slope) in &extent.terms {
            let at = self.sizes.expect("an open kernel has the sizes").plus((symbol * SIZE_BYTES) as i64);
            size = size.advanced(at.map(|b, at| b.load_int(Ty::I64, at, Width::B32, true, true)).cast(ty), slope);
        }
        size
    }

    /// The value of `extent`, kept within `0..=capacity`. Accesses are proved safe up to the capacity, and so for any
    /// sizes at all.
    pub fn clamped(self, extent: &Extent, capacity: usize) -> Bundle<'a> {
        self.size(extent, Ty::Ptr).max(0).min(capacity as i64)
    }

    /// How many iterations the loop `dim` has, if that is a run-time value.
    pub fn extent(self, nest: &Nest, dim: usize) -> Option<Bundle<'a>> {
        match (self.band, &nest.open[dim]) {
            (Some(band), _) if dim + 1 == band.origin.len() => band.rows,
            (Some(Band { keys: Some(keys), .. }), Some(_)) => Some(keys),
            (_, Some(open)) => Some(self.clamped(&open.extent, nest.extents[dim] * open.grain).div_ceil(open.grain)),
            (_, None) => None,
        }
    }

    pub fn first_iteration(self, nest: &Nest) -> Iteration<'a> {
        let mut indices = vec![LoopIndex::default(); nest.extents.len()];
        for (index, &origin) in indices.iter_mut().zip(self.band.map_or(&[][..], |band| band.origin)) {
            index.origin = origin;
        }
        Iteration { indices, lanes: None }
    }

    pub fn operand(self, buffer: BufferId) -> Bundle<'a> {
        self.operands[buffer.0]
    }

    /// Where the direct `address` is at `iteration`, for elements of `size` bytes.
    pub fn locate(self, address: &Address, iteration: &Iteration<'a>, size: usize) -> Displaced<'a> {
        iteration.add_position(self.operand(address.buffer), &address.at, size as i64)
    }
}

/// A run-time value plus a constant. The constant is added last, so that it folds into an address mode.
#[derive(Clone, Copy)]
pub struct Displaced<'a> {
    base: Bundle<'a>,
    displacement: i64,
}

impl<'a> Displaced<'a> {
    pub fn value(self) -> Bundle<'a> {
        self.plus(0)
    }

    pub fn plus(self, more: i64) -> Bundle<'a> {
        self.base.plus(self.displacement + more)
    }
}

/// The index of one loop: a run-time part if it has one, and a constant that folds into addresses.
#[derive(Clone, Copy, Default)]
pub struct LoopIndex<'a> {
    pub variable: Option<Bundle<'a>>,
    /// In a stage, the index that the loop counts from.
    pub origin: Option<Bundle<'a>>,
    pub constant: i64,
}

/// So many successive iterations of the loop `dim`, as the lanes of a bundle's members.
#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    pub dim: usize,
    pub count: usize,
    /// Where an open loop overruns: how many of its iterations are left. Any further lanes are padding.
    pub left: Option<Bundle<'a>>,
}

/// One iteration of a nest's loops, or several of one loop across lanes.
#[derive(Clone)]
pub struct Iteration<'a> {
    /// Those of the first lane.
    pub indices: Vec<LoopIndex<'a>>,
    pub lanes: Option<Lanes<'a>>,
}

impl<'a> Iteration<'a> {
    /// The same with the index `variable + constant` in the loop `dim`.
    pub fn with(&self, dim: usize, variable: Option<Bundle<'a>>, constant: i64) -> Iteration<'a> {
        let mut iteration = self.clone();
        iteration.indices[dim] = LoopIndex { variable, constant, ..self.indices[dim] };
        iteration
    }

    /// The same with `count` iterations of the loop `dim` across lanes.
    pub fn across(self, dim: usize, count: usize) -> Iteration<'a> {
        Iteration { lanes: Some(Lanes { dim, count, left: None }), ..self }
    }

    /// `base + scale * at`, at the first lane. Outer loops are added first, so that their sum can be hoisted.
    fn add_position(&self, mut base: Bundle<'a>, at: &Affine, scale: i64) -> Displaced<'a> {
        let mut displacement = at.offset * scale;
        for (index, stride) in self.indices.iter().zip(&at.strides) {
            for variable in [index.origin, index.variable].into_iter().flatten() {
                base = base.advanced(variable, stride * scale);
            }
            displacement += index.constant * stride * scale;
        }
        Displaced { base, displacement }
    }

    /// The value of `at`, at the first lane.
    pub fn position(&self, code: &'a CodeBuilder, at: &Affine) -> Bundle<'a> {
        self.add_position(code.size(0), at, 1).value()
    }
}

/// Emits each expression when it is first needed, and once.
pub struct Evaluator<'a, 's> {
    context: Context<'a>,
    nest: &'s Nest,
    iteration: &'s Iteration<'a>,
    values: Vec<Option<Bundle<'a>>>,
}

/// One vector of a bundle.
#[derive(Clone, Copy)]
struct Member {
    /// Its first lane, counted over the whole bundle.
    first: i64,
    /// How many lanes it fills.
    count: usize,
}

/// Whether the op has steps or poles, or changes the type.
fn needs_rounded_operands(prim: &Prim) -> bool {
    use Prim::*;
    matches!(prim, Convert { .. } | Eq | Ne | Lt | Le | Floor | Ceil | Round | Rem | Pow)
}

impl<'a, 's> Evaluator<'a, 's> {
    pub fn new(context: Context<'a>, nest: &'s Nest, iteration: &'s Iteration<'a>) -> Self {
        Evaluator { context, nest, iteration, values: vec![None; nest.exprs.len()] }
    }

    /// Supplies the value of a reduction or an argument.
    pub fn set(&mut self, id: ExprId, value: Bundle<'a>) {
        self.values[id] = Some(value);
    }

    pub fn value(&mut self, id: ExprId) -> Bundle<'a> {
        if let Some(value) = self.values[id] {
            return value;
        }
        let expr = &self.nest.exprs[id];
        let value = match &expr.term {
            Term::Constant(bits) => elementwise::constant(self.context.code, expr.dtype, *bits),
            Term::Iota(at) => self.iota(at, expr.dtype),
            Term::Size(extent) => self.context.size(extent, Ty::I64),
            Term::Load(address) => {
                let (at, _) = self.address(address, expr.dtype);
                self.load(address, at, expr.dtype)
            }
            Term::Map(prim, operands) => self.map(prim, operands),
            Term::Reduction(..) | Term::Argument => unreachable!("the generator sets this value"),
        };
        self.values[id] = Some(value);
        value
    }

    /// Whether the expression's value has no more bits than its type.
    fn is_rounded(&self, id: ExprId) -> bool {
        let expr = &self.nest.exprs[id];
        Number::in_nest(expr.dtype) != Number::Half
            || matches!(expr.term, Term::Constant(_) | Term::Load(_) | Term::Map(Prim::Convert { .. }, _))
    }

    fn rounded_value(&mut self, id: ExprId) -> Bundle<'a> {
        let value = self.value(id);
        if self.is_rounded(id) { value } else { round_to_half(value, self.nest.exprs[id].dtype) }
    }

    /// Makes the stores that follow the reduction loops.
    pub fn store_epilogue(&mut self) {
        let stores = self.nest.stores.iter().filter(|store| !store.in_reduction);
        self.store_all(&stores.collect::<Vec<_>>());
    }

    /// Makes the stores that are inside the reduction loops.
    pub fn store_in_reduction(&mut self) {
        let stores = self.nest.stores.iter().filter(|store| store.in_reduction);
        self.store_all(&stores.collect::<Vec<_>>());
    }

    /// How `at` moves from lane to lane.
    fn lane_stride(&self, at: &Affine) -> i64 {
        self.iteration.lanes.map_or(0, |lanes| at.strides[lanes.dim])
    }

    fn members(&self) -> Vec<Member> {
        let total = self.iteration.lanes.map_or(1, |lanes| lanes.count);
        let lanes = self.context.code.lanes;
        (0..total).step_by(lanes).map(|first| Member { first: first as i64, count: lanes.min(total - first) }).collect()
    }

    fn each_member(&self, emit: impl Fn(Member) -> Bundle<'a>) -> Bundle<'a> {
        let members = self.members();
        self.context.code.each(members.len(), |index| emit(members[index]))
    }

    /// `lane * stride` in the first `count` lanes; the others repeat the last.
    fn ramp(&self, stride: i64, count: usize) -> Bundle<'a> {
        self.context.code.lane_constants(|lane| lane.min(count as i64 - 1) * stride)
    }

    fn iota(&self, at: &Affine, dtype: DType) -> Bundle<'a> {
        let start = wrap(self.iteration.position(self.context.code, at).cast(Ty::I64), dtype);
        match self.lane_stride(at) {
            0 => start,
            stride => self.each_member(|member| start + (self.ramp(stride, member.count) + member.first * stride)),
        }
    }

    fn map(&mut self, prim: &Prim, operands: &[ExprId]) -> Bundle<'a> {
        let exprs = &self.nest.exprs;
        let rounds = needs_rounded_operands(prim);
        let values =
            Vec::from_iter(operands.iter().map(|&id| if rounds { self.rounded_value(id) } else { self.value(id) }));
        let dtype = exprs[operands[operands.len() - 1]].dtype;
        let is_float_number = |id: ExprId| exprs[id].float_constant().is_some_and(|number| !number.is_nan());
        // Against a bound that is no NaN, one instruction keeps a NaN in the other operand.
        match (prim, operands.iter().position(|&id| is_float_number(id))) {
            (Prim::Max, Some(bound)) => values[1 - bound].at_least(values[bound]),
            (Prim::Min, Some(bound)) => values[1 - bound].at_most(values[bound]),
            _ => elementwise::apply(prim, dtype, &values),
        }
    }

    /// The address of the first lane, and whether its run-time indices, if it has any, needed no clamping.
    fn address(&mut self, address: &Address, dtype: DType) -> (Displaced<'a>, Option<Bundle<'a>>) {
        let size = dtype.size() as i64;
        let mut base = self.context.operand(address.buffer);
        let mut all_in_range = None;
        for index in &address.indices {
            let index_type = self.nest.exprs[index.value].dtype;
            let value = widen(self.value(index.value), index_type);
            let in_range = value.binary(Kind::LeU, index.last);
            let clamped = if index_type == DType::U64 {
                in_range.select(value, index.last)
            } else {
                value.max(0).min(index.last)
            };
            base = base.advanced(clamped.cast(Ty::Ptr), index.stride * size);
            all_in_range = Some(all_in_range.map_or(in_range, |others| in_range & others));
        }
        (self.iteration.add_position(base, &address.at, size), all_in_range)
    }

    fn load(&self, address: &Address, at: Displaced<'a>, dtype: DType) -> Bundle<'a> {
        let stride = self.lane_stride(&address.at);
        if stride == 0 {
            return elements::load_one(at.value(), dtype, self.context.stable[address.buffer.0]);
        }
        let lane_bytes = stride * dtype.size() as i64;
        self.each_member(|Member { first, count }| {
            let at = at.plus(first * lane_bytes);
            if stride == 1 {
                elements::load(at, dtype, count)
            } else {
                elements::gather(at, dtype, self.ramp(lane_bytes, count))
            }
        })
    }

    /// The value to store, and whether it is rounded. A plain store drops the high bits of an integer and rounds a
    /// half by itself, so a conversion that does only that is skipped.
    fn stored_value(&mut self, store: &Store) -> (Bundle<'a>, bool) {
        let exprs = &self.nest.exprs;
        if let Term::Map(Prim::Convert { to }, from) = &exprs[store.value].term {
            let only_narrows = match (exprs[from[0]].dtype, Number::in_nest(*to)) {
                (DType::I32, Number::Integer) | (DType::F32, Number::Half) => to.size() < 4,
                _ => false,
            };
            if only_narrows && store.scatter.is_none() {
                return (self.value(from[0]), false);
            }
        }
        (self.value(store.value), self.is_rounded(store.value))
    }

    /// All values come before any store, so that a nest can work in place.
    fn store_all(&mut self, stores: &[&Store]) {
        let values = Vec::from_iter(stores.iter().map(|store| self.stored_value(store)));
        for (store, (value, is_rounded)) in stores.iter().zip(values) {
            let dtype = self.nest.exprs[store.value].dtype;
            let (at, in_range) = self.address(&store.to, dtype);
            match (store.scatter, in_range) {
                (Some(combine), Some(in_range)) => self.context.code.only_if(in_range, || {
                    let old = self.load(&store.to, at, dtype);
                    self.store(at, elementwise::combine(combine, dtype, old, value), dtype, false);
                }),
                _ => self.store(at, value, dtype, is_rounded),
            }
        }
    }

    fn store(&self, at: Displaced<'a>, value: Bundle<'a>, dtype: DType, is_rounded: bool) {
        for (index, Member { first, count }) in self.members().into_iter().enumerate() {
            elements::store(at.plus(first * dtype.size() as i64), value.member(index), dtype, count, is_rounded);
        }
    }
}
