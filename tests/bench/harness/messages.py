"""The requests that the benchmark sends, and the checks of their answers."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

HOST = "127.0.0.1"
MODERN, LEGACY = "2026-07-28", "2025-11-25"
CLIENT = {"name": "bench", "version": "0"}
FIRST_ID = 1_000_000  # Ids keep one width, and so do the messages.
LINE = "The quick brown fox jumps over the lazy dog, again and again...\n"


class Failure(Exception):
    """A server gave a wrong answer, or none."""


@dataclass(frozen=True)
class Call:
    """A request, a full check of its result, and bytes that only a right answer holds."""

    method: str
    params: Json
    accepts: Callable[[Json], bool]
    needle: str = ""

    def body(self, id_: int, version: str = MODERN) -> bytes:
        params = dict(self.params)
        if version == MODERN:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientInfo": CLIENT,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        message = {"jsonrpc": "2.0", "id": id_, "method": self.method, "params": params}
        return json.dumps(message, separators=(",", ":")).encode()

    def headers(self, version: str = MODERN, session: str | None = None) -> dict[str, str]:
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": version,
        }
        if version == MODERN:
            headers["Mcp-Method"] = self.method
            if "name" in self.params:
                headers["Mcp-Name"] = self.params["name"]
        if session:
            headers["Mcp-Session-Id"] = session
        return headers

    def wire(self, port: int, version: str = MODERN, session: str | None = None, id_: int = FIRST_ID) -> bytes:
        """The whole HTTP request."""
        body = self.body(id_, version)
        headers = {"Host": f"{HOST}:{port}", **self.headers(version, session), "Content-Length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + body

    def verify(self, answer: bytes) -> Any:
        """Checks a JSON or SSE answer in full, and returns its id."""
        text = answer if answer.startswith(b"{") else answer.rpartition(b"data:")[2].partition(b"\n")[0]
        try:
            message = json.loads(text)
            if not message["result"].get("isError") and self.accepts(message["result"]):
                return message["id"]
        except (ValueError, LookupError, TypeError):
            pass
        raise Failure(f"wrong answer to {self.method}: {answer[:300]!r}")


ADD = Call(
    "tools/call",
    {"name": "add", "arguments": {"a": 20, "b": 22}},
    lambda result: result["structuredContent"] == {"sum": 42},
    '"structuredContent":{"sum":42}',
)
INITIALIZE = Call(
    "initialize",
    {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": CLIENT},
    lambda result: result["protocolVersion"] == LEGACY,
)
LISTEN = Call("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, lambda _: False)


def echo(mebibytes: int) -> Call:
    text = LINE * (mebibytes << 14)
    return Call(
        "tools/call",
        {"name": "echo", "arguments": {"text": text}},
        lambda result: result["content"][0]["text"] == text,
        '"text":"The quick',
    )


def list_tools(extra: int) -> Call:
    names = {"add", "echo", *(f"tool_{i}" for i in range(extra))}
    return Call("tools/list", {}, lambda result: {tool["name"] for tool in result["tools"]} == names, '"tools":[')
