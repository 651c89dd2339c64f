import pytest

from signqa.agents.answerer import open_remote
from signqa.pipeline import Pipeline
from signqa.settings import Settings
from tests.agents.scripted import PATIENCE, Scripted


@pytest.fixture
def endpoint():
    with Scripted() as server:
        yield server


@pytest.fixture(scope="session")
def pipeline(tmp_path_factory):
    with Pipeline(tmp_path_factory.mktemp("agents-store")) as own:
        yield own


@pytest.fixture(scope="session")
def photo(pipeline, sign):
    return next(pipeline.features_stream([sign], {"file": None})).features


@pytest.fixture
def remote(endpoint, tmp_path):
    """Opens an answerer on the endpoint, with these further lines in its file."""
    return lambda *lines: open_remote(
        endpoint.config(tmp_path / "agents.toml", *lines), Settings.resolve()
    )


@pytest.fixture
def ask(remote, photo):
    def run(*lines, about=photo, question="Quán tên gì?"):
        answerer = remote(*lines)
        return answerer.submit(*answerer.encode([(about, question)])).result(PATIENCE)

    return run
