//! Making and reading tensors.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use crate::dtype::{self, DType, TENRACE_UNKNOWN};
use crate::error::{Error, free, guard};
use crate::pointers::{array, cleared, required, room, start};

/// An array in row-major order.
pub struct Tensor {
    dtype: tenrace::DType,
    shape: Vec<i64>,
    elements: Elements,
}

enum Elements {
    Owned(tenrace::Tensor),
    /// Viewed anew for each call: a view may be a copy, and the caller may write between calls.
    Borrowed(Borrowed),
}

/// The caller's memory. The address is never null.
#[derive(Clone, Copy)]
struct Borrowed(*const u8, usize);

// SAFETY: the bytes are only read, and the caller does not write them during a call.
unsafe impl Send for Borrowed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Borrowed {}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: these are the parts of a slice that the caller keeps valid while the tensor is in use. The runtime
        // copies whatever it keeps beyond a call.
        unsafe { slice::from_raw_parts(self.0, self.1) }
    }
}

fn sizes(shape: &[i64]) -> Result<Vec<usize>, Error> {
    let sizes: Result<_, _> = shape.iter().map(|&size| usize::try_from(size)).collect();
    sizes.map_err(|_| Error::invalid(format_args!("a tensor cannot have the shape {shape:?}")))
}

impl Tensor {
    pub(crate) fn owning(tensor: tenrace::Tensor) -> Box<Tensor> {
        let shape = tensor.shape().iter().map(|&size| size as i64).collect();
        Box::new(Tensor { dtype: tensor.dtype(), shape, elements: Elements::Owned(tensor) })
    }

    /// As [`Tensor::to_rust`], for a tensor that must outlast the memory that this one borrows.
    pub(crate) fn to_owned_rust(&self) -> Result<tenrace::Tensor, Error> {
        let Elements::Borrowed(bytes) = &self.elements else { return self.to_rust() };
        Ok(tenrace::Tensor::from_bytes(self.dtype, &sizes(&self.shape)?, bytes.as_ref().to_vec())?)
    }

    pub(crate) fn to_rust(&self) -> Result<tenrace::Tensor, Error> {
        match &self.elements {
            Elements::Owned(tensor) => Ok(tensor.clone()),
            Elements::Borrowed(bytes) => Ok(tenrace::Tensor::from_bytes(self.dtype, &sizes(&self.shape)?, *bytes)?),
        }
    }
}

/// Makes a tensor that borrows the `size` bytes at `data`, which must fill the shape and outlast the tensor's use.
/// They are never written, and the caller may change them between calls. A call copies them only if they are
/// misaligned for `dtype`, if they are bools other than 0 and 1, or to keep or return them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_tensor_borrow(
    dtype: DType,
    shape: *const i64,
    rank: usize,
    data: *const c_void,
    size: usize,
    tensor: Option<&mut MaybeUninit<Option<Box<Tensor>>>>,
) -> Option<Box<Error>> {
    guard(|| {
        let tensor = cleared(tensor, "tensor")?;
        // SAFETY: the caller gives arrays of these lengths.
        let (shape, bytes) = unsafe { (array(shape, rank, "shape")?, array(data.cast::<u8>(), size, "data")?) };
        let elements = Elements::Borrowed(Borrowed(bytes.as_ptr(), size));
        let made = Tensor { dtype: dtype::from_c(dtype)?, shape: shape.to_vec(), elements };
        // A misfit is reported here, not by the first call.
        made.to_rust()?;
        *tensor = Some(Box::new(made));
        Ok(())
    })
}

/// Makes a tensor of a copy of the `size` bytes at `data`, which must fill the shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_tensor_copy(
    dtype: DType,
    shape: *const i64,
    rank: usize,
    data: *const c_void,
    size: usize,
    tensor: Option<&mut MaybeUninit<Option<Box<Tensor>>>>,
) -> Option<Box<Error>> {
    guard(|| {
        let tensor = cleared(tensor, "tensor")?;
        // SAFETY: the caller gives arrays of these lengths.
        let (shape, bytes) = unsafe { (array(shape, rank, "shape")?, array(data.cast::<u8>(), size, "data")?) };
        let (dtype, shape) = (dtype::from_c(dtype)?, sizes(shape)?);
        // The view checks the size before anything is allocated for it.
        let view = tenrace::Tensor::from_bytes(dtype, &shape, Borrowed(bytes.as_ptr(), size))?;
        *tensor = Some(Tensor::owning(tenrace::Tensor::from_bytes(dtype, &shape, view.bytes()?.to_vec())?));
        Ok(())
    })
}

