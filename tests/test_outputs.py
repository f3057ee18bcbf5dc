"""Writing an output loses nothing: not what it was made from, nor what the old file was besides its bytes."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
COUNTER = ROOT / "crates/tenrace/tests/models/counter.mlir"
FLOWERS = np.float32([[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]])
SHARD = "iris/variables/variables.data-00000-of-00001"
SCORE = "run iris --inputs f.csv --output"

# Its asset is a file that `run` could write.
WITH_ASSET = """
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.asset"() {filename = "words.csv", sym_name = "words"} : () -> ()
  func.func @main(%name: tensor<!tf_type.string> {tf_saved_model.bound_input = @words})
      -> (tensor<!tf_type.string> {tf_saved_model.index_path = ["name"]})
      attributes {tf_saved_model.exported_names = ["main"]} {
    return %name : tensor<!tf_type.string>
  }
}"""

WITH_WEIGHTS = f"""
!t = tensor<2000xf32>
func.func @main(%x: !t) -> !t {{
  %w = "tf.Const"() {{value = dense<{[float(n) for n in range(2000)]}> : !t}} : () -> !t
  %y = "tf.Mul"(%x, %w) : (!t, !t) -> !t
  return %y : !t
}}"""


@pytest.fixture(scope="module")
def original(tenrace, iris, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    shutil.copytree(iris, folder / "iris")
    shutil.copytree(iris, folder / "versions/3")
    shutil.copytree(ROOT / "crates/front/formats/tests/fixtures/training", folder / "training")
    shutil.copy(iris / "../flowers.csv", folder / "f.csv")
    shutil.make_archive(folder / "iris", "zip", iris)
    np.savez(folder / "data.npz", flowers=FLOWERS)
    np.save(folder / "x.npy", FLOWERS)
    (folder / "my.rules").write_text("(tf.Neg (tf.Neg x)) => x\n")
    (folder / "weights.mlir").write_text(WITH_WEIGHTS)
    np.savez(folder / "wide.npz", input_0=np.zeros(2000, np.float32))
    (folder / "asset.mlir").write_text(WITH_ASSET)
    (folder / "words.csv").write_text("one\ntwo\n")
    for command in "convert iris -o m.tflite", "opt iris -o m.pb", "opt iris -o m.mlir":
        subprocess.run([tenrace, *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def home(original, tmp_path):
    return shutil.copytree(original, tmp_path / "home")


@pytest.fixture
def command(tenrace, home):
    def run(words, status=0):
        done = subprocess.run([tenrace, *words.split()], check=False, capture_output=True, text=True, cwd=home)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        f"{SCORE} f.csv",
        f"{SCORE} ./iris/variables/../../f.csv",
        "run iris --inputs data.npz --output data.npz",
        "run asset.mlir --output words.csv",
        "opt m.tflite -o m.tflite",
        "opt m.pb -o m.pb",
        "opt iris -o iris/saved_model.pb",
        "opt iris/saved_model.pb -o iris/fingerprint.pb",
        "opt versions -o versions/3/saved_model.pb",
        "opt training -o training/checkpoint",
        "opt iris.zip --html iris.zip",
        "opt m.mlir --html m.mlir",
        "opt m.mlir --rules my.rules --html my.rules",
        "opt m.mlir --html new.mlir -o new.mlir",
        "convert m.tflite -o m.tflite",
        "convert m.mlir -o m.mlir --shape flowers=1x4",
        "convert weights.mlir -o wide.mlir --inputs wide.npz --external-weights",
        f"inspect iris --html {SHARD}",
        "inspect iris --inputs data.npz --html data.npz",
    ],
)
def test_an_output_never_replaces_a_source(command, home, words):
    before = contents(home)
    assert "would destroy" in command(words, status=1)
    assert contents(home) == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    "source, alias, words",
    [
        ("f.csv", "out.csv", f"{SCORE} out.csv"),
        (SHARD, "out.csv", f"{SCORE} out.csv"),
        ("x.npy", "out.json", "run iris --input flowers=x.npy --output out.json"),
        ("iris.zip", "out.npz", "run iris.zip --inputs f.csv --output out.npz"),
        ("m.mlir", "out.pb", "opt m.mlir -o out.pb"),
        ("data.npz", "out.tflite", "convert iris -o out.tflite --quantize int8 --calibrate data.npz"),
        ("iris/saved_model.pb", "out.o", "compile iris --shape flowers=1x4 -o out.o"),
    ],
)
def test_a_link_to_a_source_is_that_source(command, home, link, source, alias, words):
    link(home / source, home / alias)
    before = contents(home)
    assert "would destroy" in command(words, status=1)
    assert contents(home) == before


def test_arrays_beside_an_export_are_replaced_only_if_they_came_from_one(command, home):
    export = "convert weights.mlir --external-weights -o"
    before = contents(home)
    assert "data.npz: this file would be replaced" in command(f"{export} data.mlir", status=1)
    assert contents(home) == before
    assert command(f"{export} new.mlir") == command(f"{export} new.mlir")


def test_mlir_text_is_optimised_in_place_unless_that_drops_its_weights(command, home):
    expected = command("opt m.mlir -tf-standard-pipeline")
    command("opt m.mlir -tf-standard-pipeline -o m.mlir")
    assert "lose them" in command("opt m.mlir -mlir-elide-elementsattrs-if-larger=1 -o m.mlir", status=1)
    assert (home / "m.mlir").read_text().strip() == expected.strip()


def test_an_earlier_output_in_the_models_folder_is_no_part_of_the_model(command):
    for words in f"{SCORE} iris/scores.csv", "convert iris -o iris/model.tflite":
        assert command(words) == command(words)


@pytest.mark.parametrize("words", ["convert iris -o m.onnx", "convert iris -o new.pb", "opt iris -o new.tflite"])
def test_an_extension_of_another_format_is_refused(command, home, words):
    assert "the output must end in" in command(words, status=1)
    assert not (home / words.split()[-1]).exists()


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize(
    "words", [f"{SCORE} out.csv", "convert iris -o out.tflite", "compile iris --shape flowers=1x4 -o out.o"]
)
def test_an_output_keeps_its_mode(command, home, words, mode):
    output = home / words.split()[-1]
    output.touch()
    output.chmod(mode)
    command(words)
    assert stat.S_IMODE(output.stat().st_mode) == mode and output.stat().st_size > 0


def test_an_output_is_written_through_links(command, home):
    command(f"{SCORE} plain.csv")
    (home / "far").mkdir()
    (home / "out.csv").symlink_to("far/next")
    (home / "far/next").symlink_to("real")
    # The first time, the link leads to no file.
    for _ in range(2):
        command(f"{SCORE} out.csv")
        assert (home / "out.csv").is_symlink() and (home / "far/next").is_symlink()
        assert (home / "far/real").read_bytes() == (home / "plain.csv").read_bytes()


def test_a_folder_is_written_through_a_link_and_keeps_its_mode(command, home):
    (home / "real").mkdir(0o700)
    (home / "out").symlink_to("real")
    command("opt iris -o out/")
    assert (home / "out").is_symlink() and (home / "real/saved_model.pb").exists()
    assert stat.S_IMODE((home / "real").stat().st_mode) == 0o700


@pytest.mark.parametrize("extension", ["csv", "npz"])
def test_a_pipe_gets_the_bytes_and_stays_a_pipe(command, home, extension):
    command(f"{SCORE} plain.{extension}")
    pipe = home / f"pipe.{extension}"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        command(f"{SCORE} {pipe.name}")
        assert reader.read() == (home / f"plain.{extension}").read_bytes()
    assert pipe.is_fifo()


def test_an_open_descriptor_is_written_to_and_not_replaced(tenrace, command, home):
    (home / "log").write_text("earlier\n")
    with open(home / "log", "a") as log:
        subprocess.run([tenrace, "opt", "m.mlir", "-o", "/dev/fd/1"], cwd=home, stdout=log, check=True)
    assert (home / "log").read_text().split() == ["earlier", *command("opt m.mlir").split()]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("in_python", [False, True])
def test_a_signal_leaves_no_temporary_file(tenrace, tmp_path, number, in_python):
    model = shutil.make_archive(tmp_path / "model", "gztar", COUNTER.parent, COUNTER.name)
    (tmp_path / "odd.csv").write_text("input_0\n1\n")
    work = tmp_path / "work"
    work.mkdir()
    (work / "out.csv").write_text("earlier")
    program = [sys.executable, "-m", "tenrace"] if in_python else [tenrace]
    endless = ["run", model, "--signature=spin", "--inputs=../odd.csv", "--output=out.csv", "--timeout=60"]
    # A signal that the tests were started to ignore, as under nohup, would be ignored by the command too.
    command = ["env", "--default-signal", f"TMPDIR={work}", *program, *endless]
    with subprocess.Popen(command, cwd=work) as process:
        # The old output, the unpacked model and the new output.
        while len(list(work.iterdir())) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == -number
    assert contents(work) == {work / "out.csv": b"earlier"} and len(list(work.iterdir())) == 1
