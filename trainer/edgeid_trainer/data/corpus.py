"""Reads a corpus from a directory of speakers or from a CSV manifest."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from edgeid.audio.files import find_audio_files
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError
from edgeid.serialization.paths import is_directory, path_exists
from edgeid.speakers.names import strip_invisible
from edgeid.text import format_count
from edgeid_trainer.augment.files import require_audio_files, stream_prefix
from edgeid_trainer.data.manifest import read_rows

# LibriSpeech and VoxCeleb nest <speaker>/<session>/<file> below directories of their own.
_KNOWN_LAYOUT = re.compile(r"(\d+)/(\d+)/\1-\2-\d+\.\w+|id\d{5}/[^/]+/[^/]+")
# With less data, the projection and the cohort overfit the training speakers.
MIN_SPEAKERS, MIN_MINUTES = 50, 15

type Sex = Literal["f", "m", ""]
_SEXES: dict[str, Sex] = {"f": "f", "female": "f", "woman": "f", "m": "m", "male": "m", "man": "m"}


class Recording(NamedTuple):
    speaker: str
    session: str
    path: Path
    sex: Sex = ""


class Speaker(Struct, frozen=True):
    name: str
    sessions: list[list[str]]  # each session's files; enrollment sessions first, then by name
    sex: Sex


def find_speakers(corpus: Path) -> list[Speaker]:
    """Return the speakers of `corpus`, a directory or a CSV manifest, sorted by name."""
    if not path_exists(corpus):
        raise EdgeidError(
            f"corpus {corpus} does not exist",
            hint="pass a directory of speakers or a CSV manifest",
            code="file_not_found",
        )
    recordings = _find_recordings(corpus) if is_directory(corpus) else read_manifest(corpus)
    if not (speakers := group_by_speaker(recordings)):
        raise EdgeidError(
            f"corpus {corpus} has no recordings",
            hint="arrange the files as <speaker>/<recording>",
            code="file_not_found",
        )
    return speakers


def find_unlabeled_speakers(directory: Path) -> list[Speaker]:
    """Return one speaker per audio file, assuming that no speaker occurs in two files."""
    files = [str(path.absolute()) for path in require_audio_files(directory)]
    return [Speaker(file, [[file]], "") for file in files]


def group_by_speaker(recordings: Iterable[Recording]) -> list[Speaker]:
    files: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    sexes: dict[str, Sex] = {}
    canonical_names: dict[str, str] = {}  # names are case-insensitive, as on a device
    for raw_name, session, path, sex in recordings:
        name = canonical_names.setdefault(strip_invisible(raw_name).casefold(), raw_name)
        files[name][session].append(str(path.absolute()))
        sexes[name] = sex or sexes.get(name, "")
    return [
        Speaker(name, _sort_sessions(sessions), sexes[name])
        for name, sessions in sorted(files.items())
    ]


def _sort_sessions(files_by_session: dict[str, list[str]]) -> list[list[str]]:
    names = sorted(files_by_session, key=lambda name: (not name.startswith("enrol"), name))
    return [files_by_session[name] for name in names]


def validate_speaker_count(speakers: list[Speaker]) -> None:
    if len(speakers) < MIN_SPEAKERS:
        raise _make_corpus_size_error(format_count(len(speakers), "speaker"))


def validate_usable_data(speaker_count: int, minutes: float) -> None:
    """Check what remains without the calibration speakers and the unreadable files."""
    if speaker_count < MIN_SPEAKERS // 2 or minutes < MIN_MINUTES:
        speakers = format_count(speaker_count, "usable speaker")
        raise _make_corpus_size_error(f"{speakers} and {format_count(round(minutes), 'minute')}")


def _make_corpus_size_error(actual_size: str) -> EdgeidError:
    return EdgeidError(
        f"training requires at least {MIN_SPEAKERS} speakers and {MIN_MINUTES} minutes of speech, "
        f"got {actual_size}",
        hint="to enroll these speakers without training, "
        "run `edgeid bundle build --voices DIR --out BUNDLE`",
        code="insufficient_data",
    )


def _find_recordings(directory: Path) -> Iterator[Recording]:
    """Treat each file or subdirectory of a speaker's directory as one session."""
    for path in find_audio_files(directory):
        parts = path.relative_to(directory).parts
        if _KNOWN_LAYOUT.fullmatch("/".join(parts[-3:])):
            parts = parts[-3:]
        if len(parts) > 1:
            yield Recording(parts[0], parts[1], path)


def read_manifest(manifest: Path) -> Iterator[Recording]:
    for row in read_rows(manifest, ("path", "speaker"), ("session", "sex")):
        yield Recording(
            unicodedata.normalize("NFC", " ".join(row["speaker"].split())),
            row.get("session") or row["path"],
            manifest.parent / row["path"].replace("\\", "/"),
            _SEXES.get(row.get("sex", "").lower(), ""),
        )


def read_session(files: list[str], max_seconds: float, errors: list[str]) -> Array:
    """Concatenate `files`, up to `max_seconds`. Append each read error to `errors` and continue."""
    blocks, remaining_samples = [np.empty(0, np.float32)], round(max_seconds * SAMPLE_RATE)
    for file in files:
        try:
            for block in stream_prefix(Path(file), remaining_samples):
                blocks.append(block)
                remaining_samples -= len(block)
        except EdgeidError as error:
            errors.append(str(error))
        except OSError as error:
            errors.append(f"{file}: {error.strerror}")
        if not remaining_samples:
            break
    return np.concatenate(blocks)
