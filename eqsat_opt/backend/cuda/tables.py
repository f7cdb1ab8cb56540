"""Tables in which ops that behave alike share a row."""


def op_table[Entry](*rows: tuple[str, Entry]) -> dict[str, Entry]:
    """A row lists its ops; `hlo.` stands for both StableHLO and MHLO."""
    return {
        full_name: entry
        for names, entry in rows
        for name in names.split()
        for full_name in ((f"stable{name}", f"m{name}") if name.startswith("hlo.") else (name,))
    }
