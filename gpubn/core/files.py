"""Reading and writing files, gzipped when the name ends in .gz."""

import gzip
import io
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias, cast

from gpubn.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
DRAFTS = ".gpubn-*.part"


def local(path: PathLike) -> Path:
    try:
        return Path(path).expanduser()
    except TypeError:
        raise InputError(f"expected the path of a file, not {path!r}") from None
    except RuntimeError:  # a name such as ~$table.csv
        return Path(path)


def is_gzip(path: PathLike) -> bool:
    return local(path).suffix.lower() == ".gz"


@contextmanager
def reading(path: PathLike, encoding: str = "utf-8-sig", advice: str = "save it as UTF-8") -> Iterator[IO[str]]:
    """Open a local file. Whatever stops it from being read becomes an InputError."""
    try:
        with (gzip.open if is_gzip(path) else open)(local(path), "rt", encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise InputError(f"{path} is not {encoding.removesuffix('-sig').upper()} text; {advice}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def writing_bytes(path: PathLike) -> Iterator[IO[bytes]]:
    """Write a file whole or not at all: it takes its name only once it is complete."""
    target = local(path).resolve()
    draft = target.with_name(DRAFTS.replace("*", secrets.token_hex(8)))
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        with gzip.open(draft, "xb", 4) if is_gzip(path) else draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield cast(IO[bytes], file)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def writing(path: PathLike) -> Iterator[IO[str]]:
    with writing_bytes(path) as file, io.TextIOWrapper(file, "utf-8", newline="\n") as text:
        yield text
