"""What the console's tests do on a page."""

import pytest
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
NARROW, WIDE = {"width": 390, "height": 844}, {"width": 1240, "height": 850}


def go(page, address):
    """Opens an address such as `topics/orders?tail=1`, and draws it anew even if it is open."""
    url = f"{page.url.partition('#')[0]}#/{address}"
    if page.url == url:
        page.reload()
    else:
        page.goto(url)


def tab_to(page, name):
    """With the keyboard alone."""
    target = (
        page.get_by_role("link", name=name, exact=True)
        .or_(page.get_by_role("button", name=name, exact=True))
        .or_(page.get_by_label(name, exact=True))
        .first
    )
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {name}")


def follow(page, name):
    tab_to(page, name)
    page.keyboard.press("Enter")


def assert_fits(page):
    """The page as it is now does not scroll sideways at 390 px. A table may, in its own box."""
    size = page.viewport_size
    page.set_viewport_size(NARROW)
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size(size)
    assert width <= NARROW["width"], f"{page.url} is {width} px wide"
