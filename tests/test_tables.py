"""Data as it is stored: Parquet, Arrow, TFRecord, folders of pictures, and WAV files of each depth."""

import json
import struct
import subprocess
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from pyarrow import feather
from running import save

MODEL = Path(__file__).resolve().parent / "models/files.mlir"
PEOPLE = {
    "id": ["007", "008", "009"],
    "name": ["a", "é", ""],
    "size": [1.5, -2.0, 0.0],
    "pair": [[1, 2], [3, 4], [5, 6]],
}
ANSWERS = {"id": PEOPLE["id"]} | {f"output_{n}": PEOPLE[name] for n, name in enumerate(["name", "size", "pair"])}


@pytest.fixture
def run(tenrace, tmp_path):
    """The columns of the output, or the error. `notes` has what was last said on standard error."""

    def command(inputs, *flags, model=(MODEL, "--signature=people"), status=0):
        words = [Path(tenrace).resolve(), "run", *model, "--inputs", inputs, "--output=out.parquet", *flags]
        done = subprocess.run(words, check=False, capture_output=True, text=True, cwd=tmp_path, timeout=120)
        assert done.returncode == status, done.stderr
        command.notes = done.stderr
        return done.stderr if status else pq.read_table(tmp_path / "out.parquet").to_pydict()

    return command


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write(table)


def with_type(name, ty):
    return lambda table, path: pq.write_table(
        table.set_column(table.column_names.index(name), name, table[name].cast(ty)), path
    )


WRITERS = {
    **{
        codec: lambda t, path, codec=codec: pq.write_table(t, path, compression=codec)
        for codec in ["none", "snappy", "gzip", "zstd", "lz4"]
    },
    "small groups": lambda table, path: pq.write_table(table, path, row_group_size=2, data_page_version="2.0"),
    "pandas": lambda table, path: table.to_pandas().astype({"name": "category"}).set_index("id").to_parquet(path),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "polars ipc": lambda table, path: pl.from_arrow(table).write_ipc(path),
    "feather": feather.write_feather,
    "stream": write_stream,
    "fixed lists": with_type("pair", pa.list_(pa.int8(), 2)),
    "halves": with_type("size", pa.float16()),
    "decimals": with_type("size", pa.decimal128(6, 2)),
    "bytes": with_type("name", pa.large_binary()),
    "numbered": lambda t, path: pq.write_table(
        t.drop("pair").append_column("pair_1", [[2, 4, 6]]).append_column("pair_0", [[1, 3, 5]]), path
    ),
    "other order and case": lambda t, path: pq.write_table(
        t.select([3, 2, 1, 0]).rename_columns(["Pair", "SIZE", "name", "id"]), path
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_way_to_store_columns_gives_the_same_answers(run, tmp_path, writer):
    WRITERS[writer](pa.table(PEOPLE), tmp_path / "in.arrow")
    assert run("in.arrow", "--keep=id") == ANSWERS == run("in.arrow", "--keep=id", "--batch-size=2")


def test_kept_columns_keep_their_types_and_nulls(run, tmp_path):
    kept = pa.table(
        {"day": [date(2020, 2, 29), None, date(1969, 1, 1)], "big": [2**63 - 1, None, -1], "tags": [["a"], [], None]}
    )
    pq.write_table(pa.table(PEOPLE | kept.to_pydict()), tmp_path / "in.parquet")
    run("in.parquet", *(f"--keep={name}" for name in kept.column_names))
    assert pq.read_table(tmp_path / "out.parquet").select(kept.column_names) == kept


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size": [1.0, None, 2.0]}, ["row 2", "size", "null"]),
        ({"pair": [[1, 2], [3, None], [5, 6]]}, ["row 2", "pair", "null"]),
        ({"pair": [[1, 2], [3, 4], [5]]}, ["row 3", "pair"]),
        ({"pair": [[1, 2], [3, 4], [5, 2**40]]}, ["pair", str(2**40)]),
        ({"pair": [[1, 2], [3, 4], [5, 0.5]]}, ["pair", "0.5"]),
        ({"size": [date(2020, 1, 1)] * 3}, ["size", "Date32"]),
        ({"size": ["1", "2", "3"]}, ["size", "string"]),
    ],
)
def test_a_value_that_would_change_is_refused(run, tmp_path, change, words):
    pq.write_table(pa.table(PEOPLE | change), tmp_path / "in.parquet")
    error = run("in.parquet", status=1)
    assert all(word in error for word in ["in.parquet", *words]), error
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize("writer", ["snappy", "feather", "stream"])
def test_a_file_that_is_cut_short_is_refused(run, tmp_path, writer):
    WRITERS[writer](pa.table(PEOPLE), file := tmp_path / "in.arrow")
    file.write_bytes(file.read_bytes()[:-30])
    assert "in.arrow" in run("in.arrow", status=1)


def test_a_folder_or_a_pattern_of_parts_is_one_table(run, tmp_path):
    (parts := tmp_path / "parts").mkdir()
    for name in ("_SUCCESS", ".part-0.parquet.crc"):
        (parts / name).touch()
    for row in range(3):
        pq.write_table(pa.table(PEOPLE).slice(row, 1), parts / f"part-{row}.parquet")
    assert run("parts", "--keep=id") == ANSWERS == run("parts/*.parquet", "--keep=id")
    assert "no files" in run("parts/*.csv", status=1)


