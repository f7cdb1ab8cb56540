"""The attributes that a back end may ignore."""

_HINTS = """algorithm arg_attrs compilation_info doc isExact is_stable library_call lowering_config name
    no_inline operand_layouts output_operand_aliases res_attrs result_accuracy result_layout result_layouts
    source_layout xla_shape"""


def is_hint(name: str) -> bool:
    """An attribute with a dialect's prefix never changes what its op computes. Nor do the listed ones."""
    return "." in name or name in _HINTS.split()
