"""Logging in with nova.conf's ``[placement]``, as Nova does, to read the traits that hosts have."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keystoneauth1 import adapter, exceptions, loading, session
from os_traits import MISC_SHARES_VIA_AGGREGATE
from oslo_utils.strutils import bool_from_string

from ...objects.errors import KilonovaError
from ...settings.parsing.ini import normal_name, read_entries
from ...settings.parsing.merging import merge
from ...settings.parsing.substitution import Substitution

_TIMEOUT = 30
_VERSION = {"OpenStack-API-Version": "placement 1.18"}  # the first that lists providers by trait


@dataclass(frozen=True)
class HostTraits:
    """Some of a host's traits: those of its node, and those of all providers that it may use."""

    root: frozenset[str]
    anywhere: frozenset[str]


class NovaLogin:
    """Nova's session with Placement. Its methods block, and raise KilonovaError."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._entries = merge(map(read_entries, files))
        self._substitution = Substitution(self._entries)

    @property
    def is_configured(self) -> bool:
        return any(("placement", name) in self._entries for name in ("auth_type", "auth_section"))

    def log_in(self) -> str:
        """Return the token that Nova would send to Placement."""
        with _explained("Nova cannot log in with [placement]"):
            self._session = self._new_session()
            return str(self._session.get_token())

    def host_traits(self, names: Collection[str]) -> set[HostTraits]:
        """Return the different combinations of some traits that hosts have, after ``log_in``."""
        with _explained("Placement cannot be read with [placement]"):
            interfaces = self._option("valid_interfaces") or "internal,public"
            placement = adapter.Adapter(
                self._session,
                service_type="placement",
                interface=[name.strip() for name in interfaces.split(",")],
                region_name=self._option("region_name"),
                endpoint_override=self._option("endpoint_override"),
            )
            return _read_traits(placement, names)

    def _new_session(self) -> session.Session:
        section = normal_name(self._option("auth_section") or "placement")

        def value_of(option: Any) -> str | None:
            names = [normal_name(each.name) for each in (option, *option.deprecated)]
            return next(filter(None, (self._option(name, section) for name in names)), None)

        loader: Any = loading.get_plugin_loader(self._option("auth_type", section) or "password")
        certificate = self._option("certfile")
        return session.Session(
            loader.load_from_options_getter(value_of),
            verify=not bool_from_string(self._option("insecure"))
            and (self._option("cafile") or True),
            cert=(certificate, self._option("keyfile") or certificate) if certificate else None,
            timeout=_TIMEOUT,
            app_name="kilonova",
        )

    def _option(self, name: str, section: str = "placement") -> str | None:
        if (entry := self._entries.get((section, name))) is None:
            return None
        try:
            return self._substitution.expand(entry) or None
        except ValueError as error:
            raise KilonovaError(f"{entry.origin}: [{section}] {name} {error}.") from None


def _read_traits(placement: adapter.Adapter, names: Collection[str]) -> set[HostTraits]:
    def get(kind: str, query: str = "") -> Any:
        return placement.get(f"/{kind}{query}", headers=dict(_VERSION)).json()[kind]

    on_root: defaultdict[str, set[str]] = defaultdict(set)
    in_tree: defaultdict[str, set[str]] = defaultdict(set)
    for trait in {*names, MISC_SHARES_VIA_AGGREGATE} & set(get("traits", "?associated=true")):
        for provider in get("resource_providers", f"?required={trait}"):
            in_tree[provider["root_provider_uuid"]].add(trait)
            on_root[provider["uuid"]].add(trait)
    roots = {provider["root_provider_uuid"] for provider in get("resource_providers")}
    sharing = {uuid for uuid in roots if MISC_SHARES_VIA_AGGREGATE in on_root[uuid]}
    # Aggregates are not read, so every host is taken to reach every sharing provider.
    shared = frozenset(trait for uuid in sharing for trait in in_tree[uuid])
    return {HostTraits(frozenset(on_root[u]), shared | in_tree[u]) for u in roots - sharing}


@contextlib.contextmanager
def _explained(failure: str) -> Iterator[None]:
    """Reword keystoneauth's errors, whose own text may quote a token or a URL's password."""
    try:
        yield
    except exceptions.Unauthorized:
        cause = "the login is refused"
    except exceptions.HttpError as error:
        cause = f"the answer is {error.http_status}"
    except exceptions.SSLError:
        cause = "TLS failed; see its cafile"
    except exceptions.ConnectionError:
        cause = "the server cannot be reached"
    except exceptions.CatalogException:
        cause = "Keystone's catalog has no endpoint for its region and interfaces"
    except (exceptions.NoMatchingPlugin, exceptions.MissingRequiredOptions) as error:
        cause = str(error).rstrip(".")
    except (exceptions.ClientException, ValueError, KeyError, OSError) as error:
        cause = f"it ends in {type(error).__name__}"
    else:
        return
    raise KilonovaError(f"{failure}: {cause}.")
