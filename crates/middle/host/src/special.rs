//! The special functions whose algorithms branch and loop, in double precision. Most come from a port of Cephes, which is
//! where TensorFlow's come from too. The others are lowered.

use std::f64::consts::EULER_GAMMA;

use spec_math::cephes64 as cephes;
use tenrace_ir::{Graph, Kind, Op};
use tenrace_tensor::{Result, Tensor, element_count, ensure};

use crate::Kernel;
use crate::node::one_result;
use crate::operands::{broadcast_places, broadcast_shape, from_f64s, reserved};

/// Hurwitz's zeta function sums a term for each whole number from a negative `q` up to zero.
const LEAST_ZETA_OFFSET: f64 = -1e7;
/// The most terms of a series or of a continued fraction.
const MOST_TERMS: f64 = 1e5;

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    Ok(Some(match graph.kind(op) {
        Kind::TfBesselI0 => each(|[x]| cephes::i0(x)),
        Kind::TfBesselI0e => each(|[x]| cephes::i0e(x)),
        Kind::TfBesselI1 => each(|[x]| cephes::i1(x)),
        Kind::TfBesselI1e => each(|[x]| cephes::i1e(x)),
        Kind::TfBesselJ0 => each(|[x]| libm::j0(x)),
        Kind::TfBesselJ1 => each(|[x]| libm::j1(x)),
        Kind::TfBesselK0 => each(|[x]| pole_below_zero(x, f64::INFINITY, cephes::k0)),
        Kind::TfBesselK0e => each(|[x]| pole_below_zero(x, f64::INFINITY, cephes::k0e)),
        Kind::TfBesselK1 => each(|[x]| pole_below_zero(x, f64::INFINITY, cephes::k1)),
        Kind::TfBesselK1e => each(|[x]| pole_below_zero(x, f64::INFINITY, cephes::k1e)),
        Kind::TfBesselY0 => each(|[x]| pole_below_zero(x, f64::NEG_INFINITY, libm::y0)),
        Kind::TfBesselY1 => each(|[x]| pole_below_zero(x, f64::NEG_INFINITY, libm::y1)),
        Kind::TfDawsn => each(|[x]| cephes::dawsn(x)),
        Kind::TfExpint => each(|[x]| exponential_integral(x)),
        Kind::TfFresnelSin => each(|[x]| cephes::fresnl(x).0),
        Kind::TfFresnelCos => each(|[x]| cephes::fresnl(x).1),
        Kind::TfSpence => each(|[x]| cephes::spence(x)),
        Kind::TfIgamma => each(|[a, x]| if x == 0.0 { 0.0 } else { in_gamma_domain(a, x, cephes::igam) }),
        Kind::TfIgammac => each(|[a, x]| in_gamma_domain(a, x, cephes::igamc)),
        Kind::TfIgammaGradA => each(|[a, x]| if x == 0.0 { 0.0 } else { in_gamma_domain(a, x, gamma_slope) }),
        Kind::TfZeta => each(|[x, q]| zeta(x, q)),
        Kind::TfPolygamma => each(|[order, x]| polygamma(order, x)),
        Kind::TfBetainc => {
            let kernel = each(|[a, b, x]| if a > 0.0 && b > 0.0 { cephes::incbet(a, b, x) } else { f64::NAN });
            Box::new(move |inputs| {
                let shapes = Vec::from_iter(inputs.iter().map(Tensor::shape).filter(|shape| !shape.is_empty()));
                ensure!(
                    shapes.windows(2).all(|pair| pair[0] == pair[1]),
                    "the inputs must be scalars or have one shape, not {shapes:?}"
                );
                kernel(inputs)
            })
        }
        _ => return Ok(None),
    }))
}

