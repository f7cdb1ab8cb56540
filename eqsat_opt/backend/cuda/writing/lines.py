"""Lines of generated code, and the blocks of C++ around them."""

from eqsat_opt.backend.cuda.indices import counter_type, variable_name

type Lines = list[str]


def block(header: str, lines: Lines) -> Lines:
    return [f"{header} {{".lstrip(), *(f"  {line}" for line in lines), "}"]


def loop(position: int, count: int, lines: Lines) -> Lines:
    name = variable_name(position)
    return block(f"for ({counter_type(count)} {name} = 0; {name} < {count}; ++{name})", lines)


def unrolled(position: int, count: int, lines: Lines) -> Lines:
    return ["#pragma unroll", *loop(position, count, lines)] if count > 1 and lines else lines


def subscript(position: int, count: int) -> str:
    return f"[{variable_name(position) if count > 1 else 0}]"
