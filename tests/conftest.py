"""Fixtures that all tests share."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from hypothesis import settings

from signqa.settings import STORE_VARIABLE
from tests.services import postgres, s3, seaweedfs, start_seaweedfs_early  # noqa: F401

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None)
settings.load_profile("quick")
# A script's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _private_settings(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keeps the tests away from the user's own settings and store."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SIGNQA_")]:
            patch.delenv(name)
        patch.setenv(STORE_VARIABLE, str(tmp_path_factory.mktemp("default-store")))
        patch.setenv("SIGNQA_DEVICE", "cpu")  # tests that want a GPU ask for it
        yield


@pytest.fixture(scope="session")
def sign() -> Path:
    """PHỞ BÒ / HOÀNG GIA / ĐC: 25 Nguyễn Huệ, Quận 1 / ĐT: 0903 456 789"""
    return Path(__file__).parents[1] / "examples" / "sign.jpg"


@pytest.fixture
def cli(tmp_path: Path) -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs the installed command in `tmp_path`, on `tmp_path / "store"`. Keywords set variables."""

    def run(*args: object, **variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [Path(sys.executable).with_name("signqa"), *map(str, args)],
            cwd=tmp_path,
            env={**os.environ, STORE_VARIABLE: str(tmp_path / "store"), **variables},
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )

    return run


@pytest.fixture(scope="session")
def program() -> Callable[[str], str]:
    """Finds a program that pip cannot install. Its tests are optional, except in CI."""

    def find(name: str) -> str:
        path = shutil.which(name)
        if path is None:
            give_up = pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip
            give_up(f"{name} is not on PATH")
        return path

    return find
