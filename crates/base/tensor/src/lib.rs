//! Internal to tenrace: tensors, their element types, and the error that every layer returns.

mod buffer;
mod dtype;
mod error;
mod tensor;
mod words;

pub use buffer::{Buffer, Mapping, Remote};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};
pub use tensor::{Handle, MAX_RANK, Tensor, element_count, row_major_strides};
