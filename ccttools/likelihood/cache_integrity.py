"""Makes numba treat a corrupt entry of its disk cache as a miss, so that the entry is compiled and written again.

Numba raises on an entry that does not unpickle, and executes one whose machine code is damaged.
"""

import hashlib
import pickle
from pathlib import Path
from typing import Any

from numba.core.caching import IndexDataCacheFile

# Pickle ignores trailing bytes, so a process without ccttools can still read the entries.
CHECKSUM_MARKER = b"\nccttools sha256 "

_dump, _load_index = IndexDataCacheFile._dump, IndexDataCacheFile._load_index


def install_cache_checksums() -> None:
    """Numba has no hook for this, so the methods of its cache file class are replaced."""
    IndexDataCacheFile._dump = _dump_with_checksum
    IndexDataCacheFile._load_data = _load_verified_data
    IndexDataCacheFile._load_index = _load_readable_index


def _dump_with_checksum(self: IndexDataCacheFile, obj: Any) -> bytes:
    payload = _dump(self, obj)
    return payload + CHECKSUM_MARKER + hashlib.sha256(payload).digest()


def _load_verified_data(self: IndexDataCacheFile, name: str) -> Any:
    content = Path(self._data_path(name)).read_bytes()
    payload, marker, checksum = content.rpartition(CHECKSUM_MARKER)
    if marker and checksum != hashlib.sha256(payload).digest():
        return None
    try:
        return pickle.loads(content)
    except Exception:  # pickle documents no closed set of exceptions for invalid input
        return None


def _load_readable_index(self: IndexDataCacheFile) -> dict:
    try:
        return _load_index(self)
    except Exception:
        return {}
