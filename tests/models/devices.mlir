!v = tensor<3xf32>
!i = tensor<i32>
!cell = tensor<!tf_type.resource<!v>>

// Adds x to itself `count` times, by way of an index that is checked inside the loop.
func.func @looped(%x: !v, %count: !i) -> tensor<f32> {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %one = "tf.Const"() {value = dense<1> : !i} : () -> !i
  %none = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %0:2 = "tf.WhileRegion"(%zero, %none) ({
  ^bb0(%at: !i, %sum: tensor<f32>):
    %more = "tf.Less"(%at, %count) : (!i, !i) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%at: !i, %sum: tensor<f32>):
    %item = "tf.GatherV2"(%x, %at, %zero) : (!v, !i, !i) -> tensor<f32> loc("pick")
    %next = "tf.AddV2"(%at, %one) : (!i, !i) -> !i
    %total = "tf.AddV2"(%sum, %item) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "tf.Yield"(%next, %total) : (!i, tensor<f32>) -> ()
  }) {is_stateless = false} : (!i, tensor<f32>) -> (!i, tensor<f32>)
  return %0#1 : tensor<f32>
}

func.func @guarded(%p: !v) -> (!v, !v) {
  %zero = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %one = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %tiny = "tf.Const"() {value = dense<1.0e-9> : tensor<f32>} : () -> tensor<f32>
  %rest = "tf.Sub"(%one, %p) : (tensor<f32>, !v) -> !v
  %guarded = "tf.AddV2"(%rest, %tiny) : (!v, tensor<f32>) -> !v
  %unsigned = "tf.AddV2"(%p, %zero) : (!v, tensor<f32>) -> !v
  return %guarded, %unsigned : !v, !v
}

func.func @scattered(%x: !v, %places: tensor<4x1xi32>, %updates: tensor<4xf32>) -> !v {
  %0 = "tf.TensorScatterUpdate"(%x, %places, %updates) : (!v, tensor<4x1xi32>, tensor<4xf32>) -> !v
  return %0 : !v
}

func.func @cut(%text: tensor<3x!tf_type.string>) -> !v {
  %x = "tf.StringToNumber"(%text) : (tensor<3x!tf_type.string>) -> !v
  %square = "tf.Mul"(%x, %x) : (!v, !v) -> !v
  %negated = "tf_device.launch"() ({
    %0 = "tf.Neg"(%square) : (!v) -> !v
    tf_device.return %0 : !v
  }) {device = "/job:localhost/device:CPU:0"} : () -> !v
  %floor = "tf.Floor"(%negated) {device = "/device:GPU:1"} : (!v) -> !v
  return %floor : !v
}
