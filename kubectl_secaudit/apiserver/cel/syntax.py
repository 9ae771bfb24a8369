"""Just enough of CEL's syntax to rewrite an expression: tokens, nested by their brackets."""

import re
from dataclasses import dataclass, field

from kubectl_secaudit.apiserver.cel.errors import CelError

_TOKEN = re.compile(
    r"""
    (?P<skip> \s+ | //[^\n]* )
    | [bB]?[rR] (?: \"{3}.*?\"{3} | '{3}.*?'{3} | "[^"\n]*" | '[^'\n]*' )
    | [bB]? (?: \"{3}(?:\\.|[^\\])*?\"{3} | '{3}(?:\\.|[^\\])*?'{3}
              | "(?:\\.|[^\\"\n])*" | '(?:\\.|[^\\'\n])*' )
    | `[^`\n]*`
    | \d*\.?\d+[eE][+-]?\d+ | \d*\.\d+ | \w+
    | \.\s*\? | && | \|\| | [<>=!]=
    | (?P<unclosed> ["'`] )
    | .
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MAX_DEPTH = 64


@dataclass
class Group:
    opener: str
    nodes: list["Node"] = field(default_factory=list)

    @property
    def closer(self) -> str:
        return _CLOSERS[self.opener]

    def parts(self) -> list[list["Node"]]:
        """What stands between the commas."""
        parts: list[list[Node]] = [[]]
        for node in self.nodes:
            if node == ",":
                parts.append([])
            else:
                parts[-1].append(node)
        return parts if self.nodes else []


Node = str | Group


def parse(source: str) -> list[Node]:
    """The tokens of an expression, without its spaces and comments."""
    stack = [Group("(")]
    for match in _TOKEN.finditer(source):
        token = match[0]
        if match["unclosed"]:
            raise CelError(f"does not compile: a {token} is never closed")
        if token in _CLOSERS:
            stack.append(Group(token))
            stack[-2].nodes.append(stack[-1])
            if len(stack) > _MAX_DEPTH:
                raise CelError("does not compile: it is nested too deeply")
        elif token in _CLOSERS.values():
            if len(stack) == 1 or stack.pop().closer != token:
                raise CelError(f"does not compile: a {token} has no partner")
        elif not match["skip"]:
            stack[-1].nodes.append(".?" if token[0] + token[-1] == ".?" else token)
    if len(stack) > 1:
        raise CelError(f"does not compile: a {stack[-1].opener} is never closed")
    return stack[0].nodes


def is_name(node: Node | None) -> bool:
    return isinstance(node, str) and node != "in" and (node.isidentifier() or node[0] == "`")


def is_operand(node: Node) -> bool:
    """Whether fields, calls and indexes may follow: a name, a string or brackets."""
    return isinstance(node, Group) or is_name(node) or node[-1] in "\"'"
