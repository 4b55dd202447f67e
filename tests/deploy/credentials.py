"""Throw-away certificates and NATS JWTs."""

import base64
import json
import os
import subprocess

import nkeys


def certificate(folder, name, authority=None, names="IP:127.0.0.1"):
    """Write NAME.pem and NAME.key. Without an `authority`, it is one."""
    command = f"openssl req -x509 -days 2 -nodes -subj /CN={name} -out {name}.pem"
    command += f" -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout {name}.key"
    if authority:
        command += f" -CA {authority}.pem -CAkey {authority}.key"
        command += f" -addext subjectAltName={names} -addext basicConstraints=CA:FALSE"
    else:
        command += " -addext keyUsage=critical,keyCertSign"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


class Identity:
    """An operator, account or user, with the JWT that its issuer signed."""

    def __init__(self, kind, issuer=None, **claims):
        prefix = getattr(nkeys, f"PREFIX_BYTE_{kind.upper()}")
        self.seed = nkeys.encode_seed(os.urandom(32), prefix).decode()
        self.pair = nkeys.from_seed(bytearray(self.seed.encode()))
        self.key = self.pair.public_key.decode()
        issuer = issuer or self
        header = {"typ": "JWT", "alg": "ed25519-nkey"}
        body = {"iss": issuer.key, "sub": self.key, "nats": {"type": kind, "version": 2, **claims}}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in (header, body))
        self.jwt = f"{signed}.{_encoded(issuer.pair.sign(signed.encode()))}"

    def creds(self):
        return (
            f"-----BEGIN NATS USER JWT-----\n{self.jwt}\n------END NATS USER JWT------\n\n"
            f"-----BEGIN USER NKEY SEED-----\n{self.seed}\n------END USER NKEY SEED------\n"
        )


def _encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
