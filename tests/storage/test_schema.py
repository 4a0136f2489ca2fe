"""The schema matches today's classes, and keeps every name that released files use."""

import dataclasses
import json

import h5py
import jax
import pytest
from saved_fits import FORMAT_1_DIRECTORY, LOGISTIC

import brmx
from brmx import stored_types
from brmx.families.registry import as_family
from brmx.posterior.container import Posterior
from brmx.storage import schema
from brmx.storage.codec import Decoder, Encoder, decode_value_keys, encode_value_keys
from brmx.storage.type_codecs import TYPE_CODECS
from brmx.stored_types import CLASS_BY_TAG, SchemaError, get_stored_fields, stored_as
from brmx.terms.base import Term

FIXTURES = sorted(FORMAT_1_DIRECTORY.glob("*.nc"))
FORMAT_1_FIELDS = json.loads((FORMAT_1_DIRECTORY / "fields.json").read_text())
MIGRATED_TAGS = ("Recipe", "Response", "Responses")  # migrations.py replaces them


@pytest.fixture
def temporary_registry():
    registries = [stored_types.CLASS_BY_TAG, stored_types.TAG_BY_CLASS]
    originals = [dict(registry) for registry in registries]
    yield
    for registry, original in zip(registries, originals, strict=True):
        registry.clear()
        registry.update(original)


def test_fixtures_use_every_tag_of_format_1():
    text = ""
    for path in FIXTURES:
        with h5py.File(path) as root:
            text += root["brmx/model"][:].tobytes().decode()
    criterion_tags = ["ELPDDataLOO", "ELPDDataLOOKFold", "ELPDDataWAIC", "labelled_array"]
    tags = [*FORMAT_1_FIELDS, *TYPE_CODECS, *criterion_tags, "float", "array", "family"]
    assert [tag for tag in tags if f'{{"{tag}":' not in text] == []


def test_every_registration_matches_its_class():
    for cls in CLASS_BY_TAG.values():
        get_stored_fields(cls)


def test_released_names_are_kept_and_later_fields_have_defaults():
    for tag, released_fields in FORMAT_1_FIELDS.items():
        if tag in MIGRATED_TAGS:
            continue
        cls = CLASS_BY_TAG[tag]
        attributes = get_stored_fields(cls)
        assert set(released_fields) <= set(attributes), f"{tag} lost a field name that saved fits use."
        for field in attributes.keys() - set(released_fields):
            definition = cls.__dataclass_fields__[attributes[field]]
            is_required = definition.default is definition.default_factory is dataclasses.MISSING
            assert not is_required, f"{tag}.{field} needs a default, because older files lack it."


def test_every_term_and_type_of_fit_is_registered():
    classes = [*Term.__subclasses__(), *Posterior.__subclasses__()]
    for cls in classes:
        classes += cls.__subclasses__()
        is_stored = issubclass(cls, Posterior) or cls.__module__.startswith("brmx.terms")
        if is_stored and not cls.__subclasses__():
            assert cls in CLASS_BY_TAG.values(), f"Register {cls.__name__} with @stored_as."


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_loaded_values_have_the_keys_that_the_model_uses(path):
    fit = brmx.load(path, LOGISTIC)
    with jax.enable_x64(True):
        names = {parameter.name for parameter in fit.specification.parameters}
        draw = {name: draws[..., 0] for name, draws in fit.samples.values.items() if name in names}
        expected_keys = names | set(jax.eval_shape(fit.specification.compute_derived_parameters, draw))
    assert set(fit.samples.values) == expected_keys, "Map a renamed key in schema.VALUE_KEYS."


def test_renamed_value_key_keeps_its_stored_form(monkeypatch):
    monkeypatch.setitem(schema.VALUE_KEYS, "* by step", "step_effects:*")
    stored, current = {"bsp_y by step": 1, "sigma": 2}, {"step_effects:bsp_y": 1, "sigma": 2}
    assert (decode_value_keys(stored), encode_value_keys(current)) == (current, stored)


def test_renamed_class_and_attribute_keep_their_stored_names(temporary_registry):
    @stored_as("OldName", "size", old_field="new_field")
    @dataclasses.dataclass
    class NewName:
        size: int
        new_field: str

    stored = {"OldName": {"size": 1, "old_field": "a"}}
    assert Encoder().encode(NewName(1, "a")) == stored
    assert Decoder(b"", as_family).decode(stored) == NewName(1, "a")
    with pytest.raises(SchemaError, match="capitalised and unique"):
        stored_as("Slot")(NewName)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (["a", "b", "c"], r"not registered: \['c'\]"),
        (["a"], r"do not exist: \['b'\]"),
        (["a", "z"], r"not registered: \['z'\].*do not exist: \['b'\]"),
    ],
)
def test_unmapped_attribute_raises(attributes, message, temporary_registry):
    cls = stored_as("Example", "a", "b")(dataclasses.make_dataclass("Example", attributes))
    with pytest.raises(SchemaError, match=message):
        Encoder().encode(cls(*attributes))
