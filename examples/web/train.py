"""Trains `digits.tflite`, which reads a digit from a picture of 8 by 8 pixels.

    pip install tensorflow scikit-learn
    python examples/web/train.py

The data is E. Alpaydin's and C. Kaynak's "Optical Recognition of Handwritten Digits" (1998), in the copy that
scikit-learn bundles. A pixel is the share of a block of 4 by 4 that is ink.
"""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_digits


def main() -> None:
    keras.utils.set_random_seed(0)
    pixels, labels = load_digits(return_X_y=True)
    pictures = (pixels / 16).astype(np.float32).reshape(-1, 8, 8, 1)
    network = keras.Sequential(
        [
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.Conv2D(16, 3, strides=2, padding="same", activation="relu"),
            layers.Flatten(),
            layers.Dense(10, activation="softmax"),
        ]
    )
    # A drawing is less regular than the data.
    shaken = [
        layers.RandomRotation(0.04, fill_mode="constant"),
        layers.RandomZoom(0.05, 0.25, fill_mode="constant"),
        layers.RandomTranslation(0.03, 0.08, fill_mode="constant"),
    ]
    trainer = keras.Sequential([*shaken, network])
    trainer.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["accuracy"])
    trainer.fit(pictures, labels, batch_size=64, epochs=40, validation_split=0.1, verbose=2)

    @tf.function(input_signature=[tf.TensorSpec([1, 8, 8, 1], name="picture")])
    def read(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"digits": network(picture)}

    read.get_concrete_function()
    with tempfile.TemporaryDirectory() as folder:
        archive = keras.export.ExportArchive()
        archive.track(network)
        archive.add_endpoint("serving_default", read)
        archive.write_out(folder)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        (Path(__file__).parent / "digits.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    main()
