// `split` gives the rows of a matrix as a list, and `stack` joins them again.
!m = tensor<2x2xi32>
!l = tensor<!tf_type.variant<tensor<2xi32>>>

func.func @split(%x: !m) -> !l {
  %shape = "tf.Const"() {value = dense<2> : tensor<1xi32>} : () -> tensor<1xi32>
  %list = "tf.TensorListFromTensor"(%x, %shape) : (!m, tensor<1xi32>) -> !l
  return %list : !l
}

func.func @stack(%list: !l) -> !m {
  %shape = "tf.Const"() {value = dense<2> : tensor<1xi32>} : () -> tensor<1xi32>
  %x = "tf.TensorListStack"(%list, %shape) : (!l, tensor<1xi32>) -> !m
  return %x : !m
}
