//! Dense row-major tensors.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{Buffer, DType, Element, Error, Result, bail, bf16, ensure, f16};

/// TensorFlow's own limit.
pub const MAX_RANK: usize = 254;

/// An element of a resource or variant tensor; the runtime knows what it holds.
pub type Handle = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
enum Data {
    Plain(Buffer),
    Strings(Arc<Vec<Vec<u8>>>),
    Handles(Arc<Vec<Handle>>),
}

/// A dense row-major tensor. Clones share their elements. Equality is of bits, so a NaN equals itself.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Data,
}

/// A fuzzer would spend its time on tensors that are large but valid.
const MAX_ELEMENTS: usize = if cfg!(fuzzing) { 1 << 18 } else { isize::MAX as usize / 32 };

/// The number of elements of a shape. It is an error if strides in bytes could overflow, even for an empty shape.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "a tensor has {} dimensions; the limit is {MAX_RANK}", shape.len());
    let bound = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    ensure!(bound.is_some_and(|count| count <= MAX_ELEMENTS), "the shape {shape:?} is too large");
    Ok(shape.iter().product())
}

/// How many elements apart the neighbours along each axis lie.
pub fn row_major_strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

impl Tensor {
    /// Views `buffer` as a tensor. Misaligned bytes are copied, and any nonzero byte is a true bool.
    pub fn from_buffer(dtype: DType, shape: &[usize], mut buffer: Buffer) -> Result<Tensor> {
        ensure!(dtype.is_plain(), "a {dtype} tensor is not made of plain bytes");
        buffer = buffer.fetched().unwrap_or(buffer);
        let (expected, length) = (element_count(shape)? * dtype.size(), buffer.bytes().len());
        ensure!(length == expected, "a {dtype} tensor of shape {shape:?} takes {expected} bytes, not {length}");
        if !buffer.bytes().as_ptr().addr().is_multiple_of(dtype.size().min(8)) {
            buffer = Buffer::copy_of(buffer.bytes());
        }
        if dtype == DType::Bool && buffer.bytes().iter().any(|&byte| byte > 1) {
            buffer.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(Tensor { dtype, shape: shape.to_vec(), data: Data::Plain(buffer) })
    }

    /// A plain tensor whose bytes are fetched when they are first read.
    pub fn from_remote(dtype: DType, shape: &[usize], remote: impl crate::Remote) -> Result<Tensor> {
        let buffer = Buffer::from_remote(remote, element_count(shape)? * dtype.size());
        Ok(Tensor { dtype, shape: shape.to_vec(), data: Data::Plain(buffer) })
    }

    pub fn remote(&self) -> Option<&dyn crate::Remote> {
        self.buffer()?.remote()
    }

    /// The same tensor, without anything remote.
    pub fn into_local(mut self) -> Tensor {
        if let Some(local) = self.buffer().and_then(Buffer::fetched) {
            self.data = Data::Plain(local);
        }
        self
    }

    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Tensor> {
        Tensor::from_buffer(T::DTYPE, shape, Buffer::copy_of(bytemuck::cast_slice(values)))
    }

    pub fn scalar<T: Element>(value: T) -> Tensor {
        Tensor { shape: Vec::new(), ..Tensor::vector(&[value]) }
    }

    pub fn vector<T: Element>(values: &[T]) -> Tensor {
        let data = Data::Plain(Buffer::copy_of(bytemuck::cast_slice(values)));
        Tensor { dtype: T::DTYPE, shape: vec![values.len()], data }
    }

    /// Zeros, or empty strings.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let count = element_count(shape)?;
        if dtype == DType::String {
            let mut strings = Vec::new();
            strings.try_reserve_exact(count).map_err(|_| Error::invalid(format!("{count} strings are too many")))?;
            strings.resize(count, Vec::new());
            return Tensor::from_strings(shape, strings);
        }
        ensure!(dtype.is_plain(), "a {dtype} has no zero");
        Ok(Tensor { dtype, shape: shape.to_vec(), data: Data::Plain(Buffer::zeroed(count * dtype.size())?) })
    }

    /// A tensor for a caller that writes every element. Until then it may hold those of an earlier tensor.
    pub fn to_overwrite(dtype: DType, shape: &[usize]) -> Result<Tensor> {
        // Not every byte is a bool.
        if !dtype.is_plain() || dtype == DType::Bool {
            return Tensor::zeros(dtype, shape);
        }
        let buffer = Buffer::stale(element_count(shape)? * dtype.size())?;
        Ok(Tensor { dtype, shape: shape.to_vec(), data: Data::Plain(buffer) })
    }

    pub fn from_strings(shape: &[usize], strings: Vec<Vec<u8>>) -> Result<Tensor> {
        Tensor { dtype: DType::String, shape: vec![strings.len()], data: Data::Strings(strings.into()) }.reshaped(shape)
    }

