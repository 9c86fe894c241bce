"""`python -m compat.console.screenshot FOLDER`: pictures of the console over made-up orders.
The README's is `overview-light.png`."""

import math
import re
import sys

from compat.harness.browser import chromium
from compat.harness.kbroker_process import KbrokerProcess
from tests.support import groups
from tests.support.http import Http
from tests.support.shop import stuck_shop
from tests.support.wire import Wire

TOPICS = {"orders": 3, "payments": 2, "clicks": 9}  # With their shares of the traffic.
PAGES = {
    "group": "groups/billing",
    "records": "topics/orders",
    "settings": "topics/orders/settings",
}


def main(folder):
    arguments = ["--dev", "--http", "127.0.0.1:0", *(f"--topic={name}:3" for name in TOPICS)]
    with (
        KbrokerProcess(arguments=arguments) as broker,
        stuck_shop(broker.bootstrap_servers),
        chromium() as browser,
    ):
        api, wire = (
            Http(re.search(r"are on (\S+)", broker.log())[1]),
            Wire(broker.bootstrap_servers),
        )
        page = browser.new_page(viewport={"width": 1240, "height": 850})
        page.goto(api.url)
        for step in range(90):
            for name, share in TOPICS.items():
                count = round(share * (12 + 8 * math.sin(step / 9)))
                records = (
                    {"key": step * 100 + n, "value": {"total": n}, "headers": {"source": "shop"}}
                    for n in range(count)
                )
                placed = api.produce(name, *records)
            for partition, offset in {p["partition"]: p["offset"] for p in placed}.items():
                groups.commit(wire, "analytics", "clicks", offset + 1, partition=partition)
            page.wait_for_timeout(250)
        for theme in "light", "dark":
            page.emulate_media(color_scheme=theme)
            page.screenshot(path=f"{folder}/overview-{theme}.png")
        for name, path in PAGES.items():
            page.goto(f"{api.url}/#/{path}")
            page.wait_for_timeout(7000 if name == "group" else 1000)
            page.screenshot(path=f"{folder}/{name}.png")


if __name__ == "__main__":
    main(sys.argv[1])
