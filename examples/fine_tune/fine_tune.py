"""Fine-tunes a classifier with no TensorFlow: the spiral that it was trained on has turned.

python examples/fine_tune/fine_tune.py tuned/weights
"""

import sys
from pathlib import Path

import numpy as np
import spirals
import tenrace

MODEL = Path(__file__).parent / "model"
TURN = 1.2


def accuracy(model: tenrace.Model) -> float:
    points, arms = spirals.sample(np.random.default_rng(1), 1000, TURN)
    return float(np.mean(model.signatures["serving_default"](points=points)["arms"] == arms))


def main(checkpoint: str) -> None:
    model, random = tenrace.load(MODEL), np.random.default_rng(2)
    print(f"accuracy before: {accuracy(model):.3f}")
    for step in range(601):
        points, arms = spirals.sample(random, 64, TURN)
        loss = model.signatures["train"](points=points, arms=arms)["loss"]
        if step % 100 == 0:
            print(f"step {step:3}: loss {loss:.3f}")
    model.save_variables(checkpoint)
    print(f"accuracy from {checkpoint}: {accuracy(tenrace.load(MODEL, variables=checkpoint)):.3f}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "tuned/weights")
