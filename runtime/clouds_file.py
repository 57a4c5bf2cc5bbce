"""Reading and writing ``clouds.yaml``, by which OpenStack clients find the cloud."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from ..api.identity.passwords import Credentials


def read_passwords(path: Path) -> dict[str, str]:
    """Return the passwords by user. What cannot be read will be generated again."""
    try:
        logins = [cloud["auth"] for cloud in yaml.safe_load(path.read_bytes())["clouds"].values()]
        return {str(login["username"]): str(login["password"]) for login in logins}
    except (FileNotFoundError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        return {}


def write_clouds(path: Path, url: str, users: Sequence[Credentials], ca_file: Path | None) -> None:
    """Write an entry for each user: ``kilonova`` for the admin, ``kilonova-NAME`` for others."""
    clouds = {
        "kilonova" if user.username == "admin" else f"kilonova-{user.username}": {
            "auth": {
                "auth_url": f"{url}/identity/v3",
                "username": user.username,
                "password": user.password,
                "project_name": user.project_name,
                "user_domain_id": "default",
                "project_domain_id": "default",
            },
            "floating_ip_source": "none",
            "has_network": False,  # or openstacksdk warns each time that it looks for one
            **({"cacert": str(ca_file.resolve())} if ca_file else {}),
        }
        for user in users
    }
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".clouds-")  # mode 0600
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        yaml.safe_dump({"clouds": clouds}, file, sort_keys=False)
    Path(draft).replace(path)
