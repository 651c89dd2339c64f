"""BLEU, ROUGE-L and CIDEr-D from the COCO caption toolkit, and METEOR from NLTK."""

from collections.abc import Sequence
from statistics import fmean
from types import SimpleNamespace

from signqa.scoring.tokens import word_tokens
from signqa.text import normalise

LIBRARIES = "nltk", "pycocoevalcap"
# NLTK's stems and synonyms are English, and the synonyms would have to be downloaded.
_EXACT = {"stemmer": SimpleNamespace(stem=str), "wordnet": SimpleNamespace(synsets=lambda _: [])}

Texts = dict[int, list[str]]


def score_captions(
    captions: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Case, punctuation and the place of a tone mark do not count."""
    from nltk.translate.meteor_score import meteor_score
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.rouge.rouge import Rouge

    wanted, given = _tokenised(captions, references)
    bleu = Bleu(4).compute_score(wanted, given, verbose=0)[0]
    meteor = (
        meteor_score([text.split() for text in wanted[n]], caption.split(), **_EXACT)
        for n, (caption,) in given.items()
    )
    return {
        **{f"BLEU-{order}": score for order, score in enumerate(bleu, 1)},
        "METEOR": fmean(meteor),
        "ROUGE-L": float(Rouge().compute_score(wanted, given)[0]),
        "CIDEr": cider(captions, references),
    }


def cider(captions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    from pycocoevalcap.cider.cider import Cider

    wanted, given = _tokenised(captions, references)
    if not any(map(any, wanted.values())):  # the toolkit fails on these
        return 0.0
    return float(Cider().compute_score(wanted, given)[0])


def _tokenised(captions: Sequence[str], references: Sequence[Sequence[str]]) -> tuple[Texts, Texts]:
    def spaced(text: str) -> str:
        return " ".join(word_tokens(normalise(text)))

    wanted = {n: list(map(spaced, own)) for n, own in enumerate(references)}
    return wanted, {n: [spaced(caption)] for n, caption in enumerate(captions)}
