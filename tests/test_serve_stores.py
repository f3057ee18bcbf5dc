"""Models in S3, on a server of rclone's on loopback. The keys are static, and no metadata service is asked."""

import os
import shutil
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from serve_client import eventually, free_ports
from serve_swaps import Load, grpc_connection, rest_connection, save
from serving import POLL

pytestmark = pytest.mark.skipif(not shutil.which("rclone"), reason="needs rclone 1.65 or later")
KEY, SECRET = "the-test-key", "the-test-secret"
FLOWER = "--input=flowers=[[5.9, 3.0, 4.2, 1.5]]"


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The folder that is served as s3://bucket."""
    (folder := tmp_path / "store/bucket").mkdir(parents=True)
    [port] = free_ports(1)
    for name in [name for name in os.environ if name.startswith(("AWS_", "S3_")) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    for name, value in (settings | {"REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    flags = [f"--addr=127.0.0.1:{port}", f"--auth-key={KEY},{SECRET}", "--dir-cache-time=0", "--config=", "--quiet"]

    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(["rclone", "serve", "s3", folder.parent, *flags]) as server:
        try:
            eventually(is_up)
            yield folder
        finally:
            server.kill()


@pytest.fixture
def run(tenrace):
    def command(url, status=0):
        done = subprocess.run([tenrace, "run", url, FLOWER], check=False, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return command


def test_a_folder_a_file_and_versions_load(bucket, run, iris):
    shutil.copytree(iris, bucket / "an iris/10")
    (bucket / "an iris/9").mkdir()
    (bucket / "an iris/9/saved_model.pb").write_text("older")
    shutil.make_archive(bucket / "iris", "zip", iris)
    for url in ["s3://bucket/an iris", "s3://bucket/an iris/10/", "s3://bucket/iris.zip"]:
        assert run(url) == run(iris), url
    assert "s3://bucket/rose" in run("s3://bucket/rose", status=1)


def test_tensorflow_servings_variables_work(bucket, run, iris, monkeypatch):
    shutil.copytree(iris, bucket / "iris")
    monkeypatch.setenv("S3_ENDPOINT", os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"))
    monkeypatch.setenv("S3_USE_HTTPS", "0")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert "0.782" in run("s3://bucket/iris")


def test_no_message_shows_credentials(bucket, run, iris, monkeypatch):
    shutil.copytree(iris, bucket / "iris")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"not-{SECRET}")
    errors = [run("s3://bucket/iris", status=1), run(f"s3://{KEY}:{SECRET}@bucket/iris", status=1)]
    assert "403" in errors[0] and not any(KEY in error or SECRET in error for error in errors)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "no credentials" in run("s3://bucket/iris", status=1)


def test_an_upload_goes_live_under_load_only_once_it_is_whole(bucket, start, tmp_path):
    for version in (1, 2, 3):
        save(tmp_path / str(version), version)

    def upload(version, pattern):
        """Objects appear one at a time, each of them whole."""
        for file in sorted(filter(os.path.isfile, (tmp_path / str(version)).rglob(pattern))):
            (target := bucket / "model" / file.relative_to(tmp_path)).parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)

    upload(1, "*")
    server, load = start("--model_name=model", "--model_base_path=s3://bucket/model", POLL), Load(4, corrupt=2)
    with ThreadPoolExecutor(4) as pool:
        clients = [
            pool.submit(load.run, kind(server), n) for n, kind in enumerate([grpc_connection, rest_connection] * 2)
        ]
        try:
            # The upload of version 2 never ends, and that of version 3 stalls before its weights.
            for version in (2, 3):
                upload(version, "*.pb")
                upload(version, "*.index")
                assert "variables" in eventually(lambda version=version: server.failure("model", version))
                assert server.available("model") == {1}
            upload(3, "*")
            eventually(lambda: server.available("model") == {3} and 3 in load.seen)
        finally:
            load.stop.set()
    assert sum((client.result() for client in clients), Counter()).keys() == {"answered"}
    assert load.seen == {1, 3}
    assert KEY not in server.log_file.read_text() and SECRET not in server.log_file.read_text()
