"""Parses YAML into nodes, and rejects syntax that would silently change a value.

Any line may hold a password, so no error quotes the file, as PyYAML's own messages do.
"""

import copy
import re
from typing import Any, override

import yaml

_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)")
_MERGE_TAG = "tag:yaml.org,2002:merge"
_TYPOGRAPHIC_QUOTES = re.compile(r"[“”„‘’].*[“”‘’]")
_UNPRINTABLE = re.compile(r"[\x00-\x08\ud800-\udfff]")
_SPECIAL_SPACE = re.compile(r"[^\S \r\n]")
# Text copied from a web page has non-breaking spaces, and PyYAML refuses tabs that YAML allows.
# This matches the indentation with any dash or key, and the spaces that end a line. An indenting
# tab has no defined width, so it is left to fail.
_SEPARATOR = re.compile(
    r"^[ \xa0]*((-|[\w.-]+[ \xa0]*:)[ \t\xa0]+|\t[ \t]*\r?$)?|(?<![ \t\xa0])[ \t\xa0]+(?=\r?$)",
    re.MULTILINE,
)
QUOTING_HINT = "put the value in single quotes"


class LineError(Exception):
    def __init__(self, mark: Any, message: str, hint: str) -> None:
        self.message, self.hint = f"line {mark.line + 1}: {message}", hint


def parse_document(text: str) -> yaml.Node | None:
    """Return the root of the only document that is not empty, if any. Raise LineError."""
    text = _SEPARATOR.sub(lambda match: _SPECIAL_SPACE.sub(" ", match[0]), text)
    try:
        documents = [root for root in yaml.compose_all(text, _Loader) if not is_null(root)]
    except yaml.MarkedYAMLError as error:
        raise _describe_syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        mark = yaml.Mark("", 0, text.count("\n", 0, error.position), 0, None, 0)
        raise LineError(mark, "found a control character", "delete it") from None
    if len(documents) > 1:
        raise LineError(
            documents[1].start_mark, "a second document starts here", "delete the --- above it"
        )
    return documents[0] if documents else None


def is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _describe_syntax_error(error: yaml.MarkedYAMLError, text: str) -> LineError:
    # A scanner's context is the start of the token; a missing quote is noticed only much later.
    is_in_token = isinstance(error, yaml.scanner.ScannerError)
    mark: Any = (is_in_token and error.context_mark) or error.problem_mark
    if _SPECIAL_SPACE.search("".join(text.splitlines()[mark.line : mark.line + 1])):
        return LineError(mark, "found a tab or a non-breaking space", "use plain spaces")
    return LineError(
        mark,
        "the YAML syntax is not valid",
        "check the indentation, the brackets and the space after each colon, "
        "and put a value with punctuation in single quotes",
    )


class _Loader(yaml.SafeLoader):
    """To YAML, `!Winter` is a tag, `&Winter` an anchor and `*Winter` an alias."""

    @override
    def compose_document(self) -> yaml.Node | None:
        self._unused_anchors: dict[str, yaml.Node] = {}
        root = super().compose_document()
        for node in self._unused_anchors.values():
            raise LineError(node.start_mark, "a value starts with &, a YAML anchor", QUOTING_HINT)
        return root

    @override
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent):
            return self._compose_alias(self.get_event())  # type: ignore[no-untyped-call]
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            raise LineError(
                event.start_mark,
                "a value starts with !, a YAML tag, and tags are not supported",
                f"{QUOTING_HINT}; a password may also have its own file, in password_file",
            )
        node = super().compose_node(parent, index)
        if isinstance(node, yaml.ScalarNode):
            _validate_scalar(node, parent)
            if event.anchor:
                self._unused_anchors[event.anchor] = node
        elif isinstance(node, yaml.MappingNode):
            _apply_merge_keys(node)
        return node

    def _compose_alias(self, event: Any) -> yaml.Node:
        """Return a copy of the anchored node that has the alias's position."""
        if event.anchor not in self.anchors:
            raise LineError(event.start_mark, "a value starts with *, a YAML alias", QUOTING_HINT)
        self._unused_anchors.pop(event.anchor, None)
        node = copy.copy(self.anchors[event.anchor])
        node.start_mark, node.end_mark = event.start_mark, event.end_mark
        return node


def _validate_scalar(node: yaml.ScalarNode, parent: yaml.Node | None) -> None:
    if _UNPRINTABLE.search(node.value):
        raise LineError(node.start_mark, "a backslash escape is not printable", QUOTING_HINT)
    if node.style:
        return
    if _TYPOGRAPHIC_QUOTES.fullmatch(node.value):
        raise LineError(node.start_mark, "a value is in typographic quotes", "use straight quotes")
    if isinstance(parent, yaml.SequenceNode) and node.end_mark.line > node.start_mark.line:
        raise LineError(
            node.start_mark,
            "a list item continues on the next line",
            "align the dashes, or separate the items with commas",
        )


def _apply_merge_keys(mapping: yaml.MappingNode) -> None:
    """Replace `<<: *name` with those entries of `name` that `mapping` does not override."""
    merged_values = [value for key, value in mapping.value if key.tag == _MERGE_TAG]
    entries = [(key, value) for key, value in mapping.value if key.tag != _MERGE_TAG]
    for value in merged_values:
        for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if not isinstance(source, yaml.MappingNode):
                raise LineError(source.start_mark, "<< needs a mapping", "write it as <<: *name")
            names = {str(key.value) for key, _ in entries}
            entries += [entry for entry in source.value if str(entry[0].value) not in names]
    mapping.value = entries
