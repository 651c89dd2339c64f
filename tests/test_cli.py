import csv
import json
import re
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

from featurestore.batch import Batch
from featurestore.records import Source
from featurestore.store import FeatureStore
from signqa import Pipeline
from signqa.answering.answerer import Answerer
from signqa.answering.prediction import Evidence, Prediction
from signqa.cli.main import main
from signqa.drawing import boxes as drawing

PHONE, NAME = "Số điện thoại là gì?", "Quán tên gì?"
STRACE = shutil.which("strace")


@pytest.fixture(scope="module")
def from_python(tmp_path_factory, sign):
    """A store that holds the sign, and what the Python API says of it."""
    with Pipeline(tmp_path_factory.mktemp("store")) as pipeline:
        answers = [pipeline.ask(sign, question).to_json() for question in (PHONE, NAME)]
        return pipeline.settings.store, pipeline.read(sign).to_json(), answers


@pytest.fixture
def stored(from_python, sign, tmp_path):
    """Puts `sign.jpg`, `cut.jpg` and a store with the former in the command's folder."""
    shutil.copytree(from_python[0], tmp_path / "store")
    shutil.copy(sign, tmp_path / "sign.jpg")
    (tmp_path / "cut.jpg").write_bytes(sign.read_bytes()[:5000])
    return tmp_path / "store" / "data.mdb"


