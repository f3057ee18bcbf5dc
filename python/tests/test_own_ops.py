import numpy as np
import pytest
import tenrace

GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "scaled" op: "Scale" input: "x" attr { key: "factor" value { f: 3 } } }
node { name: "y" op: "Neg" input: "scaled" attr { key: "T" value { type: DT_FLOAT } } }
"""
TYPED = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Scale"(%x) {factor = 3.0 : f32} : (tensor<2xf32>) -> tensor<2xf32> loc("scaled")
  return %0 : tensor<2xf32>
}
"""
RULES = """
op tf.Scale(x) -> (y) {factor: float = 1.0}
(tf.Scale x {factor}) => (tf.Mul x factor)
"""
X = np.float32([1, -2])


@pytest.fixture
def answer(tmp_path):
    def run(**options):
        (tmp_path / "graph.pbtxt").write_text(GRAPH)
        model = tenrace.load(tmp_path / "graph.pbtxt", feeds=["x"], fetches=["y"], **options)
        return model.signatures["serving_default"](x=X)["y"].tolist()

    return run


def test_a_missing_op_points_to_the_manual(answer):
    with pytest.raises(tenrace.Error, match=r"(?s)Scale.*own-ops\.md"):
        answer()


def test_a_rule_defines_an_op_that_compiles(answer, tmp_path):
    (tmp_path / "scale.rules").write_text(RULES)
    assert answer(rules=tmp_path / "scale.rules", no_fallback=True) == [-3, 6]


def test_an_attribute_that_the_row_lacks_is_an_error(answer, tmp_path):
    (tmp_path / "scale.rules").write_text("op tf.Scale(x) -> (y)\n(tf.Scale x) => x")
    with pytest.raises(tenrace.Error, match="`factor`"):
        answer(rules=[tmp_path / "scale.rules"])


def test_a_callback_gets_operands_and_attributes(answer):
    assert answer(ops={"Scale": lambda x, factor: x * factor}) == [-3, 6]


def refuse(x):
    raise ValueError("not today")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (refuse, "not today"),
        (np.int32, r"int32\[2\]"),
        (lambda x: x[:1], r"float32\[1\]"),
        (lambda x: (x, x), "2 results"),
    ],
)
def test_a_callbacks_fault_names_the_node(tmp_path, function, message):
    (tmp_path / "typed.mlir").write_text(TYPED)
    signature = tenrace.load(tmp_path / "typed.mlir", ops={"Scale": function}).signatures["main"]
    with pytest.raises(tenrace.Error, match=f"scaled.*{message}"):
        signature(input_0=X)
