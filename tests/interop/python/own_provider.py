"""A server of the Python SDK, 1.x or 2.x, that is its own identity provider: `own_provider.py --http ADDR`.

Its user is already signed in, and agrees to everything. An access token lasts five seconds.
"""

import importlib
import secrets
import sys
import time
from importlib.metadata import version
from typing import Any

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull as Registration
from mcp.shared.auth import OAuthToken
from pydantic import AnyHttpUrl

LIFETIME = 5


class Provider:
    def __init__(self, resource: str) -> None:
        self.resource = resource
        self.clients: dict[str, Registration] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access_tokens: dict[str, AccessToken] = {}
        self.refresh_tokens: dict[str, RefreshToken] = {}

    async def get_client(self, client_id: str) -> Registration | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: Registration) -> None:
        self.clients[str(client_info.client_id)] = client_info

    async def authorize(self, client: Registration, params: AuthorizationParams) -> str:
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=params.scopes or [],
            expires_at=time.time() + 60,
            client_id=str(client.client_id),
            code_challenge=params.code_challenge,
            redirect_uri=params.redirect_uri,
            redirect_uri_provided_explicitly=params.redirect_uri_provided_explicitly,
            resource=params.resource,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client: Registration, code: str) -> AuthorizationCode | None:
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client: Registration, code: AuthorizationCode) -> OAuthToken:
        return self.issue(code.client_id, code.scopes)

    async def load_refresh_token(self, client: Registration, token: str) -> RefreshToken | None:
        return self.refresh_tokens.get(token)

    async def exchange_refresh_token(self, client: Registration, token: RefreshToken, scopes: list[str]) -> OAuthToken:
        del self.refresh_tokens[token.token]
        return self.issue(token.client_id, scopes)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access_tokens.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access_tokens.pop(token.token, None)
        self.refresh_tokens.pop(token.token, None)

    def issue(self, client_id: str, scopes: list[str]) -> OAuthToken:
        access, refresh = secrets.token_hex(), secrets.token_hex()
        expiry = int(time.time()) + LIFETIME
        self.access_tokens[access] = AccessToken(
            token=access, client_id=client_id, scopes=scopes, expires_at=expiry, resource=self.resource
        )
        self.refresh_tokens[refresh] = RefreshToken(token=refresh, client_id=client_id, scopes=scopes)
        return OAuthToken(access_token=access, expires_in=LIFETIME, scope=" ".join(scopes), refresh_token=refresh)


def serve(address: str) -> None:
    host, port = address.split(":")
    provider = Provider(f"http://{address}/mcp")
    auth = AuthSettings(
        issuer_url=AnyHttpUrl(f"http://{address}"),
        resource_server_url=AnyHttpUrl(provider.resource),
        validate_token_resource=True,
        required_scopes=["notes"],
        client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["notes"]),
        revocation_options=RevocationOptions(enabled=True),
    )
    settings: dict[str, Any] = {"auth": auth, "auth_server_provider": provider, "log_level": "CRITICAL"}
    listening: dict[str, Any] = {"host": host, "port": int(port)}
    if version("mcp").startswith("1."):
        server = importlib.import_module("mcp.server.fastmcp").FastMCP("notes", **settings, **listening)
        listening = {}
    else:
        server = importlib.import_module("mcp.server.mcpserver").MCPServer("notes", **settings)

    def list_notes() -> str:
        return "No notes yet."

    def live_logins() -> str:
        return str(len(provider.refresh_tokens))

    server.add_tool(list_notes)
    server.add_tool(live_logins)
    server.run("streamable-http", **listening)


if __name__ == "__main__":
    serve(sys.argv[2])