@pytest.fixture
def in_process(tmp_path, monkeypatch, capsys):
    """Like `cli`, without the wait for a new interpreter."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIGNQA_STORE", "store")

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["signqa", *map(str, args)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return subprocess.CompletedProcess(args, stopped.value.code, *capsys.readouterr())

    return run


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_ask_and_read_agree_with_python(cli, sign, from_python):
    _, reading, answers = from_python
    asked = cli("ask", sign, PHONE, NAME, "--json")
    assert (asked.returncode, asked.stderr) == (0, "")
    assert rows(asked) == [{"question": PHONE, **answers[0]}, {"question": NAME, **answers[1]}]
    assert rows(cli("read", sign, "--json")) == [{"image": str(sign), **reading}]
    assert cli("read", sign).stdout.splitlines() == [line["text"] for line in reading["lines"]]
    by_id = cli("ask", reading["image_id"], PHONE, LC_ALL="C")
    assert by_id.stdout == f"{answers[0]['answer'] or '(the photo does not say)'}\n"


def test_a_broken_photo_fails_only_its_own_row(cli, stored, from_python, tmp_path):
    table = f"image,question\nsign.jpg,{PHONE}\ncut.jpg,{PHONE}\nsign.jpg,{NAME}\n"
    (tmp_path / "q.csv").write_text(table, "utf-8")
    result = cli("answer", "q.csv")
    first, broken, last = rows(result)
    assert first == {"image": "sign.jpg", "question": PHONE, **from_python[2][0], "cached": True}
    assert last == {"image": "sign.jpg", "question": NAME, **from_python[2][1]}
    assert "truncated" in broken["error"]
    assert result.returncode == 1
    assert result.stderr == f"signqa: q.csv: line 3: cut.jpg: {broken['error']}\n"


def test_a_published_layout_keeps_its_ids(cli, sign, stored, tmp_path):
    annotations = [{"id": 0, "image_id": 5, "question": PHONE}]
    document = {"images": [{"id": 5, "filename": sign.name}], "annotations": annotations}
    (tmp_path / "q.json").write_text(json.dumps(document))
    (row,) = rows(cli("answer", "q.json", "--images", sign.parent))
    assert (row["id"], row["image"], row["cached"]) == (0, sign.name, True)


def test_every_stored_photo_is_asked_under_each_of_its_names(cli, stored, from_python, tmp_path):
    answer = {**from_python[2][0], "cached": True}
    sources = [Source(name, f"/corpus/{name}", "") for name in ("=1+1.jpg", "biển.jpg")]
    with FeatureStore(stored.parent) as store:
        store.commit(Batch(sources=[(answer["image_id"], source) for source in sources]))
    assert cli("answer", "-q", PHONE, "-q", NAME, "-o", "out.csv").returncode == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    assert [(row["image"], row["question"]) for row in table] == [
        (name, question) for name in ("'=1+1.jpg", "biển.jpg") for question in (PHONE, NAME)
    ]
    assert table[2]["answer"] == "'0903 456 789"

    (tmp_path / "q.csv").write_text(f"image,question\nbiển.jpg,{PHONE}\n", "utf-8")
    assert rows(cli("answer", "q.csv")) == [{"image": "biển.jpg", "question": PHONE, **answer}]
    assert "No such file" in cli("answer", "q.csv", "--images", ".").stderr


def test_evaluate_scores_what_ask_answers(cli, stored, from_python, tmp_path):
    rows_in = [
        ("sign.jpg", PHONE, from_python[2][0]["answer"], "phone", "Huế"),
        ("sign.jpg", NAME, "xyz", "name", "Huế"),
        ("cut.jpg", NAME, None, "name", "Vinh"),
        ("missing.jpg", NAME, "xyz", "name", "Vinh"),
    ]
    names = "image", "question", "answer", "type", "Region"
    gold = [dict(zip(names, row, strict=True)) for row in rows_in]
    (tmp_path / "gold.json").write_text(json.dumps(gold))
    result = cli("evaluate", "gold.json", "--json", "--by", "REGION", "--html", "page.html")
    (report,) = rows(result)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 2)
    assert [report[name] for name in ("n", "em", "f1", "failed")] == [4, 25, 25, 2]
    assert {name: own["em"] for name, own in report["by"]["region"].items()} == {
        "Huế": 50,
        "Vinh": 0,
    }
    assert {name: own["em"] for name, own in report["by_words_found"].items()} == {
        "0%": 0,
        "100%": 100,
    }
    assert (tmp_path / "page.html").read_text("utf-8").count("<img") == 1

    (tmp_path / "gold.json").write_text(json.dumps(gold[:2]))
    strict = cli("evaluate", "gold.json", SIGNQA_MIN_CONFIDENCE="1")
    assert (strict.returncode, strict.stderr) == (0, "")
    assert re.search(r"^phone +1 +0\.0 .*^answerable +2 +100\.0$", strict.stdout, re.M | re.S)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["ask", "cut.jpg", PHONE, NAME], "truncated"),
        (["ask", __file__, PHONE], "not an image"),
        (["ask", "missing.jpg", PHONE], "No such file or directory$"),
        (["ask", PHONE, "sign.jpg"], "the photo comes first"),
        (["ask", "ab" * 32, PHONE], "unknown image id"),
        (["ask", "new.png", PHONE, " "], "question is empty"),
        (["ask", "new.png", PHONE, "--reader", "."], "not a bundle"),
        (["ask", "new.png", PHONE, "--store", "sign.jpg"], "cannot use the store"),
        (["ask", "new.png", PHONE, "--draw", "link.png"], "overwrite the input"),
        (["ask", "new.png", PHONE, "--draw", "out.txt"], "must end in .png"),
        (["ask", "new.png", PHONE, "--draw", "missing/out.png"], "not a folder"),
        (["ask", "ab" * 32, PHONE, "--draw", "out.png"], "give the file"),
        (["ask", "new.png", PHONE, "--min-confidence", "half"], "from 0 to 1"),
        (["read", "new.png", "--quality", "high"], "fast, balanced, best"),
        (["read", ".", "--draw", "."], "overwrite the input"),
        (["read", "store"], "no photos"),
        (["evaluate", "gold.csv", "--by", "region"], "no row has the column"),
        (["evaluate", "gold.csv", "--html", "gold.csv"], "overwrite the input"),
        (["evaluate", "gold.csv", "--html", "missing/page.html"], "not a folder"),
        (["answer", "missing.jsonl"], "No such file"),
        (["answer", "sign.jpg"], "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_bad_input_gives_one_line_and_changes_nothing(in_process, stored, tmp_path, args, cause):
    Image.new("RGB", (32, 32)).save(tmp_path / "new.png")
    (tmp_path / "link.png").symlink_to("new.png")
    (tmp_path / "gold.csv").write_text("image,question,answer\nnew.png,ten gi?,pho")
    before = stored.read_bytes()
    result = in_process(*args)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(f"signqa: .*{cause}.*\n", result.stderr)
    assert stored.read_bytes() == before


def test_a_question_without_its_quotes_is_pointed_out(in_process, stored):
    assert "3 questions" in in_process("ask", "sign.jpg", *NAME.split()).stderr
    assert in_process("ask", "sign.jpg", NAME, "sđt").stderr == ""


def test_a_name_is_found_as_macos_spells_it(in_process, stored, tmp_path):
    (tmp_path / "sign.jpg").rename(tmp_path / unicodedata.normalize("NFD", "biển hiệu.jpg"))
    assert in_process("ask", "biển hiệu.jpg", PHONE).stdout == "0903 456 789\n"
    assert in_process("read", "biển hiệu.jpg").stdout.startswith("PHỞ BÒ\n")


def test_registered_commands_are_listed_and_suggested(in_process):
    assert re.search(r"^  serve +Answer.*^  train +Train", in_process("--help").stdout, re.M | re.S)
    assert "Did you mean 'serve'" in in_process("srve").stderr


def test_draw_outlines_the_evidence_of_every_answer(in_process, stored, tmp_path, monkeypatch):
    def a_line_each(self, queries):
        lines = (reading.lines[index] for index, (reading, _) in enumerate(queries))
        return [Prediction(line.text, 1.0, (Evidence(line.text, line.box),)) for line in lines]

    monkeypatch.setattr(Answerer, "answer", a_line_each)
    result = in_process("ask", "sign.jpg", PHONE, NAME, "--json", "--draw", "out.png")
    with Image.open(tmp_path / "out.png") as drawn:
        corners = [drawn.getpixel(row["evidence"][0]["box"][0]) for row in rows(result)]
    assert corners == [drawing.COLOUR] * 2


def test_read_draws_a_folder_into_a_folder(in_process, stored, tmp_path):
    result = in_process("read", ".", "--draw", "drawn", "--json")
    (row,) = rows(result)
    assert (result.returncode, row["drawing"]) == (1, "drawn/sign.png")  # cut.jpg fails alone
    assert [path.name for path in (tmp_path / "drawn").iterdir()] == ["sign.png"]
    with Image.open(tmp_path / row["drawing"]) as drawn:
        assert drawn.size == (row["width"], row["height"])
        assert drawn.getpixel(row["lines"][0]["box"][0]) == drawing.COLOUR


@pytest.mark.parametrize("args", [["--help"], ["ask", "sign.jpg", PHONE]], ids=["help", "ask"])
def test_neither_torch_nor_ray_nor_the_users_modules_are_imported(cli, stored, tmp_path, args):
    for decoy in ("serving.py", "training.py", "export.py"):
        (tmp_path / decoy).write_text("raise SystemExit(3)")
    result = cli(*args, PYTHONPROFILEIMPORTTIME="1")
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert result.returncode == 0
    assert "typer" in imported
    unneeded = ("numpy", "pydantic", "rich") if "--help" in args else ("fontpkg",)
    assert not imported & {"torch", "ray", *unneeded}


# Python's own hooks would miss native code, such as ONNX Runtime's telemetry.
@pytest.mark.skipif(not STRACE, reason="needs strace")
def test_ask_opens_no_network_socket(sign, tmp_path):
    trace = [STRACE, "--follow-forks", "--trace=%network", "--output", tmp_path / "calls"]
    ask = [Path(sys.executable).with_name("signqa"), "ask", sign, PHONE]
    # The bare environment leaves out any telemetry switch of the user's.
    subprocess.run([*trace, *ask], env={"HOME": tmp_path}, check=True)
    calls = (tmp_path / "calls").read_text()
    assert "exited with 0" in calls
    assert "AF_INET" not in calls
