//! Internal to tenrace: TensorFlow's linear algebra, on the library faer.
//!
//! Every routine works on float64 or complex128 matrices, so the library is compiled for two types and not four. It is a
//! crate of its own so that this happens once.

mod bands;
mod batch;
mod factors;
mod functions;
mod scalar;
mod solves;

use faer::Mat;
use tenrace_pool::Pool;
use tenrace_tensor::{Complex64, DType, Result, Tensor, bail, ensure};

use self::batch::Part;
use self::scalar::Scalar;

/// What to do with each matrix of a batch.
#[derive(Clone, Copy)]
pub enum Routine {
    Cholesky,
    CholeskyGradient,
    Lu,
    Qr {
        is_full: bool,
    },
    Svd {
        has_vectors: bool,
        is_full: bool,
    },
    HermitianEigen {
        has_vectors: bool,
    },
    Eigen {
        has_vectors: bool,
    },
    Determinant,
    LogDeterminant,
    Inverse {
        adjoint: bool,
    },
    Solve {
        adjoint: bool,
    },
    TriangularSolve {
        is_lower: bool,
        adjoint: bool,
    },
    BandedSolve {
        is_lower: bool,
        adjoint: bool,
    },
    TridiagonalSolve {
        pivots: bool,
        perturbs: bool,
    },
    /// `epsilon` is that of the operands' own type, and decides their rank.
    LeastSquares {
        is_fast: bool,
        epsilon: f64,
    },
    SquareRoot,
    Logarithm,
}

/// The results of `routine`, as float64, complex128 or int64. All of `inputs` must be float64, or all complex128, but for
/// the regulariser of a least squares.
pub fn run(routine: Routine, inputs: &[Tensor], pool: &Pool) -> Result<Vec<Tensor>> {
    match inputs.first().map(Tensor::dtype) {
        Some(DType::F64) => run_on::<f64>(routine, inputs, pool),
        Some(DType::C128) => run_on::<Complex64>(routine, inputs, pool),
        _ => bail!("its matrices must hold floats or complex numbers"),
    }
}

fn run_on<T: Scalar>(routine: Routine, inputs: &[Tensor], pool: &Pool) -> Result<Vec<Tensor>> {
    let (matrices, regularizer) = match (routine, inputs) {
        (Routine::LeastSquares { .. }, [matrices @ .., regularizer]) => match regularizer.values::<f64>()? {
            &[weight] if weight >= 0.0 => (matrices, weight),
            _ => bail!("`l2_regularizer` must be a scalar that is not negative, not {regularizer:?}"),
        },
        _ => (inputs, 0.0),
    };
    let broadcasts = matches!(routine, Routine::TriangularSolve { .. } | Routine::BandedSolve { .. });
    let batch = batch::Batch::of(matrices, broadcasts)?;
    let shapes = result_shapes::<T>(routine, &batch.sizes())?;
    batch.map::<T>(&shapes, pool, |matrices| one(routine, matrices, regularizer))
}

type Shaped = (DType, Vec<usize>);

