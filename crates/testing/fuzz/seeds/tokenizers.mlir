// Each function gives a model to the ops that read one kind. The fuzzer sets the attribute `model` too.
!texts = tensor<?x!tf_type.string>
!model = tensor<?xui8>
!ids = tensor<?xi32>
!longs = tensor<?xi64>
!flag = tensor<i1>
!handle = tensor<!tf_type.resource>

func.func @normalize(%texts: !texts, %model: !model) -> !texts {
  %y:3 = "tf.FastBertNormalize"(%texts, %model) {get_offsets = true} : (!texts, !model) -> (!texts, !longs, !longs)
  return %y#0 : !texts
}

func.func @wordpiece(%texts: !texts, %model: !model) -> (!texts, !texts) {
  %y:5 = "tf.FastWordpieceTokenizeWithOffsets"(%texts, %model) : (!texts, !model) -> (!texts, !longs, !longs, !longs, !longs)
  %ids = "tf.Cast"(%y#1) : (!longs) -> !ids
  %back = "tf.TFText>FastWordpieceDetokenize"(%ids, %y#2, %model) : (!ids, !longs, !model) -> !texts
  return %y#0, %back : !texts, !texts
}

func.func @sentencepiece(%texts: !texts, %model: !model) -> !texts {
  %best = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %alpha = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %yes = "tf.Const"() {value = dense<true> : !flag} : () -> !flag
  %handle = "tf.SentencepieceOp"() : () -> !handle
  %y:4 = "tf.SentencepieceTokenizeWithOffsetsOp"(%handle, %texts, %best, %alpha, %yes, %yes, %yes)
    : (!handle, !texts, tensor<i32>, tensor<f32>, !flag, !flag, !flag) -> (!ids, !longs, !longs, !longs)
  %back = "tf.SentencepieceDetokenizeOp"(%handle, %y#0, %y#1, %yes, %yes, %yes)
    : (!handle, !ids, !longs, !flag, !flag, !flag) -> !texts
  return %back : !texts
}

func.func @fast_sentencepiece(%texts: !texts, %model: !model) -> !ids {
  %best = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %alpha = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %yes = "tf.Const"() {value = dense<true> : !flag} : () -> !flag
  %y:2 = "tf.TFText>FastSentencepieceTokenize"(%model, %texts, %best, %alpha, %yes, %yes, %yes)
    : (!model, !texts, tensor<i32>, tensor<f32>, !flag, !flag, !flag) -> (!ids, !ids)
  return %y#0 : !ids
}

func.func @fast_sentencepiece_back(%texts: !texts, %model: !model) -> !texts {
  %ids = "tf.Const"() {value = dense<[3, 1, 20]> : tensor<3xi32>} : () -> tensor<3xi32>
  %splits = "tf.Const"() {value = dense<[0, 3]> : tensor<2xi32>} : () -> tensor<2xi32>
  %y = "tf.TFText>FastSentencepieceDetokenize"(%model, %ids, %splits) : (!model, tensor<3xi32>, tensor<2xi32>) -> !texts
  return %y : !texts
}
