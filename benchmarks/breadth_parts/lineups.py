"""The sets of models that are timed, and the usual size of each input that bears on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

USUAL = {
    "photo_megapixels": 2,
    "lines_per_photo": 6,
    "questions_per_photo": 8,
    "questions_per_file": 60,
    "photos_per_corpus": 6,
    "clients": 8,
    "records_per_store": 5000,
}


def _without(*names: str) -> dict[str, int]:
    """The store's size is always left out, as it bears on no model."""
    return {key: size for key, size in USUAL.items() if key not in (*names, "records_per_store")}


@dataclass(frozen=True)
class Lineup:
    """`bundles` has a folder of the workshop for each setting."""

    bundles: Mapping[str, str] = field(default_factory=dict)
    usual: Mapping[str, int] = field(default_factory=_without)
    features: str = "ocr"
    split: bool = False


LINEUPS = {
    "built-in": Lineup(usual=USUAL),
    "split": Lineup(split=True),
    "latr": Lineup(
        {"answerer": "latr", "captioner": "hstfg", "vision": "vit"}, features="ocr,words,vit"
    ),
    "blip2": Lineup(
        {"answerer": "blip2", "captioner": "phonostfg", "vision": "vit", "regions": "detr"},
        features="ocr,words,vit,regions",
    ),
    # A spotter with random weights finds as many words on any photo.
    "sal": Lineup(
        {"answerer": "sal", "reader": "swintextspotter", "regions": "vinvl"},
        _without("lines_per_photo"),
        features="ocr,words,regions",
    ),
    "mft": Lineup({"answerer": "mft", "vision": "vit"}, features="ocr,vit"),
    "agents": Lineup(
        {"answerer": "agents.toml"},
        _without("photos_per_corpus") | {"questions_per_file": 12, "clients": 3},
    ),
}
