"""Applies a satellite's access rules and transcript template to a command."""

import re

from edgeid.config.settings import Satellite
from edgeid.scoring.decision import Reason
from edgeid.speakers.names import get_name_key

_UNKNOWN_SPEAKER_REASONS: set[Reason] = {"unknown_voice", "no_voices"}


def is_command_allowed(rules: Satellite, speaker: str | None, reason: Reason | None) -> bool:
    if rules.allow == "anyone":
        return True
    if speaker is None:
        policy = rules.when_failed if reason == "failed" else rules.when_unsure
        return policy == "pass" and reason not in _UNKNOWN_SPEAKER_REASONS
    return rules.allow == "enrolled" or get_name_key(speaker) in map(get_name_key, rules.allow)


def render_template(rules: Satellite, speaker: str | None, text: str) -> str:
    """Substitute `speaker` and `text` into `rules.template`, treating their braces as literal.

    Blank `text` is returned unchanged, so that the assistant still ignores it.
    """
    if not (rules.template and text.strip()):
        return text
    values = {"{name}": speaker or rules.unknown_name, "{text}": text.strip()}
    return re.sub(r"\{name\}|\{text\}", lambda match: values[match[0]], rules.template)


def has_unenrolled_name(rules: Satellite, enrolled_names: list[str]) -> bool:
    """Return whether `rules.allow` lists a name that is not enrolled, after a typo or a rename."""
    allowed_names = rules.allow if isinstance(rules.allow, list) else []
    return not {*map(get_name_key, allowed_names)} <= {*map(get_name_key, enrolled_names)}
