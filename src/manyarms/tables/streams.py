"""A file's bytes, unpacked, and its text."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pyarrow as pa

from manyarms.core.errors import InputError

# What a damaged or cut-off archive raises, beside OSError.
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)

_BLOCK = 1 << 20
_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "cp1250", "cp1251", "cp932", "gb18030"]


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [item for item in archive.infolist() if not item.is_dir() and "__MACOSX" not in item.filename]
        if len(files) != 1 or files[0].flag_bits & 1:
            raise InputError(f"{path} should hold one file, with no password; unpack it and name the table")
        return archive.open(files[0])


_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: pa.CompressedInputStream(path.open("rb"), "zstd"),
    b"PK\x03\x04": _only_member,
}


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4)
    if start != b"PK\x03\x04":
        return start == b"\xd0\xcf\x11\xe0"
    with zipfile.ZipFile(path) as archive:
        return not {"[Content_Types].xml", "content.xml"}.isdisjoint(archive.namelist())


def unpacker(path: Path) -> Callable[[Path], Any] | None:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"BZh") and start[4:7] == b"1AY":
        return bz2.open
    return next((unpack for magic, unpack in _UNPACKERS.items() if start.startswith(magic)), None)


def open_bytes(path: Path) -> IO[bytes]:
    unpack = unpacker(path)
    return unpack(path) if unpack else path.open("rb")


def encoding_of(path: Path) -> str:
    """Judged on the first block that is not ASCII, which in a log may come late."""
    with open_bytes(path) as file:
        blocks = iter(lambda: file.read(_BLOCK), b"")
        block = next((block for block in blocks if not block.isascii() or b"\0" in block[:4]), b"")
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in codecs.utf_8_decode(block)[0][:4]:
            return "utf-8-sig"
    if b"\0" not in block[:100]:
        block = b"\n".join([line for line in block.splitlines() if not line.isascii()][:1000])
    matches = charset_normalizer.from_bytes(block, cp_isolation=_ENCODINGS, threshold=1.0)
    best = min(matches, key=lambda match: (match.chaos, _ENCODINGS.index(match.encoding)), default=None)
    return best.encoding if best else "utf-8-sig"


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(path) as file:
        yield io.TextIOWrapper(file, encoding, newline="")
