"""A disk cache of stage results, keyed by each stage's inputs and code.

Training streams from it, resumes after an interruption, and recomputes only the stages that a
change to the recipe, the corpus or the code affects.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeid.serialization import codec
from edgeid.serialization.atomic import open_atomic_writer
from edgeid.serialization.paths import path_exists
from edgeid_trainer.execution.dependencies import SourceSnapshot

_LENGTH_PREFIX_BYTES = 8
# `import edgeid` here would make every stage depend on the whole public API.
_PACKAGE_DIRECTORIES = Path(codec.__file__).parents[1], Path(__file__).parents[1]


@dataclass(frozen=True)
class CacheEntry[T]:
    """A file of length-prefixed values, read one at a time. It is cheap to send to a worker."""

    path: Path
    schema: type[T]

    @property
    def key(self) -> str:
        return self.path.name

    @property
    def is_cached(self) -> bool:
        return path_exists(self.path)

    def __iter__(self) -> Iterator[T]:
        with self.path.open("rb") as file:
            while length := file.read(_LENGTH_PREFIX_BYTES):
                yield codec.decode(file.read(int.from_bytes(length)), self.schema)

    def map_values(self) -> Iterator[T]:
        """Yield the values with each `PackedArray` memory-mapped, so that it loads on access."""
        if not self.path.stat().st_size:
            return
        buffer = np.memmap(self.path, mode="r").data
        while buffer:
            end = _LENGTH_PREFIX_BYTES + int.from_bytes(buffer[:_LENGTH_PREFIX_BYTES])
            yield codec.decode(buffer[_LENGTH_PREFIX_BYTES:end], self.schema)
            buffer = buffer[end:]

    def write_values(self, values: Iterable[T]) -> None:
        """Replace the file atomically."""
        with open_atomic_writer(self.path) as file:
            for data in map(codec.encode, values):
                file.writelines((len(data).to_bytes(_LENGTH_PREFIX_BYTES), data))

    def read_value(self) -> T:
        """Return the value of an entry that holds exactly one."""
        [value] = self
        return value

    def get_or_compute(self, compute_value: Callable[[], T]) -> T:
        if not self.is_cached:
            self.write_values([compute_value()])
        return self.read_value()


class StageCache:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._sources = SourceSnapshot.from_packages(_PACKAGE_DIRECTORIES)

    def get_entry[T](
        self, stage: str, schema: type[T], producer: Callable[..., object], *inputs: object
    ) -> CacheEntry[T]:
        """Return the entry for the result of `producer` on `inputs`. It may not be cached yet."""
        key = self.compute_key(producer, *inputs)
        return CacheEntry(self.directory / f"{stage}-{key}.stage", schema)

    def compute_key(self, producer: Callable[..., object], *inputs: object) -> str:
        """Hash `inputs`, the module that defines `producer`, and the project code that it imports.

        The class of an input counts as code only if that module imports it, directly or not.
        """
        return hash_value((self._sources.hash_dependencies(producer.__module__), inputs))


def hash_value(value: object) -> str:
    return hashlib.sha256(codec.encode(value)).hexdigest()[:20]


def fingerprint_files(files: list[str]) -> list[tuple[str, int, int]]:
    """Return the path, size and modification time of each existing file."""
    statuses = [(file, Path(file).stat()) for file in files if path_exists(Path(file))]
    return [(file, status.st_size, status.st_mtime_ns) for file, status in statuses]
