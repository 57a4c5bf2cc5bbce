"""URLs that carry passwords: how to show one, and whether one can be used."""

import re

_SCHEME = re.compile(r"\s*[A-Za-z][\w+.-]*://")
_ADDRESS = r"(?:\[[0-9A-Za-z:.%]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?"
_HOST = re.compile(rf"(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?{_ADDRESS}")
_QUERY_SECRET = re.compile(r"(?i)[?&;][\w-]{0,32}(?:password|passwd|pwd|secret|token)=([^&]*)")
# What follows "user:" in a URL that has lost its "@host".
_NOT_A_PORT = re.compile(r"(?:^|,)[^:,/?\[]*:(?![0-9]*(?:[,/?]|$))(.+)", re.DOTALL)
_ESCAPES = "In a user name or password, write , / ? # [ ] as %2C %2F %3F %23 %5B %5D"


def hide_password(url: str) -> str:
    """Return the URL with ``***`` for each password. Where it is ambiguous, more is hidden."""
    spans = [*_login_passwords(url), *(found.span(1) for found in _QUERY_SECRET.finditer(url))]
    shown, position = "", 0
    for start, end in sorted(spans):
        if start > position:
            shown += url[position:start] + "***"
        position = max(position, end)
    return shown + url[position:]


def _login_passwords(url: str) -> list[tuple[int, int]]:
    scheme = _SCHEME.match(url)
    start = scheme.end() if scheme else 0
    last_at = url.rfind("@")
    after = max(start, last_at + 1)
    stray = _NOT_A_PORT.search(url[after:].partition("/")[0])
    spans = [(after + stray.start(1), len(url))] if stray else []
    colon = url.find(":", start, after)
    if colon < 0:
        return spans
    # A password may itself hold "@" and ",", so only the same user again marks another host.
    login = re.escape(url[start : colon + 1])
    position = colon + 1
    for boundary in re.compile(f"@{_ADDRESS},{login}").finditer(url, position, last_at):
        spans.append((position, boundary.start()))
        position = boundary.end()
    return [*spans, (position, last_at)]


def check_transport_url(url: str) -> str:
    """Return the URL if it names a bus. The ``ValueError`` otherwise quotes no part of it."""
    scheme, separator, rest = url.strip().partition("://")
    scheme = scheme.lower()
    if not separator or scheme not in ("rabbit", "memory"):
        raise ValueError("must be memory:// or rabbit://USER:PASSWORD@HOST:PORT/VHOST")
    hosts = re.split("[/?#]", rest, maxsplit=1)[0]
    if "@" in rest[len(hosts) :].partition("=")[0] or "#" in rest:
        raise ValueError(f"has a character that cuts its list of hosts short. {_ESCAPES}")
    for number, host in enumerate(filter(None, hosts.split(",")), start=1):
        found = _HOST.fullmatch(host)
        if not found or re.search(r"[\[\]]", host.rpartition("@")[0]):
            raise ValueError(
                f"needs USER:PASSWORD@HOST:PORT, or just HOST, as host {number}. {_ESCAPES}"
            )
        if found["port"] and not 0 < int(found["port"]) < 2**16:
            raise ValueError(f"needs a port from 1 to 65535 in host {number}")
    return f"{scheme}://{rest}"


def check_database_url(url: str) -> str:
    """Return the URL if it has the form of one. The store knows which databases it can use."""
    if not _SCHEME.match(url):
        raise ValueError("must be a URL, such as postgresql://USER:PASSWORD@HOST/DATABASE")
    return url.strip()
