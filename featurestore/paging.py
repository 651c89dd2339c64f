"""Brings a large value from the disk in one go, where read-ahead is off.

py-lmdb touches every page of a value before it hands out even a view, and each miss then waits for
the disk by itself. So the value's place is taken from its key's node, and announced beforehand.
"""

import ctypes
import os
import struct

import lmdb

CAN_PREFETCH = hasattr(os, "posix_fadvise")  # macOS cannot, and keeps read-ahead on

# An LMDB node: the value's size, flags and the key's size; the key; the value or its first page.
_NODE, _PAGE_NUMBER = struct.Struct("=IHH"), struct.Struct("=Q")
_ON_OWN_PAGES = 1
_PAGE_HEADER = 24  # at most
_STEP = 128 << 10  # Linux cuts longer advice down to the device's read-ahead


def extent(txn: "lmdb.Transaction[memoryview]", key: bytes, page_size: int) -> range:
    """The bytes of the file that hold the key's value, if it has pages of its own."""
    import numpy as np  # here, as `signqa --help` imports this module

    cursor = txn.cursor()
    if not cursor.set_key(key):
        return range(0)
    address = np.frombuffer(cursor.key(), np.uint8).ctypes.data
    size, flags, _ = _NODE.unpack(ctypes.string_at(address - _NODE.size, _NODE.size))
    if not flags & _ON_OWN_PAGES:
        return range(0)
    (page,) = _PAGE_NUMBER.unpack(ctypes.string_at(address + len(key), _PAGE_NUMBER.size))
    return range(page * page_size, page * page_size + _PAGE_HEADER + size)


def prefetch(descriptor: int, place: range) -> None:
    for start in place[::_STEP]:
        os.posix_fadvise(descriptor, start, min(_STEP, place.stop - start), os.POSIX_FADV_WILLNEED)
