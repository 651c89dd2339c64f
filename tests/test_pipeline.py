import hashlib
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from PIL import ExifTags, Image

from signqa import Pipeline
from signqa.errors import BadImage, BadQuestion, BadSetting, ModelFailure, UnknownImage
from signqa.reading.reader import Reader

QUESTIONS = ["Số điện thoại là gì?", "Quán tên gì?", "Quán bán gì?", "Địa chỉ của quán ở đâu?"]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with Pipeline(tmp_path_factory.mktemp("store")) as pipeline:
        yield pipeline


@pytest.fixture
def reads(monkeypatch):
    """The shape of each image that reaches a reader."""
    shapes, read = [], Reader.read

    def watched(self, images):
        shapes.extend(image.shape for image in images)
        return read(self, images)

    monkeypatch.setattr(Reader, "read", watched)
    return shapes


@pytest.fixture
def strip(sign, tmp_path):
    """A second, smaller photo: the sign's lower part."""
    with Image.open(sign) as image:
        lower = image.crop((0, image.height // 2, image.width, image.height))
    lower.reduce(3).save(tmp_path / "strip.png")
    return tmp_path / "strip.png"


def uncached(results):
    return [replace(result, cached=False) for result in results]


def test_answers_are_the_same_alone_and_batched(pipeline, sign, strip, tmp_path):
    queries = [(photo, question) for question in QUESTIONS for photo in (sign, strip)]
    alone = [pipeline.ask(*query) for query in queries]
    with Pipeline(tmp_path / "store") as fresh:
        batched = fresh.ask_batch(queries)
        assert fresh.read(sign).reading == pipeline.read(sign).reading
    assert uncached(batched) == uncached(alone)
    assert [answer.cached for answer in batched] == [False] * 2 + [True] * 6


def test_a_photo_is_a_path_its_bytes_or_its_id(pipeline, sign):
    first = pipeline.read(sign)
    assert first.lines
    assert first.image_id == hashlib.sha256(sign.read_bytes()).hexdigest()
    forms = [str(sign), sign.read_bytes(), first.image_id, first.image_id.upper()]
    assert pipeline.read_batch(forms) == [replace(first, cached=True)] * 4
    with pytest.raises(UnknownImage):
        pipeline.lookup(str(sign))


def test_a_question_may_be_typed_in_any_unicode_form(pipeline, sign):
    typed = f" {unicodedata.normalize('NFD', QUESTIONS[0])}\u200b\n"
    plain, odd = uncached(pipeline.ask_batch([(sign, QUESTIONS[0]), (sign, typed)]))
    assert plain == odd


def test_a_photo_taken_sideways_reads_as_upright(pipeline, strip, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(strip) as image:
        image.rotate(90, expand=True).save(tmp_path / "sideways.png", exif=exif)
    assert pipeline.read(tmp_path / "sideways.png").reading == pipeline.read(strip).reading


def test_a_stored_photo_answers_by_id_after_reopening(strip, tmp_path, reads):
    with Pipeline(tmp_path / "store") as first:
        answer = first.ask(strip, QUESTIONS[0])
    with Pipeline(tmp_path / "store") as second:
        assert second.ask(answer.image_id, QUESTIONS[0]) == replace(answer, cached=True)
    assert (answer.cached, len(reads)) == (False, 1)


def test_simultaneous_threads_read_a_photo_once(strip, tmp_path, reads):
    together = threading.Barrier(6)

    def read(_):
        together.wait()
        return pipeline.read(strip)

    with Pipeline(tmp_path / "store") as pipeline, ThreadPoolExecutor(6) as pool:
        results = list(pool.map(read, range(6)))
    assert len(reads) == 1
    assert sorted(result.cached for result in results) == [False] + [True] * 5
    assert len({result.reading for result in results}) == 1


def test_another_fingerprint_is_not_served(pipeline, strip):
    whole = pipeline.read(strip)
    with Pipeline(pipeline.settings.store, crop=True) as other:
        with pytest.raises(UnknownImage):
            other.read(whole.image_id)
        assert not other.read(strip).cached
    assert pipeline.read(strip).reading == whole.reading


def test_each_quality_has_its_own_records(pipeline, strip, monkeypatch):
    pipeline.read(strip)
    monkeypatch.setenv("SIGNQA_QUALITY", "fast")
    with Pipeline(pipeline.settings.store) as fast:
        assert not fast.read(strip).cached
    with Pipeline(pipeline.settings.store, quality="balanced") as balanced:
        assert balanced.read(strip).cached


def test_an_answer_below_the_minimum_confidence_is_withheld(pipeline, sign, monkeypatch):
    def ask(**settings):
        with Pipeline(pipeline.settings.store, **settings) as other:
            return other.ask(sign, QUESTIONS[0])

    given = replace(pipeline.ask(sign, QUESTIONS[0]), cached=True)
    assert given.evidence and given.confidence < 1
    monkeypatch.setenv("SIGNQA_MIN_CONFIDENCE", "1")
    assert ask() == replace(given, answer=None, evidence=())
    assert ask(min_confidence=0) == ask(min_confidence=given.confidence) == given


@pytest.mark.parametrize(
    "settings",
    [{"quality": "high"}, *({"min_confidence": x} for x in (-0.1, 50, float("nan"), "half", []))],
    ids=str,
)
def test_a_bad_setting_is_refused_at_once(settings):
    with pytest.raises(BadSetting, match="must be"):
        Pipeline(**settings)


def test_a_damaged_record_is_read_again(strip, tmp_path):
    with Pipeline(tmp_path / "store") as pipeline:
        first = pipeline.read(strip)
    file, key = tmp_path / "store" / "data.mdb", first.image_id + pipeline.reader.fingerprint
    data = bytearray(file.read_bytes())
    data[data.index(bytes.fromhex(key)) + len(key) // 2] ^= 1  # the record follows its key
    file.write_bytes(data)
    with Pipeline(tmp_path / "store") as pipeline:
        with pytest.raises(UnknownImage, match="checksum"):
            pipeline.read(first.image_id)
        assert pipeline.read(strip) == first
        assert list(pipeline.store.verify()) == []


def test_bad_items_fail_alone_and_store_nothing(sign, strip, tmp_path):
    question = QUESTIONS[0]
    bad = [
        (b"not a photo", question, BadImage),
        (sign.read_bytes()[:5000], question, BadImage),
        (tmp_path / "missing.jpg", question, BadImage),
        ("ab" * 32, question, UnknownImage),
        (sign, " \u200b", BadQuestion),
        (sign, "a" * 1001, BadQuestion),
        (sign, "\udce1", BadQuestion),
    ]
    queries = [row[:2] for row in bad]
    with Pipeline(tmp_path / "store") as pipeline:
        outcomes = pipeline.ask_batch([*queries[:2], (strip, question), *queries[2:]])
        assert uncached([outcomes.pop(2)]) == uncached([pipeline.ask(strip, question)])
        assert [type(outcome) for outcome in outcomes] == [row[2] for row in bad]
        assert pipeline.store.stats().images == 1
        with pytest.raises(BadImage):
            pipeline.ask(*queries[0])


def test_a_model_crash_fails_only_its_own_question(pipeline, sign, monkeypatch):
    answer = pipeline.answerer.answer

    def fragile(queries):
        if any(question == "crash" for _, question in queries):
            raise IndexError
        return answer(queries)

    monkeypatch.setattr(pipeline.answerer, "answer", fragile)
    failed, good = pipeline.ask_batch([(sign, "crash"), (sign, QUESTIONS[0])])
    assert isinstance(failed, ModelFailure)
    assert good == pipeline.ask(sign, QUESTIONS[0])


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (64, 48)])
def test_a_blank_photo_has_no_lines_and_no_answer(pipeline, tmp_path, size):
    Image.new("RGB", size, "white").save(tmp_path / "blank.png")
    assert pipeline.read(tmp_path / "blank.png").lines == ()
    assert pipeline.ask(tmp_path / "blank.png", QUESTIONS[0]).answer is None
