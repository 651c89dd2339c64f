"""A report as plain text."""

from collections.abc import Mapping, Sequence

from signqa.scoring.report import Report
from signqa.scoring.summary import Interval, Summary


def format_report(report: Report) -> str:
    nulls = {"answerable": report.answerable, "unanswerable": report.unanswerable}
    judged, cascade = report.judged, report.cascade
    sections = [
        f"Questions: {report.overall.n}, photos: {report.photos}, failed rows: {report.failed}",
        _scores("", {"all": report.overall}),
        f"Judged accuracy: {judged.accuracy:.1f}, undecided: {judged.undecided}" if judged else "",
        f"Escalated: {cascade.escalated:.1f}%, fell back: {cascade.fell_back}" if cascade else "",
        *(_scores(column, groups) for column, groups in report.by.items()),
        _scores("answer's words found", report.by_words_found),
        _table(
            ("questions", "n", "% null"),
            [(name, str(rate.n), _number(rate.null)) for name, rate in nulls.items()],
        ),
        f"Calibration error: {_number(report.calibration_error)}",
        _table(
            ("min confidence", "% answered", "EM of answered", "EM of all"),
            [
                (f"{row.min_confidence:g}", *map(_number, (row.coverage, row.em_answered, row.em)))
                for row in report.coverage
            ],
        ),
    ]
    return "\n\n".join(filter(None, sections))


def _scores(title: str, groups: Mapping[str, Summary]) -> str:
    rows = [
        (name, str(s.n), _number(s.em), _range(s.em_interval), _number(s.f1), _range(s.f1_interval))
        for name, s in groups.items()
    ]
    return _table((title, "n", "EM", "95% interval", "F1", "95% interval"), rows) if rows else ""


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
        for label, *cells in (header, *rows)
    )


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _range(interval: Interval | None) -> str:
    return "-".join(map(_number, interval)) if interval else "-"
