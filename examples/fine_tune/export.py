"""Writes `model`, a trained classifier that also has a `train` signature. Only this step needs TensorFlow."""

from pathlib import Path

import numpy as np
import spirals
import tensorflow as tf

POINTS, ARMS = tf.TensorSpec([None, 2], tf.float32), tf.TensorSpec([None], tf.int32)


class Classifier(tf.Module):
    def __init__(self, random: np.random.Generator) -> None:
        super().__init__()
        shapes = {"hidden/kernel": (2, 32), "hidden/bias": (32,), "output/kernel": (32, 3), "output/bias": (3,)}
        self.weights = [
            tf.Variable(random.normal(0, 0.5, shape), dtype=tf.float32, name=name) for name, shape in shapes.items()
        ]

    def logits(self, points: tf.Tensor) -> tf.Tensor:
        hidden_kernel, hidden_bias, kernel, bias = self.weights
        return tf.nn.relu(points @ hidden_kernel + hidden_bias) @ kernel + bias

    @tf.function(input_signature=[POINTS])
    def classify(self, points: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"arms": tf.argmax(self.logits(points), axis=1, output_type=tf.int32)}

    @tf.function(input_signature=[POINTS, ARMS])
    def train(self, points: tf.Tensor, arms: tf.Tensor) -> dict[str, tf.Tensor]:
        """One step of gradient descent."""
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(arms, self.logits(points)))
        for weight, gradient in zip(self.weights, tape.gradient(loss, self.weights), strict=True):
            weight.assign_sub(0.3 * gradient)
        return {"loss": loss}


def main() -> None:
    random = np.random.default_rng(0)
    model = Classifier(random)
    for _ in range(1000):
        model.train(*spirals.sample(random, 64, turn=0))
    signatures = {"serving_default": model.classify, "train": model.train}
    tf.saved_model.save(model, str(Path(__file__).parent / "model"), signatures)


if __name__ == "__main__":
    main()
