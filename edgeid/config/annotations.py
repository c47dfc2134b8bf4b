"""Inspects the type annotations of a schema, and describes them for error messages."""

from types import NoneType, UnionType
from typing import Annotated, Any, TypeAliasType, Union, get_args, get_origin

import msgspec
from msgspec import inspect

# Annotates a key whose default is harmless. Any other key that has no value is an error, because
# its default may be less safe than what its author meant.
MAY_BE_EMPTY = msgspec.Meta(extra={"may_be_empty": True})


def may_be_empty(annotation: Any) -> bool:
    """A section may always be empty: its keys then have their defaults."""
    return MAY_BE_EMPTY in get_args(annotation) or bool(find_type(annotation, msgspec.Struct))


def list_types(annotation: Any) -> list[Any]:
    """Return the types that `annotation` allows, without None and without their constraints."""
    if isinstance(annotation, TypeAliasType):
        return list_types(annotation.__value__)
    if get_origin(annotation) is Annotated:
        return list_types(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [inner for member in get_args(annotation) for inner in list_types(member)]
    return [] if annotation is NoneType else [annotation]


def find_type(annotation: Any, *base_classes: type) -> Any:
    """Return the first type in `annotation` that derives from one of `base_classes`, or None."""
    for member in list_types(annotation):
        origin = get_origin(member) or member
        if isinstance(origin, type) and issubclass(origin, base_classes):
            return member
    return None


def describe_annotation(annotation: Any) -> str:
    """Return the values that `annotation` allows, such as "a whole number from 1 to 65535"."""
    return _describe_type(inspect.type_info(annotation))


def _describe_type(info: inspect.Type) -> str:
    match info:
        case inspect.Metadata():
            return (info.extra_json_schema or {}).get("description") or _describe_type(info.type)
        case inspect.UnionType():
            members = [member for member in info.types if not isinstance(member, inspect.NoneType)]
            return ", or ".join(map(_describe_type, members))
        case inspect.LiteralType():
            return "one of " + ", ".join(map(str, info.values))
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType():
            return f"a whole number{_describe_range(info)}"
        case inspect.FloatType():
            return f"a number{_describe_range(info)}"
        case inspect.TupleType():
            item = _describe_type(info.item_types[0])
            return f"a list of {len(info.item_types)} in brackets, each {item}"
        case inspect.ListType() | inspect.VarTupleType():
            limit = f" of up to {info.max_length}" if info.max_length else ""
            return f"a list{limit} in brackets, each {_describe_type(info.item_type)}"
        case inspect.StructType():
            return f"indented lines such as '{info.fields[0].encode_name}: ...'"
        case _:
            return "text, in single quotes if it has punctuation"


def _describe_range(info: inspect.IntType | inspect.FloatType) -> str:
    if info.ge is not None and info.le is not None:
        return f" from {info.ge:g} to {info.le:g}"
    bounds = {">=": info.ge, ">": info.gt, "<=": info.le, "<": info.lt}
    return " and".join(f" {sign} {bound:g}" for sign, bound in bounds.items() if bound is not None)
