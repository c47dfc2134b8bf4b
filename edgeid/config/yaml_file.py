"""Reads a YAML file into a struct, and reports the line of any error.

The schema decides each value's type, not YAML's implicit typing, so `device: 007` stays "007".
No error quotes a value, because it may be a password.
"""

import codecs
import difflib
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
import yaml
from msgspec import Struct

from edgeid.config.annotations import describe_annotation, find_type, list_types, may_be_empty
from edgeid.config.yaml_syntax import QUOTING_HINT, LineError, is_null, parse_document
from edgeid.errors import EdgeidError, get_error_details

MAX_BYTES = 100_000
# The YAML specification requires UTF-16 too.
_ENCODINGS_BY_BOM = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_BOOLEANS = yaml.SafeLoader.bool_values | {"1": True, "0": False}


def read_yaml[T](path: Path, schema: type[T]) -> T:
    """Paths in the file are relative to the file."""
    return parse_yaml(read_text(path)[0], path, schema)


def read_text(path: Path) -> tuple[str, str]:
    """Return the text of a YAML file, with its line endings and any BOM, and its encoding."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise EdgeidError(
            f"{path} is over {MAX_BYTES // 1000} kB, the limit for a YAML file",
            hint="check the path",
            code="limit_exceeded",
        )
    encoding = _ENCODINGS_BY_BOM.get(data[:2], "utf-8")
    try:
        return data.decode(encoding), encoding
    except UnicodeDecodeError:
        raise EdgeidError(
            f"{path} is not UTF-8 text", hint="save it as UTF-8", code="invalid_settings"
        ) from None


def parse_yaml[T](text: str, path: Path, schema: type[T]) -> T:
    """Convert `text`, which is or will be the content of `path`."""
    try:
        root = parse_document(text)
        return _read_section(root, schema, "", path.parent) if root else schema()
    except RecursionError:
        raise EdgeidError(
            f"{path} is nested too deeply", hint="check its brackets", code="invalid_settings"
        ) from None
    except LineError as error:
        raise EdgeidError(f"{path}, {error.message}", error.hint, code="invalid_settings") from None


def _read_value(node: yaml.Node, annotation: Any, key: str, base_directory: Path) -> Any:
    if is_null(node) or (_is_blank(node) and not may_be_empty(annotation)):
        hint = f"use {describe_annotation(annotation)}, or delete the line"
        raise LineError(node.start_mark, f"'{key}' has no value", hint)
    if isinstance(node, yaml.MappingNode) and (struct := find_type(annotation, Struct)):
        return _read_section(node, struct, key, base_directory)
    value: Any = node  # a collection that `annotation` does not allow fails the conversion
    if isinstance(node, yaml.ScalarNode):
        value = _parse_scalar(node, annotation, base_directory)
    elif isinstance(node, yaml.MappingNode) and (dict_type := find_type(annotation, dict)):
        value = {
            name: _read_value(item, get_args(dict_type)[1], f"{key}.{name}", base_directory)
            for name, _, item in _iterate_entries(node)
        }
    elif isinstance(node, yaml.SequenceNode) and (list_type := find_type(annotation, list, tuple)):
        item_type = get_args(list_type)[0]
        value = [_read_value(item, item_type, key, base_directory) for item in node.value]
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError:
        hint = f"use {describe_annotation(annotation)}"
        raise LineError(node.start_mark, f"the value of '{key}' is not valid", hint) from None


def _is_blank(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.value.strip()


def _parse_scalar(node: yaml.ScalarNode, annotation: Any, base_directory: Path) -> Any:
    """Return the text of `node` as a type that `annotation` allows, or else unchanged."""
    text: str = node.value.rstrip("\n") if node.style in ("|", ">") else node.value
    word = text.strip().lower()
    for member in list_types(annotation):
        if member is Path:
            return base_directory / os.path.expanduser(text)  # noqa: PTH111 (Path's may raise)
        if member is bool:
            return _BOOLEANS.get(word, text)
        if member in (int, float):
            return _parse_number(text)
        if get_origin(member) is Literal:
            return {str(choice): choice for choice in get_args(member)}.get(word, text)
    return text


def _parse_number(text: str) -> float | str:
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return int(number) if number.is_integer() else number
    return text


def _iterate_entries(node: yaml.MappingNode) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
    seen_names = set()
    for name_node, value_node in node.value:
        # In braces, the rest of a password that has a comma is a key without a value.
        mark: Any = value_node.start_mark
        is_fragment = (
            is_null(value_node) and ":" not in mark.buffer[name_node.end_mark.index : mark.index]
        )
        if is_fragment or not isinstance(name_node, yaml.ScalarNode):
            raise LineError(
                name_node.start_mark,
                "expected 'key: value'",
                f"add a space after the colon, or {QUOTING_HINT}",
            )
        if (name := name_node.value) in seen_names:
            raise LineError(name_node.start_mark, f"key '{name}' appears twice", "keep one")
        seen_names.add(name)
        yield name, name_node, value_node


def _read_section[T](node: yaml.Node, struct: type[T], key: str, base_directory: Path) -> T:
    fields = _get_fields(struct)
    section = f"'{key}'" if key else "the file"
    if not isinstance(node, yaml.MappingNode):
        raise LineError(
            node.start_mark,
            f"{section} must be a mapping of keys to values",
            f"use lines such as '{next(iter(fields))}: ...'",
        )
    values = {}
    for name, name_node, value_node in _iterate_entries(node):
        full_name = f"{key}.{name}" if key else name
        if not (field := fields.get(name)):
            raise _describe_unknown_key(name_node, full_name, struct)
        if not (is_null(value_node) and may_be_empty(field.type)):
            values[field.name] = _read_value(value_node, field.type, full_name, base_directory)
    for name, field in fields.items():
        if field.required and field.name not in values:
            raise LineError(node.start_mark, f"{section} needs the key '{name}'", "add it")
    try:
        return struct(**values)
    except (EdgeidError, ValueError) as error:
        _, message, hint = get_error_details(error)
        raise LineError(node.start_mark, f"in {section}, {message}", hint or "correct it") from None


def _get_fields(struct: Any) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(struct)}


def _describe_unknown_key(node: yaml.Node, full_name: str, struct: type) -> LineError:
    if not re.fullmatch(r"[\w.-]+", node.value):  # such as `password=Winter: 1`
        return LineError(
            node.start_mark,
            "a key has a space or punctuation in it",
            "write 'key: value', and indent with plain spaces",
        )
    return LineError(
        node.start_mark, f"unknown key '{full_name}'", _suggest_key(node.value, struct)
    )


def _suggest_key(name: str, struct: type) -> str:
    fields = _get_fields(struct)
    hints: dict[str, str] = {}
    for field_name, field in fields.items():
        # A key at the wrong indentation is as common as a misspelt one.
        annotation, parent = field.type, f"'{field_name}'"
        if dict_type := find_type(annotation, dict):
            annotation, parent = get_args(dict_type)[1], f"a name in {parent}"
        if section := find_type(annotation, Struct):
            hints |= {key: f"'{key}', indented under {parent}" for key in _get_fields(section)}
    hints |= {key: f"'{key}'" for key in fields}
    if matches := difflib.get_close_matches(name.lower(), hints, n=1):
        return f"did you mean {hints[matches[0]]}?"
    return f"the keys here are {', '.join(fields)}"
