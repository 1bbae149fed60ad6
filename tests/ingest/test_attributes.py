import polars as pl

from release_audit.ingest.attributes import coarsened
from release_audit.settings import Attribute

WRITTEN = pl.Series("pass", ["Écolier", "E\u0301colier", "ÉCOLIER", "adult", "Adult", "Adult", None])


def test_a_value_in_another_case_or_unicode_form_is_the_same_value():
    assert coarsened(WRITTEN, Attribute()).to_list() == ["Écolier"] * 3 + ["Adult"] * 3 + [None]


def test_a_hierarchy_finds_it_too_unless_it_tells_the_cases_apart():
    groups = Attribute(hierarchy={"écolier": "young", "adult": "small", "Adult": "capital"})
    assert coarsened(WRITTEN, groups).to_list() == ["young"] * 3 + ["small", "capital", "capital", None]
