import pytest

from tests.captioning.tiny_phobert import save_phobert


@pytest.fixture(scope="session")
def phobert_folder(tmp_path_factory):
    return save_phobert(tmp_path_factory.mktemp("phobert"))
