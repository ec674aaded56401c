"""A stdio MCP server that acts for each caller at a REST backend.

It holds no credential and decides nothing. It passes each call's arguments on
with the identity token that Legate signed for them, and backend.py checks both.
"""

import json
import os
import sys
import urllib.error
import urllib.request
from typing import Any

Json = dict[str, Any]

BACKEND = os.environ["BACKEND_URL"]


def tool(name: str, description: str, read_only: bool = False, **properties: str) -> Json:
    schema = {key: {"type": kind} for key, kind in properties.items()}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": schema, "required": list(properties)},
        "annotations": {"readOnlyHint": read_only},
    }


TOOLS = [
    tool("list_expenses", "List your own expenses.", read_only=True),
    tool("submit_expense", "Submit an expense in your own name.", title="string", amount="number"),
    tool("withdraw_expense", "Withdraw one of your expenses.", id="integer"),
]


def call_tool(params: Json) -> Json:
    if params.get("name") not in [t["name"] for t in TOOLS]:
        return result("There is no such tool.", failed=True)
    arguments = dict(params.get("arguments") or {})
    # The token is in _meta, or with `carrier: arguments` among the arguments.
    carried = arguments.pop("__mateclaw_token__", "")
    token = (params.get("_meta") or {}).get("io.legate/identity", carried)
    request = urllib.request.Request(
        f"{BACKEND}/{params['name']}",
        data=json.dumps(arguments).encode(),
        headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return result(response.read().decode())
    except urllib.error.HTTPError as refusal:
        return result(refusal.read().decode(), failed=True)
    except OSError as error:
        return result(f"The backend cannot be reached: {error}", failed=True)


def result(text: str, failed: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def answer(method: str, params: Json) -> Json:
    match method:
        case "initialize":
            info = {"name": "expenses", "version": "1"}
            return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": TOOLS}}
        case "tools/call":
            return {"result": call_tool(params)}
    return {"error": {"code": -32601, "message": "Method not found"}}


def main() -> None:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message and "method" in message:
            reply = answer(message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
