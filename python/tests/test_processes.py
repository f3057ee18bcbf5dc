"""Forks and signals. Each program runs in a Python of its own, so that a hang fails only its test."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[2]
START = """
import os, shutil, signal, sys, threading, time, traceback
import numpy as np, pytest, tenrace
import numpy.testing  # A fork in the middle of its lazy import would leave that locked.

IRIS, COUNTER = "examples/iris", "crates/tenrace/tests/models/counter.mlir"
FLOWERS = np.random.default_rng(0).uniform(0, 8, (20_000, 4)).astype("f4")

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def run(program, *arguments):
    subprocess.run([sys.executable, "-c", START + dedent(program), *arguments], cwd=ROOT, check=True, timeout=120)


def test_a_child_runs_its_parents_model_on_threads_of_its_own():
    run("""
        classify = tenrace.load(IRIS, threads=2).signatures["serving_default"]
        expected = classify(flowers=FLOWERS)["setosa"]
        def check():
            for rows in (20_000, 15_000):
                np.testing.assert_allclose(classify(flowers=FLOWERS[:rows])["setosa"], expected[:rows], atol=1e-5)
            assert len(os.listdir("/proc/self/task")) > 1
        in_child(lambda: (check(), in_child(check)))
        check()
    """)


def test_forks_are_safe_while_another_thread_calls():
    run("""
        classify, done = tenrace.load(IRIS, threads=2).signatures["serving_default"], threading.Event()
        expected = classify(flowers=FLOWERS)["setosa"]
        def check(rows):
            np.testing.assert_allclose(classify(flowers=FLOWERS[:rows])["setosa"], expected[:rows], atol=1e-5)
        def call_with_new_shapes():
            rows = 0
            while not done.is_set():
                check((rows := rows + 37) % 20_000)
        thread = threading.Thread(target=call_with_new_shapes, daemon=True)
        thread.start()
        for rows in range(1, 11):
            in_child(lambda: check(rows))
        assert thread.is_alive()
        done.set()
        thread.join()
    """)


def test_a_model_that_was_forked_in_a_long_call_says_so():
    run("""
        spin, stop = tenrace.load(COUNTER).signatures["spin"], tenrace.Cancellation()
        endless = lambda: pytest.raises(tenrace.Cancelled, spin.call, {"input_0": 1}, cancellation=stop)
        thread = threading.Thread(target=endless)
        start = time.process_time()
        thread.start()
        while time.process_time() < start + 0.3:
            time.sleep(0.05)
        def check():
            with pytest.raises(tenrace.Error, match="load the model again"):
                spin(input_0=8)
            assert tenrace.load(COUNTER).signatures["spin"](input_0=8) == {"output_0": 8}
        in_child(check)
        stop.cancel()
        thread.join()
    """)


def test_a_child_leaves_an_archives_files_to_its_parent(tmp_path):
    program = """
        archive = shutil.make_archive(sys.argv[1] + "/iris", "zip", IRIS)
        os.environ["TMPDIR"] = sys.argv[1]
        models = [tenrace.load(archive)]
        in_child(models.clear)
        assert len(os.listdir(sys.argv[1])) == 2
        models.clear()
        assert os.listdir(sys.argv[1]) == ["iris.zip"]
    """
    run(program, tmp_path)


@pytest.mark.parametrize("how", ["compiled", "interpreted"])
def test_ctrl_c_ends_a_call_and_leaves_the_model_usable(how):
    program = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        spin = tenrace.load(COUNTER, interpret=sys.argv[1] == "interpreted").signatures["spin"]
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            spin(input_0=1)
        assert spin(input_0=8) == {"output_0": 8}
    """
    run(program, how)
