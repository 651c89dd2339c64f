"""`signqa loadtest`."""

from pathlib import Path
from typing import Annotated

import typer

from serving.config import KEY_VARIABLE
from signqa.cli import options
from signqa.cli.output import print_json
from signqa.errors import BadSetting, SignqaError
from signqa.outputs import check_output

DEFAULT_RATE = 20.0
_LOAD, _ASKED = "Load", "What is asked"


def _positive(text: str) -> float:
    if not 0 < (value := float(text)) <= 1e7:  # NaN fails too
        raise typer.BadParameter(f"{text} is not above 0 and at most 10,000,000")
    return value


def _share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise typer.BadParameter(f"{text} is not between 0 and 1")
    return value


def _amount(metavar: str, meaning: str) -> object:
    return typer.Option(parser=_positive, metavar=metavar, help=meaning, rich_help_panel=_LOAD)


def loadtest(
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as http://127.0.0.1:8000.")],
    rate: Annotated[
        list[float] | None,
        _amount(
            "PER_SECOND",
            f"Open loop: Poisson arrivals, {DEFAULT_RATE:g} a second unless a load is given. "
            "Repeat it for more steps.",
        ),
    ] = None,
    clients: Annotated[
        list[int] | None,
        typer.Option(
            min=1,
            max=4096,
            metavar="N",
            help="Closed loop: keep this many requests in flight. Repeat it for more steps.",
            rich_help_panel=_LOAD,
        ),
    ] = None,
    sweep: Annotated[
        bool,
        typer.Option(
            "--sweep",
            help="Find the highest rate within the goal, starting from --rate.",
            rich_help_panel=_LOAD,
        ),
    ] = False,
    duration: Annotated[float, _amount("SECONDS", "Each step's length.")] = 10,
    goal: Annotated[float, _amount("MS", "The latency that 99% of requests must meet.")] = 250,
    timeout: Annotated[float, _amount("SECONDS", "A request fails after this long.")] = 10,
    questions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Photos and questions, as `signqa answer` takes them.",
            show_default="stock questions",
            rich_help_panel=_ASKED,
        ),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            help="The photos' folder.",
            show_default="beside the file, or generated signs",
            rich_help_panel=_ASKED,
        ),
    ] = None,
    photos: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Use the first N photos.", rich_help_panel=_ASKED),
    ] = 32,
    new_share: Annotated[
        float,
        typer.Option(
            parser=_share,
            metavar="0..1",
            help="The share of requests that bring a new photo.",
            rich_help_panel=_ASKED,
        ),
    ] = 0,
    distinct: Annotated[
        bool,
        typer.Option(
            "--distinct",
            help="Number the questions, so that no answer cache can help.",
            rich_help_panel=_ASKED,
        ),
    ] = False,
    api_key: Annotated[
        str | None,
        typer.Option(
            envvar=KEY_VARIABLE,
            metavar="KEY",
            help="Prefer the variable: other users can see a command line.",
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Plot latency against throughput, as PNG or SVG."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure a server's latency under load, or find its limit."""
    import uvloop

    from serving.loadtest import report
    from serving.loadtest.loops import Timing, best
    from serving.loadtest.session import Plan, Session
    from serving.loadtest.target import Target
    from serving.loadtest.workload import Photo, load_samples

    rates = rate or ([] if clients else [DEFAULT_RATE])
    if sweep and (clients or len(rates) > 1):
        raise BadSetting("--sweep takes at most one --rate, and no --clients")
    target = Target(url, api_key)
    samples = load_samples(questions, images, photos)
    if plot:
        check_output(
            plot, (".png", ".svg"), (s.photo.name for s in samples if isinstance(s.photo, Photo))
        )
    timing = Timing(duration, goal / 1000, timeout)
    session = Session(target, Plan(rates, clients or [], sweep, new_share, distinct, timing))
    steps = session.steps
    try:
        uvloop.run(session.run(samples))
    finally:  # what was measured is worth having even if tidying up failed
        if steps and as_json:
            settings = {"url": target.client.url, "goal_ms": goal, "new_share": new_share}
            print_json(report.as_json(steps, **settings, interrupted=bool(session.stopped_by)))
        elif steps:
            report.print_table(steps)
            if sweep and (top := best(steps)):
                print(f"\nHighest rate with p99 within {goal:g} ms: {report.load_name(top)}")
        if steps and plot:
            report.plot(steps, goal, plot)
    if session.stopped_by:
        raise typer.Exit(128 + session.stopped_by)
    if not any(step.total.answers for step in steps):
        raise SignqaError("no request was answered")
    if sweep and not best(steps):
        raise SignqaError(f"no rate kept p99 within {goal:g} ms")
