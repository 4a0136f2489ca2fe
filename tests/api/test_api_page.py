"""docs/api.md matches the code. Run this file as a script to update the page's entries."""

import inspect
import re
from annotationlib import Format
from collections import Counter
from operator import attrgetter
from pathlib import Path

import brmx
import brmx.testing

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
ENTRY = re.compile(r"^- `([\w.]+).*(?:\n  .*)*", re.MULTILINE)


def format_entry(name):
    """Return a list item with the signature, without argument types, and the docstring's first paragraph."""
    value = attrgetter(name)(brmx)
    description = " ".join(inspect.getdoc(value).partition("\n\n")[0].split())
    if inspect.isclass(value) and value is not brmx.Model:  # users do not call the other constructors
        return f"- `{name}`:\n  {description}"
    signature = inspect.signature(value, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()
    ]
    return_type = signature.empty if inspect.isclass(value) else signature.return_annotation
    if return_type == "P":  # the type variable of a function that returns its argument's class
        return_type = "Fit"
    signature = signature.replace(parameters=parameters, return_annotation=return_type)
    return f"- `{name}{signature.format(quote_annotation_strings=False)}`:\n  {description}"


def render_page():
    return ENTRY.sub(lambda match: format_entry(match[1]), PAGE.read_text("utf-8"))


def test_entries_match_the_code():
    assert PAGE.read_text("utf-8") == render_page(), "Run `python tests/api/test_api_page.py`."


def test_every_public_name_is_listed_once():
    text = PAGE.read_text("utf-8")
    listed = Counter(ENTRY.findall(text))
    listed.update(re.findall(r"`(\w+)`", text.partition("## Built-in families")[2]))
    assert listed == Counter([*brmx.__all__, "testing.check_family"])


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
