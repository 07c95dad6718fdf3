"""Serialization of jobs and results: a line of JSON, followed by the raw bytes of its arrays.

Only kaldiwrap's functions and classes can be referenced. An object is serialized as its attributes or, if it has
a method `get_factory`, as the `partial` that this method returns.
"""

import dataclasses
import importlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Set
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaldiwrap.formats.atomic_write import rename_on_success

_ALIGNMENT_BYTES = 16
_JSON_SCALAR_TYPES = frozenset({type(None), bool, int, float, str})


def write_message(path: Path, value: object) -> None:
    arrays: list[NDArray[Any]] = []
    text = json.dumps(_encode_value(value, arrays))
    with rename_on_success(path.with_name(f".{path.name}"), path) as temporary_path, temporary_path.open("wb") as file:
        size = file.write(f"{text}\n".encode())
        for array in arrays:
            size += file.write(bytes(-size % _ALIGNMENT_BYTES)) + file.write(array.ravel("A").view(np.uint8).data)


def read_message(path: Path, memory_map: bool = False) -> Any:
    """Deserialize `path`. With `memory_map`, arrays are read-only and loaded on demand."""
    with path.open("rb") as file:
        text = file.readline()
    content, offset = np.memmap(path, np.uint8, "r") if memory_map else np.fromfile(path, np.uint8), len(text)

    def read_array(dtype: str, shape: list[int], order: Any) -> NDArray[Any]:
        nonlocal offset
        offset += -offset % _ALIGNMENT_BYTES
        array: NDArray[Any] = np.ndarray(shape, np.dtype(dtype), content, offset, order=order)
        offset += array.nbytes
        return array

    return json.loads(text, object_hook=lambda tagged: _decode_value(*tagged.popitem(), read_array))


def _encode_value(value: Any, arrays: list[NDArray[Any]]) -> object:
    encode_all = partial(_encode_values, arrays)
    kind = type(value)
    if kind in _JSON_SCALAR_TYPES:
        return value
    if kind is tuple:
        return {"tuple": encode_all(value)}
    if kind is list or isinstance(value, Iterator):
        return encode_all(value)
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(array := np.asarray(value))
        # Preserve the memory order, since BLAS rounding depends on it.
        layout = [array.dtype.str, array.shape, "F" if array.flags.fnc else "C"]
        return {"array" if isinstance(value, np.ndarray) else "number": layout}
    if kind is bytes:
        return {"bytes": encode_all([np.frombuffer(value, np.uint8)])}
    if isinstance(value, os.PathLike):
        return {"path": os.fspath(value)}
    if isinstance(value, Set):
        return {"set": encode_all(value)}
    if isinstance(value, Mapping):
        name = _get_qualified_name(kind) if kind.__module__.startswith("kaldiwrap.") else None
        return {"dict": [name, encode_all(value), encode_all(value.values())]}
    if isinstance(value, tuple):
        return {"record": [_get_qualified_name(kind), encode_all(value)]}
    if kind is partial:
        return {"partial": encode_all([value.func, value.args, value.keywords])}
    if hasattr(value, "__qualname__"):
        return {"name": _get_qualified_name(value)}
    if hasattr(value, "get_factory"):
        return {"call": _encode_value(value.get_factory(), arrays)}
    name = _get_qualified_name(kind)
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else None
    attributes = [*vars(value)] if fields is None else fields
    return {"object": [name, attributes, encode_all(getattr(value, key) for key in attributes)]}


def _encode_values(arrays: list[NDArray[Any]], values: Any) -> object:
    values = list(values)
    if (kinds := set(map(type, values))) <= _JSON_SCALAR_TYPES:
        return values
    if kinds == {tuple} and len(set(map(len, values))) == 1 and values[0]:
        # An ScpIndex has a row per utterance; encoding by column is several times faster.
        return {"columns": [_encode_values(arrays, column) for column in zip(*values, strict=True)]}
    return [item if type(item) in _JSON_SCALAR_TYPES else _encode_value(item, arrays) for item in values]


def _decode_value(tag: str, content: Any, read_array: Callable[..., NDArray[Any]]) -> object:
    match tag:
        case "tuple":
            return tuple(content)
        case "columns":
            return list(zip(*content, strict=True))
        case "array":
            return read_array(*content)
        case "number":
            return read_array(*content)[()]
        case "bytes":
            return content[0].tobytes()
        case "path":
            return Path(content)
        case "set":
            return frozenset(content)
        case "dict":
            return (_resolve_name(content[0]) if content[0] else dict)(zip(*content[1:], strict=True))
        case "record":
            return _resolve_name(content[0])(*content[1])
        case "partial":
            return partial(content[0], *content[1], **content[2])
        case "name":
            return _resolve_name(content)
        case "call":
            return content()
    value = object.__new__(_resolve_name(content[0]))
    for key, attribute in zip(*content[1:], strict=True):
        object.__setattr__(value, key, attribute)
    return value


def _get_qualified_name(value: Any) -> str:
    name = f"{value.__module__}:{value.__qualname__}"
    if "<" in name or _resolve_name(name) != value:
        raise TypeError(f"{name} cannot be sent to a worker: it is a closure or a bound method")
    return name


def _resolve_name(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if module.startswith("kaldiwrap."):
        value = attrgetter(attribute)(importlib.import_module(module))
        if getattr(value, "__module__", None) == module:
            return value
    raise TypeError(f"{name} cannot be sent to a worker: it is not part of kaldiwrap")
