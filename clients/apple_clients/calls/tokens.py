"""Tokens."""

from collections.abc import Iterator

from apple.api.base import Page
from apple.api.tokens import Holder, IssuedToken, NewToken, Role, Token
from apple_clients.calls.base import Calls, Texts, several
from apple_clients.errors import checked
from apple_clients.routes import route


class TokenCalls(Calls):
    def create_token(self, name: str, role: Role, clearances: Texts | None = None) -> IssuedToken:
        """`clearances` are the labels that it may see, or "all". By default, the role's."""
        labels = clearances if clearances is None or clearances == "all" else several(clearances)
        body = checked(NewToken, name=name, role=role, clearances=labels)
        return self._api.call("POST", route("tokens"), IssuedToken, body)

    def tokens(self) -> Iterator[Token]:
        return self._api.items("GET", route("tokens"), Page[Token])

    def holder(self) -> Holder:
        """The name, the role and the clearances of this client's own token."""
        return self._api.call("GET", route("tokens", "self"), Holder)

    def revoke_token(self, name: str) -> Token:
        return self._api.call("DELETE", route("tokens", name), Token)
