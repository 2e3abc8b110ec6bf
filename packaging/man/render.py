"""render.py VERSION SOURCE PAGE [COMMAND...] makes a man page that repeats nothing by hand.

SOURCE is Markdown. Its first line is the page's summary, and these lines take in other text:

    {{usage}}               the first line of usage in COMMAND --help
    {{help}}                the rest of that help, and the help of every subcommand
    {{docs/PAGE.md}}        a page of the manual, without its title
    {{docs/PAGE.md#TITLE}}  one section of it
"""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import roff

ROOT = Path(__file__).resolve().parents[2]
# A flag or a subcommand, and its meaning after a gap or on the next line.
_ROW = re.compile(r"^  (\S.*?)(?: {2,}|\n {4,})(\S.*(?:\n {4,}.*)*)", re.MULTILINE)
_USAGE = re.compile(r"^[Uu]sage: (.*)", re.MULTILINE)


@dataclass
class Help:
    """What --help prints: CLI11's form, or a line of usage with prose and indented rows."""

    usage: str
    prose: str
    options: list[tuple[str, str]]
    subcommands: list[str]

    @classmethod
    def of(cls, command: list[str]) -> "Help":
        printed = subprocess.check_output([*command, "--help"], text=True)
        text, _, subcommands = printed.partition("\nSubcommands:\n")
        prose = re.sub(r"(?m)^\w+:$", "", _USAGE.sub("", _ROW.sub("", text)))
        return cls(
            _USAGE.findall(text)[0],
            re.sub(r"(?m)^    (.*)", r"```\n\1\n```", prose),
            [row for row in _ROW.findall(text) if "--help" not in row[0]],
            [name for name, _ in _ROW.findall(subcommands)],
        )

    def table(self) -> str:
        def row(term: str, meaning: str) -> str:
            term = term.replace(",-", ", -").replace(" REQUIRED", "")
            term = re.sub(r"^[a-z]+ (?=[A-Z]+$)", "", term)  # a positional's inner name
            # CLI11 writes a default as =VALUE, and in later versions as [VALUE].
            term, _, default = re.sub(r"(?<! in) \[([^\]]*)\]", r"=\1", term).partition("=")
            cells = (f"`{term}`", " ".join(meaning.split()), default)
            return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

        rows = "".join(row(*option) for option in self.options)
        return rows and f"| flag | meaning | default |\n|---|---|---|\n{rows}"


def _subcommands(command: list[str], parent: Help) -> str:
    text = ""
    for name in parent.subcommands:
        own = Help.of([*command, name])
        usage = own.usage if own.options else own.usage.replace(" [OPTIONS]", "")
        text += _subcommands([*command, name], own) or f"### {usage}\n{own.prose}\n{own.table()}\n"
    return text


def _help(command: list[str]) -> str:
    top = Help.of(command)
    sections = {"Options": top.table(), "Commands": _subcommands(command, top)}
    return top.prose + "".join(f"\n\n## {name}\n\n{s}" for name, s in sections.items() if s)


def _from_manual(reference: str) -> str:
    page, _, title = reference.partition("#")
    text = (ROOT / page).read_text(encoding="utf-8")
    if not title:
        return text.partition("\n")[2]
    found = re.search(rf"^#+ {re.escape(title)}\n(.*?)(?=^##|\Z)", text, re.MULTILINE | re.DOTALL)
    if not found:
        sys.exit(f"error: {page} has no section '{title}': name another in packaging/man")
    return found[1]


def render(version: str, source: Path, command: list[str]) -> str:
    def expand(match: re.Match[str]) -> str:
        if match[1] == "usage":
            return f"`{Help.of(command).usage}`"
        return _help(command) if match[1] == "help" else _from_manual(match[1])

    name, section = source.stem.rsplit(".", 1)
    summary, _, body = source.read_text(encoding="utf-8").partition("\n")
    body = re.sub(r"(?m)^{{(.*)}}$", expand, body)
    others = sorted(file.stem.rsplit(".", 1) for file in source.parent.glob("*.md"))
    markdown = f"""\
## Name

{name} - {summary}
{body}

## See also

{", ".join(f"`{other}`({number})" for other, number in others if other != name)}

Names in brackets are pages of the manual, which is in `/usr/share/doc/sumbox/docs`."""
    seconds = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    date = time.strftime("%Y-%m-%d", time.gmtime(seconds))
    title = f'.TH {name.upper()} {section} {date} "sumbox {version}" "sumbox manual"'
    return "\n".join([title, ".ad l", ".nh", *roff.from_markdown(markdown), ""])


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    Path(sys.argv[3]).write_text(render(sys.argv[1], Path(sys.argv[2]), sys.argv[4:]))
