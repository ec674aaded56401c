"""A REST backend that authorizes each person by the token that Legate signed.

It trusts Legate's published key and nothing else: not the MCP server that
passes the token on, which can neither forge a caller nor change the arguments.
"""

import itertools
import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import jwt

from args_hash import args_sha256

Json = dict[str, Any]

ISSUER = os.environ.get("LEGATE_ISSUER", "http://127.0.0.1:8740")
AUDIENCE = "https://expenses.internal"
KEYS = jwt.PyJWKClient(f"{ISSUER}/.well-known/legate/expenses/jwks.json")
MAX_BODY = 1 << 20


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def authenticate(authorization: str, tool: str, body: bytes) -> str:
    """Return the id of the person for whom this very call was signed."""
    token = authorization.removeprefix("Bearer ")
    try:
        if jwt.get_unverified_header(token).get("typ") != "senler-lead+jwt":
            raise Refusal(401, "this is not an identity token")
        claims = jwt.decode(
            token,
            KEYS.get_signing_key_from_jwt(token).key,
            algorithms=["ES256"],
            issuer=ISSUER,
            audience=AUDIENCE,
            leeway=30,
            options={"require": ["sub", "iat", "exp", "jti", "trust"]},
        )
    except (jwt.PyJWTError, OSError) as error:
        raise Refusal(401, f"the identity token is not valid: {error}") from error
    # A valid signature does not make a visitor a member.
    if claims["trust"] != "authenticated":
        raise Refusal(403, "only a signed-in person can use expenses")
    if claims.get("tool") != tool or claims.get("args_sha256") != args_sha256(body):
        raise Refusal(403, "the token was signed for another call")
    return str(claims["sub"])


@dataclass
class Expense:
    id: int
    owner: str
    title: str
    amount: float


expenses: dict[int, Expense] = {}
ids = itertools.count(1)


def list_expenses(person: str, _: Json) -> Json:
    return {"expenses": [asdict(e) for e in expenses.values() if e.owner == person]}


def submit_expense(person: str, arguments: Json) -> Json:
    expense = Expense(next(ids), person, str(arguments["title"]), float(arguments["amount"]))
    expenses[expense.id] = expense
    return asdict(expense)


def withdraw_expense(person: str, arguments: Json) -> Json:
    expense = expenses.get(arguments["id"])
    if expense is None or expense.owner != person:
        raise Refusal(404, "you have no such expense")
    return asdict(expenses.pop(expense.id))


ROUTES: dict[str, Callable[[str, Json], Json]] = {f.__name__: f for f in (list_expenses, submit_expense, withdraw_expense)}


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        try:
            status, reply = 200, self.route()
        except Refusal as refusal:
            status, reply = refusal.status, {"error": str(refusal)}
        except (KeyError, TypeError, ValueError) as error:
            status, reply = 400, {"error": f"bad request: {error!r}"}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def route(self) -> Json:
        tool, length = self.path.lstrip("/"), int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= MAX_BODY:
            raise Refusal(413, "the body is too large")
        body = self.rfile.read(length)
        if tool not in ROUTES:
            raise Refusal(404, "no such route")
        person = authenticate(self.headers.get("Authorization", ""), tool, body)
        return ROUTES[tool](person, json.loads(body))


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8751"))), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
