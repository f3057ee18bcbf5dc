//! Arithmetic and conversions.

use tenrace_prims::Prim;
use tenrace_tensor::{DType, Result, Tensor};

use crate::stablehlo::text::{Name, Text};

pub fn write(text: &mut Text, prim: &Prim, operands: &[Name], dtype: DType) -> Result<Name> {
    use Prim::*;
    let (x, y) = (&operands[0], &operands[operands.len() - 1]);
    let name = match prim {
        Convert { to } => return convert(text, x, *to),
        Eq | Ne | Lt | Le => return Ok(text.compare(x, &own_name(prim).to_uppercase(), y)),
        Bounded { .. } => return Ok(x.clone()),
        Abs if dtype.is_unsigned() => return Ok(x.clone()),
        Pow if dtype.is_integer() => return integer_power(text, x, y),
        ShiftLeft | ShiftRight => {
            let count = text.with("and", y, 8 * dtype.size() as i64 - 1)?;
            let right = if dtype.is_signed() { "shift_right_arithmetic" } else { "shift_right_logical" };
            return Ok(text.like(if *prim == ShiftLeft { "shift_left" } else { right }, &[x, &count]));
        }
        _ => name(prim),
    };
    Ok(text.op(name, &Vec::from_iter(operands), "", dtype, &x.shape))
}

fn own_name(prim: &Prim) -> &'static str {
    prim.kind().name().trim_start_matches("core.")
}

pub fn name(prim: &Prim) -> &'static str {
    use Prim::*;
    match prim {
        Neg => "negate",
        Popcount => "popcnt",
        Round => "round_nearest_even",
        Exp => "exponential",
        Expm1 => "exponential_minus_one",
        Log1p => "log_plus_one",
        Erf => "chlo.erf",
        Erfc => "chlo.erfc",
        Sin => "sine",
        Cos => "cosine",
        Sub => "subtract",
        Mul => "multiply",
        Div => "divide",
        Rem => "remainder",
        Max => "maximum",
        Min => "minimum",
        Pow => "power",
        _ => own_name(prim),
    }
}

/// XLA's own looks only at the low bits of the exponent.
fn integer_power(text: &mut Text, x: &Name, y: &Name) -> Result<Name> {
    let (mut power, mut square) = (text.splat(1, x.dtype, &x.shape)?, x.clone());
    for bit in 0..8 * x.dtype.size() {
        let (masked, product) = (text.with("and", y, 1 << bit)?, text.like("multiply", &[&power, &square]));
        let is_set = text.compare_with(&masked, "NE", 0)?;
        power = text.like("select", &[&is_set, &product, &power]);
        square = text.like("multiply", &[&square, &square]);
    }
    if x.dtype.is_unsigned() {
        return Ok(power);
    }
    let (size, zero) = (text.like("abs", &[x]), text.splat(0, x.dtype, &x.shape)?);
    let (is_negative, is_no_unit) = (text.compare(y, "LT", &zero), text.compare_with(&size, "NE", 1)?);
    let vanishes = text.like("and", &[&is_negative, &is_no_unit]);
    Ok(text.like("select", &[&vanishes, &zero, &power]))
}

fn part_type(complex: DType) -> DType {
    if complex == DType::C64 { DType::F32 } else { DType::F64 }
}

/// What `core.convert` does.
pub fn convert(text: &mut Text, x: &Name, to: DType) -> Result<Name> {
    Ok(match x.dtype {
        from if from == to => x.clone(),
        _ if to == DType::Bool => text.compare_with(x, "NE", 0)?,
        from if from.is_complex() && !to.is_complex() => {
            let real = text.op("real", &[x], "", part_type(from), &x.shape);
            convert(text, &real, to)?
        }
        from if to.is_complex() && !from.is_complex() => {
            let (real, zero) = (text.cast(x, part_type(to)), text.splat(0, part_type(to), &x.shape)?);
            text.op("complex", &[&real, &zero], "", to, &x.shape)
        }
        from if from.is_float() && to.is_integer() => truncate(text, x, to)?,
        _ if matches!(to, DType::F16 | DType::BF16) => {
            let single = text.cast(x, DType::F32);
            text.cast(&single, to)
        }
        _ => text.cast(x, to),
    })
}

