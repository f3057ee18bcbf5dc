"""Versions, policies, labels, reloading and warm-up."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers
from google.protobuf import text_format
from serve_client import curl, eventually, outputs_of, predict_request
from serving import ONE, POLL, Code, code_of, config, factor, put, remove, write
from tensorflow.core.protobuf import meta_graph_pb2
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils
from tensorflow_serving.apis import model_management_pb2, prediction_log_pb2

ALL = "model_version_policy { all {} }"
EARLY_LABELS = "--allow_version_labels_for_unavailable_models=true"
WARMUP = "assets.extra/tf_serving_warmup_requests"
FLOWER = {"flowers": np.float32([[5.9, 3.0, 4.2, 1.5]])}
VERSICOLOR = pytest.approx(0.78214818, rel=1e-4)


@pytest.fixture
def base(tmp_path):
    return put(tmp_path / "m", 1)


@pytest.fixture
def watch(start, base):
    return lambda *flags: start("--model_name=m", f"--model_base_path={base}", POLL, *flags)


@pytest.fixture
def configured(start, tmp_path):
    return lambda text, *flags: start(f"--model_config_file={write(tmp_path / 'models.config', text)}", POLL, *flags)


def label(name, version):
    return f'version_labels {{ key: "{name}" value: {version} }}'


def reload(server, text):
    request = model_management_pb2.ReloadConfigRequest()
    text_format.Parse(text, request.config)
    status = server.models.HandleReloadConfigRequest(request, 30).status
    return status.error_code


def records(folder, *items):
    with tf.io.TFRecordWriter(str(folder / "records")) as writer:
        for item in items:
            writer.write(item)
    return (folder / "records").read_bytes()


def logged(inputs):
    return prediction_log_pb2.PredictionLog(predict_log={"request": predict_request("m", inputs)}).SerializeToString()


def test_the_highest_number_is_served_under_the_default_name(start, base):
    put(put(base, 9), "00000123")
    (base / "tmp-999").mkdir()
    server = start(f"--model_base_path={base}")
    assert (server.available("default"), factor(server, "default")) == ({123}, 123)


def test_a_new_version_replaces_the_old_and_removing_it_rolls_back(watch, base):
    server = watch()
    put(base, 2)
    eventually(lambda: server.statuses("m")[1].state == 50)
    states = {each["version"]: each["state"] for each in server.rest("m")[1]["model_version_status"]}
    assert (states, factor(server)) == ({"1": "END", "2": "AVAILABLE"}, 2)
    assert code_of(factor, server, version=1) == Code.NOT_FOUND
    remove(base, 2)
    eventually(lambda: server.available("m") == {1})
    assert factor(server) == 1


def test_swaps_lose_and_mix_no_requests(watch, base):
    server, request, last = watch(), predict_request("m", ONE), 10

    def client():
        version = 0
        while version < last:
            reply = server.prediction.Predict(request, 30)
            assert version <= reply.model_spec.version.value == reply.outputs["y"].float_val[0]
            version = reply.model_spec.version.value

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client) for _ in range(4)]
        try:
            for version in range(2, last + 1):
                put(base, version)
                eventually(lambda version=version: version in server.available("m"))
        except BaseException:
            server.channel.close()
            raise
        for each in clients:
            each.result()


def test_a_request_that_is_running_outlasts_its_version(start, assorted, tmp_path):
    shutil.copytree(assorted, base := tmp_path / "m")
    server = start("--model_name=m", f"--model_base_path={base}", POLL)
    # This waits inside version 3 for a batch-mate that never comes, and then for its timeout.
    running = server.prediction.Predict.future(predict_request("m", ONE, "inside"), 30)
    assert factor(server) == 2
    put(base, 4)
    eventually(lambda: server.available("m") == {4})
    assert (outputs_of(running.result()), factor(server)) == ({"y": 2}, 4)


def test_policies(configured, base):
    put(put(base, 2), 3)
    server = configured(
        config(
            latest=base,
            two=(base, "model_version_policy { latest { num_versions: 2 } }"),
            all=(base, ALL),
            some=(base, "model_version_policy: { specific: { versions: 1 versions: 2 } }"),
        )
    )
    served = {"latest": {3}, "two": {2, 3}, "all": {1, 2, 3}, "some": {1, 2}}
    for name, versions in served.items():
        assert (server.available(name), factor(server, name)) == (versions, max(versions))
        assert {factor(server, name, version=version) for version in versions} == versions
    put(base, 4)
    served = {"latest": {4}, "two": {3, 4}, "all": {1, 2, 3, 4}, "some": {1, 2}}
    eventually(lambda: {name: server.available(name) for name in served} == served)


def test_a_broken_version_is_reported_while_the_old_one_serves(watch, base):
    server = watch()
    put(base, 2, {"model.mlir": b"func.func @broken("})
    eventually(lambda: server.failure("m", 2))
    status, reply = server.rest("m/versions/2")
    assert status == 200
    assert reply["model_version_status"][0]["status"]["error_code"] != "OK"
    assert eventually(lambda: [each for each in server.log() if each["level"].lower() in ("warn", "error")])
    assert (factor(server), curl(server.url("/readyz"))[0]) == (1, 200)
    put(base, 3)
    eventually(lambda: server.available("m") == {3})


def test_a_broken_newest_version_at_start_leaves_the_one_before(watch, base):
    put(base, 2, {"model.mlir": b"broken"})
    server = watch()
    eventually(lambda: server.available("m") == {1})
    assert server.failure("m", 2)


def test_a_half_copied_version_is_served_once_it_is_whole(watch, base, iris):
    server, data = watch(), "variables/variables.data-00000-of-00001"
    shutil.copytree(iris, base.parent / "half")
    whole = (iris / data).read_bytes()
    (base.parent / "half" / data).write_bytes(whole[:100])
    (base.parent / "half").rename(base / "2")
    eventually(lambda: server.failure("m", 2))
    assert factor(server) == 1
    (base / "2" / data).write_bytes(whole)
    eventually(lambda: server.available("m") == {2})
    assert server.predict("m", FLOWER)["versicolor"][0] == VERSICOLOR


def test_a_failed_load_is_retried_as_often_as_the_flags_say(watch, base):
    server = watch("--max_num_load_retries=2", "--load_retry_interval_micros=1000")
    put(base, 2, {"model.mlir": b"broken"})

    def failures():
        return server.metric(":tensorflow:cc:saved_model:load_attempt_count", status="fail")

    eventually(lambda: failures() >= 3 and server.statuses("m")[2].state == 50)
    put(base, 3)
    eventually(lambda: server.available("m") == {3})
    assert failures() == 3


@pytest.mark.parametrize("kind", ["saved_model", "tflite"])
def test_files_overwritten_under_a_loaded_version_change_nothing(configured, base, tmp_path, kind):
    # Weights large enough to be worth mapping into memory.
    weights = np.random.default_rng(0).normal(size=(512, 512)).astype(np.float32)
    module, folder = tf.Module(), tmp_path / "big/1"
    module.weights = tf.Variable(weights)
    rows = tf.function(lambda i: {"y": tf.gather(module.weights, i)}, autograph=False)
    tf.saved_model.save(module, str(folder), rows.get_concrete_function(tf.TensorSpec([None], tf.int32)))
    flags = ["--prefer_tflite_model"] * (kind == "tflite")
    if flags:
        (folder / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert())
    server = configured(config(big=folder.parent, m=base), *flags)
    for version, spoil in ((2, lambda size: bytes(size)), (3, lambda size: b"")):
        for file in filter(lambda path: path.is_file(), folder.rglob("*")):
            file.write_bytes(spoil(file.stat().st_size))
        # The other model shows that the folders have been polled since.
        put(base, version)
        eventually(lambda version=version: server.available("m") == {version})
        picked = np.arange(version, dtype=np.int32) * 200
        np.testing.assert_array_equal(server.predict("big", {"i": picked})["y"], weights[picked])


def test_tflite_is_served_when_alone_or_preferred(configured, base, tenrace, iris, tmp_path):
    (tmp_path / "alone/1").mkdir(parents=True)
    subprocess.run([tenrace, "convert", iris, "-o", tmp_path / "alone/1/model.tflite"], check=True)
    module = tf.Module()
    triple = tf.function(lambda x: {"y": x * 3}, autograph=False).get_concrete_function(tf.TensorSpec([None]))
    tf.saved_model.save(module, str(tmp_path / "both/1"), triple)
    shutil.copy(tmp_path / "alone/1/model.tflite", tmp_path / "both/1")
    text = config(alone=tmp_path / "alone", both=tmp_path / "both")
    server = configured(text)
    assert (server.predict("alone", FLOWER)["versicolor"][0], factor(server, "both")) == (VERSICOLOR, 3)
    assert "flowers" in str(server.rest("alone/metadata")[1])
    assert configured(text, "--prefer_tflite_model=true").predict("both", FLOWER)["versicolor"][0] == VERSICOLOR


def test_a_keras_file_is_served(watch, base, iris):
    fixtures = iris.parent.parent / "crates/front/formats/tests/fixtures/keras"
    (base / "2").mkdir()
    shutil.copy(fixtures / "three.keras", base / "2")
    recorded = np.load(fixtures / "three.npz")
    reply = watch().rest("m:predict", {"inputs": {name: recorded[name].tolist() for name in ("words", "picture")}})[1]
    np.testing.assert_allclose(reply["outputs"], recorded["scores"], rtol=1e-4)


def test_a_tflite_file_may_name_its_tensors_in_its_metadata(watch, base, tenrace, iris, tmp_path):
    subprocess.run([tenrace, "convert", iris, "-o", tmp_path / "iris.tflite"], check=True)
    model = flatbuffer_utils.read_model(str(tmp_path / "iris.tflite"))
    graph = model.subgraphs[0]
    versicolor = next(each.tensorIndex for each in model.signatureDefs[0].outputs if each.name == b"versicolor")
    # Early converters left the ":0" off a tensor's name.
    graph.tensors[graph.inputs[0]].name, graph.tensors[versicolor].name = "in", "out:0"
    model.signatureDefs, model.metadata = [], [schema.MetadataT()]
    model.metadata[0].name, model.metadata[0].buffer = "signature_defs_metadata", len(model.buffers)
    model.buffers.append(schema.BufferT())

    def add(version, output, damage=lambda data: data):
        signature = meta_graph_pb2.SignatureDef(
            inputs={"sizes": {"name": "in:0"}}, outputs={"odds": {"name": output}}, method_name="m" * 300
        )
        # A string and a blob are laid out alike, and only a blob may hold any bytes here.
        data = flexbuffers.Dumps({name: signature.SerializeToString() for name in ("other", "serving_default")})
        model.buffers[-1].data = np.frombuffer(damage(bytes(data)), np.uint8)
        (tmp_path / "staged").mkdir()
        flatbuffer_utils.write_model(model, str(tmp_path / "staged/model.tflite"))
        (tmp_path / "staged").rename(base / str(version))

    add(2, "out:0")
    add(3, "absent:0")
    add(4, "out:0", lambda data: data[200:])
    server = watch()
    for signature in ("", "other"):
        assert server.predict("m", {"sizes": FLOWER["flowers"]}, signature) == {"odds": VERSICOLOR}
    assert "'odds' names the tensor 'absent:0'" in server.failure("m", 3)
    assert "signature_defs_metadata is damaged" in server.failure("m", 4)
    assert "m" * 300 in str(server.rest("m/metadata"))


def test_a_server_without_a_version_is_alive_but_not_ready(watch, base):
    remove(base, 1)
    server = watch()
    assert [curl(server.url(path))[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", 30) == b"\x08\x02"
    assert code_of(factor, server) == Code.NOT_FOUND
    put(base, 1)
    eventually(lambda: curl(server.url("/readyz"))[0] == 200)
    assert factor(server) == 1


def test_warm_up_records_run_before_a_version_serves(start, assorted, tmp_path):
    shutil.copytree(assorted, base := tmp_path / "m")
    examples = {"example_list": {"examples": [{"features": {"feature": {"x": {"float_list": {"value": [1]}}}}}]}}
    task = {"model_spec": {"name": "m", "signature_name": "regress"}, "method_name": "tensorflow/serving/regress"}
    logs = [
        {"predict_log": {"request": predict_request("m", {"x": np.float32([5])}, "count")}},
        {"predict_log": {"request": predict_request("m", {"x": np.float32([5])}, "say")}},
        {"classify_log": {"request": {"model_spec": {"signature_name": "classify"}, "input": examples}}},
        {"regress_log": {"request": {"model_spec": {"signature_name": "regress"}, "input": examples}}},
        {"multi_inference_log": {"request": {"tasks": [task], "input": examples}}},
    ]
    (base / "3" / WARMUP).parent.mkdir()
    items = [prediction_log_pb2.PredictionLog(**log).SerializeToString() for log in logs]
    (base / "3" / WARMUP).write_bytes(records(tmp_path, *items))
    runs = {"--enable_model_warmup": 1, "--num_request_iterations_for_warmup=3": 3, "--enable_model_warmup=false": 0}
    for flag, count in runs.items():
        server = start("--model_name=m", f"--model_base_path={base}", flag)
        assert server.log_file.read_text().partition("listening")[0].count("said [5]") == count
        # They leave no mark on variables.
        assert factor(server, signature="count") == 1
        if count:
            assert server.metric(":tensorflow:serving:model_warmup_latency_count") == 1


def test_bad_warm_up_records_fail_the_load(watch, base, tmp_path):
    server, good = watch(), records(tmp_path, logged(ONE))
    bad = [
        records(tmp_path, logged({"other": 1.0})),
        records(tmp_path, b"\xff\xff"),
        records(tmp_path, b""),
        records(tmp_path, *[logged(ONE)] * 1001),
        good[:-1] + bytes([good[-1] ^ 1]),
        good[:-6],
    ]
    for version, data in enumerate(bad, 2):
        put(base, version, {WARMUP: data})
        eventually(lambda version=version: server.failure("m", version))
        assert factor(server) == 1
    put(base, 10, {WARMUP: records(tmp_path, *[logged(ONE)] * 1000)})
    eventually(lambda: server.available("m") == {10})


def test_a_polled_config_file_replaces_the_models_unless_it_is_broken(configured, base, tmp_path):
    put(base, 2)
    server = configured(config(a=base, m=(base, ALL)), "--model_config_file_poll_wait_seconds=1")
    before = len(server.log())
    write(tmp_path / "models.config", "model_config_list { config {")
    eventually(lambda: [each for each in server.log()[before:] if each["level"].lower() in ("warn", "error")])
    assert factor(server, "a") == 2
    write(tmp_path / "models.config", config(b=base, m=(base, ALL + label("stable", 1))))
    eventually(lambda: server.available("b") and not server.available("a"))
    assert code_of(factor, server, "a") == Code.NOT_FOUND
    assert factor(server, version_label="stable") == 1


def test_reloading_over_grpc_is_off_by_default(watch, base):
    server = watch()
    assert code_of(reload, server, config(other=base)) in (Code.PERMISSION_DENIED, Code.UNIMPLEMENTED)
    assert (factor(server), server.available("other")) == (1, set())


def test_reloading_over_grpc_and_the_rules_of_labels(watch, base):
    server = watch("--enable_config_reload_rpc")

    def refused(text):
        return code_of(reload, server, text) != Code.OK or reload(server, text) != 0

    put(base, 2)
    eventually(lambda: server.available("m") == {2})
    assert refused(config(m=(base, label("stable", 1))))
    assert reload(server, config(m=(base, ALL), other=base)) == 0
    assert (server.available("m"), server.available("other")) == ({1, 2}, {2})
    for version in (1, 2):
        assert reload(server, config(m=(base, ALL + label("stable", version)))) == 0
        assert factor(server, version_label="stable") == version
    assert code_of(factor, server, "other") == Code.NOT_FOUND
    assert refused(config(m=(base, ALL + label("stable", 3))))
    assert refused(
        config(m=base).replace("config { name", f'config {{ name: "m" base_path: "{base}" }} config {{ name')
    )
    assert factor(server, version_label="stable") == 2


def test_a_flag_lets_a_new_label_wait_for_its_version(configured, base):
    server = configured(config(m=(base, ALL + label("next", 2))), EARLY_LABELS)
    assert code_of(factor, server, version_label="next") == Code.NOT_FOUND
    put(base, 2)
    eventually(lambda: server.available("m") == {1, 2})
    assert factor(server, version_label="next") == 2


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text,
        lambda text: "# Modèles\r\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace('"', "'").replace(" {", ": {").replace("' ", "',\t").rstrip(),
        lambda text: text.replace("config {", "config: [<").replace(" }\n}", " >]\n}"),
    ],
    ids=["bom", "crlf", "quotes and commas", "list"],
)
def test_config_files_as_people_write_them(configured, base, respell):
    assert factor(configured(respell(config(m=base)))) == 1


def test_a_logging_config_is_read_and_ignored(configured, base):
    sampling = 'sampling_rate: 0.1 per_task_sampling_configs { dc: "a" task_index: 1 sampling_rate: 0.5 }'
    server = configured(config(m=(base, f"logging_config {{ sampling_config {{ {sampling} }} }}")))
    assert (factor(server), len(server.log("logging_config is ignored"))) == (1, 1)


@pytest.mark.parametrize(
    "text, named",
    [
        ('model_config_list {\n config { nmae: "m" } }', "nmae"),
        ('model_config_list { config { name: "m" } }', "base_path"),
        (config(m=("BASE", label("stable", 2))), "stable"),
    ],
    ids=["misspelt", "no path", "label of no version"],
)
def test_a_wrong_config_file_stops_the_start(configured, base, text, named):
    with pytest.raises(RuntimeError, match=f"(?s)ended with [12]: .*{named}"):
        configured(text.replace("BASE", str(base)))
