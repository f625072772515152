#!/usr/bin/env python3
"""Prints src/import/releases.json: which variables each kubespray release reads, and their defaults.

Run it with the Python that has ansible-core, and give it the path of a clone of kubespray.
"""

import io
import json
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jinja2
import yaml
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar
from jinja2 import nodes

OLDEST = 20
# Ansible takes these without braces.
BARE = {"when", "that", "until", "failed_when", "changed_when", "var"}
# kubespray puts these names together as it runs.
COMPUTED = re.compile(
    r"(kube|system)_(cpu_|memory_|ephemeral_storage_|pid_)?reserved(_cgroups)?"
)
SUBSTITUTION = re.compile(r"\{\{ *\w+ *\}\}")
IMPLIED = re.compile(r"""(?<![\w.])(\w+) *\| *(?:default|d)\(('[^']+'|"[^"]+"|\w+)\)""")
LONGEST_DEFAULT = 240
JINJA = jinja2.Environment()

Variables = dict[str, Any]

yaml.add_constructor("!unsafe", lambda *_: None, yaml.CSafeLoader)


@dataclass
class Tree:
    """What one commit has."""

    defaults: Variables = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    sample: set[str] = field(default_factory=set)
    # What `NAME | default(...)` gives, for each place that says so.
    implied: dict[str, set[str]] = field(default_factory=dict)

    def resolved(self, name: str) -> str:
        templar = Templar(
            DataLoader(), variables={**self.defaults, "image_arch": "amd64"}
        )
        return str(templar.template(self.defaults[name]))

    def default(self, name: str) -> Any:
        """A plain value, or one that only has others put into it. Versions are worked out."""
        value = self.defaults.get(name)
        text = json.dumps(value)
        if "{{" in SUBSTITUTION.sub("", text) or "{%" in text:
            with suppress(AnsibleError):
                return self.resolved(name) if name.endswith("_version") else None
            return None
        return value if len(text) <= LONGEST_DEFAULT else None


def git(clone: str, *arguments: str) -> bytes:
    return subprocess.run(
        ["git", "-C", clone, *arguments], check=True, capture_output=True
    ).stdout


@cache
def names_in_template(text: str) -> set[str]:
    if "{{" not in text and "{%" not in text:
        return set()
    try:
        tree = JINJA.parse(text)
    except jinja2.TemplateSyntaxError:
        return set(re.findall(r"\w+", text))
    # A name whose first use gives it a value is the template's own.
    first_use = {
        node.name: node.ctx for node in reversed(list(tree.find_all(nodes.Name)))
    }
    names = {name for name, use in first_use.items() if use == "load"}
    for node in [
        *tree.find_all(nodes.Getattr),
        *tree.find_all(nodes.Getitem),
        *tree.find_all(nodes.Filter),
    ]:
        if any(inner.name == "hostvars" for inner in node.find_all(nodes.Name)):
            names |= {
                inner.value
                for inner in node.find_all(nodes.Const)
                if isinstance(inner.value, str)
            }
            names |= {node.attr} if isinstance(node, nodes.Getattr) else set()
    return names


def names_in(value: Any, is_bare: bool = False) -> set[str]:
    if isinstance(value, dict):
        parts = [
            names_in(key) | names_in(inner, key in BARE) for key, inner in value.items()
        ]
    elif isinstance(value, list):
        parts = [names_in(inner, is_bare) for inner in value]
    elif isinstance(value, str):
        parts = [
            names_in_template(
                "{{ " + value + " }}" if is_bare and "{{" not in value else value
            )
        ]
    else:
        parts = []
    return set().union(*parts)


def files(clone: str, commit: str) -> Iterator[tuple[str, str]]:
    with tarfile.open(fileobj=io.BytesIO(git(clone, "archive", commit))) as archive:
        # A role's own default wins over the shared one.
        for member in sorted(
            archive,
            key=lambda member: not re.match("roles/kubespray.defaults", member.name),
        ):
            content = archive.extractfile(member) if member.isfile() else None
            if content and not re.search("/(molecule|files)/", member.name):
                yield member.name, content.read().decode(errors="replace")


