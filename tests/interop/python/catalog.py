"""Calls the `catalog` example's method with the Python SDK v2: `MODE TARGET...`."""

import asyncio
import json
import sys
from typing import Any, Literal

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.extension import advertise


class Search(types.Request[dict[str, Any], Literal["com.example/catalog.search"]]):
    method: Literal["com.example/catalog.search"] = "com.example/catalog.search"


class Found(types.Result):
    items: list[str]


async def search(client: Client, query: object) -> list[str] | int:
    """The titles that match, or the code of the error."""
    try:
        return (await client.session.send_request(Search(params={"query": query}), Found)).items
    except MCPError as error:
        return error.code


async def visit(mode: str, target: str, *arguments: str) -> dict[str, Any]:
    server = target if target.startswith("http://") else StdioServerParameters(command=target, args=list(arguments))
    async with Client(server, mode=mode, extensions=[advertise("com.example/catalog")]) as client:
        seen = {"found": await search(client, "house"), "bad": await search(client, 7)}
    async with Client(server, mode=mode) as client:
        return {**seen, "undeclared": await search(client, "house")}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(visit(*sys.argv[1:]))))
