"""The same as peer.py, for the weather alone, on releases of the Python SDK that stop at an old revision."""

import asyncio
import json
import sys
from contextlib import AbstractAsyncContextManager
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.server.fastmcp import FastMCP
from pydantic import AnyUrl

HAS_ONLY_SSE = types.LATEST_PROTOCOL_VERSION == "2024-11-05"


def serve(role: str, *options: str) -> None:
    host, port = options[1].split(":") if options else ("127.0.0.1", "0")
    server = FastMCP(role, host=host, port=int(port), log_level="CRITICAL", streamable_http_path="/mcp")

    @server.tool()
    def forecast(city: str) -> str:
        if city != "London":
            raise ValueError(f"No forecast for '{city}'.")
        return "Rain."

    @server.resource("weather://{city}")
    def report(city: str) -> str:
        return f"{city}: Sun."

    server.run("stdio" if not options else "sse" if HAS_ONLY_SSE else "streamable-http")


def connect(target: str, *arguments: str) -> AbstractAsyncContextManager[tuple[Any, ...]]:
    if not target.startswith("http://"):
        return stdio_client(StdioServerParameters(command=target, args=list(arguments)))
    if HAS_ONLY_SSE:
        return sse_client(target)
    from mcp.client.streamable_http import streamablehttp_client

    return streamablehttp_client(target)


async def visit(*target: str) -> dict[str, Any]:
    async with connect(*target) as streams, ClientSession(streams[0], streams[1]) as session:
        version = (await session.initialize()).protocolVersion
        await session.list_tools()
        london, unknown = [await session.call_tool("forecast", {"city": city}) for city in ("London", "Atlantis")]
        cairo = await session.read_resource(AnyUrl("weather://Cairo"))
        return {
            "version": version,
            "london": london.content[0].model_dump()["text"],
            "atlantis": unknown.isError and "No forecast for 'Atlantis'." in unknown.content[0].model_dump()["text"],
            "cairo": cairo.contents[0].model_dump()["text"],
        }


if __name__ == "__main__":
    if sys.argv[1] == "server":
        serve(*sys.argv[2:])
    else:
        print(json.dumps(asyncio.run(visit(*sys.argv[3:]))))
