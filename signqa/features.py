"""What a model is given about a photo."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from featurestore.codec import Arrays
from featurestore.records import Reading

# What a model takes beyond the text, as its manifest writes it: each role, with the fingerprint
# that it was trained on, or else None, `NEWEST` or `IF_STORED`.
Needs = Mapping[str, str | None]
NEWEST, IF_STORED = "newest", "if stored"
FILE = "file"  # as a role: the photo itself, where it can be had


class Need(NamedTuple):
    """Which of one role's features a model takes."""

    fingerprint: str | None = None  # the only ones that will do
    stored_first: bool = False  # the newest stored ones win over those of the model at hand
    optional: bool = False  # none are made, and the model does without


_UNPINNED: dict[str | None, Need] = {
    None: Need(),
    NEWEST: Need(stored_first=True),
    IF_STORED: Need(stored_first=True, optional=True),
}


def by_role(needs: Needs) -> dict[str, Need]:
    """The arrays among `needs`."""
    return {role: _UNPINNED.get(own, Need(own)) for role, own in needs.items() if role != FILE}


@dataclass(frozen=True, slots=True)
class Features(Reading):
    """A reading with the arrays, by role, and the file that the model's `Needs` ask for."""

    arrays: Mapping[str, Arrays] = field(default_factory=dict, compare=False, repr=False)
    file: bytes | None = field(default=None, compare=False, repr=False)


Query = tuple[Features, str]
