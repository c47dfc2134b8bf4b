"""Output formats. Each function takes a diarization result and the name of its recording."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from urllib.parse import quote

import msgspec

from edgeid.diarization.pipeline import Labelling, Speaker
from edgeid.streaming.misses import EXPLANATIONS
from edgeid.text import format_clock_time

# Excel reads a CSV file as UTF-8 only if it starts with this.
BYTE_ORDER_MARK = "\ufeff"
_WORD_JOINER = "\u2060"  # zero width


def as_table(labelling: Labelling, file: str) -> str:
    if not labelling.segments:
        return f"{file}: no speech\n"
    total_seconds = sum(speaker.seconds for speaker in labelling.speakers)
    lines = [file, "", f"{'Start':>9}  {'End':>9}  Speaker"]
    for segment in labelling.segments:
        start, end = format_clock_time(segment.start), format_clock_time(segment.end)
        lines.append(f"{start:>9}  {end:>9}  {segment.label}")
    lines += ["", f"{'Talk time':>9}  {'Share':>9}  Speaker"]
    for speaker in labelling.speakers:
        duration, fraction = format_clock_time(speaker.seconds), speaker.seconds / total_seconds
        lines.append(f"{duration:>9}  {fraction:>9.0%}  {speaker.label}{_format_suffix(speaker)}")
    return _join_lines(lines)


def as_rttm(labelling: Labelling, file: str) -> str:
    """`file` is the recording id, which scoring tools match against their reference."""
    speaker_ids = make_rttm_ids({speaker.label: [speaker.label] for speaker in labelling.speakers})
    recording_id = make_rttm_ids({file: [file]})[file]
    return _join_lines(
        f"SPEAKER {recording_id} 1 {segment.start:.3f} {segment.end - segment.start:.3f} "
        f"<NA> <NA> {speaker_ids[segment.label]} <NA> <NA>"
        for segment in labelling.segments
    )


def as_srt(labelling: Labelling, _file: str) -> str:
    # SubRip has no escapes, but players do not parse markup that contains a word joiner.
    return _join_lines(
        f"{cue_number}\n{_format_timecode(segment.start)} --> {_format_timecode(segment.end)}\n"
        + re.sub(r"[<{\\&]|--(?=>)", rf"\g<0>{_WORD_JOINER}", segment.label)
        + "\n"
        for cue_number, segment in enumerate(labelling.segments, start=1)
    )


def as_csv(labelling: Labelling, file: str, *, header: bool = True) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    if header:
        writer.writerow(("file", "start", "end", "seconds", "speaker"))
    for segment in labelling.segments:
        times = segment.start, segment.end, segment.end - segment.start
        cells = (f"{seconds:.2f}" for seconds in times)
        writer.writerow((_escape_formula(file), *cells, _escape_formula(segment.label)))
    return buffer.getvalue()


def as_json(labelling: Labelling, file: str) -> str:
    return msgspec.json.encode({"file": file} | msgspec.structs.asdict(labelling)).decode() + "\n"


FORMATS: dict[str, Callable[[Labelling, str], str]] = {
    "table": as_table,
    "rttm": as_rttm,
    "srt": as_srt,
    "csv": as_csv,
    "json": as_json,
}


def _format_timecode(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return (
        f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"
    )


def _format_suffix(speaker: Speaker) -> str:
    """Return the confidence or rejection reason that follows the label of `speaker` in a table."""
    if speaker.reason is None:
        return f" ({min(speaker.confidence, 0.99):.0%} sure)"
    if speaker.reason in ("uncertain", "ambiguous") and speaker.closest:
        return f" (may be {speaker.closest})"
    is_unknown = speaker.reason in ("unknown_voice", "no_voices")
    return "" if is_unknown else f" ({EXPLANATIONS[speaker.reason]})"


def make_rttm_ids(names_by_key: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return a distinct RTTM field for each key, from the first of its names that gives one.

    Whitespace becomes an underscore, or is percent-encoded if two keys would then collide. The last
    name of each key must be unique.
    """
    candidates = {
        key: [field for name in names for field in _list_rttm_spellings(name)]
        for key, names in names_by_key.items()
    }
    while True:
        counts = Counter(fields[0] for fields in candidates.values())
        colliding = [
            fields for fields in candidates.values() if counts[fields[0]] > 1 and fields[1:]
        ]
        if not colliding:
            return {key: fields[0] for key, fields in candidates.items()}
        for fields in colliding:
            del fields[0]


def _list_rttm_spellings(name: str) -> tuple[str, str]:
    """Return the conventional spelling, then a reversible one. A surrogate is a non-UTF-8 byte."""

    def encode_match(match: re.Match[str]) -> str:
        return quote(match[0], errors="surrogateescape")

    return (
        re.sub(r'["\udc80-\udcff]', encode_match, re.sub(r"\s", "_", name)),
        re.sub(r'["\udc80-\udcff\s%]', encode_match, name),
    )


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
