import ipaddress
import json
import os
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from apple.errors import AppleError
from apple_clients import Client


def write_key(name, password=None):
    key = ec.generate_private_key(ec.SECP256R1())
    lock = serialization.NoEncryption()
    if password:
        lock = serialization.BestAvailableEncryption(password)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
    Path(name).write_bytes(pem)
    return key


@pytest.fixture(autouse=True)
def certificate(own_surroundings, monkeypatch):
    monkeypatch.delenv("APPLE_CA_FILE", raising=False)
    key, name, now = write_key("key"), x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(hosts, critical=False)
        .sign(key, hashes.SHA256())
    )
    Path("cert").write_bytes(signed.public_bytes(serialization.Encoding.PEM))


def test_a_private_certificate_is_served_and_trusted_only_when_named(spawn, monkeypatch):
    server = spawn("serve", "--port", 0, "--tls-cert", "cert", "--tls-key", "key", "--json")
    announced = ""
    while (line := server.stdout.readline()) not in ("}\n", ""):
        announced += line
    listening = json.loads(announced + line)

    def tokens():
        with Client(listening["url"], listening["token"]) as client:
            return [token.name for token in client.tokens()]

    with pytest.raises(AppleError, match=r"https://127.* is not trusted.*APPLE_CA_FILE"):
        tokens()
    monkeypatch.setenv("APPLE_CA_FILE", "key")
    with pytest.raises(AppleError, match="holds no certificate"):
        tokens()
    monkeypatch.setenv("APPLE_CA_FILE", "cert")
    assert tokens() == ["admin"]
    os.killpg(server.pid, signal.SIGINT)
    assert server.communicate(timeout=60) == ("", "")


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--tls-cert cert", 2, "both --tls-cert and --tls-key"),
        ("--tls-cert cert --tls-key absent", 1, "absent cannot be read"),
        ("--tls-cert key --tls-key cert", 1, "both in PEM"),
        ("--tls-cert cert --tls-key other", 1, "other is not the key of cert"),
        ("--tls-cert cert --tls-key locked", 1, "locked is under a password"),
    ],
)
def test_files_that_cannot_serve_are_refused_by_name(command, options, status, words):
    write_key("other")
    write_key("locked", b"password")
    assert words in command("serve", "--port", 0, *options.split(), status=status).err
