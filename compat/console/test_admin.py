"""The pages for access, transactions and brokers."""

import re
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from playwright.sync_api import expect

from compat.console.steps import MARKUP, assert_fits, go
from kbroker.security.acls import CLUSTER_NAME, Operation, Resource
from tests.support.cluster import STALL_S
from tests.support.http import WITH_HTTP, Http
from tests.support.outage import cluster_in_a_transaction
from tests.support.requests import create_topic
from tests.support.secured import SecuredNode, add_acls, allowing
from tests.support.transactional import Transactor, committed_values, lose_at_coordinator
from tests.support.waiting import wait_until


def fill(page, **values):
    for name, value in values.items():
        control = page.locator(f"form [name={name}]")
        is_choice = control.evaluate("node => node.matches('select')")
        (control.select_option if is_choice else control.fill)(value)


def press(page, name):
    page.get_by_role("button", name=name).click()


def answer(page, name, *, agrees=True, meanwhile=lambda: None):
    """Presses a button, and returns the question that it asks."""
    asked = []

    def on_dialog(dialog):
        asked.append(dialog.message)
        meanwhile()
        (dialog.accept if agrees else dialog.dismiss)()

    page.once("dialog", on_dialog)
    press(page, name)
    wait_until(lambda: page.evaluate("true") and asked)
    return asked[0]


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)


def test_an_open_broker_says_that_nothing_protects_it(page):
    go(page, "access/acls")
    says(page, "Logins are off.")
    says(page, "ACLs are off.")
    expect(page.get_by_role("button", name="Add ACL")).to_have_count(0)


def test_users_acls_and_quotas_are_added_and_deleted(secured, open_page):
    page, admin = open_page(secured.web.url, "access", user="admin"), Http(secured.web.url, "admin")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    fill(page, user=MARKUP, password="hunter2", again="hunter3")
    press(page, "Set password")
    says(page, "The two passwords differ.")
    fill(page, again="hunter2")
    press(page, "Set password")
    expect(row(page, MARKUP)).to_be_visible()
    expect(page.get_by_label("Password again")).to_have_value("")
    assert Http(secured.web.url, MARKUP, "hunter2").get("/v1/access")["user"] == MARKUP
    assert "hunter2" not in f"{addresses}{page.url}{page.content()}"
    assert not page.locator("main b, main img, .notice").count()
    assert_fits(page)
    answer(page, f"Delete {MARKUP}")
    expect(row(page, MARKUP)).to_have_count(0)

    go(page, "access/acls")
    says(page, "Add an ACL")
    for pattern in "literal", "prefixed":
        fill(page, user="bob", resource="channel", name="chat:", pattern=pattern, operation="write")
        press(page, "Add ACL")
        expect(row(page, "bob").filter(has_text=pattern)).to_be_visible()
    assert_fits(page)
    question = answer(page, 'Delete allow User:bob write on the channel "chat:"')
    assert "exactly this one ACL" in question and 'the channel "chat:"' in question
    expect(row(page, "bob")).to_have_count(1)
    left = [each for each in admin.get("/v1/acls")["acls"] if each["principal"] == "User:bob"]
    assert [(each["resource"], each["pattern"]) for each in left] == [("channel", "prefixed")]

    go(page, "access/quotas")
    says(page, "There are no quotas.")
    fill(page, user="*", produce="5000000000")
    press(page, "Set quota")
    expect(row(page, "each (default)")).to_contain_text("5,000,000,000 B/s")
    assert_fits(page)
    answer(page, "Delete each user")
    says(page, "There are no quotas.")


def test_a_lockout_and_the_end_of_allow_all_are_asked_about(tmp_path, open_page):
    with SecuredNode(tmp_path, WITH_HTTP | {"allow.everyone.if.no.acl.found": True}) as node:
        node.new_user("bob")
        page = open_page(node.web.url, "access/acls", user="bob")
        says(page, "Allow-all is on.")
        fill(page, user="ann", resource="cluster", operation="alter")
        question = answer(page, "Add ACL", agrees=False)
        assert "locks you out" in question and "ends allow-all" in question
        assert Http(node.web.url, "bob").get("/v1/acls")["acls"] == []
        answer(page, "Add ACL")
        says(page, "You may not change ACLs.")


