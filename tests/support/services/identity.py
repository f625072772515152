"""An OpenID Connect issuer and a receiver of audit events, on https://127.0.0.1:8443.

It runs in a folder with tls.crt and tls.key, writes the user alice's token to `token`, and appends events to `events`.
"""

import base64
import http.server
import json
import ssl
import subprocess
import time
from pathlib import Path

ISSUER = "https://127.0.0.1:8443"


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def openssl(words: str, given: str = "") -> bytes:
    return subprocess.check_output(["openssl", *words.split()], input=given.encode())


openssl("genrsa -out signing.key 2048")
modulus = bytes.fromhex(openssl("rsa -in signing.key -noout -modulus").decode().strip().removeprefix("Modulus="))
PAGES = {
    "/.well-known/openid-configuration": {"issuer": ISSUER, "jwks_uri": f"{ISSUER}/keys"},
    "/keys": {"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", "n": encode(modulus), "e": "AQAB"}]},
}


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, page: object) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def do_GET(self) -> None:
        self.answer(PAGES[self.path])

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        with open("events", "ab") as events:
            events.write(body)
        self.answer({})


server = http.server.ThreadingHTTPServer(("127.0.0.1", 8443), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("tls.crt", "tls.key")
server.socket = tls.wrap_socket(server.socket, server_side=True)
claims = {"iss": ISSUER, "aud": "kubernetes", "sub": "alice", "exp": int(time.time()) + 3600}
signed = ".".join(encode(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
Path("token").write_text(f"{signed}.{encode(openssl('dgst -sha256 -sign signing.key', signed))}")
server.serve_forever()