    /// A resource or variant tensor.
    pub fn from_handles(dtype: DType, shape: &[usize], handles: Vec<Handle>) -> Result<Tensor> {
        ensure!(matches!(dtype, DType::Resource | DType::Variant), "a {dtype} tensor holds no handles");
        Tensor { dtype, shape: vec![handles.len()], data: Data::Handles(handles.into()) }.reshaped(shape)
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same elements under another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Tensor> {
        ensure!(element_count(shape)? == self.len(), "{} elements do not fill the shape {shape:?}", self.len());
        Ok(Tensor { dtype: self.dtype, shape: shape.to_vec(), data: self.data.clone() })
    }

    /// The storage of a plain tensor.
    pub fn buffer(&self) -> Option<&Buffer> {
        if let Data::Plain(buffer) = &self.data { Some(buffer) } else { None }
    }

    /// The bytes of a plain tensor; empty for strings and handles.
    pub fn bytes(&self) -> &[u8] {
        self.buffer().map_or(&[], Buffer::bytes)
    }

    /// Whether it is plain, and [`Tensor::bytes_mut`] would copy nothing.
    pub fn is_sole_owner(&self) -> bool {
        self.buffer().is_some_and(Buffer::is_sole_owner)
    }

    /// The bytes for writing, copied first if they are shared. A bool must stay 0 or 1.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if let Data::Plain(buffer) = &mut self.data { buffer.bytes_mut() } else { &mut [] }
    }

    /// A tensor that can be kept: one that borrows its bytes from a caller or a file is copied.
    pub fn into_owned(mut self) -> Tensor {
        if self.buffer().is_some_and(Buffer::is_foreign) {
            self.bytes_mut();
        }
        self
    }

    fn expect(&self, dtype: DType) -> Result<()> {
        ensure!(self.dtype == dtype, "expected a {dtype} tensor, found {}", self.dtype);
        Ok(())
    }

    pub fn values<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::DTYPE)?;
        bytemuck::checked::try_cast_slice(self.bytes()).map_err(Error::invalid)
    }

    /// The elements for writing, copied first if they are shared.
    pub fn values_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect(T::DTYPE)?;
        bytemuck::checked::try_cast_slice_mut(self.bytes_mut()).map_err(Error::invalid)
    }

    pub fn strings(&self) -> Result<&[Vec<u8>]> {
        let Data::Strings(strings) = &self.data else { bail!("expected a string tensor, found {}", self.dtype) };
        Ok(strings)
    }

    pub fn handles(&self) -> Result<&[Handle]> {
        let Data::Handles(handles) = &self.data else { bail!("expected a resource or variant, found {}", self.dtype) };
        Ok(handles)
    }

    fn map<T: Element, U>(&self, convert: impl Fn(T) -> U) -> Result<Vec<U>> {
        Ok(self.values::<T>()?.iter().map(|&value| convert(value)).collect())
    }

    /// The elements of a bool or integer tensor; a uint64 keeps its bits.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        match self.dtype {
            DType::Bool => self.map::<bool, _>(i64::from),
            DType::I8 => self.map::<i8, _>(i64::from),
            DType::I16 => self.map::<i16, _>(i64::from),
            DType::I32 => self.map::<i32, _>(i64::from),
            DType::I64 => self.map::<i64, _>(i64::from),
            DType::U8 => self.map::<u8, _>(i64::from),
            DType::U16 => self.map::<u16, _>(i64::from),
            DType::U32 => self.map::<u32, _>(i64::from),
            DType::U64 => self.map(u64::cast_signed),
            other => bail!("expected an integer tensor, found {other}"),
        }
    }

    /// The elements of a bool, integer or float tensor, rounded where a double cannot hold them.
    pub fn to_f64s(&self) -> Result<Vec<f64>> {
        match self.dtype {
            DType::F16 => self.map(f16::to_f64),
            DType::BF16 => self.map(bf16::to_f64),
            DType::F32 => self.map::<f32, _>(f64::from),
            DType::F64 => self.map::<f64, _>(f64::from),
            DType::U64 => self.map(|value: u64| value as f64),
            dtype if dtype.is_integer() || dtype == DType::Bool => {
                Ok(self.to_i64s()?.into_iter().map(|value| value as f64).collect())
            }
            other => bail!("expected a tensor of real numbers, found {other}"),
        }
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Tensor) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape)
            && match (&self.data, &other.data) {
                (Data::Plain(a), Data::Plain(b)) => std::ptr::eq(a.bytes(), b.bytes()) || a.bytes() == b.bytes(),
                (Data::Strings(a), Data::Strings(b)) => a == b,
                (Data::Handles(a), Data::Handles(b)) => a.iter().zip(b.iter()).all(|(a, b)| Arc::ptr_eq(a, b)),
                _ => false,
            }
    }
}

impl Eq for Tensor {}

/// Hashes only the two ends of the elements, so that a lookup does not read a whole weight.
impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let (bytes, strings) = (self.bytes(), self.strings().unwrap_or(&[]));
        let ends = (&bytes[..bytes.len().min(128)], &bytes[bytes.len().saturating_sub(128)..]);
        (self.dtype, &self.shape, ends, strings.first(), strings.last()).hash(state);
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)?;
        match (self.len() <= 32).then(|| self.to_f64s()) {
            Some(Ok(values)) => write!(f, " {values:?}"),
            _ => Ok(()),
        }
    }
}
