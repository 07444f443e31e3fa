"""The Python SDK's client against the `protected` example: `with_token.py MODE URL ISSUER SCOPE`."""

import asyncio
import sys

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client


async def main(mode: str, url: str, issuer: str, scope: str) -> None:
    form = {"grant_type": "client_credentials", "resource": url, "scope": scope}
    async with httpx2.AsyncClient(trust_env=False) as http:
        issued = await http.post(f"{issuer}/token", data=form, auth=("machine", "machine-secret"))
        http.headers["Authorization"] = f"Bearer {issued.raise_for_status().json()['access_token']}"
        async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            print(client.protocol_version)
            for tool, arguments in [("add_note", {"text": "From Python."}), ("list_notes", {})]:
                try:
                    [block] = (await client.call_tool(tool, arguments)).content
                    print(block.text if isinstance(block, types.TextContent) else block)
                except MCPError as error:
                    print(error.message)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
