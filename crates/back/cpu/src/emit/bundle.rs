//! Kernel SSA written as Rust arithmetic.
//!
//! A [`Bundle`] is a few SSA values, its *members*, that go through the same ops side by side. `(x * y) + z` on bundles
//! of two emits both products and then both sums, so each chain of ops runs while the other waits. A bundle of one
//! value stands in for any number of members. Each operator emits its op at once, so the order in which Rust evaluates
//! an expression is the order of the machine code.
//!
//! A member of a *complex* bundle is two values. Such a bundle can be carried, selected and mapped, but its arithmetic
//! is done on its two parts.

use std::cell::RefCell;

use tenrace_codegen::{Builder, Function, Kind, Target, Ty, Value};

use crate::schedule::loops::MOST_INTERLEAVED;

/// A function being written.
pub struct CodeBuilder {
    builder: RefCell<Builder>,
    pub lanes: usize,
    pub vector_registers: usize,
    pub fuses_by_lane: bool,
    pub has_fma: bool,
}

#[derive(Clone, Copy)]
pub struct Bundle<'a> {
    pub code: &'a CodeBuilder,
    values: [Value; MOST_INTERLEAVED],
    /// The imaginary parts, if the members are complex.
    imaginary: Option<[Value; MOST_INTERLEAVED]>,
    len: usize,
}

/// A bundle, or a literal that takes the type of its neighbour.
pub trait IntoBundle<'a>: Copy {
    fn into_bundle(self, code: &'a CodeBuilder, ty: Ty) -> Bundle<'a>;
}

impl<'a> IntoBundle<'a> for Bundle<'a> {
    fn into_bundle(self, _: &'a CodeBuilder, _: Ty) -> Bundle<'a> {
        self
    }
}

impl<'a> IntoBundle<'a> for f32 {
    fn into_bundle(self, code: &'a CodeBuilder, ty: Ty) -> Bundle<'a> {
        f64::from(self).into_bundle(code, ty)
    }
}

impl<'a> IntoBundle<'a> for f64 {
    fn into_bundle(self, code: &'a CodeBuilder, ty: Ty) -> Bundle<'a> {
        code.one(|b| if ty == Ty::F64x { b.double(self) } else { b.float(self as f32) })
    }
}

impl<'a> IntoBundle<'a> for i64 {
    fn into_bundle(self, code: &'a CodeBuilder, ty: Ty) -> Bundle<'a> {
        code.one(|b| b.int(ty, if ty == Ty::I32x { i64::from(self as i32) } else { self }))
    }
}

impl CodeBuilder {
    pub fn new(name: &str, target: &Target, params: &[Ty]) -> CodeBuilder {
        CodeBuilder {
            builder: RefCell::new(Builder::new(name, target, params)),
            lanes: target.lanes,
            vector_registers: target.vector_registers,
            fuses_by_lane: target.fuses_by_lane(),
            has_fma: target.has_fma(),
        }
    }

    pub fn finish(self) -> Function {
        self.builder.into_inner().finish(None)
    }

    pub fn finish_with(self, result: Value) -> Function {
        self.builder.into_inner().finish(Some(result))
    }

    /// The function's first parameters.
    pub fn params<const N: usize>(&self) -> [Bundle<'_>; N] {
        std::array::from_fn(|index| self.one(|b| b.param(index)))
    }

    /// Emits through the code generator's own builder.
    pub fn with<T>(&self, emit: impl FnOnce(&mut Builder) -> T) -> T {
        emit(&mut self.builder.borrow_mut())
    }

    /// The bundle of the one value that `emit` gives.
    pub fn one(&self, emit: impl FnOnce(&mut Builder) -> Value) -> Bundle<'_> {
        Bundle { code: self, values: [self.with(emit); MOST_INTERLEAVED], imaginary: None, len: 1 }
    }

    /// A bundle of `len` members, each the first of what `member` gives.
    pub fn each<'a>(&'a self, len: usize, mut member: impl FnMut(usize) -> Bundle<'a>) -> Bundle<'a> {
        let mut bundle = Bundle { len, ..member(0) };
        for index in 1..len {
            let next = member(index);
            bundle.values[index] = next.value();
            if let (Some(own), Some([first, ..])) = (&mut bundle.imaginary, next.imaginary) {
                own[index] = first;
            }
        }
        bundle
    }

