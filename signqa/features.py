"""What a model is given about a photo."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from featurestore.codec import Arrays
from featurestore.records import Reading

# What a model takes beyond the text: each role, with the fingerprint that it was trained on.
# None takes any model's features.
Needs = Mapping[str, str | None]
FILE = "file"  # as a need: the photo itself, where it can be had
IF_STORED = "if stored"  # in place of a fingerprint: the newest stored features, or none
NEWEST = "newest"  # likewise, but made if none are stored


@dataclass(frozen=True, slots=True)
class Features(Reading):
    """A reading with the arrays, by role, and the file that the model's `Needs` ask for."""

    arrays: Mapping[str, Arrays] = field(default_factory=dict, compare=False, repr=False)
    file: bytes | None = field(default=None, compare=False, repr=False)


Query = tuple[Features, str]
