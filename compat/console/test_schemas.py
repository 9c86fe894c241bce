"""The console's pages for schemas."""

import json
import re
from urllib.parse import quote

from playwright.sync_api import expect

from compat.console.steps import assert_fits
from kbroker.security.acls import Operation, Resource
from tests.support.http import WITH_HTTP, Http
from tests.support.node import RunningNode
from tests.support.secured import add_acls, allowing

SUBJECT = ":.staging:shop/versions/<b>a?b</b>"
BIG = {"name": "id", "type": "long", "default": 1234567890123456789}
NOTE = {"name": "note", "type": "string", "default": "<b>{a, b}</b>"}
CHECK_DIFFS = """async () => {
    const { diffLines } = await import("./console/line_diff.js");
    const texts = [""];
    for (const text of texts) if (text.length < 4) texts.push(...[..."abc"].map((c) => text + c));
    const common = (a, b) => !a || !b ? 0 : a[0] === b[0] ? 1 + common(a.slice(1), b.slice(1))
        : Math.max(common(a.slice(1), b), common(a, b.slice(1)));
    const isRight = (a, b) => {
        const { lines } = diffLines([...a], [...b]);
        const without = (sign) => lines.filter((l) => l.sign !== sign).map((l) => l.text).join("");
        const fewest = a.length + b.length - common(a, b);
        return without("+") === a && without("-") === b && lines.length === fewest;
    };
    const long = diffLines(Array(5000).fill("a"), Array(5000).fill("b"));
    const wrong = texts.flatMap((a) => texts.filter((b) => !isRight(a, b)).map((b) => [a, b]));
    return [texts.length, wrong, long.isMinimal, long.lines.length];
}"""


def record(*fields, name="Order"):
    return json.dumps({"type": "record", "name": name, "fields": fields})


def ask(api, method, subject, rest, body=None):
    with api.open(method, f"/v1/registry/subjects/{quote(subject, safe='')}{rest}", body) as reply:
        assert reply.status == 200, reply.read()
        return json.load(reply)


def register(api, subject, schema, **more):
    return ask(api, "POST", subject, "/versions", {"schema": schema, **more})["id"]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_versions_are_shown_exactly_and_compared_and_the_address_keeps_them(api, page):
    for fields in [BIG], [BIG, NOTE], [NOTE]:
        register(api, SUBJECT, record(*fields))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="Schemas").click()
    page.get_by_role("link", name=SUBJECT).click()
    expect(page.get_by_role("definition")).to_have_text(["AVRO", "3", "BACKWARD"])
    expect(page.locator("del").filter(has_text='"id"')).to_have_text('- "name": "id",')
    page.get_by_label("Version", exact=True).select_option("2")
    expect(page.get_by_text("From version 1 to version 2.")).to_be_visible()
    expect(page.locator("ins").filter(has_text="note")).to_have_text('+ "name": "note",')
    expect(page.locator("del")).to_have_count(0)
    press(page, "Copy")
    shown = json.dumps(json.loads(record(BIG, NOTE)), indent=2)
    assert page.locator("pre.schema").text_content() == shown
    assert page.evaluate("navigator.clipboard.readText()") == shown
    page.get_by_role("button", name="unchanged lines").click()
    expect(page.locator(".diff > *")).to_have_count(len(shown.splitlines()))
    page.get_by_label("Compare with version").select_option("3")
    page.reload()
    expect(page.get_by_text("From version 3 to version 2.")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("From version 1 to version 2.")).to_be_visible()
    expect(page.locator("main b")).to_have_count(0)
    assert_fits(page)


def test_a_difference_is_the_shortest_and_is_bounded(page):
    assert page.evaluate(CHECK_DIFFS) == [121, [], False, 10_000]


def test_a_schema_is_checked_and_registered(api, page):
    page.get_by_role("link", name="Schemas").click()
    page.get_by_label("Subject name").fill("orders")
    press(page, "Continue")
    text = page.get_by_label("Schema text")
    text.fill(record(BIG))
    press(page, "Register")
    expect(page.locator("pre.schema")).to_contain_text("1234567890123456789")
    text.fill(record(BIG, {"name": "customer", "type": "string"}))
    press(page, "Check")
    reasons = [re.compile("^The field 'customer'"), "version 1.", "Order", "level is BACKWARD."]
    expect(page.get_by_role("listitem")).to_contain_text(reasons)
    text.fill(record(BIG, NOTE))
    expect(page.get_by_role("listitem")).to_have_count(0)
    press(page, "Check")
    expect(page.get_by_text("The schema is compatible.")).to_be_visible()
    text.fill(record(BIG, {"name": "address", "type": "string"}))
    press(page, "Register")
    expect(page.get_by_role("listitem").first).to_contain_text("address")
    assert ask(api, "GET", "orders", "/versions") == [1]
    text.fill(record(BIG, NOTE))
    press(page, "Register")
    expect(page.get_by_text("The schema is version 2, with id 2.")).to_be_visible()
    expect(page.get_by_text("From version 1 to version 2.")).to_be_visible()


def test_an_id_leads_to_its_subjects_and_a_reference_to_its_version(api, page):
    money = record(BIG, name="Money")
    for subject in "gone", ":.eu:money":
        assert register(api, subject, money) == 1
    ask(api, "DELETE", "gone", "")
    references = [{"name": "Money", "subject": "money", "version": 1}]
    register(api, ":.eu:orders", record({"name": "sum", "type": "Money"}), references=references)
    page.goto(f"{api.url}/#/schemas?id=1")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.get_by_role("row", name="gone 1 deleted")).to_be_visible()
    page.get_by_role("link", name="gone").click()
    expect(page.locator("pre.schema")).to_contain_text("Money")
    page.goto(f"{api.url}/#/schemas?id=99")
    expect(page.get_by_text("No schema has this id.")).to_be_visible()
    page.goto(f"{api.url}/#/schemas/:.eu:orders")
    page.get_by_role("link", name=":.eu:money").click()
    expect(page).to_have_url(re.compile(r"money\?version=1$"))
    expect(page.locator("pre.schema")).to_contain_text("1234567890123456789")


def test_without_a_registry_the_pages_say_how_to_turn_it_on(open_page, tmp_path):
    with RunningNode(tmp_path, WITH_HTTP) as node:
        page = open_page(node.web.url)
        for place in "schemas", "schemas/orders", "schemas?id=1":
            page.goto(f"{node.web.url}/#/{place}")
            expect(page.get_by_text("schema.registry.listener=")).to_be_visible()


def test_a_user_with_few_rights_sees_only_his_subjects(secured, open_page):
    add_acls(secured.admin, allowing("ann", Operation.READ, Resource.TOPIC, "@orders"))
    register(admin := Http(secured.web.url, "admin"), "orders", record(BIG))
    hidden = register(admin, "salaries", record(NOTE))
    page = open_page(secured.web.url, "schemas", user="ann")
    expect(page.locator("tbody a")).to_have_text(["orders"])
    page.get_by_role("link", name="orders").click()
    expect(page.get_by_role("definition")).to_have_text(["AVRO", "1", "You may not see it."])
    page.get_by_label("Schema text").fill(record(BIG, NOTE))
    press(page, "Register")
    expect(page.locator("output")).to_contain_text("denied operation Write")
    page.goto(f"{secured.web.url}/#/schemas/salaries")
    expect(page.get_by_text("You may not see this.")).to_be_visible()
    page.goto(f"{secured.web.url}/#/schemas?id={hidden}")
    expect(page.get_by_text("You may not see the subjects")).to_be_visible()
