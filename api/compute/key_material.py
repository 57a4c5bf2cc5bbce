"""Generating key pairs, and taking the fingerprints of public keys."""

import base64
import hashlib
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from ...objects.errors import InvalidRequest

_CERTIFICATE_LIFETIME = timedelta(days=3650)


def fingerprint(kind: str, public_key: str) -> str:
    """Return the fingerprint that Nova shows: MD5 of an SSH key, or SHA-1 of a certificate."""
    try:
        if kind == "x509":
            certificate = x509.load_pem_x509_certificate(public_key.encode())
            return certificate.fingerprint(hashes.SHA1()).hex(":")
        serialization.load_ssh_public_key(public_key.encode())
        blob = base64.b64decode(public_key.split()[1])
        return hashlib.md5(blob, usedforsecurity=False).digest().hex(":")
    except (ValueError, UnsupportedAlgorithm):
        wanted = "a certificate in PEM" if kind == "x509" else "a key in OpenSSH's format"
        raise InvalidRequest(f"public_key is not {wanted}.") from None


def generate(kind: str, user_id: str) -> tuple[str, str]:
    """Return a new private key, and its public key or self-signed certificate."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(
        Encoding.PEM, PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    if kind == "x509":
        public = _certificate(key, user_id).public_bytes(Encoding.PEM)
    else:
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return private.decode(), public.decode()


def _certificate(key: rsa.RSAPrivateKey, user_id: str) -> x509.Certificate:
    name, now = x509.Name([x509.NameAttribute(x509.NameOID.USER_ID, user_id)]), datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now)
        .not_valid_after(now + _CERTIFICATE_LIFETIME)
        .sign(key, hashes.SHA256())
    )
