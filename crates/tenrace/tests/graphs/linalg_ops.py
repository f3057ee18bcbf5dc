"""Writes `linalg_ops.pb` and TensorFlow's answers for it, as `make.py` does for its graphs.

The signs of singular vectors and eigenvectors are open, so the answers are the matrices that they give back.
"""

import tensorflow as tf
from make import flat, record, varied

raw = tf.raw_ops


def linalg_ops(n):
    def floats(*shape):
        return varied(n, *shape)

    def parts(z):
        return flat(tf.math.real(z), tf.math.imag(z))

    square, tall, right = floats(2, 3, 3) + 3 * tf.eye(3), floats(2, 4, 3) + tf.eye(4, 3), floats(2, 3, 2)
    positive = tf.matmul(square, square, transpose_b=True) / 9
    mixed = tf.complex(square, floats(2, 3, 3)[::-1])
    # The second element has the larger modulus, and the first the larger sum of parts.
    close = tf.complex([[1.0, 2.0], [1.7, 1.0]] + 0 * square[0, :2, :2], [[1.0, 0.0], [0.0, 1.0]])
    singular, u, v = tf.linalg.svd(tall)
    values, vectors = tf.linalg.eigh(positive)
    roots, modes = tf.linalg.eig(square)
    diagonals, bands = floats(3, 4) + [[0.0], [4.0], [0.0]], floats(2, 4) + 3
    upper, main, lower = tf.split(diagonals, 3)
    factors = raw.Lu(input=close)
    return {
        "cholesky": flat(tf.linalg.cholesky(positive), raw.CholeskyGrad(l=tf.linalg.cholesky(positive), grad=square)),
        "lu": flat(raw.Lu(input=square[:, ::-1]), parts(factors.lu), factors.p),
        "qr": flat(tf.linalg.qr(tall)),
        "svd": flat(singular, tf.matmul(u * singular[:, None], v, transpose_b=True) + 9),
        "symmetric_spectrum": flat(values, tf.matmul(vectors * values[:, None], vectors, transpose_b=True) + 9),
        "spectrum": parts(modes * roots[:, None] @ tf.linalg.inv(modes)) + 9,
        "determinants": flat(tf.linalg.det(square), tf.linalg.slogdet(-square)),
        "inverses": flat(tf.linalg.inv(square), parts(tf.linalg.inv(mixed, adjoint=True))),
        "solves": flat(
            tf.linalg.solve(square, right),
            tf.linalg.triangular_solve(square, right[0], lower=False, adjoint=True),
            [raw.MatrixSolveLs(matrix=tall, rhs=floats(2, 4, 2), l2_regularizer=0.1, fast=f) for f in (True, False)],
        ),
        "bands": flat(
            [
                raw.BandedTriangularSolve(matrix=bands, rhs=floats(4, 2), lower=is_lower, adjoint=is_adjoint)
                for is_lower in (False, True)
                for is_adjoint in (False, True)
            ],
            raw.TridiagonalSolve(diagonals=diagonals, rhs=floats(4, 2)),
            raw.TridiagonalMatMul(superdiag=upper, maindiag=main, subdiag=lower, rhs=floats(4, 2)),
        ),
        "functions": flat(tf.linalg.sqrtm(positive), parts(tf.linalg.logm(mixed))) + 1,
    }


if __name__ == "__main__":
    record(linalg_ops, [0, 3], compiled=False)