/// The kernel of an elementwise op, whose operands broadcast. `function` never sees a NaN.
fn each<const N: usize>(function: fn([f64; N]) -> f64) -> Kernel {
    one_result(move |inputs| {
        let dtype = inputs[0].dtype();
        ensure!(dtype.is_float(), "it takes floats, not {dtype}");
        let shape = inputs.iter().try_fold(Vec::new(), |shape, input| broadcast_shape(&shape, input.shape()))?;
        let operand = |input: &Tensor| Ok((input.to_f64s()?, broadcast_places(input.shape(), &shape)));
        let (operands, count) = (inputs.iter().map(operand).collect::<Result<Vec<_>>>()?, element_count(&shape)?);
        let mut results = reserved(count)?;
        results.extend((0..count).map(|place| {
            let arguments: [f64; N] = std::array::from_fn(|which| operands[which].0[operands[which].1(place)]);
            if arguments.iter().any(|number| number.is_nan()) { f64::NAN } else { function(arguments) }
        }));
        from_f64s(dtype, &shape, &results)
    })
}

/// TensorFlow gives a function's value at its pole for negative numbers too.
fn pole_below_zero(x: f64, pole: f64, function: fn(f64) -> f64) -> f64 {
    if x <= 0.0 { pole } else { function(x) }
}

fn in_gamma_domain(a: f64, x: f64, function: fn(f64, f64) -> f64) -> f64 {
    if a > 0.0 && x >= 0.0 { function(a, x) } else { f64::NAN }
}

/// Ei, by its power series, or far out by its asymptotic one.
fn exponential_integral(x: f64) -> f64 {
    let terms = |count: u32, ratio: fn(f64, f64) -> f64| {
        (1..=count).map(f64::from).scan(1.0, move |term, k| {
            *term *= ratio(x, k);
            Some((*term, k))
        })
    };
    match x {
        ..40.0 => EULER_GAMMA + x.ln() + terms(150, |x, k| x / k).map(|(term, k)| term / k).sum::<f64>(),
        f64::INFINITY => x,
        _ => x.exp() / x * (1.0 + terms(39, |x, k| k / x).map(|(term, _)| term).sum::<f64>()),
    }
}

/// The derivative of the regularised lower incomplete gamma function by `a`. Its series and its continued fraction are
/// differentiated term by term.
fn gamma_slope(a: f64, x: f64) -> f64 {
    let terms = (300.0 + 12.0 * a.sqrt()).min(MOST_TERMS) as u32;
    let factor = |a_plus: f64| (a * x.ln() - x - libm::lgamma(a_plus)).exp();
    if x == f64::INFINITY {
        0.0
    } else if x > 1.0 && x > a {
        // The denominator of Legendre's fraction for the upper function, and its derivative, from the far end back.
        let (denominator, slope) = (0..terms).rev().map(f64::from).fold((f64::INFINITY, 0.0), |(rest, slope), k| {
            let ratio = (k + 1.0) * (k + 1.0 - a) / rest;
            (x + 2.0 * k + 1.0 - a - ratio, (k + 1.0 + ratio * slope) / rest - 1.0)
        });
        -factor(a) / denominator * (x.ln() - cephes::psi(a) - slope / denominator)
    } else {
        let (mut term, mut weight, mut sum) = (1.0, x.ln() - cephes::psi(a + 1.0), 0.0);
        for k in (1..terms).map(f64::from) {
            sum += term * weight;
            (term, weight) = (term * x / (a + k), weight - 1.0 / (a + k));
        }
        factor(a + 1.0) * sum
    }
}

fn zeta(x: f64, q: f64) -> f64 {
    let is_pole = q <= 0.0 && q.fract() == 0.0;
    match x {
        1.0 => f64::INFINITY,
        2.0.. if is_pole && x % 2.0 == 0.0 => f64::INFINITY,
        _ if x < 1.0 || is_pole || q < LEAST_ZETA_OFFSET => f64::NAN,
        _ => cephes::zeta(x, q),
    }
}

fn polygamma(order: f64, x: f64) -> f64 {
    match order {
        0.0 if x <= 0.0 && x.fract() == 0.0 => f64::NAN,
        0.0 => cephes::psi(x),
        1.0.. if order.fract() == 0.0 => (-1f64).powf(order + 1.0) * libm::tgamma(order + 1.0) * zeta(order + 1.0, x),
        _ => f64::NAN,
    }
}
