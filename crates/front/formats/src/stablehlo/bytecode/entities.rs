//! The attributes and types of a file. Each is encoded by its dialect, and decoded when an op first uses it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use tenrace_ir::{Attr, Attrs, Type, UNKNOWN};
use tenrace_tensor::{Buffer, DType, MAX_RANK, Result, Tensor, bf16, element_count, ensure, f16};

use super::input::{Input, damaged, entry};

/// How deeply attributes and types may nest. It also ends a cycle among them.
const MAX_DEPTH: usize = 64;
/// Attributes share their parts, so a small file could stand for vast ones. Decoding stops after so many for each byte
/// of the file.
const ITEMS_PER_BYTE: usize = 64;
/// A constant that holds one value in more places than this is read as the broadcast of a scalar.
const LARGEST_SPLAT: usize = 64;

/// VHLO's enumerations: the code of the attribute, and the name of each value.
const ENUMERATIONS: &[(u64, &[&str])] = &[
    (3, &["EQ", "NE", "GE", "GT", "LE", "LT"]),
    (4, &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]),
    (7, &["FFT", "IFFT", "RFFT", "IRFFT"]),
    (11, &["DEFAULT", "HIGH", "HIGHEST"]),
    (12, &["DEFAULT", "THREE_FRY", "PHILOX"]),
    (13, &["", "UNIFORM", "NORMAL"]),
    (16, &["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]),
];

/// The codes of VHLO's element types that tensors can hold. 9 is `index`.
#[rustfmt::skip]
const ELEMENTS: &[(u64, DType)] = &[
    (0, DType::Bool), (2, DType::BF16), (3, DType::F16), (4, DType::F32), (5, DType::F64), (9, DType::I64),
    (11, DType::I8), (12, DType::I16), (13, DType::I32), (14, DType::I64),
    (16, DType::U8), (17, DType::U16), (18, DType::U32), (19, DType::U64),
];

/// The codes of the others that an error should name.
#[rustfmt::skip]
const OTHER_TYPES: &[(u64, &str)] = &[
    (6, "f8E4M3FN"), (7, "f8E5M2"), (10, "i4"), (15, "ui4"), (22, "!stablehlo.token"), (23, "tuple"),
    (24, "!quant.uniform"), (27, "f8E4M3FNUZ"), (28, "f8E5M2FNUZ"), (29, "f8E4M3B11FNUZ"), (30, "!quant.uniform"),
    (31, "i2"), (32, "ui2"), (33, "none"),
];

/// An attribute or a type as the file has it.
#[derive(Clone, Copy)]
struct Encoded<'a> {
    dialect: &'a str,
    /// Otherwise it is text.
    is_binary: bool,
    bytes: Input<'a>,
}

pub struct Entities<'a> {
    strings: &'a [&'a [u8]],
    attrs: Vec<Encoded<'a>>,
    types: Vec<Encoded<'a>>,
    /// The constants and the strings that have been decoded, which are copied only once.
    shared: RefCell<Vec<Option<Attr>>>,
    depth: Cell<usize>,
    items_left: Cell<usize>,
}

impl<'a> Entities<'a> {
    /// `sizes` has the dialect and the length of each entity in `data`.
    pub fn new(
        strings: &'a [&'a [u8]],
        dialects: &[&'a str],
        [mut data, mut sizes]: [Input<'a>; 2],
        file_size: usize,
    ) -> Result<Entities<'a>> {
        let (attr_count, _type_count) = (sizes.index()?, sizes.index()?);
        let mut attrs = Vec::new();
        while !sizes.rest().is_empty() {
            let dialect = *entry(dialects, sizes.index()?)?;
            attrs.extend(sizes.list(|sizes| {
                let (length, is_binary) = sizes.flagged()?;
                Ok(Encoded { dialect, is_binary, bytes: data.take(length)? })
            })?);
        }
        ensure!(attr_count <= attrs.len(), "{}", damaged());
        let types = attrs.split_off(attr_count);
        let (shared, items_left) = (vec![None; attr_count].into(), file_size.saturating_mul(ITEMS_PER_BYTE).into());
        Ok(Entities { strings, attrs, types, shared, depth: Cell::new(0), items_left })
    }