/// The type and shape of each result for one matrix, or `None` for a result that was not asked for. It fails unless the
/// matrices, which have these sizes, fit the routine.
fn result_shapes<T: Scalar>(routine: Routine, sizes: &[[usize; 2]]) -> Result<Vec<Option<Shaped>>> {
    use Routine::*;
    let ([rows, columns], last) = (sizes[0], sizes[sizes.len() - 1]);
    let (own, least) = (|shape: &[usize]| Some((T::DTYPE, shape.to_vec())), rows.min(columns));
    let is_any_shape =
        matches!(routine, Qr { .. } | Svd { .. } | LeastSquares { .. } | BandedSolve { .. } | TridiagonalSolve { .. });
    ensure!(is_any_shape || rows == columns, "the matrices must be square, but are {rows} by {columns}");
    let equations = if matches!(routine, BandedSolve { .. } | TridiagonalSolve { .. }) { columns } else { rows };
    ensure!(
        sizes.len() == 1 || last[0] == equations,
        "there are {equations} equations, but the right sides have {} rows",
        last[0]
    );
    Ok(match routine {
        Cholesky | Inverse { .. } | SquareRoot | Logarithm => vec![own(&[rows, rows])],
        CholeskyGradient if last == sizes[0] => vec![own(&last)],
        CholeskyGradient => bail!("the gradient must have the shape of the factor"),
        Lu => vec![own(&[rows, rows]), Some((DType::I64, vec![rows]))],
        Qr { is_full } => {
            let inner = if is_full { rows } else { least };
            vec![own(&[rows, inner]), own(&[inner, columns])]
        }
        Svd { has_vectors, is_full } => {
            let vectors = |size| own(&[size, if is_full { size } else { least }]).filter(|_| has_vectors);
            vec![own(&[least]), vectors(rows), vectors(columns)]
        }
        HermitianEigen { has_vectors } => vec![own(&[rows]), own(&[rows, rows]).filter(|_| has_vectors)],
        Eigen { has_vectors } => {
            vec![Some((DType::C128, vec![rows])), has_vectors.then(|| (DType::C128, vec![rows, rows]))]
        }
        Determinant => vec![own(&[])],
        LogDeterminant => vec![own(&[]), own(&[])],
        TridiagonalSolve { .. } if rows != 3 => bail!("there must be 3 diagonals, not {rows}"),
        BandedSolve { .. } if rows == 0 || rows > columns => {
            bail!("a matrix of size {columns} cannot have {rows} bands")
        }
        Solve { .. } | TriangularSolve { .. } | BandedSolve { .. } | TridiagonalSolve { .. } | LeastSquares { .. } => {
            vec![own(&[columns, last[1]])]
        }
    })
}

/// The results that were asked for, from one matrix of each operand.
fn one<T: Scalar>(routine: Routine, matrices: &[Mat<T>], regularizer: f64) -> Result<Vec<Part>> {
    let (a, b) = (&matrices[0], &matrices[matrices.len() - 1]);
    let matrix = match routine {
        Routine::Lu => return factors::lu(a),
        Routine::Qr { is_full } => return Ok(factors::qr(a, is_full)),
        Routine::Svd { has_vectors, is_full } => return factors::svd(a, has_vectors, is_full),
        Routine::HermitianEigen { has_vectors } => return factors::hermitian_eigen(a, has_vectors),
        Routine::Eigen { has_vectors } => return factors::eigen(a, has_vectors),
        Routine::Determinant | Routine::LogDeterminant => {
            let (sign, log) = factors::log_determinant(a);
            return Ok(match routine {
                Routine::Determinant => vec![Part::of([sign * T::real(log.exp())])],
                _ => vec![Part::of([sign]), Part::of([T::real(log)])],
            });
        }
        Routine::Cholesky => factors::cholesky(a),
        Routine::CholeskyGradient => factors::cholesky_gradient(a, b),
        Routine::Inverse { adjoint } => solves::general(a, &Mat::identity(a.nrows(), a.nrows()), adjoint)?,
        Routine::Solve { adjoint } => solves::general(a, b, adjoint)?,
        Routine::TriangularSolve { is_lower, adjoint } => solves::triangular(a, b, is_lower, adjoint),
        Routine::BandedSolve { is_lower, adjoint } => bands::triangular(a, b, is_lower, adjoint)?,
        Routine::TridiagonalSolve { pivots, perturbs } => bands::tridiagonal(a, b, pivots, perturbs),
        Routine::LeastSquares { is_fast: true, .. } => solves::normal_equations(a, b, regularizer)?,
        Routine::LeastSquares { epsilon, .. } => solves::least_norm(a, b, epsilon)?,
        Routine::SquareRoot => functions::square_root(a),
        Routine::Logarithm => functions::logarithm(a),
    };
    Ok(vec![Part::matrix(matrix.as_ref())])
}
