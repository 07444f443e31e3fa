"""A server and a client on the Python SDK v2: `server ROLE [--http ADDR]`, or `client MODE TARGET...`."""

import asyncio
import json
import sys
from typing import Annotated, Any

from mcp import Client, StdioServerParameters, types
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

SKIES = {"London": "Rain.", "Cairo": "Sun."}


class Confirmation(BaseModel):
    confirm: bool


async def ask(date: str) -> Elicit[Confirmation]:
    return Elicit(f"Book a table for {date}?", Confirmation)


async def book_table(date: str, answer: Annotated[Confirmation, Resolve(ask)]) -> str:
    return f"Booked for {date}." if answer.confirm else "No booking made."


async def forecast(city: str) -> str:
    if city not in SKIES:
        raise ToolError(f"No forecast for '{city}'.")
    return SKIES[city]


async def report(city: str) -> str:
    return f"{city}: {SKIES[city]}"


def serve(role: str, *options: str) -> None:
    server = MCPServer(role, log_level="CRITICAL")
    if role == "bistro":
        server.add_tool(book_table)
    else:
        server.add_tool(forecast)
        server.resource("weather://{city}")(report)
    if options:
        host, port = options[1].split(":")
        server.run("streamable-http", host=host, port=int(port))
    else:
        server.run()


def text(result: types.CallToolResult) -> str:
    return "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))


async def visit(mode: str, target: str, *arguments: str) -> dict[str, Any]:
    asked: list[str] = []

    async def answer(context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"confirm": "Friday" in params.message})

    server = target if target.startswith("http://") else StdioServerParameters(command=target, args=list(arguments))
    async with Client(server, mode=mode, elicitation_callback=answer) as client:
        seen: dict[str, Any] = {"version": client.protocol_version}
        if any(tool.name == "book_table" for tool in (await client.list_tools()).tools):
            for day in ("Friday", "Monday"):
                seen[day.lower()] = text(await client.call_tool("book_table", {"date": day}))
            return {**seen, "asked": asked}
        unknown = await client.call_tool("forecast", {"city": "Atlantis"})
        [contents] = (await client.read_resource("weather://Cairo")).contents
        return {
            **seen,
            "london": text(await client.call_tool("forecast", {"city": "London"})),
            "atlantis": unknown.is_error and "No forecast for 'Atlantis'." in text(unknown),
            "cairo": contents.text if isinstance(contents, types.TextResourceContents) else None,
        }


if __name__ == "__main__":
    if sys.argv[1] == "server":
        serve(*sys.argv[2:])
    else:
        print(json.dumps(asyncio.run(visit(*sys.argv[2:]))))
