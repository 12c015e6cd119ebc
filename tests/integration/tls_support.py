"""Makes certificates and keys with the openssl program."""

import subprocess

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]


def openssl(folder, *arguments):
    subprocess.run(["openssl", *arguments], cwd=folder, check=True, capture_output=True, timeout=60)


def make_certificate(folder, name, *more, key=NEW_KEY):
    """Writes NAME.pem and NAME.key. It signs itself, unless `more` names an authority."""
    files = ["-out", f"{name}.pem", "-keyout", f"{name}.key"]
    openssl(folder, "req", "-x509", "-subj", f"/CN={name}", *key, *files, *more)


def make_server_files(folder):
    """Writes ca.pem, and server.pem and server.key for localhost and 127.0.0.1."""
    make_certificate(folder, "ca")
    names = ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    make_certificate(folder, "server", "-CA", "ca.pem", "-CAkey", "ca.key", *names)


def tls_flags(folder, certificate="server.pem", key="server.key"):
    return [f"--tls-cert={folder / certificate}", f"--tls-key={folder / key}"]
