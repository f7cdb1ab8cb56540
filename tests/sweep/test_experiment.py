import pytest

from eqsat_opt import Error
from eqsat_opt.egraph.limits import Limits
from eqsat_opt.sweep.experiment import read_experiment
from tests.meaning import RULES

CLEAN = """inputs = ["*.mlir", "a.mlir"]
extractors = "ilp"

[rules]
both = ["packaged", "mine.egg"]

[limits]
node-limit = [1e3, 2_000]
time_limit = 5
"""


@pytest.fixture
def read(tmp_path):
    for name in ("a.mlir", "b [old].mlir", "mine.egg"):
        (tmp_path / name).write_text("")

    def saved_and_read(content):
        (tmp_path / "e.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_experiment(tmp_path / "e.toml")

    return saved_and_read


@pytest.mark.parametrize(
    "text", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r").strip()]
)
def test_an_experiment_as_editors_save_it(read, text):
    experiment = read(text)
    assert [source.name for source in experiment.inputs] == ["a.mlir", "b [old].mlir"]
    (rules,) = experiment.rule_sets
    assert (rules.name, rules.has_packaged, [source.name for source in rules.files]) == (
        "both",
        True,
        ["mine.egg"],
    )
    assert experiment.limits == [Limits(node_limit=count, time_limit=5) for count in (1000, 2000)]
    assert experiment.extractors == ["ilp"]


def test_the_example_is_valid():
    assert len(read_experiment(RULES.parent / "examples" / "experiment.toml").rule_sets) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "1:1: error: the experiment has no inputs"),
        ('input = "a.mlir"', "1:1: error: unknown key 'input'; did you mean 'inputs'"),
        ("inputs = [a.mlir]", "1:11: error: .*put text in quotes"),
        ("inputs = [\u201ca.mlir\u201d]", "use straight quotes"),
        ('inputs = ["models\\a.mlir"]', "write / in paths"),
        ('inputs = ["a.mlir"\n', "1:1: error: Unclosed array"),
        ('inputs = "c.mlir"', "no file matches 'c.mlir'"),
        ('inputs = "."', r"name the files in it, as in '\*'"),
        ("inputs = []", r"'inputs' takes paths, not \[\]"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "ablate = true", "10:1: error: 'ablate' falls under the table before it"),
        (CLEAN.replace("[limits]", "timeout = 3\n[limits]"), "7:1: error: 'timeout' falls under"),
        (CLEAN + "iterations = [1.5]", "10:1: error: 'iterations' takes whole numbers from 0 up, not 1.5"),
        (CLEAN + 'memory_limit = "4 GB"', "'memory_limit' takes numbers"),
        (CLEAN + "node_limit = 3", "'node_limit' is given twice"),
        (CLEAN.replace("[limits]", "[limit]"), "7:2: error: unknown key 'limit'; did you mean 'limits'"),
        (CLEAN.replace('"ilp"', '["ILP"]'), "takes auto or greedy or ilp, not 'ILP'"),
        ("ablate = True\n" + CLEAN, "in lower case"),
        ("iterations = 3\n" + CLEAN, r"put it under \[limits\]"),
        ('scheduler = "tcp://127.0.0.1:1"\n' + CLEAN, "on the command line, as --scheduler"),
    ],
)
def test_a_mistake_is_named_and_located(read, content, message):
    with pytest.raises(Error, match=message):
        read(content)
