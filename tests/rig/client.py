"""A client of the cluster, for the torture test.

Usage: client.py write FOLDER ADDRESS...   writes ConfigMaps and Secrets, and prints each that was acknowledged
       client.py poll FOLDER ADDRESS...    prints each call that failed, and failed again a second later
       client.py read FOLDER ADDRESS       prints each that the server returns with its content intact
FOLDER holds ca.crt and client.pem.
"""

import base64
import http.client
import itertools
import json
import os
import ssl
import sys
import time
from typing import Any

KINDS = ["configmaps", "secrets"]
PAUSE_SECONDS = 0.5


def call(tls: ssl.SSLContext, address: str, kind: str, body: object = None) -> dict[str, Any]:
    connection = http.client.HTTPSConnection(address, 6443, context=tls, timeout=10)
    try:
        method, text = ("POST", json.dumps(body)) if body else ("GET", None)
        connection.request(method, f"/api/v1/namespaces/default/{kind}", text, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
    finally:
        connection.close()
    if response.status >= 300:
        raise OSError(f"{address} answers {response.status}: {answer!r}")
    return dict(json.loads(answer))


def content(kind: str, name: str) -> str:
    return base64.b64encode(name.encode()).decode() if kind == "secrets" else name


def write(tls: ssl.SSLContext, addresses: list[str]) -> None:
    for number, (kind, address) in enumerate(itertools.cycle(itertools.product(KINDS, addresses))):
        name = f"written-{os.getpid()}-{number}"
        try:
            call(tls, address, kind, {"metadata": {"name": name}, "data": {"name": content(kind, name)}})
            print(f"{kind}/{name}", flush=True)
        except (OSError, http.client.HTTPException):
            pass  # it may or may not have been stored, and nothing is promised of it
        time.sleep(PAUSE_SECONDS)


def failure(tls: ssl.SSLContext, addresses: list[str]) -> str | None:
    """Like Go's dialer with a name that has several addresses, it passes over those that refuse the connection."""
    for address in addresses:
        try:
            call(tls, address, "serviceaccounts")
            return None
        except ConnectionRefusedError:
            continue
        except (OSError, http.client.HTTPException) as error:
            return f"{address}: {error}"
    return "every server refuses the connection"


def poll(tls: ssl.SSLContext, addresses: list[str]) -> None:
    while True:
        addresses = addresses[1:] + addresses[:1]
        if first := failure(tls, addresses):
            time.sleep(1)
            # The retry goes to another server first.
            if second := failure(tls, sorted(addresses, key=first.startswith)):
                print(time.strftime("%T"), first, "and then", second, flush=True)
        time.sleep(PAUSE_SECONDS)


def read(tls: ssl.SSLContext, address: str) -> None:
    for kind in KINDS:
        for item in call(tls, address, kind)["items"]:
            name = item["metadata"]["name"]
            if item.get("data") == {"name": content(kind, name)}:
                print(f"{kind}/{name}")


def main() -> None:
    verb, folder, *addresses = sys.argv[1:]
    tls = ssl.create_default_context(cafile=f"{folder}/ca.crt")
    tls.load_cert_chain(f"{folder}/client.pem")
    if verb == "write":
        write(tls, addresses)
    elif verb == "poll":
        poll(tls, addresses)
    else:
        read(tls, addresses[0])


main()