    fn nested<T>(&self, decode: impl FnOnce() -> Result<T>) -> Result<T> {
        ensure!(self.depth.get() < MAX_DEPTH, "its attributes or types nest more than {MAX_DEPTH} deep");
        ensure!(self.items_left.get() > 0, "its bytecode is damaged: it refers to the same parts over and over");
        self.items_left.update(|left| left - 1);
        self.depth.update(|depth| depth + 1);
        let decoded = decode();
        self.depth.update(|depth| depth - 1);
        decoded
    }

    /// The attribute whose index comes next.
    pub fn attr(&self, input: &mut Input) -> Result<Attr> {
        let index = input.index()?;
        if let Some(known) = entry(&self.shared.borrow(), index)? {
            return Ok(known.clone());
        }
        let Encoded { dialect, is_binary, mut bytes } = self.attrs[index];
        let attr = self.nested(|| match (dialect, is_binary) {
            ("vhlo", true) => self.versioned_attr(&mut bytes),
            ("builtin", true) => self.builtin_attr(&mut bytes),
            _ => Ok(Attr::Opaque(format!("#{dialect}.unread").into())),
        })?;
        if matches!(attr, Attr::Tensor(_) | Attr::Str(_)) {
            self.shared.borrow_mut()[index] = Some(attr.clone());
        }
        Ok(attr)
    }

    fn versioned_attr(&self, input: &mut Input) -> Result<Attr> {
        let code = input.number()?;
        if let Some((_, names)) = ENUMERATIONS.iter().find(|(own, _)| *own == code) {
            return Ok(Attr::from(*entry(names, input.index()?)?));
        }
        Ok(match code {
            1 => Attr::Array(input.list(|input| self.attr(input))?),
            2 => Attr::Bool(input.number()? != 0),
            6 => self.dictionary(input)?,
            8 | 9 => self.number(input)?,
            14 => self.string(input)?,
            15 => {
                let ty = self.ty(input)?;
                constant(&ty, input.blob()?.rest())?
            }
            17 => Attr::Type(self.ty(input)?),
            _ => Attr::Opaque("#vhlo.unread".into()),
        })
    }

    /// Only the containers and the names of attributes are not VHLO's.
    fn builtin_attr(&self, input: &mut Input) -> Result<Attr> {
        Ok(match input.number()? {
            1 => self.dictionary(input)?,
            2 => self.string(input)?,
            _ => Attr::Opaque("#builtin.unread".into()),
        })
    }

    fn string(&self, input: &mut Input) -> Result<Attr> {
        Ok(Attr::Str(Arc::from(*entry(self.strings, input.index()?)?)))
    }

