"""apple token create, list and revoke"""

from typing import Annotated

from typer import Argument, BadParameter, Option

from apple.api.tokens import Role, Token
from apple_clients.cli.output import say, show, show_list, table, wants_json
from apple_clients.client import Client

TokenName = Annotated[str, Argument(help="Says who or what holds the token.")]


def create(
    name: TokenName,
    role: Annotated[Role, Option(help="What it may do.")],
    clearance: Annotated[
        list[str] | None,
        Option(metavar="LABEL,...|all", help="What it may see. Default: as its role does."),
    ] = None,
) -> None:
    """Create a token, and print it once."""
    labels = [label.strip() for listed in clearance or () for label in listed.split(",")]
    if "all" in labels and len(labels) > 1:
        raise BadParameter("give all, or name labels, but not both.", param_hint="--clearance")
    with Client() as client:
        issued = client.create_token(name, role, "all" if "all" in labels else labels or None)
    if not wants_json():
        # On stderr, so that `$(apple token create ...)` is the token alone.
        about = f"The {issued.role} token {issued.name}, cleared for {_clearances(issued)}."
        say([f"{about} It is not shown again:"], stderr=True)
    show(issued, [issued.token])


def list_() -> None:
    """List the tokens, without their secrets."""
    with Client() as client:
        found = list(client.tokens())
    rows = [(token.name, token.role, _clearances(token), token.created_at) for token in found]
    show_list(found, table(["token", "role", "cleared for", "created"], rows), "No tokens.")


def _clearances(token: Token) -> str:
    return "all" if token.clearances == "all" else ", ".join(token.clearances) or "no label"


def revoke(name: TokenName) -> None:
    """Revoke a token."""
    with Client() as client:
        token = client.revoke_token(name)
    show(token, [f"Revoked the {token.role} token {token.name}."])
