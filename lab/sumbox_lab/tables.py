"""Markdown tables, a line at a time, so that a long run can print each row as it gets it."""

_RULES = {"l": "---", "r": "--:"}


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(*titles: str, align: str = "lr") -> str:
    """`align` has an l or an r for each column, and its last letter serves for the rest."""
    rules = (_RULES[side] for side in align.ljust(len(titles), align[-1]))
    return f"{row(*titles)}\n|{'|'.join(rules)}|"
