"""Sessions are signed cookies, so every worker and node that shares the store knows them."""

import hmac
import json
import secrets
from typing import NamedTuple

from manyarms.live import keys
from manyarms.store.contract import Connection
from manyarms.store.settings import read_keys, read_setting, write_setting

LIFE_SECONDS = 12 * 3600
_SIGNED_OUT = "signed-out"


class Session(NamedTuple):
    nonce: str
    expires: int
    form_token: str


class Sessions:
    """On the real clock. The admin key is part of each signature, so rotating it ends every session."""

    def __init__(self, connection: Connection, now: float) -> None:
        self._connection, self._now = connection, now
        self._secret = bytes.fromhex(read_setting(connection, "secret"))
        self._keys = [key for key in read_keys(connection) if key.role == keys.ADMIN and key.expires is None]
        # Cookies ignore ports, so two services on one machine need two names.
        self.cookie_name = f"manyarms-{hmac.digest(self._secret, b'cookie', 'sha256')[:4].hex()}"

    def begin(self, key: str) -> str | None:
        """The cookie of a new session, if this is the admin key."""
        if keys.role_of(self._keys, key.strip().encode(), self._now) is None:
            return None
        claim = f"{secrets.token_hex(16)}.{int(self._now) + LIFE_SECONDS}"
        return f"{claim}.{self._sign('session', claim)}"

    def find(self, cookie: str) -> Session | None:
        claim, _, signature = cookie.rpartition(".")
        if not is_same(signature, self._sign("session", claim)):
            return None
        nonce, expires = claim.split(".")
        if self._now >= int(expires) or nonce in self._signed_out():
            return None
        return Session(nonce, int(expires), self._sign("form", claim))

    def end(self, session: Session) -> None:
        """A copy of the cookie is refused too, for as long as it would have lasted."""
        with self._connection.writing():
            ended = {nonce: expires for nonce, expires in self._signed_out().items() if expires > self._now}
            write_setting(self._connection, _SIGNED_OUT, json.dumps(ended | {session.nonce: session.expires}))

    def _signed_out(self) -> dict[str, int]:
        return dict(json.loads(read_setting(self._connection, _SIGNED_OUT) or "{}"))

    def _sign(self, purpose: str, claim: str) -> str:
        message = b"".join(key.digest for key in self._keys) + f"{purpose}\0{claim}".encode()
        return hmac.digest(self._secret, message, "sha256").hex()


def is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
