!v = tensor<?xf32>

func.func @pair(%x: !v) -> !v {
  %groups = "tf.Const"() {value = dense<[[0, 1]]> : tensor<1x2xi32>} : () -> tensor<1x2xi32>
  %squares = "tf.Mul"(%x, %x) : (!v, !v) -> !v
  %0 = "tf.CrossReplicaSum"(%squares, %groups) : (!v, tensor<1x2xi32>) -> !v
  return %0 : !v
}

func.func @groups(%x: !v) -> !v {
  %groups = "tf.Const"() {value = dense<[[0, 3], [2, 1]]> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %0 = "tf.CrossReplicaSum"(%x, %groups) : (!v, tensor<2x2xi32>) -> !v
  return %0 : !v
}

func.func @region(%a: !v, %b: !v, %scale: !v) -> (!v, !v, !v, !v) {
  %groups = "tf.Const"() {value = dense<[[0, 1]]> : tensor<1x2xi32>} : () -> tensor<1x2xi32>
  %0:4 = tf_device.replicate([%a, %b] as %x: !v, %scale as %factor: !v) {n = 2 : i32} {
    %scaled = "tf.Mul"(%x, %factor) : (!v, !v) -> !v
    %sum = "tf.CrossReplicaSum"(%scaled, %groups) : (!v, tensor<1x2xi32>) -> !v
    tf_device.return %sum, %scaled : !v, !v
  }
  return %0#0, %0#1, %0#2, %0#3 : !v, !v, !v, !v
}

func.func @square(%x: !v) -> !v {
  %0 = "tf.Mul"(%x, %x) : (!v, !v) -> !v
  return %0 : !v
}

func.func @total(%x: !v) -> tensor<f32> {
  %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Sum"(%x, %axis) : (!v, tensor<i32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// Only a replica with a positive total comes to the sum.
func.func @sometimes(%x: !v) -> !v {
  %zero = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %total = func.call @total(%x) : (!v) -> tensor<f32>
  %positive = "tf.Greater"(%total, %zero) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %0 = "tf.If"(%positive, %x) {then_branch = @pair, else_branch = @square, is_stateless = false} : (tensor<i1>, !v) -> !v
  return %0 : !v
}
