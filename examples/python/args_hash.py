"""The args_sha256 of a tool call, as docs/tokens.md defines it."""

import base64
import hashlib
import json
import re
from decimal import Decimal

RESERVED = ("__mateclaw_token__", "__mateclaw_user__")


class Number(str):
    """A JSON number as it was written."""


def args_sha256(text: bytes) -> str:
    arguments = json.loads(text, parse_int=Number, parse_float=Number)
    if not isinstance(arguments, dict):
        raise ValueError("the arguments are not an object")
    kept = {name: value for name, value in arguments.items() if name.casefold() not in RESERVED}
    digest = hashlib.sha256(canonical(kept).encode()).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def canonical(value: object) -> str:
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: name.encode("utf-16-be", "surrogatepass"))
        return "{" + ",".join(f"{canonical(name)}:{canonical(value[name])}" for name in names) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, Number):
        return number(value)
    return re.sub("[\ud800-\udfff]", lambda lone: f"\\u{ord(lone[0]):x}", json.dumps(value, ensure_ascii=False))


def number(written: str) -> str:
    """Spell a number as JavaScript would, unless that denotes another decimal."""
    shortest = Decimal(repr(float(written))).normalize()
    if shortest != Decimal(written):
        return written
    if shortest == 0:
        return "0"
    return format(shortest, "f" if -7 < shortest.adjusted() < 21 else "e")
