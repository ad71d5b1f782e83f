"""Takes the credentials out of an address before it is stored or printed."""

import re
from urllib.parse import unquote

# A password need not be escaped, and a query can hold an @, so only what looks like a place is kept.
_PLACE = re.compile(
    r"(?P<place>(?:(?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?,?)++(?:/[^?#;@]*)?|/[^?#;]*|)(?P<options>[?#;].*)?", re.DOTALL
)
_ACCOUNT_KEY = r"[?#;&][\w.-]*(?:user|uid|login|mail|pass|pwd|secret|token|key|sig|credential|odbc)[\w.-]*="
_ACCOUNT_OPTION = re.compile(rf"{_ACCOUNT_KEY}([^&;]*)", re.IGNORECASE)
_ADDRESS = re.compile(r"\b[a-z][\w+.-]*://[^\s'\"]+", re.IGNORECASE)
_SHORTEST_SECRET = 4


def without_credentials(address: str) -> str:
    """Keep the scheme, host and path. Where those cannot be told from a password, keep only the scheme."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        return re.split("[?#;]", address)[0].rpartition("@")[2]
    for start in (0, *(sign.end() for sign in re.finditer("@", rest))):
        if found := _PLACE.fullmatch(rest, start):
            if "@" not in _ACCOUNT_OPTION.sub("", found["options"] or ""):
                return f"{scheme}://{found['place']}"
            break
    return f"{scheme}://"


def scrubbed(text: str, addresses: list[str]) -> str:
    """Clean another library's message, which may quote these addresses, parts of them, or others."""
    secrets: set[str] = set()
    for address in filter(None, addresses):
        text = text.replace(address, without_credentials(address))
        account = _ACCOUNT_OPTION.sub("", address).partition("://")[2].rpartition("@")[0]
        password = account.partition(":")[2] or account
        secrets |= {password, *re.split("[@/?#]", password), *_ACCOUNT_OPTION.findall(address)}
    text = _ADDRESS.sub(lambda found: without_credentials(found[0]), text)
    for secret in sorted(secrets | set(map(unquote, secrets)), key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= _SHORTEST_SECRET else text
    return text
