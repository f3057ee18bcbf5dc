// passes: test-tf-lower-tf
// -----
// Arithmetic of two floats. Some forms keep their answers only where no operand is negative.
// fast-math
// lacks: "tf.Add"
// lacks: "tf.SquaredDifference"
// lacks: "tf.DivNoNan"
// lacks: "tf.MulNoNan"
// lacks: "tf.Xdivy"
// lacks: "tf.Xlogy"
// lacks: "tf.Xlog1py"
// lacks: "tf.TruncateDiv"
// same answers
func.func @add(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.Add"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @squareddifference(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.SquaredDifference"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @divnonan(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.DivNoNan"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @mulnonan(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.MulNoNan"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @xdivy(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>) {
  %size = "tf.Abs"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "tf.Xdivy"(%size, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @xlogy(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>) {
  %size = "tf.Abs"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "tf.Xlogy"(%size, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @xlog1py(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>) {
  %size = "tf.Abs"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "tf.Xlog1py"(%size, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @truncatediv(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.TruncateDiv"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
// -----
// Functions of one float.
// lacks: "tf.Square"
// lacks: "tf.Reciprocal"
// lacks: "tf.Inv"
// lacks: "tf.Softmax"
// lacks: "tf.LogSoftmax"
// lacks: "tf.ZerosLike"
// lacks: "tf.OnesLike"
// same answers
func.func @square(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.Square"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @reciprocal(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.Reciprocal"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @inv(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.Inv"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @softmax(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.Softmax"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @logsoftmax(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.LogSoftmax"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @zeroslike(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.ZerosLike"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @oneslike(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.OnesLike"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
// -----
// Tests of a float.
// lacks: "tf.IsNan"
// lacks: "tf.IsInf"
// lacks: "tf.IsFinite"
// same answers
func.func @isnan(%a: tensor<2x3xf32>) -> (tensor<2x3xi1>) {
  %0 = "tf.IsNan"(%a) : (tensor<2x3xf32>) -> tensor<2x3xi1>
  return %0 : tensor<2x3xi1>
}
func.func @isinf(%a: tensor<2x3xf32>) -> (tensor<2x3xi1>) {
  %0 = "tf.IsInf"(%a) : (tensor<2x3xf32>) -> tensor<2x3xi1>
  return %0 : tensor<2x3xi1>
}
func.func @isfinite(%a: tensor<2x3xf32>) -> (tensor<2x3xi1>) {
  %0 = "tf.IsFinite"(%a) : (tensor<2x3xf32>) -> tensor<2x3xi1>
  return %0 : tensor<2x3xi1>
}
// -----
// Integers are whole already.
// lacks: "tf.Round"
// same answers
func.func @round(%a: tensor<2x3xi32>) -> (tensor<2x3xi32>) {
  %0 = "tf.Round"(%a) : (tensor<2x3xi32>) -> tensor<2x3xi32>
  return %0 : tensor<2x3xi32>
}
// -----
// A quotient of integers is truncated already.
// lacks: "tf.TruncateDiv"
// same answers
func.func @truncatediv(%a: tensor<2x3xi32>, %b: tensor<2x3xi32>) -> (tensor<2x3xi32>) {
  %0 = "tf.TruncateDiv"(%a, %b) : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  return %0 : tensor<2x3xi32>
}
// -----
// A complex difference meets its conjugate.
// lacks: "tf.SquaredDifference"
// same answers
// ops: Sub Conj Mul
func.func @squareddifference(%a: tensor<3xcomplex<f32>>, %b: tensor<3xcomplex<f32>>) -> (tensor<3xcomplex<f32>>) {
  %0 = "tf.SquaredDifference"(%a, %b) : (tensor<3xcomplex<f32>>, tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>>
  return %0 : tensor<3xcomplex<f32>>
}
// -----
// Functions that round differently, or lose the sign of zero.
// lacks: "tf.Expm1"
// lacks: "tf.Round"
// lacks: "tf.Rint"
// lacks: "tf.Selu"
// lacks: "tf.Lgamma"
// same answers
// fast-math
func.func @expm1(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %size = "tf.Abs"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "tf.Expm1"(%size) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @round(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %size = "tf.Abs"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "tf.Round"(%size) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @rint(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %size = "tf.Abs"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "tf.Rint"(%size) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @selu(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %size = "tf.Abs"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "tf.Selu"(%size) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @lgamma(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.Lgamma"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
// -----
// A half is widened for its gamma function.
// lacks: "tf.Lgamma"
// same answers
// fast-math
func.func @lgamma(%a: tensor<4xf16>) -> (tensor<4xf16>) {
  %0 = "tf.Lgamma"(%a) : (tensor<4xf16>) -> tensor<4xf16>
  return %0 : tensor<4xf16>
}
// -----
// Gradients.
// lacks: "tf.RsqrtGrad"
// lacks: "tf.SqrtGrad"
// lacks: "tf.TanhGrad"
// lacks: "tf.SeluGrad"
// same answers
// fast-math
func.func @rsqrtgrad(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %nonzero = "tf.Const"() {value = dense<[[1.0, -2.0, 0.5], [3.0, 4.0, -1.0]]> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %0 = "tf.RsqrtGrad"(%a, %nonzero) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @sqrtgrad(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %nonzero = "tf.Const"() {value = dense<[[1.0, -2.0, 0.5], [3.0, 4.0, -1.0]]> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %0 = "tf.SqrtGrad"(%a, %nonzero) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @tanhgrad(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.TanhGrad"(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @selugrad(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.SeluGrad"(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
// -----
// A sum of five is a tree.
// lacks: "tf.AddN"
// same answers
// fast-math
// ops: AddV2 AddV2 AddV2 AddV2
func.func @addn(%a: tensor<2x3xi32>, %b: tensor<2x3xi32>, %c: tensor<2x3xi32>, %d: tensor<2x3xi32>, %e: tensor<2x3xi32>) -> (tensor<2x3xi32>) {
  %0 = "tf.AddN"(%a, %b, %c, %d, %e) : (tensor<2x3xi32>, tensor<2x3xi32>, tensor<2x3xi32>, tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  return %0 : tensor<2x3xi32>
}
// -----
// Rounding would lose the sign of zero.
// unchanged
func.func @f(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %size = "tf.Abs"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %0 = "tf.Round"(%size) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
// -----
// Half the sum of squares.
// lacks: "tf.L2Loss"
// same answers
func.func @f(%a: tensor<2x3xf32>) -> (tensor<f32>) {
  %0 = "tf.L2Loss"(%a) : (tensor<2x3xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}
// -----
// A product of mixed types.
// lacks: "tf.SparseMatMul"
// same answers
func.func @f(%a: tensor<2x3xbf16>, %b: tensor<2x4xf32>) -> (tensor<3x4xf32>) {
  %0 = "tf.SparseMatMul"(%a, %b) {transpose_a = true} : (tensor<2x3xbf16>, tensor<2x4xf32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}
// -----
// Cross entropy.
// lacks: "tf.SoftmaxCrossEntropyWithLogits"
// same answers
// fast-math
func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> (tensor<2xf32>, tensor<2x3xf32>) {
  %0:2 = "tf.SoftmaxCrossEntropyWithLogits"(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>) -> (tensor<2xf32>, tensor<2x3xf32>)
  return %0#0, %0#1 : tensor<2xf32>, tensor<2x3xf32>
}
// -----
// Cross entropy by class.
// lacks: "tf.SparseSoftmaxCrossEntropyWithLogits"
// same answers
// fast-math
func.func @f(%a: tensor<2x3xf32>) -> (tensor<2xf32>, tensor<2x3xf32>) {
  %0 = "tf.Const"() {value = dense<[2, 0]> : tensor<2xi64>} : () -> tensor<2xi64>
  %1:2 = "tf.SparseSoftmaxCrossEntropyWithLogits"(%a, %0) : (tensor<2x3xf32>, tensor<2xi64>) -> (tensor<2xf32>, tensor<2x3xf32>)
  return %1#0, %1#1 : tensor<2xf32>, tensor<2x3xf32>
}
// -----
// Fake quantisation.
// lacks: "tf.FakeQuantWithMinMaxArgs"
// same answers
// fast-math
func.func @f(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.FakeQuantWithMinMaxArgs"(%a) {min = -0.7 : f32, max = 2.0 : f32, num_bits = 5 : i64, narrow_range = true} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
// -----
// The gradient of a bias.
// lacks: "tf.BiasAddGrad"
// same answers
func.func @f(%a: tensor<2x3x2x2xf32>) -> (tensor<3xf32>) {
  %0 = "tf.BiasAddGrad"(%a) {data_format = "NCHW"} : (tensor<2x3x2x2xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
// -----
// Fill.
// lacks: "tf.Fill"
// same answers
func.func @f(%a: tensor<f32>) -> (tensor<2x3xf32>) {
  %0 = "tf.Const"() {value = dense<[2, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.Fill"(%0, %a) : (tensor<2xi32>, tensor<f32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}
// -----
// Empty.
// lacks: "tf.Empty"
// same answers
func.func @f() -> (tensor<2x3xf32>) {
  %0 = "tf.Const"() {value = dense<[2, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.Empty"(%0) {init = true} : (tensor<2xi32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}
// -----
// Size.
// lacks: "tf.Size"
// same answers
func.func @f(%a: tensor<?x3xf32>) -> (tensor<i64>) {
  %0 = "tf.Size"(%a) : (tensor<?x3xf32>) -> tensor<i64>
  return %0 : tensor<i64>
}
// -----
// Pad.
// lacks: "tf.Pad"
// same answers
func.func @f(%a: tensor<2x3xf32>) -> (tensor<3x5xf32>) {
  %0 = "tf.Const"() {value = dense<[[0, 1], [2, 0]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %1 = "tf.Pad"(%a, %0) : (tensor<2x3xf32>, tensor<2x2xi32>) -> tensor<3x5xf32>
  return %1 : tensor<3x5xf32>
}
// -----
// Pack.
// lacks: "tf.Pack"
// same answers
func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> (tensor<2x3x2xf32>) {
  %0 = "tf.Pack"(%a, %b) {axis = -1 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3x2xf32>
  return %0 : tensor<2x3x2xf32>
}
// -----
// The last of two items for one place stays.
// lacks: "tf.DynamicStitch"
// same answers
func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> (tensor<3x3xf32>) {
  %0 = "tf.Const"() {value = dense<[2, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.Const"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %2 = "tf.DynamicStitch"(%0, %1, %a, %b) : (tensor<2xi32>, tensor<2xi32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<3x3xf32>
  return %2 : tensor<3x3xf32>
}
// -----
// Shifts of one axis add up.
// lacks: "tf.Roll"
// same answers
func.func @f(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf.Const"() {value = dense<[1, -5, 3]> : tensor<3xi32>} : () -> tensor<3xi32>
  %1 = "tf.Const"() {value = dense<[0, 1, -1]> : tensor<3xi32>} : () -> tensor<3xi32>
  %2 = "tf.Roll"(%a, %0, %1) : (tensor<2x3xf32>, tensor<3xi32>, tensor<3xi32>) -> tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}
// -----
// Space to batch.
// lacks: "tf.SpaceToBatchND"
// same answers
func.func @f(%a: tensor<2x3x4x2xf32>) -> (tensor<12x2x2x2xf32>) {
  %0 = "tf.Const"() {value = dense<[2, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.Const"() {value = dense<[[1, 0], [1, 1]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %2 = "tf.SpaceToBatchND"(%a, %0, %1) : (tensor<2x3x4x2xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<12x2x2x2xf32>
  return %2 : tensor<12x2x2x2xf32>
}
// -----
// Batch to space.
// lacks: "tf.BatchToSpaceND"
// same answers
func.func @f(%a: tensor<12x2x2x2xf32>) -> (tensor<2x3x4x2xf32>) {
  %0 = "tf.Const"() {value = dense<[2, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.Const"() {value = dense<[[1, 0], [1, 1]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %2 = "tf.BatchToSpaceND"(%a, %0, %1) : (tensor<12x2x2x2xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<2x3x4x2xf32>
  return %2 : tensor<2x3x4x2xf32>
}
// -----
// Nearest neighbours.
// lacks: "tf.ResizeNearestNeighbor"
// same answers
func.func @f(%a: tensor<2x?x5x2xf32>) -> (tensor<2x4x3x2xf32>) {
  %0 = "tf.Const"() {value = dense<[4, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.ResizeNearestNeighbor"(%a, %0) : (tensor<2x?x5x2xf32>, tensor<2xi32>) -> tensor<2x4x3x2xf32>
  return %1 : tensor<2x4x3x2xf32>
}
// -----
// A band.
// lacks: "tf.MatrixBandPart"
// same answers
func.func @f(%a: tensor<2x?x4xf32>) -> (tensor<2x?x4xf32>) {
  %0 = "tf.Const"() {value = dense<1> : tensor<i64>} : () -> tensor<i64>
  %1 = "tf.Const"() {value = dense<-1> : tensor<i64>} : () -> tensor<i64>
  %2 = "tf.MatrixBandPart"(%a, %0, %1) : (tensor<2x?x4xf32>, tensor<i64>, tensor<i64>) -> tensor<2x?x4xf32>
  return %2 : tensor<2x?x4xf32>
}
// -----
// A scatter.
// lacks: "tf.ScatterNd"
// same answers
func.func @f(%a: tensor<2x3xf32>) -> (tensor<4x3xf32>) {
  %0 = "tf.Const"() {value = dense<[[3], [3]]> : tensor<2x1xi32>} : () -> tensor<2x1xi32>
  %1 = "tf.Const"() {value = dense<[4, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %2 = "tf.ScatterNd"(%0, %a, %1) : (tensor<2x1xi32>, tensor<2x3xf32>, tensor<2xi32>) -> tensor<4x3xf32>
  return %2 : tensor<4x3xf32>
}
// -----
// An update of booleans.
// lacks: "tf.TensorScatterUpdate"
// same answers
// fast-math
func.func @f(%a: tensor<4xi1>, %b: tensor<2xi1>) -> (tensor<4xi1>) {
  %0 = "tf.Const"() {value = dense<[[3], [1]]> : tensor<2x1xi32>} : () -> tensor<2x1xi32>
  %1 = "tf.TensorScatterUpdate"(%a, %0, %b) : (tensor<4xi1>, tensor<2x1xi32>, tensor<2xi1>) -> tensor<4xi1>
  return %1 : tensor<4xi1>
}
// -----
// A permutation is scattered.
// fast-math
// ops: Reshape TensorScatterAdd Sub Mul TensorScatterAdd AddV2
func.func @f(%a: tensor<3xi32>) -> (tensor<3xi32>) {
  %0 = "tf.InvertPermutation"(%a) : (tensor<3xi32>) -> tensor<3xi32>
  return %0 : tensor<3xi32>
}
// -----
// A composition is taken apart.
// ops: Neg Exp
func.func @f(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>) {
  %0 = "tf._UnaryOpsComposition"(%a) {op_names = ["Neg", "Exp"]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
