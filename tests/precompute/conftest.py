"""Quick models."""

import pytest

from signqa.precompute import stages
from signqa.precompute.stages import Models
from tests.tiny_vision import tiny_vision


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return Models(("vit",), vision=tiny_vision(tmp_path_factory.mktemp("vit"), seed=0))


@pytest.fixture(scope="session")
def upgraded(tmp_path_factory):
    return Models(("vit",), vision=tiny_vision(tmp_path_factory.mktemp("vit"), seed=1))


@pytest.fixture
def model_runs(monkeypatch):
    """The fingerprint of a model for each photo that it is run on."""
    runs, run = [], stages.Extractor._run

    def counted(extractor, role, pixels):
        runs.extend([extractor._fingerprints[role]] * len(pixels))
        return run(extractor, role, pixels)

    monkeypatch.setattr(stages.Extractor, "_run", counted)
    return runs
