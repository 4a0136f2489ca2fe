"""Encode values as JSON, with their arrays in one buffer of bytes.

None, booleans, finite numbers and strings encode as themselves, and a tuple as a JSON array. Anything else
is `{tag: payload}`: a lowercase tag is a key of `TYPE_CODECS`, and a capitalised one a class of `schema`.
"""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from brmx.errors import BrmxError
from brmx.families.family import Family
from brmx.storage import schema
from brmx.storage.type_codecs import TYPE_CODECS
from brmx.stored_types import CLASS_BY_TAG, TAG_BY_CLASS, get_field_defaults, get_stored_fields

POINTER_FREE_KINDS = "biufcmMSU"  # values of `numpy.dtype.kind`


class UnknownNameError(Exception):
    """A file has a tag or a field that this version does not have."""


class Encoder:
    """Encodes values, and collects the bytes of their arrays in `buffer`."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def encode(self, value: Any) -> Any:
        match value:
            case None | bool() | int() | str():
                return value
            case float():
                return value if math.isfinite(value) else {"float": str(value)}
            case tuple() if not hasattr(value, "_fields"):
                return [self.encode(item) for item in value]
            case np.ndarray() | jax.Array() if value.dtype.kind in POINTER_FREE_KINDS:
                array = np.asarray(value)
                offset = len(self.buffer)
                self.buffer += array.tobytes()
                return {"array": [array.dtype.str, list(array.shape), offset]}
            case Family():
                return {"family": repr(value)}
        if type(value) in TAG_BY_CLASS:
            return {TAG_BY_CLASS[type(value)]: self._encode_fields(value)}
        for tag, codec in TYPE_CODECS.items():
            if codec.matches(value):
                return {tag: self.encode(codec.encode(value))}
        raise BrmxError(
            f"A value of type {type(value).__name__} cannot be saved. If it is in the data or their index, "
            "convert it to text or numbers."
        )

    def _encode_fields(self, instance: Any) -> dict[str, Any]:
        """Encode the attributes. Optional ones that are None are omitted, so files use fewer names."""
        defaults = get_field_defaults(type(instance))
        fields = {}
        for field, attribute in get_stored_fields(type(instance)).items():
            value = getattr(instance, attribute)
            if value is not None or defaults[attribute] is not None:
                fields[field] = self.encode(value)
        return fields


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Decodes what `Encoder` returned, reading arrays from `buffer`."""

    buffer: bytes
    parse_family: Callable[[str], Family]

    def decode(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return tuple(map(self.decode, encoded))
        if not isinstance(encoded, dict):
            return encoded
        ((tag, payload),) = encoded.items()
        match tag:
            case "float":
                return float(payload)
            case "array":
                dtype, shape, offset = payload
                return np.frombuffer(self.buffer, dtype, math.prod(shape), offset).reshape(shape).copy()
            case "family":
                return self.parse_family(payload)
            case _ if tag in TYPE_CODECS:
                return TYPE_CODECS[tag].decode(*self.decode(payload))
        if (cls := CLASS_BY_TAG.get(tag)) is None:
            raise UnknownNameError(tag)
        attributes = get_stored_fields(cls)
        if unknown_fields := payload.keys() - attributes.keys():
            raise UnknownNameError(f"{tag}.{min(unknown_fields)}")
        return cls(**{attributes[field]: self.decode(value) for field, value in payload.items()})


def encode_value_keys[T](values: Mapping[str, T]) -> dict[str, T]:
    """Translate the keys of `Samples.values` to the keys that files use."""
    patterns = {current: stored for stored, current in schema.VALUE_KEYS.items()}
    return {_translate_key(key, patterns): value for key, value in values.items()}


def decode_value_keys[T](values: Mapping[str, T]) -> dict[str, T]:
    """Invert `encode_value_keys`."""
    return {_translate_key(key, schema.VALUE_KEYS): value for key, value in values.items()}


def _translate_key(key: str, patterns: Mapping[str, str]) -> str:
    for source, target in patterns.items():
        prefix, _, suffix = source.partition("*")
        if key.startswith(prefix) and key.endswith(suffix):
            return target.replace("*", key.removeprefix(prefix).removesuffix(suffix))
    return key


def compute_digest(value: Any) -> str:
    """Return the SHA-256 digest of the encoded value. Files store such digests, so it must not change."""
    encoder = Encoder()
    digest = hashlib.sha256(json.dumps(encoder.encode(value)).encode())
    digest.update(encoder.buffer)
    return digest.hexdigest()
