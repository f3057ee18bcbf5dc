"""Models and inputs as people really have them. Each form gives the clean file's result, or a message with the cause."""

import base64
import csv
import io
import json
import shutil
import struct
import subprocess
import sys
import tarfile
import wave
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

MODEL = Path(__file__).resolve().parent / "models/files.mlir"
JPEG = MODEL.parents[2] / "crates/middle/host/tests/codecs/fixtures/baseline.jpg"
FLOWERS = [[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]
ONE = f"--input=flowers={FLOWERS}"


@pytest.fixture
def run(tenrace, tmp_path):
    """What the command prints, or its error. `notes` has what it last said on standard error."""

    def command(*words, status=0):
        done = subprocess.run(
            [tenrace, "run", *map(str, words)], check=False, capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == status, done.stderr
        command.notes = done.stderr
        return done.stderr if status else done.stdout

    return command


@pytest.fixture
def outputs(run, tmp_path):
    """The outputs of one of MODEL's signatures for a file of inputs, or the error."""

    def call(signature, name, contents, *flags, status=0):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        error = run(MODEL, "--signature", signature, "--inputs", name, "--output=out.json", *flags, status=status)
        assert (tmp_path / "out.json").exists() != bool(status)
        return error if status else list(json.loads((tmp_path / "out.json").read_text()).values())

    return call


@pytest.mark.parametrize("form", ["zip", "gztar", "tar"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_archive_runs_as_its_folder(run, iris, tmp_path, form, wrapped):
    place = (iris.parent, iris.name) if wrapped else (iris, ".")
    assert run(shutil.make_archive(tmp_path / "modèle 1", form, *place), ONE) == run(iris, ONE)


def test_a_read_only_folder_runs_and_is_left_as_it_was(run, iris, tmp_path):
    model = shutil.copytree(iris, tmp_path / "mes modèles/iris (été)")
    paths = [model, *model.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    # Permissions do not stop root, but the times would show a write.
    times = [path.stat().st_mtime_ns for path in paths]
    assert run(model, ONE) == run(iris, ONE)
    assert [path.stat().st_mtime_ns for path in paths] == times


def test_versions_links_and_the_graph_itself(run, iris, tmp_path):
    (tmp_path / "versions/9").mkdir(parents=True)
    (tmp_path / "versions/10").symlink_to(iris)
    for model in "versions", iris / "saved_model.pb":
        assert run(model, ONE) == run(iris, ONE)


@pytest.mark.parametrize("name, kind", [("../out", tarfile.REGTYPE), ("a/../../out", tarfile.REGTYPE), ("link", b"2")])
def test_no_member_leaves_its_archive(run, tmp_path, name, kind):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, ".."
        archive.addfile(member, io.BytesIO())
    assert f'its member "{name}"' in run("model.tar.gz", status=1)


def test_near_misses_get_the_remedy(run, iris, tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("metadata.json", "{}")
    (tmp_path / "m.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    (tmp_path / "m.onnx").write_bytes(b"\x08\x07")
    for copy in "pointer", "partial":
        shutil.copytree(iris, tmp_path / copy)
    shard = "variables/variables.data-00000-of-00001"
    (tmp_path / "pointer" / shard).write_text("version https://git-lfs\noid sha256:00\nsize 1\n")
    (tmp_path / "partial" / shard).unlink()
    for model, remedy in [
        ("m.keras", "no model.weights.h5"),
        ("m.h5", "damaged or cut short"),
        ("m.onnx", "convert it to a SavedModel"),
        (iris / "variables", "tf.saved_model.save"),
        (iris / "variables/variables", "tf.saved_model.save"),
        ("pointer", "git lfs pull"),
        ("partial", "copy the model with all"),
    ]:
        assert remedy in run(model, ONE, status=1)


def test_an_array_with_no_name_is_the_only_input(run, iris, tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(np.array(FLOWERS, ">f8")))
    assert run(iris, "--inputs=x.npy") == run(iris, "--input=flowers=x.npy") == run(iris, ONE)
    assert "--input NAME=x.npy" in run(MODEL, "--signature=people", "--inputs=x.npy", status=1)
    np.save(tmp_path / "x.npy", np.array([None]))
    assert "pickled" in run(iris, "--inputs=x.npy", status=1)


PEOPLE = [["Zoë", "a;b, c"], [1.5, -2.25], [[1, 2], [3, 4]]]


@pytest.mark.parametrize(
    "name, text",
    [
        ("t.csv", 'name,size,pair_0,pair_1\nZoë,1.5,1,2\n"a;b, c",-2.25,3,4\n'),
        (
            "t.CSV",
            '\ufeffPeople\r\n,,,\r\n SIZE ,Note,Name,Pair\r\n1.5,,Zoë,"[1,2]"\r\n,,,\r\n-2.25,x,"a;b, c","[3,4]"',
        ),
        ("t.csv", 'sep=;\rname;size;pair[1];pair[2];\rZoë;1,5;1;2,0;\r\r"a;b, c";-2,25;3;4;\r'),
        ("t.tsv", "name\tsize\tpair.0\tpair.1\nZoë\t1.5\t1\t2\na;b, c\t-225e-2\t3\t4\n".encode("utf-16")),
        (
            "t.jsonl",
            '{"name":"Zoë","size":1.5,"pair":[1,2],"x":null}\r\n\r\n{"Size":-2.25,"name":"a;b, c","pair":[3,4]}',
        ),
        ("t.json", '{"name":"Zoë","size":1.5,"pair":[1,2]}\n{"size":-2.25,"name":"a;b, c","pair":[3,4]}\n'),
        ("t.json", '\ufeff[\n{"name":"Zoë","size":1.5,"pair":[1,2]},\n{"size":-2.25,"name":"a;b, c","pair":[3,4]}\n]'),
    ],
)
def test_every_form_of_a_table_gives_the_same_rows(outputs, name, text):
    assert outputs("people", name, text) == outputs("people", name, text, "--batch-size=1") == PEOPLE


@pytest.mark.parametrize(
    "text, cause",
    [
        ('name,size,pair\nx,"1,234",[]', "row 2: 'size': the comma in '1,234' could mark decimals or thousands"),
        ("name;size;pair_0;pair_1\nx;1,5;1;2\nx;1.234;1;2", "row 3: 'size': '1.234' has another decimal mark"),
        ("name,size,pair_0,pair_1\nx,,1,2", "write NaN"),
        ("name,size,pair_0,pair_1\nx,y,1,1,2", "it has 5 cells"),
        ("name,size,pair_0,pair_1\nx,1,1", "the row ends"),
        ("name,size,pair_0,pair_1\nx,1,1,2.5", "cannot hold the value 2.5"),
        ("name,size,size,pair\nx,1,1,2", "'size' is there twice"),
        ("name,weight\nx,1", "no row names a column for each of 'name', 'size', 'pair'"),
        ("name,size,pair\n", "it has no rows"),
        ("name,size,pair_0,pair_1\nZoë,1,1,2".encode("cp1252"), "save it as CSV UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(outputs, text, cause):
    assert cause in outputs("people", "t.csv", text, status=1)


@pytest.mark.parametrize("head", ["", "a,b,c,d\n", "Irises,,,\n\nsepal length,sepal width,petal length,petal width\n"])
def test_a_lone_input_takes_the_columns_in_order(run, iris, tmp_path, head):
    (tmp_path / "t.csv").write_text(head + "\n".join(",".join(map(str, row)) for row in FLOWERS))
    assert run(iris, "--inputs=t.csv") == run(iris, ONE)


def test_a_large_table_is_written_row_for_row_and_text_stays_text(run, tmp_path):
    rows = [[f"=A{n}" if n % 2 else 'say "hi"\n', str(float(-n)), str(n), "7"] for n in range(1, 1001)]
    with open(tmp_path / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([["name", "size", "pair_0", "pair_1"], *rows])
    for name in "out.csv", "out.jsonl", "out.npz":
        run(MODEL, "--signature=people", "--inputs=t.csv", "--output", name)
    with open(tmp_path / "out.csv", newline="") as file:
        header, *written = csv.reader(file)
    assert header == ["output_0", "output_1", "output_2_0", "output_2_1"]
    assert written == [[name.replace("=", "'="), *rest] for name, *rest in rows]
    last = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[-1])
    assert last == {"output_0": 'say "hi"\n', "output_1": -1000, "output_2": [1000, 7]}
    assert np.load(tmp_path / "out.npz")["output_2"][:, 0].tolist() == list(range(1, 1001))


def thousand_rows(separator, notes):
    """`notes` has the last cell of some lines."""
    rows = [[str(line), str(line), notes.get(line, "plain")] for line in range(2, 1002)]
    return "".join(separator.join(row) + "\n" for row in [["id", "samples", "note"], *rows])


STRAY_QUOTES = [
    {11: '"unclosed'},
    {11: '"one', 500: '"another'},
    {11: '"one', 12: 'the 12"'},
    {11: '"one', 500: 'the 12"'},
    {11: '"one', 500: '"quoted"'},
]


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("notes", STRAY_QUOTES)
def test_a_stray_quote_in_csv_names_its_line(outputs, separator, notes):
    assert "line 11: a quote" in outputs("sound", "t.csv", thousand_rows(separator, notes), status=1)


@pytest.mark.parametrize("notes", STRAY_QUOTES)
def test_a_stray_quote_in_tsv_is_text(outputs, notes):
    assert outputs("sound", "t.tsv", thousand_rows("\t", notes)) == [list(range(2, 1002))]


@pytest.mark.parametrize("name, separator", [("t.csv", ","), ("t.tsv", "\t")])
def test_quoted_cells_are_read_as_they_were_written(run, outputs, name, separator):
    texts = ['"', "a\tb", "Hello,\r\n\r\nwell, yes", '"Big" Joe', 'x""\n"y', ""]
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([["id", "text"], *enumerate(texts)])
    assert outputs("text", name, file.getvalue()) == [texts]
    assert "quotes join several lines in 2 rows, the first at line 4" in run.notes


def test_quotes_that_enclose_no_cell_stay_in_the_text(outputs):
    assert outputs("text", "t.csv", 'id,text\n1,"Big" Joe\n2,12" disc\n') == [['"Big" Joe', '12" disc']]
    assert outputs("text", "t.tsv", 'a\tb\ttext\tc\n"x\ty"\tright\twrong\n') == [["right"]]
    assert outputs("text", "t.tsv", 'text\n"Yes, he said\nno\n') == [['"Yes, he said', "no"]]


def test_two_quotes_in_a_table_without_numbers_name_their_line(outputs):
    text = 'id,text\na,"Yes\n' + "b,no\n" * 10 + 'c,12"\n'
    assert "line 2: a quote" in outputs("text", "t.csv", text, status=1)
    assert "line 2: a quote" in outputs("text", "t.tsv", 'text\n"Yes\nno\n12"\n', status=1)


def test_skipped_rows_are_counted(run, outputs):
    assert outputs("sound", "t.csv", "Title\nid,samples\na,1\n\n,\nid,samples\nb,2\n") == [[1, 2]]
    assert [line.removeprefix("note: t.csv: ") for line in run.notes.splitlines()] == [
        "skipped 1 row above the table, the first at row 1",
        "skipped 2 empty rows, the first at row 4",
        "skipped 1 repeated header row, the first at row 6",
    ]
    assert outputs("sound", "t.jsonl", '{"samples": 1}\n\n{"samples": 2}\n') == [[1, 2]]
    assert "skipped 1 empty row, the first at row 2" in run.notes
    assert outputs("sound", "t.csv", "samples\n1\n") == [[1]] and run.notes == ""


IDS = ["007", "1.50", "12345678901234567890123", "-1e3", "+44 20", ' é,"x" ', ""]


def read_columns(file):
    if file.suffix == ".npz":
        return {name: [x.decode() if isinstance(x, bytes) else x for x in it] for name, it in np.load(file).items()}
    if file.suffix == ".json":
        return json.loads(file.read_text())
    lines = file.read_text().splitlines()
    rows = list(csv.DictReader(lines) if file.suffix == ".csv" else map(json.loads, lines))
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.mark.parametrize("output", ["o.csv", "o.jsonl", "o.json", "o.npz"])
@pytest.mark.parametrize("table", ["t.csv", "t.tsv", "t.jsonl", "t.json"])
def test_kept_columns_reach_the_output_as_typed(run, tmp_path, table, output):
    rows = [{"samples": str(number), "id": id} for number, id in enumerate(IDS)]
    with open(tmp_path / table, "w", newline="") as file:
        if table.endswith("sv"):
            writer = csv.DictWriter(file, ["samples", "id"], delimiter="," if table == "t.csv" else "\t")
            writer.writeheader()
            writer.writerows([*rows[:2], {}, *rows[2:]])
        else:
            lines = [json.dumps({**row, "samples": int(row["samples"])}) for row in rows]
            file.write("\n\n".join(lines) if table == "t.jsonl" else f"[{','.join(lines)}]")
    flags = "--keep=id", "--keep=samples", "--batch-size=3"
    run(MODEL, "--signature=sound", "--inputs", table, "--output", output, *flags)
    columns = read_columns(tmp_path / output)
    assert list(columns) == ["id", "samples", "output_0"] and columns["id"] == IDS
    assert [float(x) for x in columns["samples"]] == [float(x) for x in columns["output_0"]] == list(range(len(IDS)))


def test_kept_json_values_keep_their_spelling(run, tmp_path):
    ids = ["1.50", "12345678901234567890123", "null", '{"a": [1]}']
    (tmp_path / "t.jsonl").write_text("".join(f'{{"id": {id}, "samples": 1}}\n' for id in ids))
    for output in "o.jsonl", "o.csv":
        run(MODEL, "--signature=sound", "--inputs=t.jsonl", "--keep=id", "--output", output)
    assert (tmp_path / "o.jsonl").read_text().splitlines() == [f'{{"id": {id}, "output_0": 1.0}}' for id in ids]
    assert read_columns(tmp_path / "o.csv")["id"] == ids


def test_a_kept_column_is_no_part_of_a_lone_input(run, iris, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,id,c,d\n5.1,3.5,007,1.4,0.2\n6.7,3.0,008,5.2,2.3\n")
    ids, *answers = run(iris, "--inputs=t.csv", "--keep=id").splitlines()
    assert ids.endswith('["007", "008"]') and answers == run(iris, ONE).splitlines()


def test_kept_columns_label_the_best_classes(run, tmp_path):
    (tmp_path / "t.csv").write_text("name,size,pair_0,pair_1\nZoë,1,1,2\nBo,1,4,3\n")
    assert 'output_2, row 1, name "Bo"' in run(MODEL, "--signature=people", "--inputs=t.csv", "--keep=name", "--top=1")


@pytest.mark.parametrize(
    "name, text, column, cause",
    [
        ("t.csv", "id,samples\n1,2", "key", "no column 'key' to keep"),
        ("t.csv", "output_0,samples\n1,2", "output_0", "an output has the name 'output_0' too"),
        ("t.jsonl", '{"id": 1, "samples": 2}\n{"samples": 2}', "id", "row 2: 'id': the row has no such key"),
        ("t.json", '{"samples": [2]}', "id", "--keep is for a table"),
    ],
)
def test_a_column_that_cannot_be_kept_is_refused(outputs, name, text, column, cause):
    assert cause in outputs("sound", name, text, "--keep", column, status=1)


def test_a_signed_number_in_a_string_is_no_formula(run, tmp_path):
    run(MODEL, "--signature=text", '--input=text=["-1.5", "-1+A1"]', "--output=o.csv")
    assert read_columns(tmp_path / "o.csv") == {"output_0": ["-1.5", "'-1+A1"]}


def test_npz_refuses_a_string_that_it_would_shorten(run, outputs, tmp_path):
    assert outputs("text", "x.json", r'{"text": ["a", "b\u0000"]}') == [["a", "b\0"]]
    error = run(MODEL, "--signature=text", "--inputs=x.json", "--output=o.npz", status=1)
    assert "'output_0': its string 1 ends in a zero byte" in error and not (tmp_path / "o.npz").exists()


GRAY, RGB, PALETTE, GRAY_ALPHA, RGBA = 0, 2, 3, 4, 6


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(rows, color=GRAY, bits=8, extra=b""):
    rows = np.array(rows, f">u{bits // 8}")
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", rows.shape[1], rows.shape[0], bits, color, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + head + extra + pixels + chunk(b"IEND", b"")


def exif(orientation):
    return b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)


UPRIGHT = {
    1: lambda x: x,
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x, -1),
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: np.rot90,
}


@pytest.mark.parametrize("orientation", UPRIGHT)
def test_a_picture_is_turned_upright(outputs, orientation):
    stored = np.fromfile(JPEG.with_suffix(".pixels"), np.uint8, 19 * 21 * 3).reshape(19, 21, 3)
    data = b"Exif\0\0" + exif(orientation)
    jpeg = b"\xff\xd8\xff\xe1" + struct.pack(">H", len(data) + 2) + data + JPEG.read_bytes()[2:]
    for file in jpeg, png(stored, RGB, extra=chunk(b"eXIf", exif(orientation))):
        assert outputs("color", "photo", file) == [UPRIGHT[orientation](stored).tolist()]


def test_what_is_transparent_does_not_hide_the_ink(outputs):
    ink = [[[0, 0, 0, 255], [0, 0, 0, 0], [0, 0, 0, 51]]]
    assert outputs("color", "a.png", png(ink, RGBA)) == [[[[0] * 3, [255] * 3, [204] * 3]]]
    assert outputs("rgba", "a.png", png(ink, RGBA)) == [ink]
    palette = chunk(b"PLTE", bytes(6)) + chunk(b"tRNS", b"\xff\0")
    for file in png([[[0, 255], [0, 0]]], GRAY_ALPHA), png([[0, 1]], PALETTE, extra=palette):
        assert outputs("image", "a.png", file) == [[[[[0], [1]]]]]
    assert outputs("image", "a.png", png([[[255, 255], [255, 0]]], GRAY_ALPHA)) == [[[[[1], [0]]]]]


def test_a_picture_keeps_its_16_bits(outputs):
    deep = png([[1, 40000]], bits=16)
    assert outputs("depth", "a.png", deep) == [[[[1], [40000]]]]
    assert np.ravel(outputs("image", "a.png", deep)) == pytest.approx([1 / 65535, 40000 / 65535])
    assert outputs("depth", "a.png", deep, "--pixels=0..255") == [[[[0], [156]]]]


def test_a_bitmap_has_the_colors_of_its_palette(outputs):
    header = struct.pack("<2sI4xIIiiHHIIiiII", b"BM", 66, 62, 40, 2, 1, 1, 8, 0, 4, 0, 0, 2, 0)
    bitmap = header + bytes([30, 20, 10, 0, 60, 50, 40, 0]) + bytes([1, 0, 0, 0])
    assert outputs("color", "a.bmp", bitmap) == [[[[40, 50, 60], [10, 20, 30]]]]


def test_a_string_input_takes_the_bytes_of_a_picture_and_other_words_as_they_are(run, tmp_path):
    shutil.copy(JPEG, tmp_path / "photo.jpg")
    (tmp_path / "great").write_text("a file by chance")
    for value, expected in [
        ("photo.jpg", {"b64": base64.b64encode(JPEG.read_bytes()).decode()}),
        ('"photo.jpg"', "photo.jpg"),
        ("great", "great"),
    ]:
        run(MODEL, "--signature=text", f"--input=text={value}", "--output=o.json")
        assert read_columns(tmp_path / "o.json") == {"output_0": [expected]}


def test_an_image_is_scaled_and_resized_to_its_input(outputs):
    assert outputs("image", "a.png", png([[0, 255]])) == [[[[[0], [1]]]]]
    assert outputs("image", "a.png", png([[0, 255]]), "--pixels", "-1..1") == [[[[[-1], [1]]]]]
    assert outputs("image", "a.png", png([[0, 10, 20, 30], [2, 12, 22, 32]]), "--pixels=0..255") == [[[[[6], [26]]]]]


def test_a_wav_file_is_its_samples(outputs):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.int16([0, 16384, -32768]).tobytes())
    assert outputs("sound", "a.wav", file.getvalue()) == [[0, 0.5, -1]]


def test_the_best_classes_have_their_labels(run, tmp_path):
    words = MODEL, "--signature=sound", "--input=samples=[0.1, 0.7, 0.2]", "--labels=labels.txt", "--top=2"
    (tmp_path / "labels.txt").write_text("\ufeffcat\r\ndog\r\nred fox\r\n\r\n")
    assert [line.split(None, 2) for line in run(*words).splitlines()[1:]] == [
        ["0.7", "1", "dog"],
        ["0.2", "2", "red fox"],
    ]
    (tmp_path / "labels.txt").write_text("cat\ndog\n")
    assert "it has 2 labels" in run(*words, status=1)


def test_the_rows_of_a_table_are_not_taken_for_classes(run, iris):
    assert "no output has a last axis of classes" in run(iris, "--inputs", iris / "../flowers.csv", "--top=2", status=1)


def test_an_output_of_an_unknown_kind_is_refused_before_any_work(run):
    assert "out.xlsx: the name of an output file must end in" in run("absent", "--output=out.xlsx", status=1)


def test_the_wheel_carries_the_command_and_the_command_completes(run, iris, tmp_path):
    command = Path(sys.executable).with_name("tenrace")
    done = subprocess.run([command, "run", iris, ONE], check=False, capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == run(iris, ONE)
    assert subprocess.run([command, "run", "nothing"], check=False, capture_output=True).returncode == 1
    assert "--batch-size" in subprocess.check_output([command, "completions", "bash"], text=True)


@pytest.mark.parametrize("element, dtype", [("1.0", "f32"), ('"text"', "!tf_type.string")])
def test_memory_beyond_the_limit_is_an_error(run, tmp_path, element, dtype):
    (tmp_path / "fill.mlir").write_text(f"""
        func.func @main(%size: tensor<1xi32>) -> tensor<?x{dtype}> {{
          %x = "tf.Const"() {{value = dense<{element}> : tensor<{dtype}>}} : () -> tensor<{dtype}>
          %0 = "tf.Fill"(%size, %x) : (tensor<1xi32>, tensor<{dtype}>) -> tensor<?x{dtype}>
          return %0 : tensor<?x{dtype}>
        }}""")
    assert "[1000]" in run("fill.mlir", "--input=input_0=[1000]", "--max-memory=100M")
    assert "memory" in run("fill.mlir", "--input=input_0=[50000000]", "--max-memory=100M", status=1)
