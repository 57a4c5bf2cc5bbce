from pathlib import Path

from kilonova.settings.nova_names import NOVA_OPTIONS, NOVA_SECTIONS
from kilonova.settings.options import sections
from kilonova.settings.reference import with_reference

PAGE = Path(__file__).parents[3] / "docs/reference/configuration.md"


def test_the_reference_in_the_docs_is_current():
    page = PAGE.read_text("utf-8")
    assert page == with_reference(page), (
        "Run: python -m kilonova.settings.reference docs/reference/configuration.md"
    )


def test_every_option_has_a_description():
    fields = [item for model in sections().values() for item in model.model_fields.items()]
    assert [option for option, field in fields if not field.description] == []


def test_a_section_that_nova_also_has_lists_novas_other_options():
    assert set(sections()) & set(NOVA_SECTIONS) - set(NOVA_OPTIONS) == set()
