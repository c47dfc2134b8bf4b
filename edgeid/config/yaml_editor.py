"""Changes values in a YAML file, and leaves every other byte as it is.

Each change replaces the span of text that the parser reports for it. A library that loads and
dumps a file, even one that keeps comments, also rewrites its indentation, quotes and line endings.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from edgeid.config.yaml_file import parse_yaml
from edgeid.config.yaml_syntax import LineError, is_null, parse_document
from edgeid.errors import EdgeidError

type Keys = tuple[str, ...]  # from the root to a value, such as ("mqtt", "url")
type _Entry = tuple[yaml.Node, yaml.Node]


def update_yaml(text: str, path: Path, target: Struct, explicit_keys: Keys = ()) -> str:
    """Return `text`, the content of `path`, with the changes that make it read as `target`.

    `explicit_keys` are top-level keys to write even if they have their default values.
    """
    changes: dict[Keys, Any] = {(key,): getattr(target, key) for key in explicit_keys}
    changes |= _find_changes(parse_yaml(text, path, type(target)), target, ())
    with suppress(LineError, EdgeidError, RecursionError):  # an edit broke the syntax
        for keys, value in changes.items():
            value = msgspec.to_builtins(value, enc_hook=lambda file: str(file.absolute()))
            text = _delete_key(text, keys) if value is None else _set_value(text, keys, value)
        if parse_yaml(text, path, type(target)) == target:
            return text
    raise EdgeidError(
        f"{path} was not changed, because it would not read back as the new settings",
        hint="edit it by hand, or replace each YAML *alias in it with its value",
        code="invalid_settings",
    )


def _find_changes(current: Any, target: Any, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    if isinstance(current, Struct) and isinstance(target, Struct):
        for field in msgspec.structs.fields(target):
            values = getattr(current, field.name), getattr(target, field.name)
            yield from _find_changes(*values, (*keys, field.encode_name))
    elif current != target:
        yield keys, target


def _set_value(text: str, keys: Keys, value: Any) -> str:
    mapping, entry, missing_keys = _find_entry(text, keys)
    for key in reversed(missing_keys):
        value = {key: value}
    if not mapping:  # the file has only comments
        return _insert_block(text, len(text), value, 0)
    if not entry:
        return _append_entry(text, mapping, value, is_root=missing_keys == keys)
    key_node, node = entry
    if node.value == value and not is_null(node):
        return text
    start, end = node.start_mark.index, _find_end(text, node)
    if isinstance(value, dict) and not mapping.flow_style:  # the section is empty so far
        text = text[:start].rstrip(" ") + text[end:]
        line_end = _find_line_end(text, key_node.end_mark.index)
        return _insert_block(text, line_end, value, key_node.start_mark.column + 2)
    scalar = (
        _format_inline(value)
        if mapping.flow_style
        else _dump(value, is_inline=False).splitlines()[0]
    )
    return text[:start] + " " * (text[start - 1] == ":") + scalar + text[end:]


def _append_entry(text: str, mapping: yaml.Node, entry: dict[str, Any], *, is_root: bool) -> str:
    if mapping.flow_style:  # type: ignore[attr-defined]
        end = _find_end(text, mapping.value[-1][1]) if mapping.value else mapping.end_mark.index - 1
        return text[:end] + ", " * bool(mapping.value) + _format_inline(entry)[1:-1] + text[end:]
    # Comments at the end of the file may be keys of its last section, so they stay with it.
    end = mapping.end_mark.index if is_root else _find_line_end(text, _find_end(text, mapping))
    return _insert_block(text, end, entry, mapping.value[0][0].start_mark.column)


def _delete_key(text: str, keys: Keys) -> str:
    """Comments on the entry's lines are kept."""
    mapping, entry, _ = _find_entry(text, keys)
    assert mapping and entry
    key_node, node = entry
    if isinstance(node, yaml.MappingNode) and node.value:
        return _delete_key(_delete_key(text, (*keys, node.value[0][0].value)), keys)
    before, after = text[: key_node.start_mark.index], text[_find_end(text, node) :].lstrip(" ")
    if isinstance(node, yaml.MappingNode):  # empty braces
        before += "".join(re.findall(r"#.*\n", text[node.start_mark.index : node.end_mark.index]))
    if mapping.flow_style and after.lstrip().startswith(","):
        after = after.lstrip()[1:].lstrip(" ")
    elif mapping.flow_style:
        before = re.sub(r", *\Z", "", before) + " " * after.startswith("#")
    if before.rstrip(" ")[-1:] in "\r\n\ufeff" and after[:1] in "\r\n":  # the line is now blank
        return before.rstrip(" ") + after[_find_line_end(after, 0) :]
    return before + after


def _find_entry(text: str, keys: Keys) -> tuple[yaml.MappingNode | None, _Entry | None, Keys]:
    """Follow `keys`. Return the last mapping, its matching entry if any, and the keys not found."""
    mapping, entry, node = None, None, parse_document(text)
    while keys and isinstance(node, yaml.MappingNode):
        mapping = node
        if not (entry := next((pair for pair in node.value if pair[0].value == keys[0]), None)):
            break
        node, keys = entry[1], keys[1:]
    return mapping, entry, keys


def _find_end(text: str, node: yaml.Node) -> int:
    """Return the index after the last value in `node`. Its end mark may include later lines."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last_item = node.value[-1]
        return _find_end(text, last_item[1] if isinstance(node, yaml.MappingNode) else last_item)
    return len(text[: node.end_mark.index].rstrip(" \r\n"))


def _find_line_end(text: str, index: int) -> int:
    return index + len("".join(text[index:].splitlines(keepends=True)[:1]))


def _insert_block(text: str, index: int, entries: dict[str, Any], column: int) -> str:
    newline = match[0] if (match := re.search(r"\r\n?|\n", text)) else "\n"
    block = indent(_dump(entries, is_inline=False), " " * column).replace("\n", newline)
    return text[:index] + newline * (text[index - 1 : index] not in "\r\n") + block + text[index:]


def _format_inline(value: Any) -> str:
    """Quote `value` as it must be inside brackets, which is valid anywhere."""
    return _dump([value], is_inline=True).strip()[1:-1]


def _dump(value: Any, *, is_inline: bool) -> str:
    return yaml.safe_dump(
        value, default_flow_style=is_inline, sort_keys=False, allow_unicode=True, width=2**31
    )
