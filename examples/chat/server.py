"""A chat's backend: it serves the page, and gives each visitor a token for the room.

    kbroker serve --http localhost:8080 --set channels.allowed.origins=http://localhost:8000 \\
        --set channels.token.secret="$(openssl rand -hex 32)"
    python examples/chat/server.py

If the broker has logins, set CHAT_LOGIN=USER:PASSWORD, for a user with all rights on the room.
"""

import argparse
import json
import os
from base64 import b64encode
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

ROOM = "chat:lobby"


class Chat(SimpleHTTPRequestHandler):
    broker = ""

    def do_POST(self) -> None:
        # A real backend takes the name from its own login.
        name = parse_qs(urlsplit(self.path).query).get("name", ["someone"])[0]
        wanted = json.dumps({"user": name, "subscribe": [ROOM], "publish": [ROOM]}).encode()
        login = b64encode(os.environ.get("CHAT_LOGIN", "").encode()).decode()
        headers = {"Authorization": f"Basic {login}"} if login else {}
        room = f"{self.broker}/v1/channels/{ROOM}"
        try:
            # A browser does not tell a page that its origin was refused, so the backend asks.
            ask(Request(room, headers={"Origin": self.headers.get("Origin", "")}, method="OPTIONS"))
            issued = ask(Request(f"{self.broker}/v1/channel-tokens", wanted, headers))
        except HTTPError as refusal:
            self.reply(503, error=self.explain(refusal))
        except (OSError, HTTPException):
            self.reply(503, error=f"The broker does not answer at {self.broker}.")
        else:
            self.reply(200, room=room, token=json.loads(issued)["token"])

    def explain(self, refusal: HTTPError) -> str:
        if refusal.code == 401:
            return "The broker needs a login. Give the chat's server CHAT_LOGIN=USER:PASSWORD."
        if refusal.code == 404 or refusal.headers.get_content_type() != "application/json":
            return f"There are no channels at {self.broker}. Give --broker the address of --http."
        return f"The broker refuses: {json.load(refusal)['error']}."

    def reply(self, status: int, **fields: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(fields).encode())


def ask(request: Request) -> bytes:
    with build_opener(ProxyHandler({})).open(request, timeout=10) as reply:
        return bytes(reply.read())


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--broker", default="http://localhost:8080")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    Chat.broker = options.broker
    handler = partial(Chat, directory=str(Path(__file__).parent / "page"))
    with ThreadingHTTPServer(("localhost", options.port), handler) as server:
        print(f"Open http://localhost:{options.port}/?name=Ann", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
