import unicodedata
from html.parser import HTMLParser

import pytest

from signqa.answering.prediction import Evidence
from signqa.errors import BadImage
from signqa.results import Answer
from signqa.scoring import page
from signqa.scoring.answers import WRONG, grade, share_found
from signqa.scoring.confidence import Coverage, calibration_error, coverage_curve
from signqa.scoring.report import NullRate, make_report
from signqa.scoring.summary import summarise
from signqa.scoring.trials import Case, Trial
from signqa.scoring.words import WordScores, score_words
from signqa.tables.gold import GoldQuestion

BOX = (10, 10), (90, 10), (90, 40), (10, 40)


@pytest.mark.parametrize(
    ("answer", "accepted", "kind", "expected"),
    [
        ("HÒA BÌNH!", ["hoà bình"], "", (True, 1)),
        (unicodedata.normalize("NFD", "Nguyễn"), ["nguyễn"], "", (True, 1)),
        ("hoa bình", ["hoà bình"], "", (False, 0.5)),
        ("Q.1", ["q . 1"], "", (True, 1)),
        ("25,000đ", ["25000 đ"], "", (True, 1)),
        ("1,5 kg", ["1.5kg"], "", (True, 1)),
        ("15 kg", ["1.5 kg"], "", (False, 0.5)),
        ("123", ["12/3"], "", (False, 0)),
        ("bún bún", ["cơm", "bún bò"], "", (False, 0.5)),
        ("ĐT: 0903.45.67.89", ["0903 456 789"], "phone", (True, 1)),
        ("0903 456 788", ["0903 456 789"], "phone", (False, 0)),
        ("màu đỏ", ["màu xanh"], "colour", (False, 0)),
        ("?", ["!"], "", (False, 0)),
        (None, ["phở"], "", (False, 0)),
        (None, [], "", (True, 1)),
        ("phở", [], "", (False, 0)),
    ],
)
def test_grade(answer, accepted, kind, expected):
    assert grade(answer, accepted, kind) == expected


@pytest.mark.parametrize(
    ("accepted", "share"),
    [(["0903456789"], 1), (["cơm", "phở gà"], 0.5), (["bò phở"], 1), (["903"], 0), (["?"], 0)],
)
def test_share_found(accepted, share):
    assert share_found(accepted, ["PHỞ BÒ", "ĐT: 0903 456 789"]) == share


def test_words_count_once_each_and_only_on_their_own_photo():
    gold, read = [["HOÀ BÌNH", "hoà"], ["phở"]], [["hòa, phở", "binh x y"], []]
    assert score_words(gold, read) == WordScores(recall=25, precision=20)
    assert score_words([[]], [[]]) == WordScores(0, 0)
    with pytest.raises(ValueError, match="shorter"):
        score_words(gold, read[:1])


def trial(
    answer, confidence=1.0, *, accepted=("phở",), image="a", found=None, photo=b"", **columns
):
    case = Case(image, photo, GoldQuestion(f"{image}?", accepted, "line 1", columns))
    if isinstance(answer, BadImage):
        return Trial(case, answer, WRONG, None)
    evidence = (Evidence(answer, BOX),) if answer else ()
    outcome = Answer(answer, confidence, evidence, "id", False)
    return Trial(case, outcome, grade(answer, accepted), found)


def test_the_bootstrap_is_seeded_and_resamples_photos():
    trials = [trial("phở" if n % 2 else "cơm", image=f"{n}") for n in range(100)]
    once = summarise(trials, seed=0)
    assert once.em_interval == pytest.approx((40, 60), abs=1.5)
    assert summarise(trials[::-1], seed=0) == once
    assert summarise(trials * 4, seed=0).em_interval == once.em_interval
    assert len({summarise(trials, seed).em_interval for seed in range(5)}) > 1
    assert summarise(trials[:1] * 4, seed=0).em_interval is None


def test_calibration_compares_each_bins_confidence_with_its_accuracy():
    even = [trial("phở", 0.25), *[trial("cơm", 0.25)] * 3]
    assert calibration_error(even, 0) == 0
    assert calibration_error([*even, trial("cơm", 1.0), trial(BadImage())], 0) == 20
    assert calibration_error([trial(None, 0.25), trial("phở", 0.9)], 0.5) == 10
    assert calibration_error([trial(BadImage())], 0) is None


def test_coverage_shows_what_each_threshold_would_score():
    trials = [trial("phở", 0.7), trial("cơm", 0.2, accepted=()), trial(None), trial(BadImage())]
    curve = coverage_curve(trials, 0)
    assert curve[2] == Coverage(0.2, coverage=50, em_answered=50, em=25)
    assert curve[7] == Coverage(0.7, coverage=25, em_answered=100, em=50)
    assert curve[8] == Coverage(0.8, coverage=0, em_answered=None, em=25)
    assert [row.min_confidence for row in coverage_curve(trials, 0.75)] == [0.75, 0.8, 0.9]


def test_the_report_groups_rows_and_counts_nulls():
    trials = [
        trial("phở", found=1, region="Huế"),
        trial("phở gà", found=0.5, region="Huế"),
        trial(None, found=0.25),
        trial(None, found=0),
        trial(None, accepted=()),
        trial(BadImage(), accepted=()),
    ]
    report = make_report(trials, ["region"])
    assert (report.overall.em, report.overall.f1, report.failed) == (33.3, 44.4, 1)
    assert {name: s.em for name, s in report.by["region"].items()} == {"Huế": 50, "(none)": 25}
    shares = [(name, s.f1) for name, s in report.by_words_found.items()]
    assert shares == [("0%", 0), ("1-49%", 0), ("50-99%", 66.7), ("100%", 100)]
    assert (report.answerable, report.unanswerable) == (NullRate(4, 50), NullRate(2, 50))


def test_the_page_escapes_text_and_embeds_the_worst_photos(sign, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_PICTURES", 3)
    markup = '<b title="x">&amp;'
    trials = [
        trial("phở", image="right", photo=sign),
        trial("phở gà", image="nearly", photo=sign),
        trial(markup, accepted=(markup + " a",), image=markup, photo=sign, type=markup),
        *[trial(BadImage(markup), image=markup + "\udce1")] * 2,
        trial("cơm", image="stored", photo="ab" * 32),
        trial("cơm", image=markup, photo=sign),
    ]
    page.write_page(tmp_path / "page.html", make_report(trials, ["type"]), trials)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "page.html").read_text("utf-8"))
    assert "b" not in dict(tags)
    assert {markup, "nearly", "stored"} <= set(texts) and "right" not in texts
    assert [own["src"][:15] for _, own in tags if "src" in own] == ["data:image/jpeg"]
