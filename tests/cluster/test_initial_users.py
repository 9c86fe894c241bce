"""Every broker of a cluster has the same `sasl.scram.initial.users`."""

from tests.support.commands import Commands
from tests.support.waiting import wait_until


def test_a_brokers_restart_undoes_no_change_of_an_initial_user(start_cluster, caplog):
    cluster = start_cluster(2, {"sasl.scram.initial.users": '{"ann": "first"}'})

    def run(*arguments, **options):
        return Commands(cluster.address_of(1))("users", *arguments, **options)

    def users():
        return [each["user"] for each in Commands(cluster.address_of(1)).json("users", "list")]

    assert users() == ["ann"]
    run("set", "ann", stdin=b"changed")
    cluster.stop_node(2)
    cluster.start_node(2)
    assert "keeps a password other than the configured one" in caplog.text
    run("delete", "ann")
    wait_until(lambda: users() == [])
    cluster.stop_node(2)
    cluster.start_node(2)
    assert "the SCRAM user 'ann' does not exist" in caplog.text
    assert users() == []
