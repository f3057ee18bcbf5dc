"""Small models that together use every Keras layer and setting that tenrace reads.

A case is a line of Python that calls layers, as `L`, on the inputs `x`, `y` and `z`, under a line that says what those are.
`K` is the Keras package, `ops` is `keras.ops`, and `masked(x)` masks the steps that are all zero. A line that starts with
`2:` or `3:` is for that version of Keras alone, and one that starts with `keras:` for that format alone.

An input is its type and its sizes after the batch. A size that ends in `?` is not known to the model.
"""

CASES = """
# f 6
L.Dense(4)(x)
L.Dense(4, use_bias=False)(x)
L.Dense(4, activation=L.LeakyReLU(0.1))(x)
L.Dense(4, activation=tf.nn.relu)(x)
L.Dense(3, dtype="float64")(L.Dense(4)(x))
L.Dense(3, dtype="mixed_float16")(L.Dense(4, dtype="mixed_float16")(x))
L.Dense(3, dtype="float32")(L.LayerNormalization(dtype="mixed_bfloat16")(L.Dense(4, dtype="mixed_bfloat16")(x)))
3: keras: L.Dense(3, dtype="float32")(L.Dense(4, dtype="bfloat16")(x))
3: keras: L.Dense(4, lora_rank=2)(x)
3: [L.TernaryDense(4)(x), L.TernaryDense(4, 0.3, "relu", False)(x)]
[L.Activation(name)(x) for name in "elu exponential gelu hard_sigmoid linear mish relu selu sigmoid".split()]
[L.Activation(name)(x) for name in "softmax softplus softsign swish tanh log_softmax".split()]
3: [L.Activation(name)(x) for name in "celu glu hard_shrink hard_silu hard_tanh leaky_relu log_sigmoid relu6".split()]
3: [L.Activation(name)(x) for name in "silu soft_shrink sparse_plus sparse_sigmoid sparsemax squareplus tanh_shrink".split()]
[L.ELU(0.4)(x), L.LeakyReLU()(x), L.LeakyReLU(0.05)(x), L.PReLU()(x), L.Softmax()(x)]
[L.ReLU()(x), L.ReLU(6.0)(x), L.ReLU(0.7, 0.2)(x), L.ReLU(None, 0.2, 0.5)(x), L.ReLU(1.0, 0.0, 0.3)(x)]
2: L.ThresholdedReLU(0.4)(x)
[L.Dropout(0.5)(x), L.GaussianNoise(1.0)(x), L.GaussianDropout(0.5)(x), L.AlphaDropout(0.5)(x), L.Identity()(x)]
L.ActivityRegularization(0.1)(x)
[L.RepeatVector(3)(x), L.Reshape((2, 3))(x), L.Reshape((-1, 2))(x), L.Flatten()(x)]
[L.BatchNormalization()(x), L.BatchNormalization(scale=False, epsilon=0.1)(x), L.BatchNormalization(center=False)(x)]
L.BatchNormalization(renorm=True)(x)
[L.Normalization(mean=1.0, variance=4.0)(x), L.Normalization(mean=[1, 2, 3, 4, 5, 6], variance=[2] * 6, invert=True)(x)]
[adapted(L.Normalization(), normal(9, 6))(x), adapted(L.Normalization(axis=None), normal(9, 6))(x)]
3: L.SpectralNormalization(L.Dense(3))(x)
[L.Discretization([-0.5, 0.0, 1.0])(x), L.Discretization([0.0, 1.0], output_mode="count")(x)]
3: keras: adapted(L.Discretization(num_bins=4), normal(30, 6))(x)
3: keras: L.Pipeline([L.Rescaling(2.0), adapted(L.Normalization(), normal(9, 6))])(x)
(lambda shared: shared(L.Dense(6)(shared(x))))(L.Dense(6))
K.Sequential([K.Input((6,)), L.Dense(5), L.BatchNormalization(), L.Dense(4), L.BatchNormalization()])(x)
K.Sequential([L.Dense(5, trainable=False), L.BatchNormalization(), K.Sequential([L.Dense(4), L.Dense(2)])])(x)
(lambda inner: [inner(inner(x)), L.Dense(2)(x)])(block(6))
[block(6)(x), frozen(block(6))(block(6)(x))]
keras: (lambda shared: [block(6, shared)(x), block(6, shared)(x), L.Dense(6)(shared(x))])(L.Dense(6))
{"first": L.Dense(2)(x), "another": L.Dense(3)(x)}
# f 5? 6
[L.Dense(4, "relu")(x), L.PReLU(shared_axes=[1])(x), L.Softmax(1)(x), L.Softmax([1, 2])(x)]
[L.EinsumDense("abc,cd->abd", (None, 4), "tanh", "d")(x), L.EinsumDense("...c,cde->...de", (2, 3), None, "e")(x)]
[L.Conv1D(4, 3)(x), L.Conv1D(4, 2, 2, "same")(x), L.Conv1D(4, 3, padding="causal", dilation_rate=2, groups=2)(x)]
[L.DepthwiseConv1D(3, 2, "same", 2)(x), L.DepthwiseConv1D(2, dilation_rate=2, activation="relu")(x)]
[L.SeparableConv1D(4, 3, 2, depth_multiplier=2)(x), L.SeparableConv1D(4, 2, padding="same", use_bias=False)(x)]
[L.Conv1DTranspose(4, 3, 2)(x), L.Conv1DTranspose(4, 4, 2, "same")(x), L.Conv1DTranspose(2, 2, 3)(x)]
[L.MaxPooling1D()(x), L.AveragePooling1D(3, 2, "same")(x), L.GlobalMaxPooling1D()(x)]
[L.GlobalAveragePooling1D(keepdims=True)(x), L.GlobalAveragePooling1D()(masked(x))]
[L.Cropping1D((1, 2))(x), L.Cropping1D((2, 0))(x), L.ZeroPadding1D((1, 2))(x), L.UpSampling1D(3)(x), L.Permute((2, 1))(x)]
[L.Flatten()(x), L.Reshape((-1, 3))(x), L.SpatialDropout1D(0.5)(x)]
[L.LayerNormalization()(x), L.LayerNormalization(center=False, epsilon=0.1)(x), L.LayerNormalization(scale=False)(x)]
3: [L.LayerNormalization(rms_scaling=True)(x), L.RMSNormalization()(x)]
[L.UnitNormalization()(x), L.UnitNormalization([1, 2])(x), L.GroupNormalization(2)(x), L.GroupNormalization(-1, scale=False)(x)]
[L.SimpleRNN(3)(x), L.SimpleRNN(3, "relu", False, return_sequences=True, go_backwards=True)(x)]
L.LSTM(3, return_sequences=True, return_state=True)(x)
[L.LSTM(3, "softsign", "hard_sigmoid", False)(x), L.LSTM(3, dropout=0.2, recurrent_dropout=0.2)(x)]
[L.GRU(3)(x), L.GRU(3, reset_after=False, return_sequences=True)(x), L.GRU(3, use_bias=False)(x)]
L.LSTM(3, return_sequences=True, return_state=True)(masked(x))
[L.GRU(3, return_sequences=True, go_backwards=True)(masked(x)), L.SimpleRNN(2)(L.GRU(3, return_sequences=True)(masked(x)))]
L.GRU(3, return_sequences=True, zero_output_for_mask=True)(masked(x))
L.LSTM(3)(x, initial_state=L.LSTM(3, return_state=True)(x)[1:])
L.GRU(3, return_sequences=True)(masked(x), initial_state=L.GRU(3)(x))
L.LSTM(3, dtype="mixed_float16")(x)
[L.RNN(L.LSTMCell(3))(x), L.RNN(L.GRUCell(3), return_sequences=True)(masked(x)), L.RNN(L.SimpleRNNCell(2))(x)]
L.RNN([L.LSTMCell(3), L.GRUCell(4), L.LSTMCell(2)], return_sequences=True)(masked(x))
[L.Bidirectional(L.LSTM(3))(x), L.Bidirectional(L.GRU(3, return_sequences=True), "sum")(masked(x))]
[L.Bidirectional(L.SimpleRNN(3), "ave")(x), L.Bidirectional(L.GRU(2), "mul")(masked(x))]
L.Bidirectional(L.LSTM(3, return_sequences=True, return_state=True), None)(x)
L.Bidirectional(L.LSTM(3), backward_layer=L.GRU(3, go_backwards=True))(x)
L.Bidirectional(L.GRU(3))(x, initial_state=[L.GRU(3)(x), L.GRU(3)(x)])
[L.TimeDistributed(L.Dense(3))(x), L.TimeDistributed(block(6))(x), L.GRU(2)(L.TimeDistributed(L.Dense(3))(masked(x)))]
L.GRU(2)(L.LayerNormalization()(L.Dropout(0.1)(L.BatchNormalization()(L.Activation("tanh")(L.Dense(3)(masked(x)))))))
[L.GRU(2)(L.Conv1D(3, 1)(masked(x))), L.GRU(2)(L.Rescaling(2.0, 1.0)(masked(x)))]
L.GRU(2)(masked(x) + 1.0)
L.GRU(2)(K.Sequential([L.Dense(3), L.LSTM(3, return_sequences=True)])(masked(x)))
L.MultiHeadAttention(2, 3)(x, x)
L.MultiHeadAttention(2, 3, 4, use_bias=False, output_shape=(2, 5))(x, x, use_causal_mask=True)
L.MultiHeadAttention(2, 3)(*[masked(x)] * 2, return_attention_scores=True)
[L.GRU(2)(L.MultiHeadAttention(2, 3)(*[masked(x)] * 2)), L.MultiHeadAttention(2, 3, dropout=0.1)(*[masked(x)] * 2)]
3: [L.MultiHeadAttention(2, 3, use_gate=True)(x, x), L.MultiHeadAttention(2, 3, sliding_window=2)(x, x)]
3: [L.GroupQueryAttention(3, 4, 2)(x, x), L.GroupQueryAttention(3, 4, 1, use_gate=True)(x, x, use_causal_mask=True)]
[L.Attention()([x, x]), L.Attention(True)([masked(x), masked(x)], use_causal_mask=True)]
[L.Attention(True, score_mode="concat")([x, x]), L.AdditiveAttention()([masked(x), masked(x)]), L.AdditiveAttention(False)([x, x])]
[x + 1, 2.0 - x, x * x / 3, -x, abs(x) ** 0.5, x // 0.4, x % 0.7, x > 0, x * np.arange(6, dtype="float32")]
[x[:, 0], x[:, 1:, ::2], x[:, None, :, 1:3], x[:, ::-1]]
3: x[..., -1]
2: [tf.reduce_mean(x, 1), tf.reduce_max(x, axis=[1, 2], keepdims=True), tf.math.reduce_std(x, -1), tf.argmax(x, -1)]
2: [tf.nn.relu(x), tf.nn.gelu(x), tf.nn.softmax(x, 1), tf.sigmoid(x), tf.nn.leaky_relu(x, 0.1), tf.nn.silu(x), tf.exp(x)]
2: [tf.concat([x, x], 1), tf.stack([x, x], 2), tf.expand_dims(x, 1), tf.transpose(x, [0, 2, 1]), tf.tile(x, [1, 2, 1])]
2: [*tf.split(x, 2, -1), *tf.split(x, [1, 5], 2), *tf.unstack(x, axis=-1), tf.reverse(x, [1]), tf.gather(x, [0, 2], axis=2)]
2: L.Dense(2)(tf.reshape(x, [tf.shape(x)[0], -1, tf.shape(x)[2]])) + tf.cast(tf.range(tf.shape(x)[1]), "float32")[:, None]
2: [tf.where(x > 0, x, -np.inf), tf.clip_by_value(x, -1, 0.5), tf.math.l2_normalize(x, -1), tf.zeros_like(x), tf.cumsum(x, 1)]
2: [tf.matmul(x, x, transpose_b=True), tf.pad(x, [[0, 0], [1, 2], [0, 0]], constant_values=2.0), tf.maximum(x, 0.2)]
2: [tf.pad(x, [[0, 0], [1, 2], [1, 1]], "REFLECT"), tf.squeeze(x[:, :1], 1), tf.repeat(x, 2, 2), tf.round(x)]
3: [ops.mean(x, 1), ops.max(x, axis=[1, 2], keepdims=True), ops.std(x, -1), ops.argmax(x, -1), ops.sum(x > 0, 1)]
3: [ops.relu(x), ops.gelu(x), ops.softmax(x, 1), ops.sigmoid(x), ops.leaky_relu(x, 0.1), ops.silu(x), ops.hard_sigmoid(x)]
3: [ops.concatenate([x, x], 1), ops.stack([x, x], 2), ops.expand_dims(x, 1), ops.transpose(x, [0, 2, 1]), ops.tile(x, [2, 1])]
3: [*ops.split(x, 2, -1), *ops.split(x, [1, 4], 2), *ops.unstack(x, axis=-1), ops.flip(x, 1), ops.take(x, [0, -1], axis=2)]
3: [L.Dense(2)(ops.reshape(x, [-1, 3])), ops.swapaxes(x, 1, 2), ops.moveaxis(x, 2, 1), ops.cast(x, "int32") / 2]
3: [ops.where(x > 0, x, -np.inf), ops.clip(x, -1, 0.5), ops.normalize(x), ops.zeros_like(x), ops.cumsum(x, 1)]
3: [ops.matmul(x, ops.swapaxes(x, 1, 2)), ops.pad(x, [[0, 0], [1, 2], [0, 0]], constant_values=2.0), ops.maximum(x, 0.2)]
3: [ops.pad(x, [[0, 0], [1, 2], [1, 1]], "reflect"), ops.squeeze(x[:, None], 1), ops.repeat(x, 2, 2), ops.round(x)]
3: [ops.einsum("abc,adc->abd", x, x), K.activations.gelu(x)]
3: K.activations.relu(x, 0.1)
# f 70?
3: [L.MelSpectrogram(16, 5, num_mel_bins=4)(x), L.MelSpectrogram(16, 4, 9, "hamming", 8000, 3, 100.0, 3000.0, top_db=10.0)(x)]
3: [L.MelSpectrogram(15, 4, 12, None, num_mel_bins=3, power_to_db=False, mag_exp=1.0)(x), L.MelSpectrogram(8, 3, ref_power=2.0)(x)]
# f 40? 2
3: [L.STFTSpectrogram(mode, 6)(x) for mode in "log magnitude psd real imag angle stft".split()]
3: [L.STFTSpectrogram("psd", 7, 2, 16, padding="same", expand_dims=True)(x), L.STFTSpectrogram("stft", 8, expand_dims=True)(x)]
# f 5 6
2: [L.LocallyConnected1D(3, 2)(x), L.LocallyConnected1D(2, 3, 2, activation="tanh", use_bias=False)(x)]
[L.LayerNormalization([1, 2])(x), L.LayerNormalization(1)(x), L.BatchNormalization(1)(x), L.GroupNormalization(5, 1)(x)]
[L.Flatten("channels_first")(x), L.LSTM(2, unroll=True)(x), L.PReLU()(x), adapted(L.Normalization(axis=1), normal(9, 5, 6))(x)]
[L.MaxPooling1D(data_format="channels_first")(x), L.GlobalAveragePooling1D("channels_first")(x)]
2: L.LSTM(3, time_major=True, return_sequences=True)(x)
3: [L.AdaptiveAveragePooling1D(3)(x), L.AdaptiveMaxPooling1D(2)(x)]
# f 5 6, f 5 6
[merge([x, y]) for merge in (L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum(), L.Concatenate(1))]
[L.GRU(2)(merge([masked(x), masked(y)])) for merge in (L.Add(), L.Multiply(), L.Average(), L.Maximum(), L.Concatenate())]
[L.GRU(2)(merge([masked(x), y])) for merge in (L.Add(), L.Multiply(), L.Minimum(), L.Concatenate())]
3: L.GRU(2)(L.Concatenate(1)([masked(x), y]))
[merge([masked(x), masked(y)]) for merge in (L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum())]
[L.Dot(2)([x, y]), L.Dot((1, 1), normalize=True)([x, y]), L.Dot(-1)([x[:, 0], y[:, 0]]), L.Add()([x, y[:, 0], y])]
K.Model(*(lambda a, b: ([a, b], [L.Dense(2)(b), L.Add()([a, b])]))(K.Input((5, 6)), K.Input((5, 6))))([y, x])
K.Model(*(lambda a, b: ({"q": a, "p": b}, L.Subtract()([a, b])))(K.Input((5, 6)), K.Input((5, 6))))({"p": x, "q": y})
# f 5? 6, f 4? 3, b 5? 4?
L.MultiHeadAttention(2, 3)(x, y, L.Dense(5)(y), attention_mask=z)
L.Attention()([L.Dense(3)(x), masked(y), y], return_attention_scores=True) + (L.Softmax()(L.Dot(2)([L.Dense(3)(x), y]), mask=z),)
# f 7? 8? 4
[L.Conv2D(3, 3)(x), L.Conv2D(6, (2, 3), (2, 1), "same", groups=2, activation="relu")(x), L.Conv2D(3, 2, dilation_rate=(2, 3))(x)]
[L.DepthwiseConv2D(3, 2, "same", 2)(x), L.SeparableConv2D(3, 3, dilation_rate=2, padding="same", depth_multiplier=2)(x)]
[L.Conv2DTranspose(3, 3, 2)(x), L.Conv2DTranspose(3, (4, 2), (2, 3), "same")(x)]
2: L.Conv2DTranspose(2, 3, dilation_rate=2)(x)
[L.Conv2DTranspose(3, 3, 2, output_padding=1)(x), L.Conv2DTranspose(3, 3, 2, "same", output_padding=(1, 0))(x)]
[L.MaxPooling2D()(x), L.MaxPooling2D(3, (1, 2), "same")(x), L.AveragePooling2D((2, 3))(x), L.AveragePooling2D(3, 2, "same")(x)]
[L.GlobalAveragePooling2D()(x), L.GlobalMaxPooling2D(keepdims=True)(x), L.SpatialDropout2D(0.5)(x), L.GroupNormalization(2)(x)]
[L.Cropping2D(1)(x), L.Cropping2D(((0, 2), (1, 0)))(x), L.ZeroPadding2D((1, 2))(x), L.ZeroPadding2D(((0, 1), (2, 0)))(x)]
[L.UpSampling2D((2, 3))(x), L.UpSampling2D(interpolation="bilinear")(x), L.UpSampling2D(interpolation="bicubic")(x)]
[L.Resizing(5, 11)(x), L.Resizing(5, 11, "nearest")(x), L.Resizing(4, 9, "bicubic")(x), L.Resizing(3, 6, crop_to_aspect_ratio=True)(x)]
[L.Rescaling(1 / 255, -1.0)(x), L.Rescaling([1.0, 2.0, 3.0, 4.0])(x), L.CenterCrop(4, 5)(x), L.RandomCrop(4, 5)(x)]
[L.RandomFlip()(x), L.RandomRotation(0.2)(x), L.RandomZoom(0.2)(x), L.RandomContrast(0.2)(x), L.RandomTranslation(0.1, 0.1)(x)]
keras: L.RandomBrightness(0.2)(x)
L.MultiHeadAttention(2, 3)(x, x)
L.MultiHeadAttention(2, 3, attention_axes=2)(x, x)
2: [tf.image.resize(x, (4, 5)), tf.nn.depth_to_space(x, 2)]
3: ops.image.resize(x, (4, 5))
[L.Resizing(5, 11, "lanczos3")(x), L.Resizing(4, 3, "lanczos5")(x)]
2: [L.Resizing(5, 11, "gaussian")(x), L.Resizing(4, 3, "mitchellcubic")(x)]
3: [L.Resizing(3, 4, kernel, antialias=True)(x) for kernel in "bilinear bicubic lanczos3 nearest".split()]
3: keras: [L.AutoContrast()(x), L.AutoContrast((-1, 2))(x), L.Solarization(0.2, 0.5)(x)]
# f 4 6 3
2: [L.LocallyConnected2D(3, 2)(x), L.LocallyConnected2D(2, (2, 3), (1, 2), activation="relu")(x)]
[L.CenterCrop(5, 4)(x), L.Permute((3, 1, 2))(x), L.Dense(2)(L.Flatten()(L.Conv2DTranspose(2, 3, 2)(L.UpSampling2D()(x))))]
[L.ZeroPadding2D(1, "channels_first")(x), L.Cropping2D(1, "channels_first")(x), L.UpSampling2D(2, "channels_first")(x)]
3: [L.Conv2D(2, 2, data_format="channels_first")(x), L.MaxPooling2D(data_format="channels_first")(x)]
3: [L.DepthwiseConv2D(2, data_format="channels_first")(x), L.GlobalMaxPooling2D("channels_first")(x)]
3: [L.AdaptiveAveragePooling2D((3, 4))(x), L.AdaptiveMaxPooling2D(2)(x)]
3: keras: [layer(x) for layer in (L.RandomHue(0.5), L.RandomSaturation(0.5), L.RandomInvert(), L.RandomShear(0.2), L.RandomErasing())]
3: keras: [layer(x) for layer in (L.RandomGrayscale(), L.RandomGaussianBlur(), L.RandomPerspective(), L.RandomSharpness(0.5))]
3: keras: [layer(x) for layer in (L.RandAugment(), L.AugMix(), L.MixUp(), L.CutMix(), L.RandomColorJitter(hue_factor=0.5))]
3: keras: [layer(x) for layer in (L.RandomPosterization(4), L.RandomColorDegeneration(0.5), L.RandomElasticTransform())]
[L.ConvLSTM1D(2, 3)(x), *L.ConvLSTM1D(2, 2, 2, "same", return_sequences=True, return_state=True)(x)]
L.TimeDistributed(L.LSTM(2))(x)
# f 3 5 6 2
[L.Conv3D(3, 2)(x), L.Conv3D(4, 2, (1, 2, 1), "same")(x), L.Conv3DTranspose(2, 2, 2)(x), L.Conv3DTranspose(2, 3, 2, "same")(x)]
[L.MaxPooling3D()(x), L.AveragePooling3D(2, 1, "same")(x), L.GlobalAveragePooling3D()(x), L.GlobalMaxPooling3D()(x)]
[L.Cropping3D(1)(x), L.ZeroPadding3D((1, 0, 2))(x), L.UpSampling3D((1, 2, 3))(x), L.SpatialDropout3D(0.5)(x)]
[L.ConvLSTM2D(2, 3, padding="same", go_backwards=True)(x), L.Bidirectional(L.ConvLSTM2D(2, 2, dilation_rate=2))(x)]
L.TimeDistributed(K.Sequential([L.Conv2D(3, 3), L.BatchNormalization(), L.Flatten(), L.Dense(2)]))(x)
3: [L.AdaptiveAveragePooling3D(2)(x), L.ConvLSTM2D(2, 2, data_format="channels_first", return_sequences=True)(x)]
# f 2 3 4 4 2
L.ConvLSTM3D(2, 2)(x)
# i 5?
[L.Embedding(7, 3)(x), L.LSTM(2)(L.Embedding(7, 3, mask_zero=True)(x))]
L.GlobalAveragePooling1D()(L.Add()([L.Embedding(7, 3, mask_zero=True)(x), L.Embedding(7, 3, mask_zero=True)(x)]))
3: [(lambda layer: layer(layer(x), reverse=True))(L.ReversibleEmbedding(7, 3, tie_weights=tied)) for tied in (True, False)]
[L.CategoryEncoding(7)(x), L.CategoryEncoding(7, "count")(x), L.Hashing(4)(x), L.Hashing(4, mask_value=0, salt=[1, 2])(x)]
[L.IntegerLookup(vocabulary=[5, 2, 3])(x), L.IntegerLookup(vocabulary=[5, 2], mask_token=0, num_oov_indices=3)(x)]
[L.IntegerLookup(vocabulary=[5, 2], output_mode="count")(x), L.IntegerLookup(vocabulary=[5, 2], invert=True)(x)]
keras: adapted(L.IntegerLookup(mask_token=0, output_mode="multi_hot"), np.array([0, 3, 3, 5]))(x)
L.StringLookup(vocabulary=["a", "b", "c"], invert=True, mask_token="")(x)
2: tf.one_hot(x, 7)
3: ops.one_hot(x, 7)
# i 1, s 1
[L.CategoryEncoding(7, "one_hot")(x), L.Hashing(5, output_mode="one_hot")(y), L.HashedCrossing(9)([x, y])]
# s 3
[L.StringLookup(vocabulary=["the", "cat"])(x), L.StringLookup(vocabulary=["[UNK]", "cat"], output_mode="multi_hot")(x)]
[L.StringLookup(vocabulary=["", "[UNK]", "[UNK]", "cat"], mask_token="", num_oov_indices=2)(x), L.Hashing(9, salt=3)(x)]
keras: [adapted(L.StringLookup(), np.array(WORDS[:3]))(x), adapted(L.StringLookup(output_mode="count"), np.array(WORDS[4:]))(x)]
keras: L.Dense(2)(adapted(L.StringLookup(6, pad_to_max_tokens=True, output_mode="multi_hot"), np.array(WORDS[:3]))(x))
3: keras: adapted(L.StringLookup(output_mode="tf_idf"), np.array([WORDS[:2], WORDS[1:3]]))(x)
keras: adapted(L.TextVectorization(split=None, standardize=None), np.array(WORDS))(x)
# t 1
keras: [adapted(L.TextVectorization(), TEXTS)(x), adapted(L.TextVectorization(6, output_sequence_length=4), TEXTS)(x)]
keras: [adapted(L.TextVectorization(output_mode=mode, ngrams=2), TEXTS)(x) for mode in ("multi_hot", "count", "tf_idf")]
keras: adapted(L.TextVectorization(split="character", standardize="lower", ngrams=(1, 3)), TEXTS)(x)
keras: L.LSTM(2)(L.Embedding(9, 3, mask_zero=True)(adapted(L.TextVectorization(9, output_sequence_length=8), TEXTS)(x)))
keras: L.TextVectorization(vocabulary=["the", "cat"], standardize="strip_punctuation")(x)
"""

WORDS = ["the", "cat", "sat", "", "on", "Mat", "naïve"]
TEXTS = ["The cat, the mat.", "A  naïve\tcat sat (on it)!", "", "the end"]
