import hashlib
import io
import threading
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from PIL import ExifTags, Image

from featurestore.batch import Batch
from featurestore.errors import UploadLimit
from featurestore.records import Source
from signqa import Pipeline
from signqa.bundle import BUILT_IN
from signqa.errors import (
    AmbiguousName,
    BadImage,
    BadQuestion,
    BadSetting,
    ModelFailure,
    UnknownImage,
)
from signqa.reading.reader import Reader
from signqa.storing.cached_reader import Stored, Upload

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
    with pytest.raises(TypeError, match="a photo is a path"):
        pipeline.ask(Image.new("RGB", (9, 9)), QUESTIONS[0])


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


def test_a_crop_never_stands_in_for_its_photo(strip, tmp_path):
    with Pipeline(tmp_path, crop=True) as cropping:
        image_id = cropping.read(strip).image_id
    with Pipeline(tmp_path) as pipeline, pytest.raises(UnknownImage):
        pipeline.lookup(image_id)


def test_after_an_upgrade_an_id_answers_from_its_file_or_marked(strip, tmp_path, reads):
    data = strip.read_bytes()
    with Pipeline(tmp_path, quality="fast") as old, Pipeline(tmp_path) as new:
        local, uploaded = old.read_batch([data, Upload(data + b"0")])
        model = old.reader.fingerprint
        assert new.read(local.image_id) == replace(local, cached=True, stale_model=model)
        assert new.ask(local.image_id, QUESTIONS[0]).to_json()["stale_model"] == model
        assert new.lookup(uploaded.image_id).refreshable
        assert len(reads) == 2
        refreshed = new.read(Stored(uploaded.image_id))
        assert new.lookup(uploaded.image_id) == replace(refreshed, cached=True)
        assert refreshed == replace(new.read(data), image_id=uploaded.image_id)
        assert "stale_model" not in refreshed.to_json()
        new.store.expire(time.time())
        assert list(new.store.image_ids()) == [local.image_id]


def test_an_upload_is_kept_without_its_location_under_its_own_id(strip, tmp_path):
    exif, file = Image.Exif(), io.BytesIO()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    with Image.open(strip) as image:
        image.save(file, "JPEG", exif=exif)
    with Pipeline(tmp_path) as pipeline:
        image_id = pipeline.read(Upload(file.getvalue())).image_id
        kept = pipeline.store.kept_photo(image_id)
    assert image_id == hashlib.sha256(file.getvalue()).hexdigest()
    with Image.open(io.BytesIO(kept)) as image, Image.open(file) as original:
        assert original.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        assert not image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        assert image.tobytes() == original.tobytes()


def test_an_upload_that_is_not_kept_is_still_answered(strip, tmp_path):
    data = strip.read_bytes()
    with Pipeline(tmp_path, upload_limit=len(data) + 4000) as pipeline:
        before = (pipeline.store.path / "data.mdb").read_bytes()
        private = pipeline.ask(Upload(data, keep=False), QUESTIONS[0])
        assert private.to_json()["stored"] is False
        assert (tmp_path / "data.mdb").read_bytes() == before
        kept, refused, again = pipeline.read_batch(map(Upload, (data, data + b"0", data)))
        assert [result.stored for result in (kept, refused, again)] == [True, False, True]
        assert isinstance(refused.refusal, UploadLimit)
        assert refused.reading == kept.reading
        assert list(pipeline.store.image_ids()) == [private.image_id]


def test_a_corpus_name_finds_its_photo_and_never_a_file(pipeline, sign, strip):
    def give_name(result, name, location):
        pipeline.store.commit(Batch(sources=[(result.image_id, Source(name, location, ""))]))

    whole, part = pipeline.read_batch([sign, strip])
    give_name(whole, "biển/1.jpg", "/a/biển/1.jpg")
    give_name(whole, str(strip), "/a/strip")
    assert pipeline.read("biển/1.jpg").image_id == whole.image_id
    assert pipeline.read(str(strip)).image_id == part.image_id
    assert pipeline.read(Stored(str(strip))).image_id == whole.image_id
    pipeline.read(Upload(sign.read_bytes()))
    assert pipeline.store.kept_photo(whole.image_id) is None  # the corpus has it
    give_name(part, "biển/1.jpg", "/b/biển/1.jpg")
    with pytest.raises(AmbiguousName):
        pipeline.lookup("biển/1.jpg")
    assert pipeline.lookup("/b/biển/1.jpg").image_id == part.image_id


def test_a_popular_photo_is_parsed_once_until_it_changes(pipeline, strip):
    first = pipeline.read(strip.read_bytes() + b"popular")
    assert pipeline.lookup(first.image_id).reading is pipeline.lookup(first.image_id).reading
    pipeline.store.put(
        {first.image_id: replace(first.reading, lines=())}, pipeline.reader.fingerprint
    )
    assert pipeline.lookup(first.image_id).lines == ()
    pipeline.store.delete(first.image_id)
    with pytest.raises(UnknownImage):
        pipeline.lookup(first.image_id)


def test_another_answerer_shares_the_store_and_the_reader(pipeline):
    other = pipeline.with_answerer(BUILT_IN / "answerer")
    assert (other.store, other.reader) == (pipeline.store, pipeline.reader)
    assert other.answerer is not pipeline.answerer
    assert (other.settings.answerer, pipeline.settings.answerer) == (BUILT_IN / "answerer", None)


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
