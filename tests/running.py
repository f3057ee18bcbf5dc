"""Saves a model, and runs it with the command, on arrays."""

import subprocess

import numpy as np


def command(tenrace, model, inputs, folder, *flags):
    np.savez(folder / "inputs.npz", **inputs)
    arguments = ["run", model, "--inputs", folder / "inputs.npz", "--output", folder / "outputs.npz", *flags]
    return subprocess.run([tenrace, *arguments], capture_output=True, text=True, timeout=120, check=False)


def answers(tenrace, model, inputs, folder, *flags):
    done = command(tenrace, model, inputs, folder, *flags)
    assert done.returncode == 0, done.stderr
    with np.load(folder / "outputs.npz") as outputs:
        return dict(outputs)


def refusal(tenrace, model, inputs, folder, *flags):
    done = command(tenrace, model, inputs, folder, *flags)
    assert done.returncode == 1 and "panicked" not in done.stderr, done.stderr
    return done.stderr


def assert_same(got, want, tolerance=1e-4):
    """Compares two dictionaries of arrays. Floats agree within `tolerance` of their size and of the array's."""
    assert sorted(got) == sorted(want)
    for name, expected in want.items():
        expected = np.asarray(expected)
        if expected.dtype.kind in "OS":
            assert got[name].tolist() == expected.tolist(), name
            continue
        assert (got[name].dtype, got[name].shape) == (expected.dtype, expected.shape), name
        if expected.dtype.kind in "fc":
            sizes = np.abs(expected[np.isfinite(expected)])
            typical = np.median(sizes) if sizes.size else 0
            np.testing.assert_allclose(got[name], expected, tolerance, tolerance * max(typical, 0.01), err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], expected, err_msg=name)


def save(function, specs, folder, resources=()):
    """Writes a SavedModel whose one signature is `function`."""
    import tensorflow as tf

    module = tf.Module()
    module.resources = list(resources)
    module.call = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(module, folder, {"serving_default": module.call})
    return folder
