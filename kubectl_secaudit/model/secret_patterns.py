"""Recognises secrets by their form, or by the name or flag that they come after.

Every pattern starts at a fixed word and has a bounded or final tail, so a search takes linear time.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

Span = tuple[int, int]

_PASSWORD_WORD = (
    r"passw(?:or)?d|passphrase|(?:admin|db|master|require|root|user)pass"
    r"|(?<![a-z])(?:pass|pwd|pw)(?![a-z])"
)
_SECRET_WORD = (
    rf"{_PASSWORD_WORD}|secret|token|credential|api[_.-]?key|private[_.-]?key"
    r"|(?:account|license)key|access[_.-]?key|authorization|(?<!syn)cookie|connection[_.-]?string"
    r"|(?<![a-z])(?:auth|dsn|salt|creds)(?![a-z])|(?<=[a-z0-9][_-])key(?![a-z])"
)
# In free text, `key=` and `topologyKey=` are too common to count.
_SECRET_NAME = rf"(?i:{_SECRET_WORD})|^KEY$|(?<=[a-z])(?:Pass|Pwd|Auth|Key)$"
_LONG_TOKEN = r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+_-][A-Za-z0-9+/_-]{31,}={0,2}"


def _ending(words: str) -> str:
    """A name whose last word is one of these, as in `TOKEN_FILE`, `token-file` or `tokenFile`."""
    return rf"(?:[_.-]|(?<=[a-z])(?=[A-Z]))(?i:{words})$"


# Values that are no secret under a secret's name. A row is a part of the name, and the whole value.
_HARMLESS = (
    ("", r"(?i:true|false)|\$\([A-Z_][A-Z0-9_]*\)|\$\{[A-Z_][A-Z0-9_]*\}|"),
    (r"(?i:file|path|dir|directory|folder|location)$", r"(?:\.{0,2}|~)/[\w./@-]*"),
    (
        r"^(?!(?i:.*(?:pass|pw)))",
        r"/(?:app|certs?|config|data|etc|home|mnt|opt|root|run|secrets?|srv|tls|tmp|usr|var|vault)"
        r"/[\w./@-]+",
    ),
    (_ending("name|namespace|type|method|mode|provider"), r"[a-z][a-z0-9.-]*"),
    (_ending("port|ttl|timeout|expiration|expiry|seconds|length"), r"\d{1,6}[a-z]{0,2}"),
    (_ending("url|uri|endpoint|issuer|audience"), r"https?://[\w.:-]+(?:/[a-z_.-]*\d?)*"),
    # Vault's annotation says where the secret is kept.
    ("^agent-inject-secret-", r"[\w.-]+/[\w./-]+"),
)

_NOT_A_DIGEST = r"(?=@(?!sha\d{3}:))"
# Each pattern's group `secret` is the secret.
_BY_FORM = (
    r"(?P<secret>-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?"
    r"(?:-----END [A-Z ]*PRIVATE KEY-----|$))",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)",
    r"\b(?P<secret>eyJ(?:(?!-eyJ)[\w-]){8,}\.[\w-]{8,}\.[\w-]*)",
    r"\b(?P<secret>(?:AKIA|ASIA)[0-9A-Z]{16}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
    r"|xox[abprs]-[\w-]{10,}|[sr]k[-_](?:live|test|proj|ant)[-_][\w-]{10,}|sk-\w{20,}"
    r"|AIza[\w-]{30,}|hv[sb]\.[\w-]{20,})",
    r"\b(?:Bearer|Basic)(?: |%20)(?P<secret>(?=[\w.~+/=-]*[0-9A-Z=])[\w.~+/=-]{8,})",
    r"(?<!\S)(?:-u ?|-u=|--(?:proxy-)?user[ =])[\"']?[a-zA-Z][\w.@-]{0,63}:(?!//)"
    r"(?P<secret>[^\s\"']+)",
    r"(?i:identified(?: with \w{1,40})? by) \\?['\"](?P<secret>[^'\"\\\n]{1,500})",
)
_BEFORE_HOST = (
    # The user may be an email address, and the password may hold an `@` or a slash.
    rf"://[^/\s:]*:(?P<secret>[^\s/]+){_NOT_A_DIGEST}",
    rf"://[^/\s:\[]+:(?![\d*]+[/?#,]|[$%{{<])(?P<secret>[^\s@\"]{{1,200}}){_NOT_A_DIGEST}",
    # A token in the user's place. With other schemes, such as ssh, that is a plain name.
    r"(?i:https?|wss?|nats|rediss?)://(?!git@|\$[({])(?P<secret>[^/\s:?#\"]+)(?=@)",
    r"://(?P<secret>[^/\s:@]+)(?=:(?:x-oauth-basic)?@)",
    r"://(?P<secret>(?=[\w-]*\d)[\w-]{24,})(?=@)(?![\w@-]*\.(?:dfs|blob)\.)",
    # Connection strings with no scheme.
    r"(?<![\w/])\w{1,64}:(?P<secret>[^\s/]{1,500})(?=@(?:tcp|unix)\()",
    r"(?<![^\s=\"'])[a-zA-Z]\w{0,63}:(?P<secret>[^\s/@]{1,200})(?=@(?!sha\d)[\w.-]{1,253}:\d)",
    r"jdbc:oracle:\w{1,10}:\w{1,64}/(?P<secret>[^\s@]{1,200})(?=@)",
)

_WORD = rf"(?:(?i:{_SECRET_WORD})|(?<=[a-z])(?:Pass|Pwd)(?![a-z]))"
_NAME = rf"(?P<name>{_WORD}[\w.-]{{0,40}})"
_LAST_WORD = rf"(?P<name>{_WORD})"
_QUOTE = r"\\?[\"']"
_EQUALS = rf"(?:{_QUOTE})?[ \t]{{0,40}}(?::=|=>|=(?![=~>]))"
_BARE = r"[^\s\"'&;,]+"
# A value with a digit, a sign or a capital letter inside it is no word of a sentence.
_NO_WORD = r"(?=[A-Za-z][a-z-]*(?:[A-Z0-9_!@#$%^*+=]|\.\w)|[0-9_!@#$%^*+])"
_BETWEEN_NAME_AND_VALUE = r"[\\\"', ]{1,8}(?i:value)[\\\"']{0,2}: ?[\\\"']{0,2}"
# These also have the group `name`, which can show that the value is harmless.
_BY_NAME = (
    *(
        rf"{_NAME}(?:{_EQUALS}|{_QUOTE} ?:)[ \t]{{0,40}}{value}"
        for value in (
            r"'(?P<secret>[^'\n]+)(?=')",
            r'"(?P<secret>(?:[^"\\\n]|\\.)+)(?=")',
            r'\\"(?P<secret>[^"\\\n]+)',
        )
    ),
    rf"{_NAME}=(?!=)[\"']?(?!\\\")(?P<secret>{_BARE})",
    rf"{_NAME}{_EQUALS}[ \t]{{0,40}}[\"']?(?!\\\"|{{{{|[\w.-]{{1,40}}=\w)(?P<secret>{_BARE})",
    rf'{_NAME}\\?": ?\\?"(?P<secret>[^"\\]+)',
    rf"(?P<name>(?i:{_PASSWORD_WORD})){_QUOTE} ?: ?(?P<secret>\d+)",
    # A flag's value in a shell line. A plain word after a flag is more likely prose.
    rf"(?<!\S)--?[\w-]{{0,40}}?{_LAST_WORD} +(?![-/$])[\"']?(?P<secret>[a-z]*[0-9A-Z][^\s\"']*)",
    # YAML and headers: on a line of their own, or inside a sentence.
    rf"(?m)^[ \t-]{{0,40}}[\w.-]{{0,40}}?{_LAST_WORD} ?: +(?![|>][+-]?$)(?P<secret>\S+)$",
    rf"{_LAST_WORD} ?: +(?P<quote>[\"'])(?P<secret>[^\"'\n]+)(?=(?P=quote))",
    r"(?P<name>(?i:authorization))(?:: ?|=)(?i:bearer|basic|token|api-?key) (?P<secret>[^\s\"',]+)",
    rf"{_LAST_WORD} ?: +{_NO_WORD}(?P<secret>[^\s\"',;}}\]]+)",
    rf"(?P<name>(?i:{_PASSWORD_WORD})): (?P<secret>[a-z]+)(?=$|[,;}}\]\"'])",
    # A Go map or struct. `auth:8080` and `token:v1` are a host and an image.
    r"(?<![^\s\[{])[\w-]{0,40}?(?P<name>(?i:passw(?:or)?d|token|api[_-]?key|secret)):"
    r"(?!v?[\d.]+\b|latest\b|map\[|nil\b|[/<&{\[])(?P<secret>[^\s\"',;}\]]+)",
    rf"{_NAME}>(?P<secret>[^<>\n]{{1,500}})(?=</)",
    r"\b(?P<name>requirepass|masterauth|PASSWORD(?= ')) +[\"']?(?P<secret>[^\s\"']+)",
    r"-(?P<name>pass)(?:in|out)? pass:(?P<secret>[^\s\"']+)",
    # A variable or header as Go, JSON or Python prints it.
    rf"{_NAME}{_BETWEEN_NAME_AND_VALUE}(?P<secret>[^\s\\\"',}}\]]+)",
)

# A list of HTTP headers, such as OTEL_EXPORTER_OTLP_HEADERS. Any of its values may be a key.
_HEADERS_NAME = r"(?i:headers?)$"
_BEFORE_HEADERS = rf"(?i:headers?)(?:{_BETWEEN_NAME_AND_VALUE}|(?:{_QUOTE})? ?[=:] ?(?:{_QUOTE})?)"
_BEFORE_HEADERS += r"|--[\w-]{0,40}headers? [\"']?"
_HEADER = (
    r",? ?[\w-]{1,80}(?:=|: ?(?!//))"
    r"(?P<secret>(?:(?:Bearer|Basic|Api-Token) )?[^\s,\"'\\}\]]+)"
)


class Client(NamedTuple):
    """Programs that take a password after a short flag, which means something else to others."""

    programs: str
    flag: str
    # Whether the password may be the next word. To mysql, that word is the database.
    may_be_apart: bool = True


_CLIENTS = (
    Client(
        r"mysql(?:admin|binlog|check|dump|import|pump|sh|show)?|mariadb(?:-admin|-dump|-check)?",
        "-p",
        may_be_apart=False,
    ),
    Client(r"sshpass|mongo(?:sh|dump|restore|export|import)?|cqlsh|cypher-shell|login", "-p"),
    Client(r"(?:redis|valkey|keydb)-cli", "-a"),
    Client(r"sqlcmd|bcp|mosquitto_[ps]ub|ipmitool", "-P"),
    Client(r"ldap(?:add|delete|modify|passwd|search|whoami)", "-w"),
)
# Between the words of a shell line, or of a list as JSON or Go prints it.
_GAP = r"[\s\"',\\\[\]]"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use, which a run with no findings never reaches."""
    return re.compile(pattern)


