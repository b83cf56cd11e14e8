"""apple token create, list and revoke"""

from typing import Annotated

from typer import Argument, Option

from apple.api.tokens import Role
from apple_clients.cli.output import say, show, show_list, table, wants_json
from apple_clients.client import Client

TokenName = Annotated[str, Argument(help="Says who or what holds the token.")]


def create(name: TokenName, role: Annotated[Role, Option(help="What it may do.")]) -> None:
    """Create a token, and print it once."""
    with Client() as client:
        issued = client.create_token(name, role)
    if not wants_json():
        # On stderr, so that `$(apple token create ...)` is the token alone.
        say([f"The {issued.role} token {issued.name}. It is not shown again:"], stderr=True)
    show(issued, [issued.token])


def list_() -> None:
    """List the tokens, without their secrets."""
    with Client() as client:
        found = list(client.tokens())
    rows = [(token.name, token.role, token.created_at) for token in found]
    show_list(found, table(["token", "role", "created"], rows), "No tokens.")


def revoke(name: TokenName) -> None:
    """Revoke a token."""
    with Client() as client:
        token = client.revoke_token(name)
    show(token, [f"Revoked the {token.role} token {token.name}."])