    /// A pointer-width constant.
    pub fn size(&self, n: i64) -> Bundle<'_> {
        n.into_bundle(self, Ty::Ptr)
    }

    pub fn float(&self, x: f32) -> Bundle<'_> {
        self.one(|b| b.float(x))
    }

    /// The vector of int32 that has `value(lane)` in each lane.
    pub fn lane_constants(&self, value: impl Fn(i64) -> i64) -> Bundle<'_> {
        let values: Vec<i32> = (0..self.lanes as i64).map(|lane| value(lane) as i32).collect();
        self.one(|b| b.lane_constants(&values))
    }

    /// `for index in (start..end).step_by(step)`.
    pub fn for_range<'a>(
        &'a self,
        range: (impl IntoBundle<'a>, impl IntoBundle<'a>, usize),
        body: impl FnOnce(Bundle<'a>),
    ) {
        self.repeat(range, &[], |index, nothing| {
            body(index);
            nothing
        });
    }

    /// As [`CodeBuilder::for_range`], with values carried from round to round.
    pub fn repeat<'a>(
        &'a self,
        (start, end, step): (impl IntoBundle<'a>, impl IntoBundle<'a>, usize),
        carried: &[Bundle<'a>],
        body: impl FnOnce(Bundle<'a>, Vec<Bundle<'a>>) -> Vec<Bundle<'a>>,
    ) -> Vec<Bundle<'a>> {
        let start = start.into_bundle(self, Ty::Ptr).value();
        let end = end.into_bundle(self, Ty::Ptr).value();
        let open = self.with(|b| b.open_loop(start, end, step as i64, &flatten(carried, carried)));
        let next = body(self.one(|_| open.index), regroup(&open.carried, carried));
        let last = self.with(|b| b.close_loop(open, &flatten(&next, carried)));
        regroup(&last, carried)
    }

    /// `if flag { body }`.
    pub fn only_if<'a>(&'a self, flag: Bundle<'a>, body: impl FnOnce()) {
        self.when(flag, &[], || {
            body();
            Vec::new()
        });
    }

    /// Replaces `values` with what `body` gives, where `flag` holds.
    pub fn when<'a>(
        &'a self,
        flag: Bundle<'a>,
        values: &[Bundle<'a>],
        body: impl FnOnce() -> Vec<Bundle<'a>>,
    ) -> Vec<Bundle<'a>> {
        let mut open = self.with(|b| b.open_if(flag.value()));
        let changed = flatten(&body(), values);
        self.with(|b| b.otherwise(&mut open, &changed));
        regroup(&self.with(|b| b.close_if(open, &flatten(values, values))), values)
    }
}

/// The values of `bundles`, each as long as its counterpart in `model`.
fn flatten(bundles: &[Bundle], model: &[Bundle]) -> Vec<Value> {
    let mut values = Vec::new();
    for (bundle, model) in bundles.iter().zip(model) {
        for part in [Some(bundle.values), bundle.imaginary].into_iter().flatten() {
            values.extend((0..model.len).map(|index| part[index.min(bundle.len - 1)]));
        }
    }
    values
}

/// Undoes [`flatten`].
fn regroup<'a>(mut values: &[Value], model: &[Bundle<'a>]) -> Vec<Bundle<'a>> {
    let mut bundles = model.to_vec();
    for bundle in &mut bundles {
        for part in [Some(&mut bundle.values), bundle.imaginary.as_mut()].into_iter().flatten() {
            let (own, rest) = values.split_at(bundle.len);
            part[..bundle.len].copy_from_slice(own);
            values = rest;
        }
    }
    bundles
}

macro_rules! operators {
    ($($name:ident $method:ident $float:ident $integer:ident;)*) => {$(
        impl<'a, T: IntoBundle<'a>> std::ops::$name<T> for Bundle<'a> {
            type Output = Bundle<'a>;

            fn $method(self, other: T) -> Bundle<'a> {
                self.binary(self.by_type(Kind::$float, Kind::$integer), other)
            }
        }
    )*};
}