def is_secret_name(name: str) -> bool:
    return bool(_compiled(_SECRET_NAME).search(name))


def is_secret(name: str, value: str) -> bool:
    """Whether the whole value of a variable, header, flag or annotation is a secret."""
    if _compiled(_LONG_TOKEN).fullmatch(value):
        return True
    return is_secret_name(name) and not _is_harmless(name, value)


def _is_harmless(name: str, value: str) -> bool:
    return any(
        _compiled(of_value).fullmatch(value) and _compiled(of_name).search(name)
        for of_name, of_value in _HARMLESS
    )


def secret_spans(text: str, name: str = "") -> list[Span]:
    """Where a text has secrets, in order and apart. `name` is what it is the value of."""
    spans = [*_matches(_BY_FORM, text), *_after_names(text), *_header_values(text, name)]
    spans += _matches(_BEFORE_HOST, text) if "@" in text else ()
    spans += _after_short_flags(text) if "-" in text else ()
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _matches(patterns: tuple[str, ...], text: str) -> Iterator[Span]:
    for pattern in patterns:
        yield from (match.span("secret") for match in _compiled(pattern).finditer(text))


def _after_names(text: str) -> Iterator[Span]:
    # Most texts have no such name, and one search says so.
    for pattern in _BY_NAME if _compiled(f"{_WORD}|masterauth").search(text) else ():
        for match in _compiled(pattern).finditer(text):
            values = match["secret"], match["secret"].rstrip(".:)]}\\") or match["secret"]
            if not any(_is_harmless(match["name"], value) for value in values):
                yield match.span("secret")


