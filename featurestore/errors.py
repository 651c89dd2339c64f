"""Failures of the store. Each message is one line and names the cause."""


class StoreError(Exception):
    """The store cannot be opened, read or written."""


class StoreMissing(StoreError):
    """The folder holds no store."""


class StoreFull(StoreError):
    """The disk or quota has no room for a write. Nothing of that write was kept."""


class UnsupportedFormat(StoreError):
    """The folder holds a store of a newer format, or another program's database."""

    @classmethod
    def newer(cls, subject: str, found: int, known: int) -> "UnsupportedFormat":
        return cls(
            f"{subject} has format {found}, and this version reads format {known}: upgrade signqa"
        )


class DamagedRecord(StoreError):
    """A record fails its checksum or does not parse."""


class UploadLimit(StoreError):
    """Uploads would take more than the bytes allowed them. Nothing of that write was kept."""


class PhotoDeleted(StoreError):
    """A delete overtook this upload. Nothing of that write was kept."""


class StoreBusy(StoreError):
    """Compacting in place needs the store to itself."""
