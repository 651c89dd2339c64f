"""Small exports that these tests share."""

from tests.papers.tiny_spotter import spotter  # noqa: F401
from tests.papers.tiny_vinvl import vinvl  # noqa: F401
