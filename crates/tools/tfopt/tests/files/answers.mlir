// Passes whose other cases look only at the ops.
!f = tensor<2xf32>
!i = tensor<i32>
!b = tensor<i1>
!r = tensor<!tf_type.resource<tensor<2xf32>>>
// -----
// Calls are inlined, and dead functions go.
// passes: symbol-dce, inline
// ops: Neg Exp
// lacks: private
// same answers
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = "tf.PartitionedCall"(%x) {f = @negate} : (tensor<2xf32>) -> tensor<2xf32>
  %0 = "tf.PartitionedCall"(%a) {f = @grow} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @negate(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @grow(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @unused(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
// -----
// A graph of islands with a conditional and a stray node becomes a list of ops.
// passes: tf-executor-graph-pruning, tf-functionalize-control-flow, tf-executor-to-functional-conversion
// ops: IfRegion Exp
// same answers
func.func @f(%x: !f, %p: !b) -> !f {
  %out = tf_executor.graph {
    %no, %yes, %0 = tf_executor.Switch %x, %p : !f
    %a, %1 = tf_executor.island wraps "tf.Exp"(%yes) : (!f) -> !f
    %stray, %2 = tf_executor.island wraps "tf.Sin"(%x) : (!f) -> !f
    %both:3 = tf_executor.Merge %no, %a : !f
    tf_executor.fetch %both#0 : !f
  }
  return %out : !f
}
// -----
// A launch is its ops.
// passes: tf-inline-device-regions
// ops: Exp
// same answers
func.func @f(%x: !f) -> !f {
  %y = "tf_device.launch"() ({
    %0 = "tf.Exp"(%x) : (!f) -> !f
    tf_device.return %0 : !f
  }) {device = "/CPU:0"} : () -> !f
  return %y : !f
}
// -----
// A loop does less at each trip.
// passes: tf-hoist-loop-invariant, tf-remove-unused-while-results
// ops: Exp WhileRegion Greater Sub Mul
// same answers
func.func @f(%n: !i, %x: !f, %w: !f) -> !f {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %one = "tf.Const"() {value = dense<1> : !i} : () -> !i
  %r:3 = "tf.WhileRegion"(%n, %x, %x) ({
  ^bb0(%i: !i, %a: !f, %b: !f):
    %more = "tf.Greater"(%i, %zero) : (!i, !i) -> !b
    "tf.Yield"(%more) : (!b) -> ()
  }, {
  ^bb0(%i: !i, %a: !f, %b: !f):
    %j = "tf.Sub"(%i, %one) : (!i, !i) -> !i
    %e = "tf.Exp"(%w) : (!f) -> !f
    %c = "tf.Mul"(%a, %e) : (!f, !f) -> !f
    %d = "tf.Sin"(%b) : (!f) -> !f
    "tf.Yield"(%j, %c, %d) : (!i, !f, !f) -> ()
  }) {is_stateless = true} : (!i, !f, !f) -> (!i, !f, !f)
  return %r#1 : !f
}
// -----
// A variable that nothing writes freezes, and an update of another is spelled out.
// passes: tf-saved-model-optimize-global-tensors, tf-saved-model-freeze-global-tensors{allow-mutable-tensors}, tenrace-decompose-variables
// lacks: @w
// lacks: AssignSub
// same answers
func.func @f(%x: !f, %v: !r {tf_saved_model.bound_input = @v}, %w: !r {tf_saved_model.bound_input = @w}) -> !f {
  %a = "tf.ReadVariableOp"(%w) : (!r) -> !f
  %b = "tf.Mul"(%a, %x) : (!f, !f) -> !f
  "tf.AssignSubVariableOp"(%v, %b) : (!r, !f) -> ()
  %c = "tf.ReadVariableOp"(%v) : (!r) -> !f
  return %c : !f
}
"tf_saved_model.global_tensor"() {is_mutable, sym_name = "v", type = !f, value = dense<[1.0, 2.0]> : !f} : () -> ()
"tf_saved_model.global_tensor"() {is_mutable, sym_name = "w", type = !f, value = dense<[3.0, 5.0]> : !f} : () -> ()
// -----
// A variable becomes a builtin one.
// passes: tfl-legalize-state
// has: tfl.var_handle
// same answers
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %h = "tf.VarHandleOp"() {shared_name = "v"} : () -> tensor<!tf_type.resource<tensor<2xf32>>>
  "tf.AssignVariableOp"(%h, %x) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
  %0 = "tf.ReadVariableOp"(%h) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
// -----
// What is lowered for a runtime reads back.
// passes: tf-to-tfrt, tenrace-raise-runtime-forms
// has: tf.Mul
// same answers
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %0 = "tf.Mul"(%a, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
// -----
// A list becomes a tensor.
// passes: tfl-lower-static-tensor-list
// lacks: TensorList
// same answers
func.func @f(%x: tensor<2xf32>, %p: tensor<i1>) -> tensor<3x2xf32> {
  %e = "tf.Const"() {value = dense<[2]> : tensor<1xi32>} : () -> tensor<1xi32>
  %n = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
  %i = "tf.Cast"(%p) : (tensor<i1>) -> tensor<i32>
  %l = "tf.TensorListReserve"(%e, %n) : (tensor<1xi32>, tensor<i32>) -> tensor<!tf_type.variant<tensor<2xf32>>>
  %m = "tf.TensorListSetItem"(%l, %i, %x) : (tensor<!tf_type.variant<tensor<2xf32>>>, tensor<i32>, tensor<2xf32>) -> tensor<!tf_type.variant<tensor<2xf32>>>
  %0 = "tf.TensorListStack"(%m, %e) : (tensor<!tf_type.variant<tensor<2xf32>>>, tensor<1xi32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}
// -----
// Cases become branches, and those functions.
// passes: tf-functional-control-flow-to-regions, tfl-expand-cases, tfl-outline-branches
// lacks: CaseRegion
// lacks: IfRegion"
// same answers
func.func @f(%x: tensor<2xf32>, %i: tensor<i32>) -> tensor<2xf32> {
  %0 = "tf.Case"(%i, %x) {branches = [@negate, @grow, @negate]} : (tensor<i32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @negate(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
func.func private @grow(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
// -----
// Ops that LiteRT lacks are spelled out, narrow types widened, and results told apart.
// passes: tfl-prepare-tf, tfl-widen-operands, tfl-prepare-export
// lacks: Expm1
// has: tf.Cast
// same answers
func.func @f(%x: tensor<2xf32>, %i: tensor<3xi8>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<3xi8>) {
  %s = "tf.Expm1"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %m = "tf.Maximum"(%i, %i) : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8>
  return %s, %s, %x, %m : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<3xi8>
}
// -----
// Flex ops come together.
// passes: tfl-partitioned-topological-sort
// ops: neg abs Erf Erf add
// same answers
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = "tfl.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %b = "tf.Erf"(%a) : (tensor<2xf32>) -> tensor<2xf32>
  %c = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %d = "tf.Erf"(%c) : (tensor<2xf32>) -> tensor<2xf32>
  %0 = "tfl.add"(%b, %d) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
// -----
// A dense layer on each step becomes one on the sequence.
// passes: tfl-hoist-projections
// has: keep_num_dims = true
// same answers
func.func @f(%steps: tensor<3x1x2xf32>, %x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %zero = arith.constant dense<0> : !i
  %one = arith.constant dense<1> : !i
  %three = arith.constant dense<3> : !i
  %w = arith.constant dense<[[1.0, -2.0], [0.5, 3.0]]> : tensor<2x2xf32>
  %b = arith.constant dense<[0.5, -4.0]> : !f
  %r:2 = "tfl.while"(%zero, %x) ({
  ^bb0(%i: !i, %a: tensor<1x2xf32>):
    %more = "tfl.less"(%i, %three) : (!i, !i) -> !b
    "tfl.yield"(%more) : (!b) -> ()
  }, {
  ^bb0(%i: !i, %a: tensor<1x2xf32>):
    %step = "tfl.gather"(%steps, %i) {axis = 0 : i32} : (tensor<3x1x2xf32>, !i) -> tensor<1x2xf32>
    %y = "tfl.fully_connected"(%step, %w, %b) : (tensor<1x2xf32>, tensor<2x2xf32>, !f) -> tensor<1x2xf32>
    %c = "tfl.sub"(%y, %a) : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
    %j = "tfl.add"(%i, %one) : (!i, !i) -> !i
    "tfl.yield"(%j, %c) : (!i, tensor<1x2xf32>) -> ()
  }) : (!i, tensor<1x2xf32>) -> (!i, tensor<1x2xf32>)
  return %r#1 : tensor<1x2xf32>
}
// -----
// Islands are lifted out of their graph.
// passes: tf-executor-to-functional-conversion
// ops: Exp Sub
// same answers
func.func @f(%x: !f) -> !f {
  %out = tf_executor.graph {
    %a, %0 = tf_executor.island wraps "tf.Exp"(%x) : (!f) -> !f
    %b, %1 = tf_executor.island wraps "tf.Sub"(%a, %x) : (!f, !f) -> !f
    tf_executor.fetch %b : !f
  }
  return %out : !f
}

// -----
// A causal convolution of a sequence takes its dilation back from the ops around it.
// passes: tenrace-dilate-sequences
// ops: Pad ExpandDims Conv2D Squeeze
// has: dilations = [1, 1, 3, 1]
// same answers
func.func @f(%x: tensor<2x7x2xf32>) -> !f {
  %rate = "tf.Const"() {value = dense<3> : tensor<1xi32>} : () -> tensor<1xi32>
  %pads = "tf.Const"() {value = dense<[[3, 2]]> : tensor<1x2xi32>} : () -> tensor<1x2xi32>
  %crops = "tf.Const"() {value = dense<[[0, 2]]> : tensor<1x2xi32>} : () -> tensor<1x2xi32>
  %axis = "tf.Const"() {value = dense<-3> : tensor<i32>} : () -> tensor<i32>
  %w = "tf.Const"() {value = dense<[[[[1.0], [0.5]], [[1.75], [-0.25]]]]> : tensor<1x2x2x1xf32>} : () -> tensor<1x2x2x1xf32>
  %a = "tf.SpaceToBatchND"(%x, %rate, %pads) : (tensor<2x7x2xf32>, tensor<1xi32>, tensor<1x2xi32>) -> tensor<6x4x2xf32>
  %b = "tf.ExpandDims"(%a, %axis) : (tensor<6x4x2xf32>, tensor<i32>) -> tensor<6x1x4x2xf32>
  %c = "tf.Conv2D"(%b, %w) {padding = "VALID", strides = [1, 1, 1, 1]} : (tensor<6x1x4x2xf32>, tensor<1x2x2x1xf32>) -> !f
  %d = "tf.Squeeze"(%c) {squeeze_dims = [-3]} : (!f) -> !f
  %y = "tf.BatchToSpaceND"(%d, %rate, %crops) : (!f, tensor<1xi32>, tensor<1x2xi32>) -> !f
  return %y : !f
}
