"""Our reader and printer in one call, and the other readers that judge them."""

import shutil
import subprocess
from dataclasses import replace
from functools import cache

import pytest

from eqsat_opt.backend.printer import print_module
from eqsat_opt.dialects import FORMS
from eqsat_opt.frontend.parser import parse
from eqsat_opt.ir.location import Source

MARKER = "// -----\n"
# It has no constructor, and its custom form can only be read.
NEVER_MADE = ("chlo.scan",)


def read(text):
    return parse(Source.of("input.mlir", text))


def reprinted(text, *, generic=False):
    return print_module(read(text), generic=generic)


def respelled(module, *, generic=None):
    """The text of `module` if rules had made all of its ops, in the given form or their own. Changes it."""
    for op in module.body.walk():
        if (
            op.is_decoded
            and op.name in FORMS
            and op.dialect not in ("builtin", "func", "util")
            and op.name not in NEVER_MADE
        ):
            op.written = None
            # No rule makes a loop that has only a custom form.
            if generic is not None and (FORMS[op.name].has_generic_form or op.dialect != "scf"):
                op.style = replace(op.style, generic=generic)
    return print_module(module)


def as_jaxlib_prints(text):
    """None if jaxlib refuses `text`."""
    ir = pytest.importorskip("jaxlib.mlir.ir", reason="jaxlib is not installed")
    try:
        module = ir.Module.parse(text, _jaxlib_context())
    except ir.MLIRError:
        return None
    # It keeps the line breaks inside attributes that it does not know.
    return " ".join(module.operation.get_asm(print_generic_op_form=True).split())


@cache
def _jaxlib_context():
    context = pytest.importorskip("jax.interpreters.mlir", reason="JAX is not installed").make_ir_context()
    context.allow_unregistered_dialects = True
    return context


def as_mlir_opt_prints(version, texts, *passes):
    return as_tool_prints(f"mlir-opt-{version}", texts, *passes)


def as_tool_prints(name, texts, *passes):
    """The output for each of `texts`, from one run; empty for those that this build of mlir-opt refuses."""
    program = shutil.which(name)
    if program is None:
        pytest.skip(f"{name} is not installed")
    if not texts:
        return []
    flags = ["--split-input-file", "--allow-unregistered-dialect", "--mlir-print-local-scope", *passes]
    joined = f"\n{MARKER}".join(texts)
    output = subprocess.run([program, *flags], input=joined, capture_output=True, text=True, check=False)
    parts = [part.strip() for part in output.stdout.split(MARKER)]
    assert len(parts) == len(texts), output.stderr[-2000:]
    return parts
