//! Between the public tensors, the internal ones that recorded answers are read as, and plain numbers.

use tenrace::Tensor;

macro_rules! for_each_type {
    ($each:ident) => {
        for_each_type!($each: f32 f64 i8 u8 i16 u16 i32 u32 i64 bool)
    };
    ($each:ident: $($type:ty)*) => {
        None$(.or($each!($type)))*.unwrap()
    };
}

pub fn public(x: &tenrace_tensor::Tensor) -> Tensor {
    macro_rules! copy {
        ($type:ty) => {
            x.values::<$type>().ok().map(|values| Tensor::new(x.shape(), values).unwrap())
        };
    }
    for_each_type!(copy)
}

pub fn numbers(x: &Tensor) -> Vec<f64> {
    macro_rules! widen {
        ($type:ty) => {
            x.values::<$type>().ok().map(|values| tenrace_tensor::Tensor::vector(values).to_f64s().unwrap())
        };
    }
    for_each_type!(widen)
}
