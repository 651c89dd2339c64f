"""Vietnamese word segmentation, with underthesea's CRF."""

import pickle
import threading
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from signqa.text import tone_placements

_MODEL = "underthesea/pipeline/word_tokenize/models/ws_crf_vlsp2013_20230727"
_lock = threading.Lock()


def compounds(tokens: Sequence[str]) -> list[list[str]]:
    """Canonical syllables and punctuation, grouped into words: `[sinh, viên], [mới]`."""
    if not tokens:
        return []
    rows = [[tone_placements(token)[-1]] for token in tokens]  # it was trained on `hòa`
    with _lock:
        featuriser, tagger = _model()
        tags = tagger.tag(featuriser.process([rows])[0])
    words: list[list[str]] = []
    for token, tag in zip(tokens, tags, strict=True):
        if tag == "I-W" and words:
            words[-1].append(token)
        else:
            words.append([token])
    return words


@cache
def _model() -> tuple[Any, Any]:
    """Importing `underthesea` itself would load torch and transformers where they are installed."""
    from underthesea_core import CRFFeaturizer, CRFTagger

    folder = Path(str(distribution("underthesea").locate_file(_MODEL)))
    templates, dictionary = (
        pickle.loads((folder / name).read_bytes()) for name in ("features.bin", "dictionary.bin")
    )
    tagger = CRFTagger()
    tagger.load(str(folder / "models.bin"))
    return CRFFeaturizer(templates, dictionary), tagger
