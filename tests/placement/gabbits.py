"""Placement's gabbi files, read from its installed wheel."""

import unittest
from fnmatch import fnmatchcase
from pathlib import Path

import placement
from gabbi import handlers, suitemaker, utils

FOLDER = Path(placement.__file__).parent / "tests" / "functional" / "gabbits"

_NO_ROLES = "needs the token `user` to be valid but to have no role, as under noauth2"
# The tests that cannot apply to a live server: file, test, and why.
NOT_APPLICABLE = (
    ("*-policy.yaml", "*", "needs every policy rule overridden to allow anyone"),
    ("*-legacy-rbac.yaml", "*", "needs the deprecated policy defaults switched on"),
    ("*-secure-rbac.yaml", "*", "claims roles and scope in headers that only noauth2 trusts"),
    ("cors.yaml", "*", "needs CORS configured for one particular origin"),
    ("basic-http.yaml", "bad content length*", "malformed HTTP, which the client will not send"),
    ("reshaper.yaml", "*admin not user", _NO_ROLES),
    ("resource-classes.yaml", "non admin*", _NO_ROLES),
    ("resource-provider.yaml", "non admin*", _NO_ROLES),
)
# In the tests that remain, each of these only stands for somebody who may.
_TOKENS = ("admin", "admin:admin", "user")


def applies(file, test):
    return not any(fnmatchcase(file, f) and fnmatchcase(test, t) for f, t, _ in NOT_APPLICABLE)


def applicable_files():
    return [path.name for path in sorted(FOLDER.glob("*.yaml")) if applies(path.name, "")]


class Gabbit:
    """One file. Its tests run in order, as each builds on those before it."""

    def __init__(self, name):
        document = utils.load_yaml(yaml_file=str(FOLDER / name))
        (self.fixture,) = document["fixtures"]
        self.tests = [test for test in document["tests"] if applies(name, test["name"])]
        self._name, self._defaults = name, document.get("defaults", {})

    def run(self, url, token):
        """Yield each test's name, with its failure or None."""
        for case in self._cases(url, token):
            try:
                case.debug()
            except Exception as error:  # gabbi fails a test with exceptions of many kinds
                yield case.test_data["name"], error
            else:
                yield case.test_data["name"], None
            case.has_run = True  # or the next test would run this one again
            case.http.client.close()

    def _cases(self, url, token):
        host, port, prefix, ssl = utils.host_info_from_target(url)
        defaults = self._defaults | {"request_headers": {}, "ssl": ssl, "cert_validate": ssl}
        document = {"defaults": defaults, "tests": [self._with(token, t) for t in self.tests]}
        return suitemaker.test_suite_from_dict(
            unittest.TestLoader(),
            Path(self._name).stem,
            document,
            str(FOLDER),
            host,
            port,
            fixture_module=None,
            intercept=None,
            prefix=prefix,
            handlers=[handler() for handler in handlers.RESPONSE_HANDLERS],
        )

    def _with(self, token, test):
        merged = self._defaults.get("request_headers", {}) | test.get("request_headers", {})
        headers = {name.lower(): value for name, value in merged.items()}
        if headers.get("x-auth-token") in _TOKENS:
            headers["x-auth-token"] = token
        return test | {"request_headers": headers}