def test_a_user_with_few_rights_is_told_what_is_withheld(secured, open_page):
    producer = Transactor(SimpleNamespace(node=secured, wire=secured.admin), "payroll")
    for topic in "orders", "secret":
        producer.write(b"a", topic=topic)
    page = open_page(secured.web.url, user="ann")
    for address, text in {
        "access/users": "You may not see the users.",
        "access/acls": "You may not see the ACLs.",
        "access/quotas": "You may not see the quotas.",
        "brokers": "Sizes and moves take the right Describe on the cluster.",
        "transactions": re.compile("hidden from you.*Ongoing.*orders-0 held back"),
    }.items():
        go(page, address)
        says(page, text)
        expect(page.locator("main form:visible, main td button, #trouble:visible")).to_have_count(0)
        assert not re.search("secret|payroll", page.locator("main").inner_text())
    add_acls(secured.admin, allowing("ann", Operation.DESCRIBE, Resource.CLUSTER, CLUSTER_NAME))
    go(page, "access/acls")
    expect(row(page, "billing")).to_be_visible()
    expect(page.locator("main form, main td button")).to_have_count(0)


def test_a_consumer_goes_on_once_a_stuck_transaction_is_aborted(node, api, page):
    create_topic(node.connect(), "t")
    producer = Producer({"bootstrap.servers": node.address, "transactional.id": MARKUP})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("t", b"stuck")
    producer.flush(30)
    api.produce("t", {"value": "behind it"})
    consumer = Consumer({"bootstrap.servers": node.address, "group.id": "g"})
    consumer.assign([TopicPartition("t", 0, 0)])
    go(page, "transactions")
    expect(row(page, MARKUP)).to_contain_text(re.compile("Ongoing.*60 s.*t-0 held back at 0 of 2"))
    assert_fits(page)
    assert consumer.poll(0) is None
    assert MARKUP in answer(page, "Abort")
    says(page, "No open transaction was found.")
    assert consumer.poll(30).value() == b"behind it"
    consumer.close()
    with pytest.raises(KafkaException, match=r"(?i)fenced"):
        producer.commit_transaction(30)


def test_only_the_transaction_that_was_shown_is_aborted_also_if_it_hangs(node, page):
    create_topic(wire := node.connect(), "t", 7)
    producer = Transactor(SimpleNamespace(node=node, wire=wire))
    producer.write(b"shown")

    def begin_the_next():
        producer.commit()
        for index in range(7):
            producer.write(b"next", index=index)

    go(page, "transactions")
    answer(page, "Abort", meanwhile=begin_the_next)
    says(page, "no longer ongoing")
    assert producer.state() == "Ongoing"
    lose_at_coordinator(node, "tx")
    expect(row(page, "Hanging").get_by_text("2 more")).to_be_visible()
    assert "t-0 from offset 2, t-1 from offset 0" in answer(page, "Abort")
    says(page, "Aborted the transaction")
    says(page, "No open transaction was found.")
    assert [committed_values(wire, index=index) for index in range(7)] == [[b"shown"], *[[]] * 6]


def test_with_a_node_down_the_pages_say_what_is_unknown_and_replicas_move(tmp_path, open_page):
    with cluster_in_a_transaction(tmp_path) as cluster:
        cluster.kill_node(3)
        page = open_page(cluster.http_url, "transactions")
        says(page, "A transaction coordinator is unavailable.")
        expect(row(page, "Unknown")).to_contain_text("t-0 held back")
        expect(page.get_by_role("button", name="Abort")).to_have_count(0)

        go(page, "brokers")
        expect(row(page, "Broker 3")).to_contain_text(re.compile("down.*unknown"))
        expect(row(page, "__transaction_state-0")).to_contain_text("offline")
        expect(row(page, "under-replicated")).to_contain_text("t-0")
        fill(page, topic="t", partition="0", brokers="1, 9")
        press(page, "Move")
        says(page, "there is no broker 9")
        fill(page, brokers="1, 2")
        cluster.delay_next("Fetch", STALL_S, client_id="kbroker-1")
        assert "from brokers 2, 3 to 1, 2" in answer(page, "Move")
        expect(row(page, "Broker 1: 0 B of").get_by_role("progressbar")).to_be_visible()
        assert_fits(page)
        answer(page, "Cancel the move of t-0")
        says(page, "No partition is moving.")
        cluster.advance_clock(STALL_S)
        assert sorted(cluster.replicas("t")) == [2, 3]
        answer(page, "Move")
        expect(row(page, "leader not preferred")).to_contain_text("t-0")
        press(page, "Elect preferred leaders")
        says(page, "Leaders elected: 1.")
        assert cluster.leader("t") == 1
        page.get_by_role("link", name="Broker 1").click()
        expect(row(page, "t-0")).to_contain_text("in sync")
        assert_fits(page)
