"""Option parsing that loads faster than argparse, and refuses what a stand-in does not implement."""

import sys


def parse(flags: str, valued: str, *, stop_at_operand: bool = False) -> tuple[dict[str, list[str]], list[str]]:
    """Options are listed as `--long` or `--long/-s`, and are returned under the long name."""
    names = {alias: entry.split("/")[0] for entry in f"{flags} {valued}".split() for alias in entry.split("/")}
    takes_value = {entry.split("/")[0] for entry in valued.split()}
    options: dict[str, list[str]] = {}
    operands: list[str] = []
    words = iter(sys.argv[1:])
    for word in words:
        if word == "--":
            operands += words
        elif not word.startswith("-"):
            operands += [word, *words] if stop_at_operand else [word]
        else:
            alias, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
            if alias not in names:
                sys.exit(f"stand-in: unsupported option {word}")
            if names[alias] in takes_value and not value:
                value = next(words, "")
            options.setdefault(names[alias], []).append(value)
    return options, operands