operators! {
    Add add FAdd Add;
    Sub sub FSub Sub;
    Mul mul FMul Mul;
    Div div FDiv DivS;
    BitAnd bitand And And;
    BitOr bitor Or Or;
    BitXor bitxor Xor Xor;
}

impl<'a> std::ops::Neg for Bundle<'a> {
    type Output = Bundle<'a>;

    fn neg(self) -> Bundle<'a> {
        self.unary(self.by_type(Kind::FNeg, Kind::Neg))
    }
}

impl<'a> std::ops::Not for Bundle<'a> {
    type Output = Bundle<'a>;

    fn not(self) -> Bundle<'a> {
        self.unary(Kind::Not)
    }
}

/// Comparisons, of signed integers or floats. On floats `min` and `max` give `other` if either is NaN.
macro_rules! methods {
    ($($method:ident $float:ident $integer:ident;)*) => {$(
        pub fn $method(self, other: impl IntoBundle<'a>) -> Bundle<'a> {
            self.binary(self.by_type(Kind::$float, Kind::$integer), other)
        }
    )*};
}

impl<'a> Bundle<'a> {
    /// The first member's value.
    pub fn value(self) -> Value {
        self.values[0]
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn member(self, index: usize) -> Bundle<'a> {
        let only = |part: [Value; MOST_INTERLEAVED]| [part[index.min(self.len - 1)]; MOST_INTERLEAVED];
        Bundle { values: only(self.values), imaginary: self.imaginary.map(only), len: 1, ..self }
    }

    /// The complex bundle of which this is the real part.
    pub fn with_imaginary(self, imaginary: Bundle<'a>) -> Bundle<'a> {
        let len = self.len.max(imaginary.len);
        let [real, imaginary] = [self, imaginary].map(|part| self.code.each(len, |index| part.member(index)));
        Bundle { imaginary: Some(imaginary.values), ..real }
    }

    pub fn is_complex(self) -> bool {
        self.imaginary.is_some()
    }

    /// The real and the imaginary part of a complex bundle.
    pub fn parts(self) -> [Bundle<'a>; 2] {
        let imaginary = self.imaginary.expect("the bundle is complex");
        [self.values, imaginary].map(|values| Bundle { values, imaginary: None, ..self })
    }

    /// `change` of the bundle, or of each part of a complex one.
    pub fn on_parts(self, change: impl Fn(Bundle<'a>) -> Bundle<'a>) -> Bundle<'a> {
        if !self.is_complex() {
            return change(self);
        }
        let [real, imaginary] = self.parts().map(change);
        real.with_imaginary(imaginary)
    }

    pub fn ty(self) -> Ty {
        self.code.with(|b| b.ty(self.value()))
    }

    /// `other` as a bundle, of this one's type if it is a literal.
    pub fn like(self, other: impl IntoBundle<'a>) -> Bundle<'a> {
        other.into_bundle(self.code, self.ty())
    }

    fn by_type(self, float: Kind, integer: Kind) -> Kind {
        if self.ty().is_float() { float } else { integer }
    }

    pub fn map(self, emit: impl Fn(&mut Builder, Value) -> Value) -> Bundle<'a> {
        self.on_parts(|part| self.code.each(self.len, |index| self.code.one(|b| emit(b, part.values[index]))))
    }

    pub fn apply<const N: usize>(kind: Kind, operands: [Bundle<'a>; N]) -> Bundle<'a> {
        debug_assert!(operands.iter().all(|bundle| !bundle.is_complex()), "{kind:?} of complex numbers");
        let code = operands[0].code;
        let len = operands.iter().map(|bundle| bundle.len).max().unwrap_or(1);
        code.each(len, |index| code.one(|b| b.op(kind, &operands.map(|bundle| bundle.member(index).value()))))
    }

    pub fn unary(self, kind: Kind) -> Bundle<'a> {
        Bundle::apply(kind, [self])
    }

    pub fn binary(self, kind: Kind, other: impl IntoBundle<'a>) -> Bundle<'a> {
        Bundle::apply(kind, [self, self.like(other)])
    }

    methods! {
        eq FEq Eq;
        ne FNe Ne;
        lt FLt LtS;
        le FLe LeS;
        min FMin MinS;
        max FMax MaxS;
    }

    pub fn gt(self, other: impl IntoBundle<'a>) -> Bundle<'a> {
        self.like(other).lt(self)
    }

    /// At least `low`; NaN stays.
    pub fn at_least(self, low: impl IntoBundle<'a>) -> Bundle<'a> {
        self.like(low).max(self)
    }

    /// At most `high`; NaN stays.
    pub fn at_most(self, high: impl IntoBundle<'a>) -> Bundle<'a> {
        self.like(high).min(self)
    }

    /// `self * factor + addend`, rounded once where that is no slower.
    pub fn fma(self, factor: impl IntoBundle<'a>, addend: impl IntoBundle<'a>) -> Bundle<'a> {
        if self.code.has_fma { self.exact_fma(factor, addend) } else { self * factor + addend }
    }

    /// `self * factor + addend`, rounded once.
    pub fn exact_fma(self, factor: impl IntoBundle<'a>, addend: impl IntoBundle<'a>) -> Bundle<'a> {
        Bundle::apply(Kind::Fma, [self, self.like(factor), self.like(addend)])
    }

    /// `self - a * b`, rounded once.
    pub fn minus_product(self, a: Bundle<'a>, b: impl IntoBundle<'a>) -> Bundle<'a> {
        Bundle::apply(Kind::Fnma, [a, a.like(b), self])
    }

    pub fn abs(self) -> Bundle<'a> {
        self.unary(Kind::FAbs)
    }

    /// `then` where this condition holds, `otherwise` elsewhere.
    pub fn select(self, then: impl IntoBundle<'a>, otherwise: impl IntoBundle<'a>) -> Bundle<'a> {
        let then = then.into_bundle(self.code, if self.ty() == Ty::Flag { Ty::I64 } else { Ty::I32x });
        let otherwise = then.like(otherwise);
        if !then.is_complex() {
            return Bundle::apply(Kind::Select, [self, then, otherwise]);
        }
        let [real, imaginary] = [0, 1].map(|part| self.select(then.parts()[part], otherwise.parts()[part]));
        real.with_imaginary(imaginary)
    }

    pub fn cast(self, ty: Ty) -> Bundle<'a> {
        if self.ty() == ty { self } else { self.map(|b, value| b.cast(ty, value)) }
    }

    /// Shifts the lanes of int32, or the bits of float64, by a constant.
    pub fn shift(self, kind: Kind, by: u32) -> Bundle<'a> {
        self.map(|b, value| b.shift_lanes(kind, value, by))
    }

    /// Joins all lanes of each member, and leaves the result in every one of them.
    pub fn join_lanes(self, join: impl Fn(Bundle<'a>, Bundle<'a>) -> Bundle<'a>) -> Bundle<'a> {
        (0..self.code.lanes.ilog2()).fold(self, |x, level| join(x, x.map(|b, x| b.swap_lanes(x, 1 << level))))
    }

    /// Whether this mask holds in any lane of any member.
    pub fn any(self) -> Bundle<'a> {
        (1..self.len).fold(self.member(0), |any, index| any | self.member(index)).unary(Kind::AnyLane)
    }

    /// Loads `count` lanes from this address. The load stays where it is written.
    pub fn load(self, ty: Ty, count: usize) -> Bundle<'a> {
        self.map(|b, at| b.load(ty, at, count, false))
    }

    /// Stores `count` lanes of the first member of `value` at this address.
    pub fn store(self, value: Bundle<'a>, count: usize) {
        self.code.with(|b| b.store(self.value(), value.value(), count));
    }

    /// This pointer or index plus `count` times `stride`.
    pub fn advanced(self, count: Bundle<'a>, stride: i64) -> Bundle<'a> {
        if stride == 0 { self } else { self + count * stride }
    }

    /// This count, which is not negative, over `divisor`, rounded up.
    pub fn div_ceil(self, divisor: usize) -> Bundle<'a> {
        if divisor == 1 { self } else { (self + (divisor as i64 - 1)).binary(Kind::DivU, divisor as i64) }
    }

    pub fn plus(self, offset: i64) -> Bundle<'a> {
        if offset == 0 { self } else { self + offset }
    }
}
