"""The table of covered ops."""

import re

from eqsat_opt.dialects import FORMS
from eqsat_opt.legalization.coverage import table
from tests.meaning import RULES


def test_the_docs_have_the_current_table():
    assert table() in (RULES.parent / "docs" / "tensorflow.md").read_text(encoding="utf-8")


def test_each_modelled_op_is_covered_and_explained():
    modelled = {name for name in FORMS if name.startswith(("tf.", "tfl."))}
    assert modelled - set(re.findall(r"`(\S+?)`", table())) == {"tfl.no_value"}
    assert "|  |" not in table()
