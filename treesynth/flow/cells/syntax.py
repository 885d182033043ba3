"""The syntax of a Liberty file: nested groups of attributes."""

import re
from dataclasses import dataclass, field

_NOISE = re.compile(r'("[^"]*")|/\*.*?\*/|//[^\n]*', re.S)
_STATEMENT = re.compile(
    r"""
    [\s;]*+
    (?: (?P<end>\})
      | (?P<key>[\w.]+) \s*+
        (?: : \s*+ (?P<value> "[^"]*" | [^;\n}]* )
          | \( (?P<arguments> (?: "[^"]*" | [^)"]++ )*+ ) \) \s*+ (?P<opens>\{)? ) )
    """,
    re.X,
)


@dataclass
class Group:
    kind: str
    name: str
    attributes: dict[str, str] = field(default_factory=dict)
    groups: list["Group"] = field(default_factory=list)

    def __getitem__(self, key: str) -> str:
        return self.attributes.get(key, "")

    def each(self, *kinds: str) -> list["Group"]:
        return [group for group in self.groups if group.kind in kinds]


def parse(text: str) -> Group:
    """The file's library. Raises a ValueError that names the line at fault."""
    text = _NOISE.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    text, stack, position = re.sub(r"\\(?=[ \t]*\n)", " ", text), [Group("file", "")], 0
    while (found := _STATEMENT.match(text, position)) and (found["key"] or len(stack) > 1):
        position = found.end()
        content = (found["value"] or found["arguments"] or "").replace('"', "").strip()
        if found["end"]:
            stack.pop()
        elif found["opens"]:
            stack[-1].groups.append(group := Group(found["key"], content))
            stack.append(group)
        else:
            stack[-1].attributes[found["key"]] = content
    if rest := text[position:].lstrip(" \t\n;"):
        line = text.count("\n", 0, len(text) - len(rest)) + 1
        raise ValueError(f"line {line} is not Liberty: {rest.splitlines()[0][:40]!r}")
    if len(stack) > 1:
        raise ValueError(f"it ends inside {stack[-1].kind} ({stack[-1].name})")
    if not (libraries := stack[0].each("library")):
        raise ValueError("it holds no library")
    return libraries[0]
