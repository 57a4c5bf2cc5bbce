"""The reference of every option, in Markdown. Run it on a page to bring that page up to date."""

import sys
from pathlib import Path

from pydantic.fields import FieldInfo

from .options import heading, sections

MARKER = "<!-- The rest is generated: python -m kilonova.settings.reference THIS_FILE -->"


def with_reference(page: str) -> str:
    """Return the page with the current reference after its marker."""
    lines = [page.partition(MARKER)[0] + MARKER]
    for section, model in sections().items():
        lines += ["", f"### `{heading(section)}`", "", model.__doc__ or "", ""]
        lines += ["| Option | Default | Meaning |", "|---|---|---|"]
        for option, field in model.model_fields.items():
            lines.append(f"| `{option}` | {_default(field)} | {field.description} |")
    return "\n".join(lines) + "\n"


def _default(field: FieldInfo) -> str:
    if field.default_factory:
        return "from the machine"
    match field.default:
        case None | ():
            return ""
        case tuple(items):
            return ", ".join(f"`{item}`" for item in items)
        case bool(flag):
            return f"`{str(flag).lower()}`"
        case float(number):
            return f"`{number:g}`"
    return f"`{field.default}`"


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(with_reference(path.read_text("utf-8")), "utf-8")
