"""The least that aiohttp needs to serve schemas by id. Run with a port and a file of bodies."""

import json
import sys
from pathlib import Path

from aiohttp import web

if __name__ == "__main__":
    bodies = {key: body.encode() for key, body in json.loads(Path(sys.argv[2]).read_text()).items()}

    async def lookup(request):
        return web.Response(body=bodies[request.match_info["id"]], content_type="application/json")

    application = web.Application()
    application.router.add_get("/schemas/ids/{id}", lookup)
    web.run_app(
        application,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        access_log=None,
        print=lambda _: print("ready", flush=True),
    )
