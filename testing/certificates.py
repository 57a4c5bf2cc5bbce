"""A throwaway certificate authority, and a loopback certificate signed by it."""

from pathlib import Path

from .server import HOST, find_program, run

OPENSSL_CONFIG = f"""\
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
subjectAltName = DNS:localhost, IP:{HOST}
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
"""


def make_certificates(folder: Path) -> None:
    """Write ca.pem, server.pem and server.key."""
    openssl = find_program("openssl", "openssl")
    (folder / "openssl.cnf").write_text(OPENSSL_CONFIG)
    request = "req -config openssl.cnf -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    for step in (
        f"{request} -x509 -days 2 -extensions ca -subj /CN=test-ca -keyout ca.key -out ca.pem",
        f"{request} -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -days 2"
        " -extfile openssl.cnf -extensions server -out server.pem",
    ):
        run([openssl, *step.split()], cwd=folder)
