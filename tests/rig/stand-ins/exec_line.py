"""The words of a unit's commands and variables. Queries do without these, and `re` is slow to load."""

import os
import re
import shlex

from unit_file import Settings, read

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


def environment(settings: Settings) -> dict[str, str]:
    pairs = [pair for line in settings.all("Environment") for pair in split(line)]
    for entry in settings.all("EnvironmentFile"):
        path = entry.removeprefix("-")
        if path == entry or os.path.exists(path):
            pairs += [" ".join(shlex.split(line, comments=True)) for line in read(path).splitlines()]
    return {"PATH": PATH} | dict(pair.split("=", 1) for pair in pairs if "=" in pair)


def split(line: str) -> list[str]:
    """Unlike a shell, systemd reads C escapes inside both kinds of quotes."""
    escapes = {"n": "\n", "t": "\t", "s": " "}

    def unescape(piece: str) -> str:
        inner = piece[1:-1] if piece[0] in "\"'" else piece
        return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), inner)

    piece = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\.|[^\s"'\\])"""
    return ["".join(map(unescape, re.findall(piece, word))) for word in re.findall(piece + "+", line)]


def quote(word: str) -> str:
    """The inverse of `split`, for a line of a unit file."""
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        word = word.replace(plain, escaped)
    return f'"{word}"'


def command(line: str, environment: dict[str, str]) -> list[str]:
    """Expands an Exec line: `$NAME` alone is split into words, `${NAME}` is not, and `$$` is a dollar."""

    def expand(match: re.Match[str]) -> str:
        return environment.get(match[1], "") if match[1] else "$"

    words = []
    for word in split(line.lstrip("-+!")):
        if re.fullmatch(r"\$\w+", word):
            words += split(environment.get(word[1:], ""))
        else:
            words.append(re.sub(r"\$\$|\$\{(\w+)\}", expand, word))
    return words
