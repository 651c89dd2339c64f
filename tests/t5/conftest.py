import pytest

from export.t5.bundle import save_answerer
from tests.serving.harness import Server
from tests.t5.copier import train_copier
from tests.t5.learned import SERVED, learn


@pytest.fixture(scope="session")
def copier():
    return train_copier()


@pytest.fixture(scope="session")
def copier_bundle(copier, tmp_path_factory):
    save_answerer(copier, folder := tmp_path_factory.mktemp("copier"))
    return folder


@pytest.fixture(scope="session")
def learned(tmp_path_factory):
    return learn(tmp_path_factory.mktemp("learned"))


@pytest.fixture(scope="session")
def server(learned, copier_bundle):
    with Server(learned, "--answerer", copier_bundle, *SERVED) as running:
        yield running