/// Makes a tensor of copies of `count` strings, which must fill the shape. They may hold any bytes, NUL included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_tensor_copy_strings(
    shape: *const i64,
    rank: usize,
    strings: *const *const c_char,
    lengths: *const usize,
    count: usize,
    tensor: Option<&mut MaybeUninit<Option<Box<Tensor>>>>,
) -> Option<Box<Error>> {
    guard(|| {
        let tensor = cleared(tensor, "tensor")?;
        // SAFETY: the caller gives arrays of these lengths.
        let (shape, strings, lengths) = unsafe {
            (array(shape, rank, "shape")?, array(strings, count, "strings")?, array(lengths, count, "lengths")?)
        };
        let strings = strings.iter().zip(lengths).map(|(string, &length)| {
            // SAFETY: the caller gives each string's length.
            unsafe { array(string.cast::<u8>(), length, "strings[i]") }
        });
        let strings: Vec<&[u8]> = strings.collect::<Result<_, _>>()?;
        *tensor = Some(Tensor::owning(tenrace::Tensor::from_strings(&sizes(shape)?, strings)?));
        Ok(())
    })
}

/// The type of the elements.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_tensor_dtype(tensor: Option<&Tensor>) -> DType {
    tensor.map_or(TENRACE_UNKNOWN, |tensor| dtype::to_c(tensor.dtype))
}

/// The number of axes.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_tensor_rank(tensor: Option<&Tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.shape.len())
}

/// The size of each axis; NULL for a scalar.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_tensor_shape(tensor: Option<&Tensor>) -> *const i64 {
    tensor.map_or(ptr::null(), |tensor| start(&tensor.shape))
}

/// The number of elements.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_tensor_count(tensor: Option<&Tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.shape.iter().product::<i64>() as usize)
}

/// Gives the address of the elements, which last as long as the tensor, and their size in bytes unless `size` is NULL.
/// It is an error if they are not of `dtype`, or are strings or handles. An empty tensor's address is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_tensor_data(
    tensor: Option<&Tensor>,
    dtype: DType,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> Option<Box<Error>> {
    guard(|| {
        let size = size.map(|size| size.write(0));
        let data = required(data, "data")?.write(ptr::null());
        let (tensor, dtype) = (required(tensor, "tensor")?, dtype::from_c(dtype)?);
        if tensor.dtype != dtype {
            return Err(Error::invalid(format_args!("expected a {dtype} tensor, found {}", tensor.dtype)));
        }
        let bytes = match &tensor.elements {
            Elements::Owned(tensor) => tensor.bytes()?,
            Elements::Borrowed(bytes) => bytes.as_ref(),
        };
        *data = start(bytes).cast();
        if let Some(size) = size {
            *size = bytes.len();
        }
        Ok(())
    })
}

/// Gives the address and length of each of a string tensor's `count` elements. They last as long as the tensor, and do
/// not end in NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenrace_tensor_strings(
    tensor: Option<&Tensor>,
    strings: *mut *const c_char,
    lengths: *mut usize,
    count: usize,
) -> Option<Box<Error>> {
    guard(|| {
        // This shares the strings, so their addresses outlast it.
        let tensor = required(tensor, "tensor")?.to_rust()?;
        let elements = tensor.strings()?;
        if elements.len() != count {
            return Err(Error::invalid(format_args!("the tensor has {} strings, not {count}", elements.len())));
        }
        // SAFETY: the caller gives room for `count` of each.
        let (strings, lengths) = unsafe { (room(strings, count, "strings")?, room(lengths, count, "lengths")?) };
        for ((element, string), length) in elements.zip(strings).zip(lengths) {
            string.write(if element.is_empty() { c"".as_ptr() } else { element.as_ptr().cast() });
            length.write(element.len());
        }
        Ok(())
    })
}

/// Frees a tensor, but not the memory that it borrows.
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_tensor_free(tensor: Option<Box<Tensor>>) {
    free(tensor);
}
