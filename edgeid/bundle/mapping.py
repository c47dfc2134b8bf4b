"""Memory-maps model files, so that their largest fields take no memory once a model has loaded.

A stored bundle is read instead: a mapping would keep its old file on disk after `forget`.
"""

import mmap
from pathlib import Path
from weakref import WeakSet

from edgeid.serialization.file_format import FileFormat

_mappings: WeakSet[mmap.mmap] = WeakSet()


def map_model_file[T](path: Path, file_format: FileFormat[T], source_name: str) -> T:
    if not path.stat().st_size:  # mmap rejects an empty file, with an error that names no cause
        return file_format.deserialize(b"", source_name)
    with path.open("rb") as file:
        _mappings.add(mapping := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    value = file_format.deserialize(mapping, source_name)
    release_mapped_pages()  # the checksum has read every page
    return value


def release_mapped_pages() -> None:
    """Call this once the embedders have made their own copies. A later access still works."""
    for mapping in list(_mappings):
        mapping.madvise(mmap.MADV_DONTNEED)
