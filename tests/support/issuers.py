"""npm's oidc-provider on loopback. Tests hold its private keys too, to make the tokens that it never would."""

import contextlib
import re
import subprocess
import time
import uuid
from pathlib import Path

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

FOLDER = Path(__file__).with_name("provider")
SECRET = "s3cret +/:%"


def new_key():
    private = rsa.generate_private_key(65537, 2048)
    key = jwt.algorithms.RSAAlgorithm.to_jwk(private, as_dict=True)
    del key["key_ops"]
    return key | {"kid": uuid.uuid4().hex, "alg": "RS256"}


class Provider:
    def __init__(self, url):
        self.url, self.http = url, httpx.Client(base_url=url, trust_env=False, timeout=120)
        self.rotate()

    def control(self, **changes):
        """Return how often its keys have been looked for."""
        return self.http.post("/control", json=changes).json()

    def rotate(self):
        self.key = new_key()
        self.signer = jwt.PyJWK(self.key).key
        self.control(keys=[self.key])

    def pipeline_token(self):
        form = {"grant_type": "client_credentials", "resource": "urn:treestill"}
        return self.http.post("/token", data=form, auth=("pipeline", "ci")).json()["access_token"]

    def token(self, sub="someone", *, key=None, algorithm="RS256", kid=None, **claims):
        whole = {"iss": self.url, "aud": "treestill", "sub": sub, "exp": time.time() + 3600} | claims
        given = {name: value for name, value in whole.items() if value is not None}
        return jwt.encode(
            given, self.signer if key is None else key or None, algorithm, {"kid": kid or self.key["kid"]}
        )

    def confirm(self, address, login):
        """Fill in its forms for the device flow, as this person."""
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=120) as browser:
            page = browser.get(address)
            while form := re.search(r'<form[^>]*action="(.*?)"', page.text):
                fields = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page.text))
                page = browser.post(page.url.join(form[1]), data=fields | {"login": login, "password": "any"})
                page.raise_for_status()


@contextlib.contextmanager
def providers():
    with subprocess.Popen(["node", FOLDER / "serve.js"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield [Provider(url) for url in process.stdout.readline().decode().split()]
        finally:
            process.kill()
