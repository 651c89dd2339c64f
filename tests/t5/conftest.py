import pytest

from export.t5.bundle import save_answerer
from tests.t5.copier import train_copier


@pytest.fixture(scope="session")
def copier():
    return train_copier()


@pytest.fixture(scope="session")
def copier_bundle(copier, tmp_path_factory):
    save_answerer(copier, folder := tmp_path_factory.mktemp("copier"))
    return folder
