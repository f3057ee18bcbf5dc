"""Training against TensorFlow's own, and the checkpoints that pass between the two."""

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")
library = pytest.importorskip("tenrace")
pytestmark = pytest.mark.filterwarnings("ignore")
IMAGES, LABELS = tf.TensorSpec([None, 8, 8, 1]), tf.TensorSpec([None], tf.int32)
PATH = tf.TensorSpec([], tf.string)


class Digits(tf.Module):
    """A small CNN that trains by Adam, with the signatures of LiteRT's guide to training on a device."""

    def __init__(self):
        random, shapes = np.random.default_rng(0), [(3, 3, 1, 8), (8,), (3, 3, 8, 16), (16,), (64, 10), (10,)]
        self.weights = [tf.Variable(np.float32(random.normal(0, 0.15, shape))) for shape in shapes]
        self.moments = [[tf.Variable(tf.zeros_like(weight)) for _ in range(2)] for weight in self.weights]
        self.step = tf.Variable(0.0, name="step")

    def logits(self, x):
        for kernel, bias in (self.weights[:2], self.weights[2:4]):
            x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") + bias), 2, 2, "VALID")
        return tf.reshape(x, [-1, 64]) @ self.weights[4] + self.weights[5]

    @tf.function(input_signature=[IMAGES])
    def infer(self, x):
        return {"logits": self.logits(x)}

    @tf.function(input_signature=[IMAGES, LABELS])
    def train(self, x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, self.logits(x)))
        step = self.step.assign_add(1.0)
        for weight, (m, v), gradient in zip(self.weights, self.moments, tape.gradient(loss, self.weights), strict=True):
            handles = {"var": weight.handle, "m": m.handle, "v": v.handle}
            rates = {"beta1_power": 0.9**step, "beta2_power": 0.999**step, "beta1": 0.9, "beta2": 0.999}
            tf.raw_ops.ResourceApplyAdam(lr=0.005, epsilon=1e-7, grad=gradient, **handles, **rates)
        return {"loss": loss}

    @tf.function(input_signature=[PATH])
    def save(self, path):
        tf.raw_ops.Save(filename=path, tensor_names=["step"], data=[self.step.read_value()])
        return {"path": path}

    @tf.function(input_signature=[PATH])
    def restore(self, path):
        return {"step": self.step.assign(tf.raw_ops.Restore(file_pattern=path, tensor_name="step", dt=tf.float32))}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, folder = Digits(), tmp_path_factory.mktemp("digits")
    tf.saved_model.save(module, folder, {name: getattr(module, name) for name in ("infer", "train", "save", "restore")})
    return folder


def batch(seed):
    random = np.random.default_rng(seed)
    return {"x": random.random((8, 8, 8, 1), np.float32), "y": random.integers(0, 10, 8, np.int32)}


def test_500_steps_on_digits_reach_tensorflows_accuracy_and_it_reads_the_checkpoint(saved, tmp_path):
    images, labels = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    images, labels = np.float32(images / 16).reshape(-1, 8, 8, 1), np.int32(labels)
    ours, theirs, random = library.load(saved), Digits(), np.random.default_rng(1)
    test, train = np.split(random.permutation(len(labels)), [400])
    for _ in range(500):
        rows = random.choice(train, 64)
        ours.signatures["train"](x=images[rows], y=labels[rows])
        theirs.train(images[rows], labels[rows])
    logits = ours.signatures["infer"](x=images[test])["logits"]
    both = (logits, theirs.infer(images[test])["logits"])
    accuracy, expected = (np.mean(np.argmax(each, 1) == labels[test]) for each in both)
    print(f"accuracy {accuracy}, and TensorFlow's {expected}")
    assert expected > 0.95 and accuracy >= expected - 0.005

    ours.save_variables(tmp_path / "trained")
    restored = Digits()
    tf.train.Checkpoint(restored).read(str(tmp_path / "trained")).assert_existing_objects_matched()
    assert restored.step.numpy() == 500
    np.testing.assert_allclose(restored.infer(images[test])["logits"], logits, atol=1e-4)


def test_training_goes_on_from_tensorflows_checkpoint(saved, tmp_path):
    theirs = Digits()
    theirs.train(**batch(0))
    ours = library.load(saved, variables=tf.train.Checkpoint(theirs).write(str(tmp_path / "one")))
    for seed in (1, 2):
        np.testing.assert_allclose(
            ours.signatures["train"](**batch(seed))["loss"], theirs.train(**batch(seed))["loss"], 1e-5
        )


def test_the_checkpoint_of_another_model_is_refused(saved, tmp_path):
    other = tf.train.Checkpoint(kernel=tf.Variable([1.0])).write(str(tmp_path / "other"))
    with pytest.raises(library.Error, match="other"):
        library.load(saved, variables=other)


def test_a_models_own_signatures_save_and_restore_in_the_allowed_folder(saved, tmp_path):
    model, file = library.load(saved, allow_files=tmp_path), str(tmp_path / "step.ckpt")
    model.signatures["train"](**batch(0))
    model.signatures["save"](path=file)
    assert tf.raw_ops.Restore(file_pattern=file, tensor_name="step", dt=tf.float32) == 1
    assert library.load(saved, allow_files=tmp_path).signatures["restore"](path=file)["step"] == 1


@pytest.mark.parametrize("signature", ["save", "restore"])
@pytest.mark.parametrize("name", ["outside/file", "allowed/../outside/file", "allowed/link/file", "allowed/file_link"])
def test_no_other_file_is_touched(saved, tmp_path, signature, name):
    for folder in ("allowed", "outside"):
        (tmp_path / folder).mkdir()
    (tmp_path / "outside/file").write_text("private")
    (tmp_path / "allowed/link").symlink_to(tmp_path / "outside")
    (tmp_path / "allowed/file_link").symlink_to(tmp_path / "outside/file")
    for allowed, message in ((None, "--allow-files"), (tmp_path / "allowed", "not inside the allowed folder")):
        with pytest.raises(library.Error, match=message):
            library.load(saved, allow_files=allowed).signatures[signature](path=str(tmp_path / name))
    assert (tmp_path / "outside/file").read_text() == "private"


def test_replicas_that_sum_their_gradients_train_as_one(tmp_path):
    def export(name, summed):
        module = tf.Module()
        module.weight = tf.Variable([1.0, -1.0], name="weight")

        @tf.function(input_signature=[tf.TensorSpec([None, 2])])
        def train(x):
            with tf.GradientTape() as tape:
                losses = tf.reduce_sum(x * module.weight, 1) ** 2
            module.weight.assign_sub(0.05 * summed(tape.gradient(losses, module.weight)))
            return {"losses": losses}

        tf.saved_model.save(module, tmp_path / name, {"train": train})
        return tmp_path / name

    alone = export("alone", tf.identity)
    parallel = export("parallel", lambda x: tf.raw_ops.CrossReplicaSum(input=x, group_assignment=[[0, 1]]))
    one, two, x = library.load(alone), library.load(parallel, replicas=2), np.float32([[1, 2], [0, 1], [2, 1], [1, 0]])
    for _ in range(3):
        np.testing.assert_allclose(*(model.signatures["train"](x=x)["losses"] for model in (one, two)), 1e-5)
    np.testing.assert_allclose(two.variables["weight"], one.variables["weight"], 1e-5)

    diverging = library.load(alone, replicas=2)
    with pytest.raises(library.Error, match="CrossReplicaSum"):
        diverging.signatures["train"](x=x)
    assert diverging.variables["weight"].tolist() == [1, -1]
