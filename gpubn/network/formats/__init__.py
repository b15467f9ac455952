"""Network files, told apart by their suffixes."""

from collections.abc import Callable, Iterator

from gpubn.core.errors import InputError, LimitError
from gpubn.core.files import PathLike, is_gzip, local, reading, writing
from gpubn.network.formats import bif, dot, hugin, native, xml
from gpubn.network.model import BayesianNetwork

MOST_CHARACTERS = 1 << 28
_XMLBIF = ".xml", ".xmlbif", ".bifxml"
READERS: dict[str, Callable[[str], BayesianNetwork]] = {
    ".bif": bif.read,
    **dict.fromkeys(_XMLBIF, xml.read_xmlbif),
    ".net": hugin.read,
    ".xdsl": xml.read_xdsl,
    ".json": native.read,
}
WRITERS: dict[str, Callable[[BayesianNetwork], Iterator[str]]] = {
    ".bif": bif.lines,
    **dict.fromkeys(_XMLBIF, xml.xmlbif_lines),
    ".net": hugin.lines,
    ".xdsl": xml.xdsl_lines,
    ".json": native.lines,
    ".dot": dot.lines,
}


def suffix_of(path: PathLike) -> str:
    return (local(path).with_suffix("") if is_gzip(path) else local(path)).suffix.lower()


def writer_for(path: PathLike) -> Callable[[BayesianNetwork], Iterator[str]]:
    if suffix_of(path) not in WRITERS:
        raise InputError(f"cannot tell a format from the name {path}; end it in one of {', '.join(WRITERS)}")
    return WRITERS[suffix_of(path)]


def read(path: PathLike) -> BayesianNetwork:
    is_xml = READERS[suffix_of(path)] in (xml.read_xmlbif, xml.read_xdsl)  # which names its own encoding
    with reading(path, "latin-1" if is_xml else "utf-8-sig") as file:
        text = file.read(MOST_CHARACTERS + 1) if not is_xml else file.buffer.read(MOST_CHARACTERS + 1).decode("latin-1")  # type: ignore[attr-defined]
    if len(text) > MOST_CHARACTERS:
        raise LimitError(f"{path} is longer than the limit of {MOST_CHARACTERS:,} characters")
    try:
        return READERS[suffix_of(path)](text)
    except (InputError, LimitError) as error:
        raise type(error)(f"{path}: {error}") from None


def save(network: BayesianNetwork, path: PathLike) -> None:
    lines, written = writer_for(path)(network), 0
    with writing(path) as file:
        for line in lines:
            if (written := written + len(line.encode()) + 1) > MOST_CHARACTERS:
                raise LimitError(f"{path} would pass the {MOST_CHARACTERS:,} characters that can be read back")
            file.write(line + "\n")
