"""StableHLO against JAX, in each form that JAX gives it, and functions under `jit_compile` against XLA."""

import subprocess

import numpy as np
import pytest
from running import answers, assert_same, refusal, save

jax = pytest.importorskip("jax")
tf = pytest.importorskip("tensorflow")

from jax.experimental import jax2tf
from jax_cases import CASES
from jaxlib.mlir.dialects import stablehlo

pytestmark = pytest.mark.filterwarnings("ignore")
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def default_types():
    """The tests of devices turn float64 on for the whole process."""
    with jax.enable_x64(False):
        yield


def sample(shape, b=3, t=7):
    if not isinstance(shape, str):
        return shape
    sizes = [{"b": b, "t": t}.get(size) or int(size) for size in shape.removeprefix("i ").split(", ")]
    return rng.integers(-2, 8, sizes, np.int32) if shape.startswith("i ") else rng.standard_normal(sizes, np.float32)


def open_types(shapes):
    named = {size for shape in shapes if isinstance(shape, str) for size in shape.removeprefix("i ").split(", ")}
    scope = jax.export.SymbolicScope([f"{size} >= {least}" for size, least in [("b", 2), ("t", 3)] if size in named])
    for shape in shapes:
        sizes = (
            jax.export.symbolic_shape(shape.removeprefix("i "), scope=scope) if isinstance(shape, str) else shape.shape
        )
        yield jax.ShapeDtypeStruct(sizes, sample(shape).dtype)


def numbered(name, values):
    return {f"{name}_{place}": np.asarray(value) for place, value in enumerate(values)}


def check(tenrace, model, function, arguments, folder, *flags):
    got = answers(tenrace, model, numbered("input", arguments), folder, *flags)
    assert_same(got, numbered("output", jax.jit(function)(*arguments)))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("flag", ["--no-fallback", "--interpret"])
def test_bytecode(name, flag, tenrace, tmp_path):
    function, shapes = CASES[name]
    arguments = [sample(shape) for shape in shapes]
    (tmp_path / "model.mlirbc").write_bytes(jax.export.export(jax.jit(function))(*arguments).mlir_module_serialized)
    check(tenrace, tmp_path / "model.mlirbc", function, arguments, tmp_path, flag)


