//! The ops of Fourier transforms, which share their work among threads.

use tenrace_ir::{Graph, Kind, Op};
use tenrace_pool::Pool;
use tenrace_tensor::{Result, Tensor, ensure};

use crate::ThreadedKernel;
use crate::codecs::fourier;
use crate::node::Node;
use crate::operands::sizes;

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<ThreadedKernel>> {
    let node = Node { graph, op };
    let complex = |axes, inverse| -> ThreadedKernel {
        Box::new(move |inputs, pool| Ok(vec![fourier::complex(&inputs[0], axes, inverse, pool)?]))
    };
    Ok(Some(match graph.kind(op) {
        Kind::TfFFT => complex(1, false),
        Kind::TfFFT2D => complex(2, false),
        Kind::TfFFT3D => complex(3, false),
        Kind::TfIFFT => complex(1, true),
        Kind::TfIFFT2D => complex(2, true),
        Kind::TfIFFT3D => complex(3, true),
        Kind::TfRFFT => real(node, 1, fourier::from_real)?,
        Kind::TfRFFT2D => real(node, 2, fourier::from_real)?,
        Kind::TfRFFT3D => real(node, 3, fourier::from_real)?,
        Kind::TfIRFFT => real(node, 1, fourier::to_real)?,
        Kind::TfIRFFT2D => real(node, 2, fourier::to_real)?,
        Kind::TfIRFFT3D => real(node, 3, fourier::to_real)?,
        _ => return Ok(None),
    }))
}

fn real(node: Node, axes: usize, transform: fn(&Tensor, &[usize], &Pool) -> Result<Tensor>) -> Result<ThreadedKernel> {
    let dtype = node.result_dtype()?;
    Ok(Box::new(move |inputs, pool| {
        let lengths = sizes(&inputs[1], "fft_length")?;
        ensure!(lengths.len() == axes, "`fft_length` must have {axes} entries, not {lengths:?}");
        let result = transform(&inputs[0], &lengths, pool)?;
        ensure!(result.dtype() == dtype, "{} does not transform to {dtype}", inputs[0].dtype());
        Ok(vec![result])
    }))
}
