"""Trains small decision forests, and records what TF-DF's ops answer. Needs tensorflow_decision_forests and ydf.

Each forest gets a folder under `forests`, with its own files and `answers.npz`. That has the six operands of the
inference ops, named `0` to `5`, and their results.
"""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
import ydf
from tensorflow_decision_forests.tensorflow.ops.inference import op as ops

HERE = Path(__file__).parent / "forests"
ROWS = 300
rng = np.random.default_rng(0)


def examples():
    """Two numbers, a flag and a category, with gaps; and a set."""
    a, b = rng.standard_normal((2, ROWS), np.float32)
    flag, colour = rng.random(ROWS) < 0.5, rng.integers(0, 12, ROWS)
    tags = [rng.choice(6, rng.integers(1, 4), replace=False) for _ in range(ROWS)]
    score = a * b + a + flag + colour % 3 + np.array([2 in each for each in tags])
    a[rng.random(ROWS) < 0.15] = np.nan
    features = {"a": a, "b": b, "flag": flag, "colour": np.array([f"c{each}" if each else "" for each in colour])}
    return features, np.array([[f"t{tag}" for tag in each] for each in tags], object), score.astype(np.float32)


def operands(model):
    """More than a block of examples, with missing values and with categories that training has not seen."""
    rows, sorts = 70, [each.semantic.name for each in model.input_features()]
    numerical, boolean, categorical, sets = (
        sum(sort.endswith(name) for sort in sorts) for name in ("NUMERICAL", "BOOLEAN", "CATEGORICAL", "SET")
    )

    def with_gaps(values):
        return np.where(rng.random(values.shape) < 0.2, np.nan, values).astype(np.float32)

    members = [rng.integers(0, 7, rng.integers(3)) if rng.random() < 0.9 else [-1] for _ in range(rows * sets)]
    return [
        with_gaps(rng.standard_normal((rows, numerical))),
        with_gaps(rng.integers(0, 2, (rows, boolean))),
        rng.integers(-1, 14, (rows, categorical), np.int32),
        np.concatenate([[], *members]).astype(np.int32),
        np.cumsum([0, *map(len, members)]),
        np.arange(rows + 1 if sets else 1) * sets,
    ]


def answer(op, folder, output_types, given, **attributes):
    """A kernel keeps the first forest that it is given, so each call has a graph of its own."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        handle = ops.SimpleMLCreateModelResource(shared_name=f"{folder.name}{output_types}")
        session.run(ops.simple_ml_load_model_from_path_with_handle(handle, str(folder), output_types=output_types))
        return session.run(op(*given, handle, **attributes))


def record(name, model, width):
    folder = HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    model.set_metadata(ydf.ModelMetadata())
    model.save(str(folder))
    given = operands(model)
    predictions, names = answer(ops.simple_ml_inference_op_with_handle, folder, [], given, dense_output_dim=width)
    leaves = answer(ops.simple_ml_inference_leaf_index_op_with_handle, folder, ["LEAVES"], given)
    results = {"predictions": predictions, "names": names.astype("S"), "leaves": leaves}
    np.savez_compressed(folder / "answers.npz", **{str(place): each for place, each in enumerate(given)}, **results)
    (folder / "done").unlink()


def main():
    features, tags, score = examples()
    classes = np.array(["low", "mid", "high"])[np.digitize(score, [1, 2.5])]
    small = {"label": "y", "num_trees": 4, "max_depth": 5}
    boosted = small | {"validation_ratio": 0.0}
    regression = {"task": ydf.Task.REGRESSION}
    oblique = {"split_axis": "SPARSE_OBLIQUE"}
    with_sets = {"features": [("tags", ydf.Semantic.CATEGORICAL_SET)], "include_all_columns": True}
    for name, learner, label, width in [
        ("boosted_binary", ydf.GradientBoostedTreesLearner(**boosted), score > 1.5, 2),
        ("boosted_logits", ydf.GradientBoostedTreesLearner(**boosted, apply_link_function=False), classes, 3),
        ("boosted_classes", ydf.GradientBoostedTreesLearner(**boosted, discretize_numerical_columns=True), classes, 3),
        ("boosted_oblique", ydf.GradientBoostedTreesLearner(**boosted, **regression, **oblique), score, 1),
        ("boosted_counts", ydf.GradientBoostedTreesLearner(**boosted, **regression, loss="POISSON"), abs(score), 1),
        ("random_votes", ydf.RandomForestLearner(**small, allow_na_conditions=True), classes, 3),
        ("random_shares", ydf.RandomForestLearner(**small, winner_take_all=False), score > 1.5, 2),
        ("random_sets", ydf.RandomForestLearner(**small, **regression, **with_sets), score, 1),
    ]:
        data = features | {"y": label} | ({"tags": tags} if "sets" in name else {})
        record(name, learner.train(data, verbose=0), width)


if __name__ == "__main__":
    main()