@pytest.mark.parametrize("name", CASES)
def test_text(name, tenrace, tmp_path):
    function, shapes = CASES[name]
    arguments = [sample(shape) for shape in shapes]
    (tmp_path / "model.mlir").write_text(jax.jit(function).lower(*arguments).as_text(debug_info=True))
    check(tenrace, tmp_path / "model.mlir", function, arguments, tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_open_sizes(name, tenrace, tmp_path):
    function, shapes = CASES[name]
    exported = jax.export.export(jax.jit(function))(*open_types(shapes))
    (tmp_path / "model.mlirbc").write_bytes(exported.mlir_module_serialized)
    (tmp_path / "model.mlir").write_text(exported.mlir_module())
    for file, sizes in [("model.mlirbc", (2, 5)), ("model.mlir", (5, 12))]:
        check(tenrace, tmp_path / file, function, [sample(shape, *sizes) for shape in shapes], tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_sizes_that_keep_changing(name, tmp_path):
    """From its third shape on, a model compiles for a range of shapes."""
    module = pytest.importorskip("tenrace")
    function, shapes = CASES[name]
    exported = jax.export.export(jax.jit(function))(*open_types(shapes))
    (tmp_path / "model.mlirbc").write_bytes(exported.mlir_module_serialized)
    [changing] = module.load(tmp_path / "model.mlirbc").signatures.values()
    for sizes in [(2, 5), (3, 9), (4, 6), (5, 13), (2, 3), (7, 16), (3, 17), (6, 4), (9, 11), (2, 8), (4, 21), (8, 7)]:
        inputs = numbered("input", [sample(shape, *sizes) for shape in shapes])
        [plain] = module.load(tmp_path / "model.mlirbc", interpret=True).signatures.values()
        assert_same(changing(**inputs), plain(**inputs))


@pytest.mark.parametrize("version", ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "0.20.0", "1.1.0", "1.9.0"])
def test_each_version_of_the_bytecode(version, tenrace, tmp_path):
    function, shapes = CASES["control"]
    arguments = [sample(shape) for shape in shapes]
    text = jax.jit(function).lower(*arguments).as_text(debug_info=True)
    (tmp_path / "model.bin").write_bytes(stablehlo.serialize_portable_artifact_str(text, version))
    check(tenrace, tmp_path / "model.bin", function, arguments, tmp_path)


def test_a_saved_model_for_several_platforms_with_shardings(tenrace, tmp_path):
    mesh = jax.make_mesh((1,), ("data",), axis_types=(jax.sharding.AxisType.Auto,))

    def function(x):
        x = jax.lax.with_sharding_constraint(x, jax.sharding.NamedSharding(mesh, jax.P("data")))
        return jax.lax.platform_dependent(x, cpu=jax.numpy.sin, default=jax.numpy.cos).reshape(2, -1)

    platforms = ["tpu", "cpu", "cuda"]
    converted = jax2tf.convert(function, polymorphic_shapes=["2 * b"], native_serialization_platforms=platforms)
    model = save(lambda x: {"y": converted(x)}, [tf.TensorSpec([None], name="x")], tmp_path / "model")
    x = sample("6")
    assert_same(answers(tenrace, model, {"x": x}, tmp_path), {"y": np.sin(x).reshape(2, 3)})
    message = refusal(tenrace, model, {"x": sample("5")}, tmp_path)
    assert "Division had remainder 1 when computing the value of 'b'" in message


def test_a_module_that_calls_tensorflow(tenrace, tmp_path):
    inner = jax2tf.call_tf(lambda x: tf.math.lgamma(x * x + 1), call_tf_graph=True)
    converted = jax2tf.convert(lambda x: inner(x) + x, with_gradient=False)
    model = save(lambda x: {"y": converted(x)}, [tf.TensorSpec([4], name="x")], tmp_path / "model")
    x = sample("4")
    assert_same(answers(tenrace, model, {"x": x}, tmp_path), {"y": tf.math.lgamma(x * x + 1) + x})


def test_what_cannot_run_is_named(tenrace, tmp_path):
    x = {"input_0": sample("3, 3")}
    (tmp_path / "model.mlirbc").write_bytes(
        jax.export.export(jax.jit(jax.numpy.linalg.eigh))(*x.values()).mlir_module_serialized
    )
    assert "stablehlo.custom_call.lapack_ssyevd_ffi" in refusal(tenrace, tmp_path / "model.mlirbc", x, tmp_path)
    with open(tmp_path / "model.mlirbc", "wb") as file:
        jax.jit(jax.numpy.sin).lower(*x.values()).compiler_ir().operation.write_bytecode(file)
    assert "serialize_portable_artifact" in refusal(tenrace, tmp_path / "model.mlirbc", x, tmp_path)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_triangular_matrices(dtype, tenrace, tmp_path):
    """For a CPU, JAX calls LAPACK in their place."""

    def function(a, b):
        solutions = [
            jax.lax.linalg.triangular_solve(a, b if left else b.mT, left_side=left, lower=lower, **options)
            for left in (True, False)
            for lower in (True, False)
            for options in (
                {},
                {"transpose_a": True, "unit_diagonal": True},
                {"transpose_a": True, "conjugate_a": True},
            )
        ]
        return (*solutions, jax.numpy.linalg.cholesky(a @ a.conj().mT))

    a, b = ((sample(shape) + 1j * sample(shape)).astype(dtype) for shape in ("2, 5, 5", "2, 5, 3"))
    arguments = [a + 6 * np.eye(5, dtype=dtype), b]
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
    (tmp_path / "model.mlir").write_text(text)
    check(tenrace, tmp_path / "model.mlir", function, arguments, tmp_path)


def test_what_convert_writes_runs_again(tenrace, tmp_path):
    function = lambda x, i: {"y": tf.nn.softmax(tf.gather(tf.math.erf(x), i))}
    specs = [tf.TensorSpec([4, 3], name="x"), tf.TensorSpec([2], tf.int32, name="i")]
    written = tmp_path / "model.stablehlo.mlir"
    subprocess.run([tenrace, "convert", save(function, specs, tmp_path / "model"), "-o", written], check=True)
    inputs = {"x": sample("4, 3"), "i": np.int32([3, 0])}
    assert_same(answers(tenrace, written, inputs, tmp_path), function(**inputs))
    assert "the index 9 is not in [0, 4)" in refusal(tenrace, written, inputs | {"i": np.int32([1, 9])}, tmp_path)


def drawn(seed):
    random, shapes = tf.random, [[], [5], [3, 4], [3, 5, 2], [3, 7]]
    draws = [random.stateless_uniform, random.stateless_normal, random.stateless_truncated_normal]
    first = [tf.raw_ops.StatelessRandomUniform, tf.raw_ops.StatelessRandomNormal, tf.raw_ops.StatelessTruncatedNormal]
    logits = tf.reshape(tf.sin(tf.range(40.0)), [4, 10])
    return [
        *[draw(shape=shape, seed=seed) for draw in draws + first for shape in shapes],
        *[draw([6], seed, dtype=tf.float64) for draw in draws],
        *[tf.cast(random.stateless_uniform([6], seed, dtype=dtype), tf.float32) for dtype in (tf.half, tf.bfloat16)],
        *[random.stateless_uniform([7], seed, -3, 90, dtype) for dtype in (tf.int32, tf.int64)],
        *[random.stateless_categorical(logits, count, seed) for count in (1, 3)],
        random.stateless_categorical(logits, 3, [1, 2]),
    ]


def clamped(seed):
    table, far = tf.reshape(tf.range(12.0), [4, 3]), seed * 3
    tf.debugging.assert_less(seed, -100)
    return [
        tf.gather(table, far),
        tf.gather_nd(table, [far]),
        tf.tensor_scatter_nd_add(table, tf.stack([far, [1, 1]]), [5.0, 7.0]),
        *[tf.cast(tf.cast(far, tf.float32) * 1e9, dtype) for dtype in (tf.int32, tf.uint8)],
    ]


@pytest.mark.parametrize("function", [drawn, clamped])
def test_jit_compile_has_the_meaning_of_xla(function, tenrace, tmp_path):
    compiled = tf.function(function, jit_compile=True, autograph=False)
    model = save(
        lambda seed: numbered_tensors(compiled(seed)), [tf.TensorSpec([2], tf.int32, "seed")], tmp_path / "model"
    )
    for seed in np.int32([[5, 2], [-3, 11]]):
        assert_same(answers(tenrace, model, {"seed": seed}, tmp_path), numbered("output", compiled(seed)))


def test_a_function_has_its_own_meaning_outside_xla(tenrace, tmp_path):
    inner = tf.function(lambda seed: tf.random.stateless_uniform([4], seed))
    both = lambda seed: numbered_tensors([inner(seed), tf.function(lambda s: inner(s), jit_compile=True)(seed)])
    model, seed = save(both, [tf.TensorSpec([2], tf.int32, "seed")], tmp_path / "model"), np.int32([1, 2])
    assert_same(answers(tenrace, model, {"seed": seed}, tmp_path), both(seed))


def numbered_tensors(values):
    return {f"output_{place}": value for place, value in enumerate(values)}
