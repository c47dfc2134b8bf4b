"""Mutates one node of a message, so that fuzzing gets past its framing."""

import msgspec
from hypothesis import strategies as st

EDGE_VALUES = [None, True, 0, 1, -1, 2, 64, 2**31, 2**63, 0.5, 1e300, float("nan"), float("inf")]
EDGE_VALUES += [
    "",
    "pca",
    "zt",
    "<i2",
    "|b1",
    "a\nb",
    "x" * 99,
    b"",
    b"\xff" * 32,
    [],
    [1, 0.5],
    {},
]
_REMOVED = object()


def _iterate_paths(tree, path=()):
    yield path
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from _iterate_paths(tree[key], (*path, key))


def _apply_mutation(tree, path, mutate):
    if not path:
        return mutate(tree)
    copy = tree.copy()
    if (branch := _apply_mutation(tree[path[0]], path[1:], mutate)) is _REMOVED:
        del copy[path[0]]
    else:
        copy[path[0]] = branch
    return copy


def _perturb_value(value):
    if isinstance(value, bytes):
        return b"\x7b" * len(value)
    if isinstance(value, list):
        return value[::-1]
    return value * 2 if isinstance(value, int | float) else value


def generate_mutations(tree):
    """Return a strategy of MessagePack for `tree`, with one node replaced, perturbed or removed."""
    replacements = st.sampled_from([*EDGE_VALUES, _REMOVED]).map(lambda value: lambda _: value)
    paths = st.sampled_from(list(_iterate_paths(tree))[1:])
    mutated_trees = st.builds(
        lambda *arguments: _apply_mutation(tree, *arguments),
        paths,
        replacements | st.just(_perturb_value),
    )
    return mutated_trees.map(msgspec.msgpack.encode)