def _header_values(text: str, name: str) -> Iterator[Span]:
    starts = [0] if _compiled(_HEADERS_NAME).search(name) else []
    starts += (match.end() for match in _compiled(_BEFORE_HEADERS).finditer(text))
    position = 0
    for start in starts:
        if start < position:
            continue
        position = start
        while header := _compiled(_HEADER).match(text, position):
            if not _is_harmless("", header["secret"]):
                yield header.span("secret")
            position = header.end()
            if not text.startswith(",", position):
                break


def _after_short_flags(text: str) -> Iterator[Span]:
    for client in _CLIENTS:
        gap = rf"(?:{_GAP}{{1,6}}(?!-))?" if client.may_be_apart else ""
        pattern = (
            rf"(?<![\w.-])(?:{client.programs})(?={_GAP})(?:[^\n;|&]|(?<=\\)\n){{0,300}}?"
            rf"(?<={_GAP}){client.flag}{gap}(?:[\"'](?![\s,\]]))?"
            r"(?P<secret>(?<=')[^'\n]{1,200}(?=')|(?<=\")[^\"\\\n]{1,200}(?=\")|[^\s\"'\\]+)"
        )
        for match in _compiled(pattern).finditer(text):
            if not _is_harmless("", match["secret"]):
                yield match.span("secret")


@lru_cache(maxsize=4096)
def client_named(program: str) -> Client | None:
    name = program.rpartition("/")[2]
    return next((each for each in _CLIENTS if _compiled(each.programs).fullmatch(name)), None)


def looks_like_attached_password(word: str) -> bool:
    """For an unknown program's argument: `-pS3cret`, but not `-port`, `-p80` or `-pidFile`."""
    plain = r"-p(?:[a-z_.-]*|[a-z]+(?:[A-Z][a-z]+)+|[a-z_.-]+\d?=.*|[\d:.,-]+(?:/\w+)?|[/$].*)"
    return bool(_compiled(r"-p\S+").fullmatch(word)) and not _compiled(plain).fullmatch(word)
