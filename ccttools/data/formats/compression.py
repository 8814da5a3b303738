"""The text of a file that may be compressed."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection
from compression import zstd
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}
MAX_DECOMPRESSED_CHARACTERS = 10**9


def read_text(path: Path, encoding: str | None, rejected_suffixes: Collection[str]) -> tuple[str, str]:
    """Return the text, and the suffix of the file that it came from after decompression."""
    suffix, codec = path.suffix.lower(), encoding or "utf-8"
    is_compressed = suffix == ".zip" or suffix in OPENERS
    encoding_error = DataError(
        f"{path.name} is not {codec.upper()} text. Name its encoding, such as encoding='cp1252' or encoding='utf-16'. "
        "Alternatively: Save it as 'CSV UTF-8'."
    )
    try:
        with ExitStack() as stack:
            if suffix == ".zip":
                member = _find_member(stack.enter_context(zipfile.ZipFile(path)), path.name)
                content_name, stream = member.name, member.open("r", encoding=codec)
            else:
                content_name = path.stem if is_compressed else path.name
                stream = OPENERS.get(suffix, open)(path, "rt", encoding=codec)
            stack.enter_context(stream)
            if (content_suffix := Path(content_name).suffix.lower()) in rejected_suffixes:
                raise DataError(f"{path.name} holds a {content_suffix} file, which is not text. Extract it first.")
            text = stream.read(MAX_DECOMPRESSED_CHARACTERS + 1 if is_compressed else -1).removeprefix("\ufeff")
    except UnicodeError as error:
        raise encoding_error from error
    except LookupError as error:
        raise DataError(f"encoding={encoding!r} is not the name of a text encoding, such as 'cp1252'.") from error
    except (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise DataError(f"Cannot decompress {path.name} ({error}).") from error
    if is_compressed and len(text) > MAX_DECOMPRESSED_CHARACTERS:
        raise DataError(f"{path.name} expands beyond the limit of {MAX_DECOMPRESSED_CHARACTERS:,} characters.")
    if "\0" in text:
        raise encoding_error
    if not text.strip():
        raise DataError(f"There is nothing in {path.name}.")
    return text, content_suffix


def _find_member(archive: zipfile.ZipFile, title: str) -> zipfile.Path:
    # macOS adds hidden metadata files to an archive.
    names = [name for name in archive.namelist() if not name.endswith("/") and not Path(name).name.startswith(".")]
    if len(names) != 1:
        raise DataError(
            f"{title} must hold one file, but holds {format_quoted(names) or 'none'}. Extract the table first."
        )
    return zipfile.Path(archive, names[0])