def tree_at(clone: str, commit: str) -> Tree:
    tree = Tree()
    uses: dict[str, set[str]] = {}
    registered: set[str] = set()
    for path, text in files(clone, commit):
        is_yaml = path.endswith((".yml", ".yaml"))
        for name, literal in IMPLIED.findall(text) if path.startswith("roles/") else []:
            tree.implied.setdefault(name, set()).add(literal)
        if path.startswith("inventory/sample/group_vars/") and is_yaml:
            tree.sample |= set(yaml.load(text, yaml.CSafeLoader) or {})
        elif re.match("roles/.*/templates/", path):
            tree.read |= names_in_template(text)
        elif is_yaml and re.match(r"roles/.*/(defaults|vars)/", path):
            for name, value in (yaml.load(text, yaml.CSafeLoader) or {}).items():
                uses.setdefault(name, set()).update(names_in(value))
                if re.search(r"/defaults/|kubespray.defaults/vars/", path):
                    tree.defaults[name] = value
        elif is_yaml and re.match(r"roles/|playbooks/|[a-z][^/]*$", path):
            tree.read |= names_in(yaml.load(text, yaml.CSafeLoader))
            registered |= set(re.findall(r"(?m)^ *(?:register|loop_var): *(\w+)", text))
    tree.read |= set(filter(COMPUTED.fullmatch, uses))
    while (
        more := set().union(*(uses.get(name, set()) for name in tree.read)) - tree.read
    ):
        tree.read |= more
    tree.read -= registered - set(tree.defaults)
    tree.read = {
        name for name in tree.read if re.fullmatch(r"(?!ansible_)[a-z]\w+", name)
    }
    return tree


def spans(minors: list[int]) -> list[list[int]]:
    starts = [minor for minor in minors if minor - 1 not in minors]
    ends = [minor for minor in minors if minor + 1 not in minors]
    return [list(span) for span in zip(starts, ends)]


def describe(name: str, releases: dict[int, list[Tree]]) -> Variables:
    read = [
        minor
        for minor, trees in releases.items()
        if any(name in tree.read for tree in trees)
    ]
    sample = [
        minor
        for minor, trees in releases.items()
        if any(name in tree.sample for tree in trees)
    ]
    changes: Variables = {}
    before = None
    for minor in read:
        if (default := releases[minor][-1].default(name)) != before:
            changes[str(minor)] = before = default
    facts = {"read": spans(read), "sample": spans(sample), "default": changes}
    bare = [
        releases[minor][-1]
        for minor in read
        if name not in releases[minor][-1].defaults
    ]
    literals = {
        literal.replace('"', "'")
        for tree in bare
        for literal in tree.implied.get(name, [])
    }
    if len(literals) == 1 and re.fullmatch(
        r"'.*'|\d+|[Tt]rue|[Ff]alse", literal := literals.pop()
    ):
        facts["implied"] = yaml.safe_load(literal)
    return {key: value for key, value in facts.items() if value}


def main(clone: str) -> None:
    init_plugin_loader()
    commits: dict[int, list[str]] = {}
    for tag in git(clone, "tag", "--sort=version:refname").decode().split():
        if (found := re.fullmatch(r"v2\.(\d+)\.\d+", tag)) and int(found[1]) >= OLDEST:
            commits.setdefault(int(found[1]), []).append(tag)
    commits[max(commits) + 1] = ["master"]
    releases = {
        minor: [tree_at(clone, commit) for commit in own]
        for minor, own in commits.items()
    }

    summaries = [
        {
            "minor": minor,
            "oldest_kubernetes": trees[0]
            .resolved("kube_version_min_required")
            .lstrip("v"),
            "kubernetes": [tree.resolved("kube_version").lstrip("v") for tree in trees],
        }
        for minor, trees in releases.items()
    ]
    names = sorted(
        set().union(
            *(tree.read | tree.sample for trees in releases.values() for tree in trees)
        )
    )
    print('{"releases": [')
    print(",\n".join(json.dumps(summary) for summary in summaries))
    print('], "variables": {')
    print(
        ",\n".join(
            f"{json.dumps(name)}: {json.dumps(describe(name, releases))}"
            for name in names
        )
    )
    print("}}")


if __name__ == "__main__":
    main(sys.argv[1])
