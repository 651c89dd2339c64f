"""One HTML file with the report, and each wrong answer beside its photo."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from signqa.drawing.boxes import draw
from signqa.errors import BadImage, SignqaError
from signqa.outputs import replacing
from signqa.scoring.report import Report
from signqa.scoring.tables import format_report
from signqa.scoring.trials import Trial
from signqa.storing.cached_reader import Stored

# Past this many pictures, the file would be too large to open or to send.
MAX_PICTURES = 200
_PICTURE_SIDE = 960
_COLUMNS = ("Question", "Type", "Expected", "Got", "Confidence", "F1", "Words found", "Evidence")
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>signqa evaluation</title>
<style>
body { font-family: system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
pre { overflow-x: auto }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #ccc; padding: 0.4rem; text-align: left; vertical-align: top }
td { white-space: pre-line }
</style>
<h1>signqa evaluation</h1>
"""


def write_page(path: Path, report: Report, trials: Sequence[Trial]) -> None:
    # A question that was refused for not being valid Unicode is still listed.
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.writelines(_parts(report, trials))


def _parts(report: Report, trials: Sequence[Trial]) -> Iterator[str]:
    failures = defaultdict(list)
    for trial in trials:
        if not trial.grade.exact:
            failures[trial.case.image].append(trial)
    yield _HEAD
    yield _element("pre", format_report(report))
    yield _element("h2", f"Not exact: {sum(map(len, failures.values()))} of {len(trials)}")
    # The photos that cost the most come first.
    ranked = sorted(failures.items(), key=lambda item: sum(t.grade.f1 - 1 for t in item[1]))
    for rank, (image, own) in enumerate(ranked):
        if rank == MAX_PICTURES:
            yield _element("h2", f"Pictures are left out after the first {MAX_PICTURES} photos")
        yield _element("h3", image)
        if rank < MAX_PICTURES:
            yield _picture(own)
        yield f"<table>{_row('th', _COLUMNS)}"
        yield from (_row("td", _cells(trial)) for trial in own)
        yield "</table>\n"
    yield "</html>\n"


def _picture(trials: Sequence[Trial]) -> str:
    photo = trials[0].case.photo
    if isinstance(photo, str | Stored):
        return _element("p", "No picture: the store keeps no pixels.")
    evidence = (item for trial in trials if trial.answer for item in trial.answer.evidence)
    try:
        image = draw(photo, evidence, _PICTURE_SIDE)
    except BadImage as error:
        return _element("p", f"No picture: {error}.")
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG")
    data = base64.b64encode(jpeg.getvalue()).decode()
    return (
        f'<img alt="The photo, with the evidence outlined" src="data:image/jpeg;base64,{data}">\n'
    )


def _cells(trial: Trial) -> list[str]:
    gold, outcome = trial.case.gold, trial.outcome
    asked = [gold.question, gold.type, "\n".join(gold.answers) or "(null)"]
    if isinstance(outcome, SignqaError):
        return [*asked, f"(error: {outcome})"]
    return [
        *asked,
        outcome.answer or "(null)",
        f"{outcome.confidence:.2f}",
        f"{100 * trial.grade.f1:.0f}",
        "" if trial.found is None else f"{trial.found:.0%}",
        "\n".join(item.text for item in outcome.evidence),
    ]


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(_element(tag, cell) for cell in cells)}</tr>\n"


def _element(tag: str, text: str) -> str:
    """The one way that text gets into the page."""
    return f"<{tag}>{escape(text)}</{tag}>\n"
