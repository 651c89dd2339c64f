"""Which class makes which role's features."""

from pathlib import Path
from typing import Any

from featurestore.records import VIT
from signqa.runtime import Runtime
from signqa.vision.encoder import VisionEncoder
from signqa.vision.regions import RegionDetector
from signqa.vision.stage import ArrayStage


def open_stage(role: str, bundle: Path | None, runtime: Runtime) -> ArrayStage[Any]:
    return (VisionEncoder if role == VIT else RegionDetector)(bundle, runtime)
