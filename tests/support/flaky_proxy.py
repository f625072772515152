"""An HTTP proxy in front of the depot, which fails every third request, each time in the next of four ways.

Only it knows the names mirror.test and registry.test, so nothing reaches them past it.
It logs a line for each request: the client, what it did, and the address.
"""

import base64
import itertools
import os
import shutil
import ssl
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

ORIGINS = {"mirror.test": "http://192.0.2.1:8000", "registry.test": "https://192.0.2.1:5000"}
LOGIN = base64.b64encode(f"ops:{os.environ['PASSWORD']}".encode()).decode()
FATES = itertools.cycle(fate for fault in ("503", "429", "cut", "dropped") for fate in ("served", "served", fault))
OPENER = urllib.request.build_opener(
    urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile="ca.crt"))
)


class Proxy(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url, fate = urlsplit(self.path), next(FATES)
        print(self.client_address[0], fate, self.path, flush=True)
        if fate.isdigit():
            self.send_response(int(fate))
            self.send_header("Retry-After", "2")
            self.end_headers()
        elif fate != "dropped":
            self.relay(ORIGINS[url.netloc] + url.path, is_cut=fate == "cut")

    do_HEAD = do_GET

    def relay(self, url: str, is_cut: bool) -> None:
        headers = {name: ",".join(values) for name in ("Accept", "Range") if (values := self.headers.get_all(name))}
        request = urllib.request.Request(url, None, headers | {"Authorization": f"Basic {LOGIN}"}, method=self.command)
        try:
            response = OPENER.open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            if is_cut:
                self.wfile.write(response.read(int(response.headers["Content-Length"]) // 2))
            else:
                shutil.copyfileobj(response, self.wfile)

    def log_message(self, format: str, *args: object) -> None:
        pass


with ThreadingHTTPServer(("192.0.2.1", 3128), Proxy) as server:
    print("Serving", flush=True)
    server.serve_forever()
