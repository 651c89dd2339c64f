"""Answers questions about photos of Vietnamese signboards."""

from typing import TYPE_CHECKING

from signqa.errors import SignqaError

if TYPE_CHECKING:
    from signqa.pipeline import Pipeline

__all__ = ["Pipeline", "SignqaError"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that `signqa --help` loads no numerical library.
    if name == "Pipeline":
        from signqa.pipeline import Pipeline

        return Pipeline
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
