"""Uses the `tracker` example as two tenants at once, with the Python SDK v2: `MODE URL ACME_KEY GLOBEX_KEY`."""

import asyncio
import contextlib
import json
import sys
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client


class Tenant:
    """One tenant's client, with what it has been asked and told."""

    client: Client

    def __init__(self) -> None:
        self.asked: list[str] = []
        self.heard: list[str] = []
        self.has_heard_of_an_issue = asyncio.Event()

    @contextlib.asynccontextmanager
    async def connect(self, mode: str, url: str, key: str) -> AsyncIterator[None]:
        async with httpx2.AsyncClient(trust_env=False, headers={"Authorization": f"Bearer {key}"}) as http:
            transport = streamable_http_client(url, http_client=http)
            self.client = Client(transport, mode=mode, elicitation_callback=self.answer, message_handler=self.hear)
            async with self.client:
                yield

    async def answer(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        """Declines the first question, and accepts the others."""
        self.asked.append(params.message)
        return types.ElicitResult(action="decline" if len(self.asked) == 1 else "accept", content={"confirm": True})

    async def hear(self, message: object) -> None:
        if isinstance(message, types.ResourceUpdatedNotification):
            self.heard.append(message.params.uri)
            self.has_heard_of_an_issue.set()

    async def call(self, tool: str, **arguments: object) -> Any:
        """The structured output, or else the text."""
        result = await self.client.call_tool(tool, arguments)
        [block] = result.content
        return result.structured_content or (block.text if isinstance(block, types.TextContent) else None)

    async def subscribe(self, stack: contextlib.AsyncExitStack, mode: str, uris: list[str]) -> list[str]:
        """The URIs that the server admits."""
        if mode != "legacy":
            listening = self.client.listen(resource_subscriptions=uris)
            return (await stack.enter_async_context(listening)).honored.resource_subscriptions or []
        admitted = []
        for uri in uris:
            with contextlib.suppress(MCPError):
                await self.client.subscribe_resource(uri)
                admitted.append(uri)
        return admitted

    async def page_sizes(self) -> list[int]:
        page = await self.client.list_resources()
        sizes = [len(page.resources)]
        while page.next_cursor is not None:
            page = await self.client.list_resources(cursor=page.next_cursor)
            sizes.append(len(page.resources))
        return sizes


async def visit(mode: str, url: str, acme_key: str, globex_key: str) -> dict[str, Any]:
    acme, globex = Tenant(), Tenant()
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(acme.connect(mode, url, acme_key))
        await stack.enter_async_context(globex.connect(mode, url, globex_key))
        seen: dict[str, Any] = {"version": acme.client.protocol_version}
        seen["created"] = await acme.call("create_issue", title="Paint", due="2027-03-01")
        await globex.call("create_issue", title="Sweep")

        uris = ["issue://1", "issue://2"]
        seen["admitted"] = [await tenant.subscribe(stack, mode, uris) for tenant in (acme, globex)]
        seen["renamed"] = await acme.call("update_issue", id=1, title="Paint the shed")
        seen["cleared"] = await acme.call("update_issue", id=1, due=None)
        seen["foreign"] = await globex.call("get_issue", id=1)
        # Changes arrive in order, so any of acme's would reach globex before its own.
        await globex.call("update_issue", id=2, due="2027-04-01")
        for tenant in (acme, globex):
            await asyncio.wait_for(tenant.has_heard_of_an_issue.wait(), 10)
        seen["heard_by_globex"] = globex.heard
        [contents] = (await acme.client.read_resource("issue://1")).contents
        seen["read"] = json.loads(contents.text) if isinstance(contents, types.TextResourceContents) else None

        for number in range(104):
            await acme.call("create_issue", title=f"Chore {number}")
        seen["pages"] = [await tenant.page_sizes() for tenant in (acme, globex)]
        seen["deleted"] = [await acme.call("delete_issue", id=1) for _ in range(3)]
        seen["asked"] = acme.asked
        seen["exported"] = [len((await tenant.call("export"))["issues"]) for tenant in (acme, globex)]
        return seen


if __name__ == "__main__":
    print(json.dumps(asyncio.run(visit(*sys.argv[1:]))))