def test_the_index_of_a_frame_is_not_taken_for_a_feature(run, tmp_path, iris):
    flowers = pd.DataFrame([[5.1, 3.5, 1.4, 0.2], [5.9, 3.0, 4.2, 1.5]], columns=list("abcd"), index=[7, 3])
    flowers.to_parquet(tmp_path / "in.parquet")
    assert run("in.parquet", model=[iris])["versicolor"] == pytest.approx([0.0004, 0.782], abs=1e-3)
    flowers.drop(columns="d").to_parquet(tmp_path / "in.parquet")
    assert "flowers" in run("in.parquet", model=[iris], status=1)


def example(**features):
    message = tf.train.Example()
    for name, value in features.items():
        values, feature = np.ravel(value).tolist(), message.features.feature[name]
        lists = {str: feature.bytes_list, float: feature.float_list, int: feature.int64_list}
        lists[type(values[0])].value.extend(it.encode() if isinstance(it, str) else it for it in values)
    return message.SerializeToString()


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_the_features_of_records_fill_inputs(run, tmp_path, compression):
    file = tmp_path / "data-00000-of-00001"
    write_records(file, [example(**row) for row in pa.table(PEOPLE).to_pylist()], compression)
    assert run(file, "--keep=id") == ANSWERS
    file.write_bytes(file.read_bytes()[:-6])
    assert file.name in run(file, status=1)


def test_a_damaged_record_is_named(run, tmp_path):
    write_records(file := tmp_path / "in.tfrecord", [example(**row) for row in pa.table(PEOPLE).to_pylist()])
    file.write_bytes(file.read_bytes().replace(b"008", b"118"))
    assert "record 2" in run(file, status=1)


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    def score(examples):
        features = {
            "x": tf.io.FixedLenFeature([2], tf.float32),
            "n": tf.io.FixedLenFeature([], tf.int64, 100),
            "word": tf.io.FixedLenFeature([], tf.string, ""),
        }
        parsed = tf.io.parse_example(examples, features)
        return {"y": tf.reduce_sum(parsed["x"], 1) * tf.cast(parsed["n"], tf.float32), "word": parsed["word"]}

    return [save(score, [tf.TensorSpec([None], tf.string, "examples")], str(tmp_path_factory.mktemp("parser")))]


def test_each_table_feeds_a_model_that_parses_examples(run, tmp_path, parser):
    rows = [{"id": 1, "x": [1.0, 2.0], "n": 2, "word": "007"}, {"id": 2, "x": [0.5, 0.0], "word": "b"}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in.parquet")
    write_records(tmp_path / "in.tfrecord", [example(**row) for row in rows])
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "in.csv").write_text("id,x_0,x_1,n,word\n1,1,2,2,007\n2,.5,0,,b\n")
    pq.write_table(pa.table({"examples": [example(**row) for row in rows]}), tmp_path / "serialised.parquet")
    for name in ["in.parquet", "in.tfrecord", "in.jsonl", "in.csv", "serialised.parquet"]:
        assert run(name, model=parser) == {"word": ["007", "b"], "y": [6, 50]}, name
    (tmp_path / "in.csv").write_text("x_0,x_1\n1,2\n")
    assert run("in.csv", model=parser)["y"] == [300] and "defaults stand in" in run.notes


def test_a_space_after_each_comma_is_text_unless_the_header_has_them_too(run, tmp_path, parser):
    (tmp_path / "in.csv").write_text('x_0, x_1, word\n1, 2, a\n1, 2, "b, c"\nx_0, x_1, word\n1,2,  d\n')
    assert run("in.csv", model=parser)["word"] == ["a", "b, c", " d"]
    (tmp_path / "in.csv").write_text("x_0,x_1,word\n1, 2, a\n")
    assert run("in.csv", model=parser)["word"] == [" a"]


def test_a_folder_of_pictures_is_a_table_with_their_names(run, tmp_path):
    (tmp_path / "pictures/cats").mkdir(parents=True)
    for name, pixels in {"b.png": [0, 255], "cats/a.png": [255, 51], ".hidden.png": [0, 0]}.items():
        (tmp_path / "pictures" / name).write_bytes(tf.io.encode_png(np.uint8(pixels).reshape(1, 2, 1)).numpy())
    (tmp_path / "pictures/notes.txt").write_text("not a picture")
    model = [MODEL, "--signature=image"]
    names, values = run("pictures", model=model).values()
    assert names == ["b.png", "cats/a.png"] and np.ravel(values) == pytest.approx([0, 1, 1, 0.2])
    assert "notes.txt" in run.notes
    assert run("pictures/*.png", model=model)["file"] == ["pictures/b.png"]
    (tmp_path / "pictures/c.png").write_text("damaged")
    assert "c.png" in run("pictures", model=model, status=1)


@pytest.mark.parametrize(
    ("code", "bits", "samples"),
    [
        (1, 8, bytes([128, 192, 0])),
        (1, 16, np.int16([0, 2**14, -(2**15)]).tobytes()),
        (1, 24, b"\0\0\0\0\0\x40\0\0\x80"),
        (1, 32, np.int32([0, 2**30, -(2**31)]).tobytes()),
        (3, 32, np.float32([0, 0.5, -1]).tobytes()),
    ],
)
def test_sound_of_each_depth_goes_from_minus_one_to_one(tenrace, tmp_path, code, bits, samples):
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, code, 1, 8000, 1000 * bits, bits // 8, bits)
    body = b"WAVE" + form + struct.pack("<4sI", b"data", len(samples)) + samples
    (tmp_path / "in.wav").write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)
    words = ["run", MODEL, "--signature=sound", "--inputs", tmp_path / "in.wav", "--output", tmp_path / "out.json"]
    subprocess.run([tenrace, *words], check=True)
    assert list(json.loads((tmp_path / "out.json").read_text()).values()) == [[0, 0.5, -1]]
