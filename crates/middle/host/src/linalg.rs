//! The ops of linear algebra. `tenrace_linalg` does the work, in double precision.

use tenrace_ir::{Graph, Kind, Op, keys};
use tenrace_linalg::Routine;
use tenrace_tensor::{DType, Result, Tensor, ensure};

use crate::ThreadedKernel;
use crate::node::Node;
use crate::operands::convert;

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<ThreadedKernel>> {
    let node = Node { graph, op };
    let (adjoint, is_lower, is_full) =
        (|| node.get(keys::ADJOINT), || node.get(keys::LOWER), || node.get(keys::FULL_MATRICES));
    let routine = match graph.kind(op) {
        Kind::TfCholesky => Routine::Cholesky,
        Kind::TfCholeskyGrad => Routine::CholeskyGradient,
        Kind::TfLu => Routine::Lu,
        Kind::TfQr => Routine::Qr { is_full: is_full()? },
        Kind::TfSvd => Routine::Svd { has_vectors: node.get(keys::COMPUTE_UV)?, is_full: is_full()? },
        Kind::TfSelfAdjointEigV2 => Routine::HermitianEigen { has_vectors: node.get(keys::COMPUTE_V)? },
        Kind::TfEig => Routine::Eigen { has_vectors: node.get(keys::COMPUTE_V)? },
        Kind::TfMatrixDeterminant => Routine::Determinant,
        Kind::TfLogMatrixDeterminant => Routine::LogDeterminant,
        Kind::TfMatrixInverse => Routine::Inverse { adjoint: adjoint()? },
        Kind::TfMatrixSolve => Routine::Solve { adjoint: adjoint()? },
        Kind::TfMatrixTriangularSolve => Routine::TriangularSolve { is_lower: is_lower()?, adjoint: adjoint()? },
        Kind::TfBandedTriangularSolve => Routine::BandedSolve { is_lower: is_lower()?, adjoint: adjoint()? },
        Kind::TfTridiagonalSolve => Routine::TridiagonalSolve {
            pivots: node.get(keys::PARTIAL_PIVOTING)?,
            perturbs: node.get(keys::PERTURB_SINGULAR)?,
        },
        Kind::TfMatrixSolveLs => {
            let is_double = matches!(node.result_dtype()?, DType::F64 | DType::C128);
            Routine::LeastSquares {
                is_fast: node.get(keys::FAST)?,
                epsilon: if is_double { f64::EPSILON } else { f32::EPSILON.into() },
            }
        }
        Kind::TfMatrixSquareRoot => Routine::SquareRoot,
        Kind::TfMatrixLogarithm => Routine::Logarithm,
        _ => return Ok(None),
    };
    let dtypes = node.result_dtypes()?;
    Ok(Some(Box::new(move |inputs, pool| {
        let results = tenrace_linalg::run(routine, &inputs.iter().map(widened).collect::<Result<Vec<_>>>()?, pool)?;
        results.iter().zip(&dtypes).map(|(result, &dtype)| convert(result, dtype)).collect()
    })))
}

fn widened(x: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype();
    ensure!(dtype.is_float() || dtype.is_complex(), "it takes floats or complex numbers, not {dtype}");
    convert(x, if dtype.is_complex() { DType::C128 } else { DType::F64 })
}
