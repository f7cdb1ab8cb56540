import pytest

from eqsat_opt.egraph.rules import sexpr
from eqsat_opt.frontend.tables import read_table
from eqsat_opt.ir.location import Error, Source


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\nb = [{c = " + "9" * 400 + "}]", "2:11: error: this integer has more than 64 bits"),
        ("a = " + "9" * 5000, "1:5: error: this integer has more than 64 bits"),
        ("a = " + "[" * 100_000, "1:1: error: this file nests too deeply"),
    ],
    ids=["no float", "no int", "deep"],
)
def test_what_python_cannot_hold_is_a_located_error(text, message):
    with pytest.raises(Error, match=message):
        read_table(Source("a.toml", text))


def test_so_is_an_endless_number_in_a_rule_file():
    with pytest.raises(Error, match="1:15: error: this number has more than 400 digits"):
        sexpr.read(Source("a.egg", f"(inline-up-to {'9' * 5000})"))
