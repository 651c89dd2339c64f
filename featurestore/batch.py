"""What one commit writes. It is packed as it is filled, so workers can make it and send it."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from msgspec.msgpack import Decoder

from featurestore import codec
from featurestore.codec import FORMAT_VERSION, PackedSource, make_key
from featurestore.errors import DamagedRecord, UnsupportedFormat
from featurestore.readings import pack_reading
from featurestore.records import OCR, Reading, Source

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAGIC = b"signqa batch "
_HEADER = b"%b%03d" % (_MAGIC, FORMAT_VERSION)


class Record(NamedTuple):
    """One model's features of one photo, packed and checksummed."""

    image_id: str
    fingerprint: str
    role: str
    data: bytes


class KeptUpload(NamedTuple):
    """An uploaded file. `temporary` lets expiry take the photo's features too."""

    image_id: str
    data: bytes
    time: float
    temporary: bool = True


_CONTENT = Decoder(tuple[list[Record], list[PackedSource], list[KeptUpload]])


@dataclass
class Batch:
    records: list[Record] = field(default_factory=list)
    sources: list[tuple[str, Source]] = field(default_factory=list)
    uploads: list[KeptUpload] = field(default_factory=list)

    def add_reading(
        self, image_id: str, fingerprint: str, reading: Reading, role: str = OCR
    ) -> None:
        key = make_key(image_id, fingerprint)
        self.records.append(Record(*codec.split_key(key), role, pack_reading(key, reading)))

    def add_arrays(
        self, image_id: str, fingerprint: str, arrays: Mapping[str, "NDArray[Any]"], role: str
    ) -> None:
        key = make_key(image_id, fingerprint)
        self.records.append(Record(*codec.split_key(key), role, codec.pack_arrays(key, arrays)))

    def add_source(self, image_id: str, source: Source) -> None:
        self.sources.append((make_key(image_id).hex(), source))

    def add_upload(self, image_id: str, data: bytes, time: float) -> None:
        self.uploads.append(KeptUpload(make_key(image_id).hex(), data, time))

    def extend(self, other: "Batch") -> None:
        self.records += other.records
        self.sources += other.sources
        self.uploads += other.uploads

    def without(self, image_ids: Set[str]) -> "Batch":
        return Batch(
            [record for record in self.records if record.image_id not in image_ids],
            [source for source in self.sources if source[0] not in image_ids],
            [upload for upload in self.uploads if upload.image_id not in image_ids],
        )

    def __len__(self) -> int:
        return len(self.records) + len(self.sources) + len(self.uploads)

    @property
    def nbytes(self) -> int:
        """The size of its features and kept files."""
        features = sum(len(record.data) for record in self.records)
        return features + sum(len(upload.data) for upload in self.uploads)

    def to_bytes(self) -> bytes:
        sources = [codec.pack_source(*item) for item in self.sources]
        return _HEADER + codec.pack(_HEADER, (self.records, sources, self.uploads))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        version = data[len(_MAGIC) : len(_HEADER)]
        if data.startswith(_MAGIC) and version.isdigit() and int(version) > FORMAT_VERSION:
            raise UnsupportedFormat.newer("the batch", int(version), FORMAT_VERSION)
        try:
            header, content = data[: len(_HEADER)], data[len(_HEADER) :]
            records, sources, uploads = codec.unpack(header, content, _CONTENT)
        except DamagedRecord as error:
            raise DamagedRecord("the batch is damaged or cut short") from error
        return cls(records, list(map(codec.unpack_source, sources)), uploads)
