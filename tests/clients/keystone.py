"""A private, real Keystone on SQLite, with Fernet tokens.

    with Keystone() as keystone:
        nova = keystone.add_user("nova", "service", "admin", "service")  # options for an INI file
        keystone.add_endpoint("placement", url)
        token = keystone.token("nova", "service")

Every user has the password `keystone.password`. `admin` is an admin of `admin` and of the system.
"""

import base64
import functools
import os
import sys
import time
from pathlib import Path

import httpx
from kilonova.testing import PrivateServer, Process
from kilonova.testing.server import HOST, find_program, run

REGION = "RegionOne"
CONFIGURATION = """
[database]
connection = sqlite:///{folder}/keystone.db
sqlite_synchronous = false
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = {folder}/keys
[fernet_receipts]
key_repository = {folder}/keys
[credential]
key_repository = {folder}/keys
"""


class Keystone(PrivateServer):
    ready_text = "Booting worker"

    def __init__(self):
        super().__init__()
        self._manage = find_program("keystone-manage", "keystone", [Path(sys.executable).parent])
        self.url = f"http://{HOST}:{self.port}/v3"

    def start(self):
        super().start()
        httpx.get(self.url, trust_env=False, timeout=150).raise_for_status()

    def ask(self, method, path, body=None, **headers):
        """Send a request as `admin`, and return the answer's JSON."""
        headers["X-Auth-Token"] = self._admin_token
        reply = self._send(method, path, body, headers)
        return reply.json() if reply.content else None

    def token(self, name, project=None, **scope):
        """Log in to a project, or to another scope, such as `system={"all": True}`, or to none."""
        if project:
            scope = {"project": {"name": project, "domain": {"id": "default"}}}
        user = {"name": name, "domain": {"id": "default"}, "password": self.password}
        auth = {"identity": {"methods": ["password"], "password": {"user": user}}}
        return self.log_in(auth | ({"scope": scope} if scope else {}))

    def log_in(self, auth):
        return self._send("POST", "/auth/tokens", {"auth": auth}).headers["X-Subject-Token"]

    def expired(self, token):
        """Return a project's token as it would be a minute after its end."""
        import msgpack
        from cryptography.fernet import Fernet

        key = Fernet((self.folder / "keys/1").read_bytes())
        payload = msgpack.unpackb(key.decrypt(token + "=" * (-len(token) % 4)))
        payload = [time.time() - 60 if isinstance(part, float) else part for part in payload]
        return key.encrypt(msgpack.packb(payload)).decode().rstrip("=")

    def id_of(self, kind, name, **fields):
        """Return the ID of a project, role or user, which is made if it is not there."""
        found = self.ask("GET", f"/{kind}s?name={name}")[f"{kind}s"]
        made = found or [self.ask("POST", f"/{kind}s", {kind: {"name": name, **fields}})[kind]]
        return made[0]["id"]

    def add_user(self, name, project, *roles):
        """Return its login, as `[keystone_authtoken]` or `[placement]` would have it."""
        user = self.id_of("user", name, password=self.password)
        grants = f"/projects/{self.id_of('project', project)}/users/{user}/roles"
        for role in roles:
            self.ask("PUT", f"{grants}/{self.id_of('role', role)}")
        return {
            "auth_type": "password",
            "auth_url": self.url,
            "username": name,
            "password": self.password,
            "project_name": project,
            "user_domain_name": "Default",
            "project_domain_name": "Default",
        }

    def add_endpoint(self, kind, url):
        """Put a service in the catalog, in place of any that an earlier test left there."""
        for earlier in self.ask("GET", f"/services?type={kind}")["services"]:
            self.ask("DELETE", f"/services/{earlier['id']}")
        service = self.ask("POST", "/services", {"service": {"type": kind, "name": kind}})
        where = {"service_id": service["service"]["id"], "url": url, "region_id": REGION}
        for interface in ("public", "internal"):
            self.ask("POST", "/endpoints", {"endpoint": where | {"interface": interface}})

    @functools.cached_property
    def _admin_token(self):
        return self.token("admin", "admin")

    def _send(self, method, path, body, headers=None):
        reply = httpx.request(
            method, self.url + path, json=body, headers=headers, trust_env=False, timeout=60
        )
        assert reply.is_success, reply.text
        return reply

    def _prepare(self):
        (keys := self.folder / "keys").mkdir(mode=0o700)
        for number in "01":
            (keys / number).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
        (config := self.folder / "keystone.conf").write_text(
            CONFIGURATION.format(folder=self.folder)
        )
        manage = [self._manage, "--config-file", config]
        urls = [f"--bootstrap-{interface}-url={self.url}" for interface in ("public", "internal")]
        facts = [f"--bootstrap-password={self.password}", f"--bootstrap-region-id={REGION}", *urls]
        run([*manage, "db_sync"], cwd=self.folder)
        run([*manage, "bootstrap", *facts], cwd=self.folder)

    def _launch(self, log):
        # Keystone would read gunicorn's command line as its own.
        options = f"--bind={HOST}:{self.port} --timeout=600 --no-control-socket"
        code = (
            "import sys; from gunicorn.app.wsgiapp import WSGIApplication; "
            "server = WSGIApplication(); del sys.argv[1:]; server.run()"
        )
        command = [self._manage.with_name("python"), "-c", code, "keystone.wsgi.api:application"]
        folder = {"OS_KEYSTONE_CONFIG_DIR": str(self.folder)}
        return Process(command, log, {"GUNICORN_CMD_ARGS": options, **folder})
