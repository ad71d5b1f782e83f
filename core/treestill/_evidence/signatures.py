"""Ed25519 keys, and the statements that they sign."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from typing_extensions import TypedDict

from treestill._base.errors import ConfigError
from treestill._evidence.digests import canonical

# It is signed too, so that one kind of statement cannot pass for another.
Purpose = Literal["checkpoint", "bundle", "export", "pack"]

_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm)


class Signature(TypedDict):
    """Both are null if the server had no key. `signature` is in Base64."""

    key_id: str | None
    signature: str | None


class Checkpoint(Signature):
    """The root of the journal's first `size` entries, at `created_at`."""

    size: int
    root: str
    created_at: str


class PublicKey:
    """`id` is the SHA-256 of its 32 bytes."""

    def __init__(self, key: Ed25519PublicKey) -> None:
        self._key = key
        self.id = hashlib.sha256(key.public_bytes_raw()).hexdigest()
        self.pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

    @classmethod
    def parse(cls, pem: bytes, source: str) -> Self:
        try:
            key = serialization.load_pem_public_key(pem)
        except _UNREADABLE:
            key = None
        if not isinstance(key, Ed25519PublicKey):
            raise ConfigError(f"{source} is not an Ed25519 public key in PEM. GET /v1/journal/key gives the server's.")
        return cls(key)

    def has_signed(self, purpose: Purpose, statement: Mapping[str, Any]) -> bool:
        claims = {name: value for name, value in statement.items() if name not in Signature.__annotations__}
        try:
            signature = base64.b64decode(statement["signature"], validate=True)
            self._key.verify(signature, _message(purpose, claims))
        except (InvalidSignature, LookupError, TypeError, ValueError):
            return False
        return (statement.get("key_id"), statement["signature"]) == (self.id, base64.b64encode(signature).decode())


class SigningKey:
    def __init__(self, key: Ed25519PrivateKey | None = None) -> None:
        """Without a `key`, make a new one."""
        self._key = key or Ed25519PrivateKey.generate()
        self.public = PublicKey(self._key.public_key())

    @classmethod
    def parse(cls, pem: bytes, source: str) -> Self:
        try:
            key = serialization.load_pem_private_key(pem, password=None)
        except _UNREADABLE:
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            cure = "`openssl genpkey -algorithm ed25519` makes one."
            raise ConfigError(f"{source} is not an Ed25519 private key in PEM, without a password. {cure}")
        return cls(key)

    def to_pem(self) -> bytes:
        return self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())

    def sign(self, purpose: Purpose, claims: Mapping[str, Any]) -> str:
        return base64.b64encode(self._key.sign(_message(purpose, claims))).decode()


def signed(key: SigningKey | None, purpose: Purpose, claims: Mapping[str, Any]) -> dict[str, Any]:
    return {**claims, "key_id": key and key.public.id, "signature": key and key.sign(purpose, claims)}


def signed_by(keys: Iterable[PublicKey], purpose: Purpose, statement: Mapping[str, Any]) -> bool:
    return any(key.has_signed(purpose, statement) for key in keys)


def signature_fault(keys: Iterable[PublicKey], purpose: Purpose, statement: Mapping[str, Any]) -> str | None:
    """Say why none of the keys stands behind a statement, if none does."""
    if statement.get("signature") is None:
        return "It is unsigned: the server had no signing key."
    named = [key for key in keys if key.id == statement.get("key_id")]
    if not named:
        return "It names another key than the one given."
    return None if signed_by(named, purpose, statement) else "Its signature does not fit it."


def carried_key(pem: Any) -> PublicKey | None:
    """Read the key that a file carries. PEM can have any text around it, so only our own spelling will do."""
    try:
        key = PublicKey.parse(pem.encode(), "")
    except (ConfigError, AttributeError, UnicodeError):
        return None
    return key if key.pem == pem else None


def _message(purpose: Purpose, claims: Mapping[str, Any]) -> bytes:
    return b"treestill %b 1\n%b" % (purpose.encode(), canonical(dict(claims)))
