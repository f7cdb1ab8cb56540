import pytest

from eqsat_opt.checking import checker
from eqsat_opt.tools.check import main

TRUE = "(rewrite (arith.subi (arith.addi x y) y) x)\n"
FALSE = "(rewrite (stablehlo.log (stablehlo.exponential x)) x)\n"


def test_a_true_file_passes_however_it_was_saved(tmp_path, capsys):
    path = tmp_path / "my rules.egg"
    path.write_bytes(f"\ufeff; \u00e9\n{TRUE}".replace("\n", "\r\n").encode())
    assert main([str(path), "--samples=8"]) == 0
    assert capsys.readouterr().out == f"{path}:2:1: proved for i1 i8 i16 i32 i64 index\n1 rewrite: 1 proved\n"


def test_without_z3_rules_are_still_sampled(rule_file, capsys, monkeypatch):
    monkeypatch.setattr(checker, "find_spec", lambda name: None)
    assert main([str(rule_file(TRUE, "a.egg")), str(rule_file(FALSE, "b.egg")), "--samples=4"]) == 1
    out, err = capsys.readouterr()
    assert "a.egg:1:1: tested on" in out
    assert "b.egg:1:1: refuted\n  counterexample:" in out
    assert out.endswith("2 rewrites: 1 tested, 1 refuted\n")
    assert "z3 is missing" in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(rewrite (stablehlo.nagate x) x)", "1:11: error: unknown op 'stablehlo.nagate'"),
        ("(rewrite (stablehlo.negate x) y)", "1:31: error: Unbound symbol y"),
    ],
)
def test_a_bad_file_gets_a_located_error(rule_file, capsys, text, message):
    assert main([str(rule_file(text))]) == 1
    out, err = capsys.readouterr()
    assert message in err
    assert not out


@pytest.mark.parametrize("words", [[], ["a.egg", "--samples=0"]])
def test_bad_usage(words):
    with pytest.raises(SystemExit, match="2"):
        main(words)