    fn dictionary(&self, input: &mut Input) -> Result<Attr> {
        let entry = |input: &mut Input| {
            let name = self.attr(input)?.as_str().ok_or_else(damaged)?.to_owned();
            self.items_left.update(|left| left.saturating_sub(name.len() / 8));
            Ok((name, self.attr(input)?))
        };
        let mut entries = input.list(entry)?;
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Attr::Dict(Attrs::from_iter(entries)))
    }

    fn number(&self, input: &mut Input) -> Result<Attr> {
        let ty = self.ty(input)?;
        let Some(dtype) = ty.dtype() else { return Ok(Attr::Opaque("#vhlo.unread".into())) };
        let bits = if dtype.size() == 1 { i64::from(input.byte()?) } else { input.signed()? };
        let spare = 64 - 8 * dtype.size().min(8);
        Ok(match dtype {
            DType::Bool => Attr::Bool(bits != 0),
            DType::F16 => Attr::float(f16::from_bits(bits as u16).into(), dtype),
            DType::BF16 => Attr::float(bf16::from_bits(bits as u16).into(), dtype),
            DType::F32 => Attr::float(f32::from_bits(bits as u32).into(), dtype),
            DType::F64 => Attr::Float(bits.cast_unsigned(), dtype),
            _ if dtype.is_signed() => Attr::Int(bits << spare >> spare, ty),
            _ => Attr::Int(bits, ty),
        })
    }

    /// The first name in the location whose index comes next. JAX names an op by the layers that it lies in.
    pub fn location(&self, input: &mut Input) -> Result<Option<Arc<str>>> {
        let Encoded { dialect, is_binary, mut bytes } = *entry(&self.attrs, input.index()?)?;
        if (dialect, is_binary) != ("builtin", true) {
            return Ok(None);
        }
        self.nested(|| match bytes.number()? {
            // A call site starts with its callee.
            10 => self.location(&mut bytes),
            12 | 13 if bytes.index()? > 0 => self.location(&mut bytes),
            14 => {
                let name = self.attr(&mut bytes)?;
                // In front of an op's own name may stand its kind, as in "add:".
                match name.as_str().filter(|name| !name.ends_with(':')) {
                    Some(name) => Ok(Some(name[..name.floor_char_boundary(256)].into())),
                    None => self.location(&mut bytes),
                }
            }
            _ => Ok(None),
        })
    }

    /// The type whose index comes next.
    pub fn ty(&self, input: &mut Input) -> Result<Type> {
        self.type_at(input.index()?)
    }

    /// A type of another dialect than VHLO is left unread: only Shardy's ops have such types, and they pass values on.
    pub fn type_at(&self, index: usize) -> Result<Type> {
        let Encoded { dialect, is_binary, mut bytes } = *entry(&self.types, index)?;
        if (dialect, is_binary) != ("vhlo", true) {
            return Ok(Type::Opaque(format!("!{dialect}.unread").into()));
        }
        self.nested(|| self.versioned_type(&mut bytes))
    }

    fn versioned_type(&self, input: &mut Input) -> Result<Type> {
        let code = input.number()?;
        if let Some(&(_, dtype)) = ELEMENTS.iter().find(|(own, _)| *own == code) {
            return Ok(dtype.into());
        }
        Ok(match code {
            1 => if self.ty(input)?.dtype() == Some(DType::F64) { DType::C128 } else { DType::C64 }.into(),
            8 => Type::function(input.list(|input| self.ty(input))?, input.list(|input| self.ty(input))?),
            20 | 21 => {
                if code == 21 {
                    // The bounds of its open sizes.
                    input.index()?;
                }
                let dims = input.list(|input| Ok(input.signed()?.try_into().unwrap_or(UNKNOWN)))?;
                ensure!(dims.len() <= MAX_RANK, "a tensor has {} dimensions; the limit is {MAX_RANK}", dims.len());
                Type::ranked(self.ty(input)?, &dims)
            }
            25 => Type::unranked(self.ty(input)?),
            _ => {
                let known = OTHER_TYPES.iter().find(|(own, _)| *own == code);
                Type::Opaque(known.map_or_else(|| format!("!vhlo.type_{code}").into(), |&(_, name)| name.into()))
            }
        })
    }
}

/// The constant of type `ty` whose elements, or whose one repeated element, are `bytes`. A large splat is its scalar.
fn constant(ty: &Type, bytes: &[u8]) -> Result<Attr> {
    let (Type::Scalar(dtype), Some(shape)) = (ty.element(), ty.static_shape()) else {
        return Ok(Attr::Opaque("#vhlo.unread".into()));
    };
    let (dtype, count) = (*dtype, element_count(shape)?);
    let unpacked: Vec<u8>;
    let bytes = match (dtype, bytes) {
        (DType::Bool, [one @ (0 | 0xFF)]) => &[one & 1],
        // Eight to a byte.
        (DType::Bool, _) if bytes.len() == count.div_ceil(8) => {
            unpacked = (0..count).map(|index| bytes[index / 8] >> (index % 8) & 1).collect();
            &unpacked[..]
        }
        _ => bytes,
    };
    let tensor = match bytes.len() == dtype.size() {
        true if count > LARGEST_SPLAT => Tensor::from_buffer(dtype, &[], Buffer::copy_of(bytes)),
        true => Tensor::from_buffer(dtype, shape, Buffer::copy_of(&bytes.repeat(count))),
        false => Tensor::from_buffer(dtype, shape, Buffer::copy_of(bytes)),
    };
    tensor.map(Attr::Tensor)
}
