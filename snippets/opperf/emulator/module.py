"""A compiled kernel, loaded: its entry point, its parameters, its variables and its source lines."""

import ctypes
import itertools
import re
import struct
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from opperf.emulator import build, runtime
from opperf.emulator.runtime import Space
from opperf.errors import CompileError

MAX_STATIC_SHARED = 48 * 1024

_SYMBOL_TABLE, _OBJECT, _WRITABLE = 2, 1, 1  # ELF's SHT_SYMTAB, STT_OBJECT and SHF_WRITE
_SHARED_TAG = "B6shared"  # how the abi_tag of __shared__ is mangled


@dataclass(frozen=True)
class Memory:
    """A range of addresses that the kernel may touch."""

    name: str
    space: Space
    begin: int
    end: int
    pointer: int  # offsets in messages and traces count from here
    origin: int  # the address that a GPU would have aligned to 256 bytes


class Module:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._library = ctypes.CDLL(str(path))
        words = ctypes.cast(self._library.opperf_entry, ctypes.POINTER(ctypes.c_size_t))
        self.entry: int = words[0]
        self.parameter_sizes = list(itertools.takewhile(bool, (words[i] for i in itertools.count(1))))

        symbols = list(_objects(path.read_bytes()))
        entry_offset = next(offset for name, offset, _, _ in symbols if name == "opperf_entry")
        self._base = ctypes.addressof(words.contents) - entry_offset
        self.variables = []
        for name, offset, size, writable in symbols:
            space = Space.SHARED if _SHARED_TAG in name else Space.GLOBAL if writable else Space.CONSTANT
            if name.startswith("_ZGV"):  # the flag that says a static variable is constructed
                space = Space.HIDDEN
            if name != "opperf_entry":
                begin = self._base + offset
                self.variables.append(Memory(_plain(name), space, begin, begin + size, begin, begin))
        self.shared_bytes = sum(one.end - one.begin for one in self.variables if one.space == Space.SHARED)

    def lines(self, addresses: Iterable[int]) -> dict[int, list[tuple[str, int]]]:
        """For each return address, the file and line of its call, then those that it was inlined into."""
        wanted = list(addresses)
        report = subprocess.run(
            ["addr2line", "--addresses", "--inlines", "--exe", str(self.path)],
            input="".join(f"{max(address - 1 - self._base, 0):#x}\n" for address in wanted),
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        chains = re.split(r"^0x[0-9a-f]+$", report, flags=re.MULTILINE)[1:]
        return {address: _own_lines(chain) for address, chain in zip(wanted, chains, strict=True)}


@lru_cache(maxsize=4096)
def load(code: str, name: str, options: tuple[str, ...], warp_size: int) -> Module:
    runtime.library()
    loaded = Module(build.kernel_library(code, name, options, warp_size))
    if (declared := loaded.shared_bytes) > MAX_STATIC_SHARED:
        raise CompileError(
            f"{name} declares {declared} bytes of __shared__ variables, and CUDA allows {MAX_STATIC_SHARED}. "
            "For more, use `extern __shared__` and the launch's shared_mem"
        )
    return loaded


def _own_lines(chain: str) -> list[tuple[str, int]]:
    places = re.findall(r"^(.+):(\d+)", chain, flags=re.MULTILINE)
    own = [
        (Path(file).name, int(line))
        for file, line in places
        if not Path(file).is_relative_to(build.SHIM) and not file.endswith(">")
    ]
    return own or [("kernel.cu", 0)]


def _objects(elf: bytes) -> Iterator[tuple[str, int, int, bool]]:
    """The name, offset, size and writability of each variable of a 64-bit ELF file, and of its constants."""
    (table,), (count, names) = struct.unpack_from("=Q", elf, 0x28), struct.unpack_from("=HH", elf, 0x3C)
    sections = list(struct.iter_unpack("=IIQQQQIIQQ", elf[table : table + 64 * count]))

    def text(section: int, offset: int) -> str:
        start = sections[section][4] + offset
        return elf[start : elf.index(b"\0", start)].decode()

    for title, kind, _, address, start, size, strings, *_ in sections:
        if text(names, title) in (".rodata", ".data.rel.ro"):
            yield "a constant", address, size, False
        if kind == _SYMBOL_TABLE:
            for name, info, _, section, offset, length in struct.iter_unpack(
                "=IBBHQQ", elf[start : start + size]
            ):
                if info & 15 == _OBJECT and length and sections[section][2] & _WRITABLE:
                    yield text(strings, name), offset, length, True


def _plain(symbol: str) -> str:
    """A variable's name as the source has it: the last length-prefixed word of the mangled one."""
    stem = symbol.rpartition(_SHARED_TAG)[0] or symbol
    lengths = (n for n in range(1, len(stem)) if stem[:-n].endswith(str(n)) and not stem[-n].isdigit())
    return stem[-next(lengths, 0) :] if symbol.startswith("_Z") else symbol
