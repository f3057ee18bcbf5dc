// -----
// passes: tenrace-xla-meaning
// same answers
// has: "tf.Cast"
func.func @main(%x: tensor<3xf32>) -> tensor<3xi8> {
  %y = "tf.PartitionedCall"(%x) {f = @compiled, _XlaMustCompile = true} : (tensor<3xf32>) -> tensor<3xi8>
  return %y : tensor<3xi8>
}
func.func private @compiled(%x: tensor<3xf32>) -> tensor<3xi8> {
  %y = "tf.Cast"(%x) : (tensor<3xf32>) -> tensor<3xi8>
  return %y : tensor<3xi8>
}
