"""Reads JSON values that follow each other in one file. Lines are counted only on demand."""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from kubectl_secaudit.manifests import limits
from kubectl_secaudit.manifests.lines import Lines, ReadError
from kubectl_secaudit.manifests.yaml_scalars import json_number
from kubectl_secaudit.model.objects import Json

_SPACE = re.compile(r"\s*")
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_NUMBER = re.compile(r"-?(?:[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|Infinity)|NaN")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class NotJson(ReadError):
    """The text from `start` on, which begins at `start_line`, is not JSON. It may be YAML."""

    def __init__(self, line: int, problem: str, start: int, start_line: int) -> None:
        super().__init__(line, f"not valid JSON ({problem}); check the commas, quotes and brackets")
        self.start, self.start_line = start, start_line


def read_json(
    text: str, warn: Callable[[int, str], None]
) -> Iterator[tuple[Any, Callable[[], Lines]]]:
    end, line = 0, 1
    while (start := _skip_space(text, end)) < len(text):
        value_line = line + text.count("\n", end, start)
        try:
            value, stop, has_duplicates = _decode(text, start)
        except json.JSONDecodeError as error:
            raise NotJson(error.lineno, error.msg.removesuffix(" at"), end, line) from None
        except ValueError:
            line = next(at for token, at in _tokens(text[start:], value_line) if _is_endless(token))
            raise ReadError(line, "a number is out of range; put it in quotes") from None
        except RecursionError:
            raise ReadError(value_line, limits.TOO_DEEP) from None
        if limits.depth_of(value) > limits.MAX_DEPTH:
            raise ReadError(value_line, limits.TOO_DEEP)
        source = text[start:stop]
        lines = _lazy_lines(source, value_line, warn)
        if has_duplicates:
            lines()
        if value is not None:
            yield _without_lone_surrogates(value) if _SURROGATE.search(source) else value, lines
        end, line = stop, value_line + source.count("\n")


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _decode(text: str, start: int) -> tuple[Any, int, bool]:
    has_duplicates = False

    def build_map(pairs: list[tuple[str, Any]]) -> Json:
        nonlocal has_duplicates
        built = dict(pairs)
        has_duplicates |= len(built) < len(pairs)
        return built

    decoder = json.JSONDecoder(
        object_pairs_hook=build_map, parse_float=_number, parse_constant=_number
    )
    value, stop = decoder.raw_decode(text, start)
    return value, stop, has_duplicates


def _is_endless(token: str) -> bool:
    number = _NUMBER.match(token)
    return number is not None and not math.isfinite(float(number[0]))


def _number(text: str) -> float:
    if _is_endless(text):
        raise ValueError
    return json_number(float(text))


def _without_lone_surrogates(value: Any) -> Any:
    """Half a surrogate pair cannot be printed. kubectl replaces it too."""
    encoded = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
    return json.loads(encoded.decode("utf-16", "replace"))


def _lazy_lines(source: str, line: int, warn: Callable[[int, str], None]) -> Callable[[], Lines]:
    @cache
    def lines() -> Lines:
        tokens = _tokens(source, line)
        return _lines(*next(tokens), tokens, warn)

    return lines


def _tokens(source: str, line: int) -> Iterator[tuple[str, int]]:
    for match in _TOKEN.finditer(source):
        if match[0] == "\n":
            line += 1
        else:
            yield match[0], line


def _lines(
    opener: str, line: int, tokens: Iterator[tuple[str, int]], warn: Callable[[int, str], None]
) -> Lines:
    """The lines of the value that starts with `opener`, in JSON that is known to be valid."""
    if opener not in ("{", "["):
        return line
    children: dict[Any, Lines] = {}
    for token, token_line in tokens:
        if token in ("}", "]"):
            break
        if opener == "[":
            children[len(children)] = _lines(token, token_line, tokens, warn)
            continue
        key = json.loads(token) if "\\" in token else token[1:-1]
        if key in children:
            warn(token_line, key)
        children[key] = _lines(next(tokens)[0], token_line, tokens, warn)
    return line, children