/// StableHLO leaves open what becomes of a float that is out of range.
fn truncate(text: &mut Text, x: &Name, to: DType) -> Result<Name> {
    let x = &text.cast(x, if x.dtype == DType::F64 { DType::F64 } else { DType::F32 });
    let (wide, bits) = if to.size() < 4 || to == DType::I32 { (DType::I32, 31) } else { (DType::I64, 63) };
    let below = |text: &mut Text, x: &Name, bits: i32| {
        let limit = text.spread(&Tensor::scalar(2f64.powi(bits)), x.dtype, &x.shape);
        limit.map(|limit| text.compare(x, "LT", &limit))
    };
    let (size, whole, least) = (text.like("abs", &[x]), text.cast(x, wide), text.splat(-1 << bits, wide, &x.shape)?);
    let fits = below(text, &size, bits)?;
    let signed = text.like("select", &[&fits, &whole, &least]);
    let wrapped = text.cast(&signed, to);
    if to != DType::U64 {
        return Ok(wrapped);
    }
    let (is_small, is_positive, direct) = (below(text, x, 64)?, text.compare_with(x, "GE", 0)?, text.cast(x, to));
    let fits = text.like("and", &[&is_small, &is_positive]);
    Ok(text.like("select", &[&fits, &direct, &wrapped]))
}

/// StableHLO's bitcast takes neither bools nor complex numbers.
pub fn bitcast(text: &mut Text, x: &Name, to: DType, shape: &[usize]) -> Name {
    let count: usize = x.shape.iter().product();
    let x = match x.dtype {
        from if from == to => return x.clone(),
        DType::Bool => text.cast(x, DType::U8),
        from if from.is_complex() => {
            let column = text.reshape(x, &[count, 1]);
            let parts = ["real", "imag"].map(|part| text.op(part, &[&column], "", part_type(from), &[count, 1]));
            text.op("concatenate", &parts.each_ref(), "dimension = 1 : i64", part_type(from), &[count, 2])
        }
        _ => x.clone(),
    };
    let plain = if to.is_complex() { part_type(to) } else { to };
    let (old, new) = (x.dtype.size(), plain.size());
    let units = x.shape.iter().product::<usize>() * old / old.max(new);
    let grouped = |size: usize| if size < old.max(new) { vec![units, old.max(new) / size] } else { vec![units] };
    let x = text.reshape(&x, &grouped(old));
    let mut result = text.op("bitcast_convert", &[&x], "", plain, &grouped(new));
    if to.is_complex() {
        let count = shape.iter().product();
        let pairs = text.reshape(&result, &[count, 2]);
        let parts =
            [0, 1].map(|part| crate::stablehlo::structured::slice(text, &pairs, &[0, part], &[1, 1], &[count, 1]));
        result = text.op("complex", &parts.each_ref(), "", to, &[count, 1]);
    }
    text.reshape(&result, shape)
}

/// What `core.requantize` does. The product fits 64 bits, and so does its rounding.
pub fn requantize(text: &mut Text, x: &Name, scales: [&[i64]; 2], axis: usize, twice: bool) -> Result<Name> {
    let [multipliers, shifts] = scales;
    let along = |text: &mut Text, values: Vec<i64>| match values[..] {
        [value] => text.splat(value, DType::I64, &x.shape),
        _ => {
            let list = text.constant(&Tensor::vector(&values));
            Ok(text.broadcast(&list, &[axis], &x.shape))
        }
    };
    let halves_up = |text: &mut Text, x: &Name, bits: &[i64]| -> Result<Name> {
        let halves = along(text, bits.iter().map(|bits| (1 << bits) >> 1).collect())?;
        let (sum, bits) = (text.like("add", &[x, &halves]), along(text, bits.to_vec())?);
        Ok(text.like("shift_right_arithmetic", &[&sum, &bits]))
    };
    let later = Vec::from_iter(shifts.iter().map(|&shift| if twice { (-shift).max(0) } else { 0 }));
    let first = Vec::from_iter(shifts.iter().zip(&later).map(|(shift, later)| 31 - shift - later));
    let (wide, multipliers) = (text.cast(x, DType::I64), along(text, multipliers.to_vec())?);
    let product = text.like("multiply", &[&wide, &multipliers]);
    let mut rounded = halves_up(text, &product, &first)?;
    if later.iter().any(|&bits| bits > 0) {
        let sign = text.with("shift_right_arithmetic", &rounded, 63)?;
        let applies = along(text, later.iter().map(|&bits| -i64::from(bits > 0)).collect())?;
        let nudge = text.like("and", &[&sign, &applies]);
        let nudged = text.like("add", &[&rounded, &nudge]);
        rounded = halves_up(text, &nudged, &later)?;
    }
    let raised = text.with("maximum", &rounded, i32::MIN.into())?;
    let clamped = text.with("minimum", &raised, i32::MAX.into())?;
    Ok(text.cast(&clamped, DType::I32))
}
