"""The flags of the client commands. A command's code loads only when it runs."""

from datetime import datetime
from typing import Any

from kbroker.cli.csv_options import add_csv_flags
from kbroker.cli.options import (
    add_command,
    add_group,
    assignment,
    duration,
    folder_name,
    lazy,
    moment,
    moment_text,
    name_list,
    signed_number,
    small_number,
    text,
    whole_number,
)
from kbroker.cli.schema_options import add_decoding, add_registry
from kbroker.config.times import TIME_FORMS


def declare(commands: Any) -> None:
    for declare_command in (
        _ping,
        _topics,
        _groups,
        _queues,
        _produce,
        _consume,
        _export,
        _find,
        _cluster,
        _features,
        _metadata,
        _log,
        _copies,
    ):
        declare_command(commands)


def _start(given: str) -> datetime | str:
    return given if given in ("earliest", "latest") else moment(given)


# fmt: off
def _ping(commands: Any) -> None:
    add = add_command(
        commands, "ping", lazy("ping", "ping"), "check that a broker answers",
        "kbroker ping", "kbroker ping --bootstrap kafka:9092 --wait 30s").add_argument
    add("--wait", metavar="SPAN", type=duration, default=0, help="keep trying for this long")
    add("--advertised", action="store_true", help="fail unless the advertised addresses are served")


def _topics(commands: Any) -> None:
    action = add_group(commands, "topics", "list, create, describe, alter, purge, delete")
    listing = action("list", "list topics with their sizes")
    listing.add_argument("--all", action="store_true", help="internal topics too")
    create = action("create", "create a topic",
                    "orders --partitions 3 --config retention.ms=86400000")
    describe = action("describe", "show a topic's partitions and settings", "orders")
    alter = action("alter", "add partitions or change settings",
                   "orders --partitions 6 --unset retention.ms")
    purge = action("purge", "remove a topic's older records", "orders --before 7d")
    delete = action("delete", "delete topics and their records", "orders payments")
    for each in create, describe, alter, purge:
        each.add_argument("topic", metavar="TOPIC", type=text)
    for each in create, alter:
        each.add_argument("--partitions", metavar="N", type=small_number)
        each.add_argument("--config", metavar="KEY=VALUE", type=assignment, action="append",
                          default=[], help="a topic setting; repeatable")
    create.add_argument("--replication-factor", "--replicas", metavar="N", dest="replicas",
                        type=small_number)
    create.set_defaults(partitions=-1, replicas=-1)  # The broker's defaults.
    create.add_argument("--if-not-exists", action="store_true")
    describe.add_argument("--all", action="store_true", help="settings at their defaults too")
    alter.add_argument("--unset", metavar="KEY", type=text, action="append", default=[],
                       help="take a setting back to its default; repeatable")
    extent = purge.add_mutually_exclusive_group(required=True).add_argument
    extent("--before", metavar="TIME", type=moment, help=TIME_FORMS)
    extent("--all", action="store_true", help="every record")
    purge.add_argument("--dry-run", action="store_true", help="only show what would go")
    delete.add_argument("topics", metavar="TOPIC", type=text, nargs="+")


def _groups(commands: Any) -> None:
    action = add_group(commands, "groups", "list, describe, why, reset, delete")
    action("list", "list groups with their lag")
    describe = action("describe", "show a group's lag per partition", "billing")
    why = action("why", "say why a group is behind", "billing")
    why.add_argument("--watch", metavar="SPAN", type=duration, default=6,
                     help="how long to watch its members' progress (default: 6s)")
    reset = action("reset", "move the offsets of a group that has no members",
                   "billing --to-time 2h", "billing --topic orders --to-earliest --execute")
    delete = action("delete", "delete groups and their offsets", "billing")
    for each in describe, why, reset:
        each.add_argument("group", metavar="GROUP", type=text)
    target = reset.add_mutually_exclusive_group(required=True).add_argument
    target("--to-earliest", action="store_true")
    target("--to-latest", action="store_true")
    target("--to-offset", metavar="N", type=whole_number, help="or the nearest that the log has")
    target("--to-time", metavar="TIME", type=moment, help=TIME_FORMS)
    target("--shift-by", metavar="N", type=signed_number, help="forward, or back if negative")
    add = reset.add_argument
    add("--topic", type=text, action="append", help="repeatable (default: each with a commit)")
    add("--partition", metavar="N", type=small_number, action="append", help="repeatable")
    add("--execute", action="store_true", help="apply it; otherwise it is only shown")
    delete.add_argument("groups", metavar="GROUP", type=text, nargs="+")


def _queues(commands: Any) -> None:
    listing, summary = lazy("queues", "list_all"), "show share groups and delay topics"
    parser = add_command(commands, "queues", listing, "list, alter, redrive", "kbroker queues")
    actions = parser.add_subparsers(metavar="ACTION")
    add_command(actions, "list", listing, summary, "kbroker queues list", inherits=True)
    alter = add_command(
        actions, "alter", lazy("queues", "alter"), "show or change a group's settings",
        "kbroker queues alter mailers --config share.retry.backoff.ms=1000,5000",
        inherits=True).add_argument
    alter("--config", metavar="KEY=VALUE", type=assignment, action="append", default=[],
          help="a group setting; repeatable")
    alter("--unset", metavar="KEY", type=text, action="append", default=[],
          help="take a setting back to its default; repeatable")
    redrive = add_command(
        actions, "redrive", lazy("queues", "redrive"), "send a share group's dead letters back",
        "kbroker queues redrive mailers --execute", inherits=True).add_argument
    redrive("--execute", action="store_true", help="apply it; otherwise they are only counted")
    for add in alter, redrive:
        add("group", metavar="GROUP", type=text)


def _produce(commands: Any) -> None:
    parser = add_command(
        commands, "produce", lazy("produce", "produce"), "write each line or row as a record",
        "echo hello | kbroker produce greetings --key ann --header source=shell",
        "kbroker produce orders --file orders.jsonl --key-field customer",
        "kbroker produce orders --file orders.csv --format csv --key customer",
        "kbroker consume orders --json | kbroker produce copy --format records",
        "kbroker produce orders --file orders.jsonl --schema-registry http://localhost:8081")
    add = parser.add_argument
    add("topic", metavar="TOPIC", type=text)
    add("--file", metavar="FILE", help="default: standard input")
    add("--format", choices=["lines", "jsonl", "csv", "records"],
        help="any lines (the default); JSON Lines, checked; CSV, as JSON objects; "
             "or what 'consume --json' prints")
    key = parser.add_mutually_exclusive_group().add_argument
    key("--key", help="one key for all; with --format csv, the column that holds the key")
    key("--key-separator", metavar="TEXT", help="each line is a key, this text and a value")
    key("--key-field", metavar="NAME", help="the key is this field of each line's JSON")
    add("--header", metavar="KEY=VALUE", type=assignment, action="append", default=[],
        help="repeatable")
    add("--partition", metavar="N", type=small_number, help="default: by the key")
    add("--partitioner", choices=["murmur2", "crc32"], default="murmur2",
        help="as Java and kafka-python (the default), or as librdkafka")
    choose = add_registry(parser, "encode JSON by the subjects TOPIC-value and TOPIC-key")
    for flag, field in ("--", "value"), ("--key-", "key"):
        choose(f"{flag}subject", metavar="NAME", type=text, help=f"default: TOPIC-{field}")
        choose(f"{flag}schema-version", metavar="N", type=small_number, help="default: the latest")
        choose(f"{flag}message", metavar="NAME", type=text,
               help="of a Protobuf schema (default: its first)")
    add_csv_flags(parser)


def _consume(commands: Any) -> None:
    parser = add_command(
        commands, "consume", lazy("consume", "consume"), "print a topic's records",
        "kbroker consume orders --from 10m --long", "kbroker consume orders --last 20 --follow",
        "kbroker consume orders --group audit --json")
    add = parser.add_argument
    add("topic", metavar="TOPIC", type=text)
    start = parser.add_mutually_exclusive_group().add_argument
    start("--from", metavar="TIME", dest="from_time", type=_start,
          help=f"earliest (the default); latest; {TIME_FORMS}")
    start("--offset", metavar="N", type=whole_number, help="start at this offset")
    start("--last", metavar="N", type=small_number, help="the newest N records")
    add("--follow", "-f", action="store_true", help="wait for more; otherwise stop at the end")
    add("--max", metavar="N", type=whole_number, help="stop after N records")
    add("--group", type=text, help="read as a member of this group, and commit what is printed")
    add("--partition", metavar="N", type=small_number, action="append", help="repeatable")
    add("--uncommitted", action="store_true", help="records of open and aborted transactions too")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--long", "-l", action="store_true", help="time, partition:offset, key, value, headers")
    form("--raw", action="store_true", help="values byte for byte, for a file or a pipe")
    add_decoding(parser)


def _export(commands: Any) -> None:
    parser = add_command(
        commands, "export", lazy("export", "export"), "write a topic's records to a file, as rows",
        "kbroker export orders --to orders.parquet",
        "kbroker export orders --to today.csv --from 24h",
        "kbroker export customers --to customers.jsonl --last-per-key")
    add = parser.add_argument
    add("topic", metavar="TOPIC", type=text)
    add("--to", metavar="FILE", dest="file", required=True,
        help="ends in .parquet, .csv or .jsonl; records that do not fit go to FILE.rejected")
    add("--from", "--from-time", metavar="TIME", dest="from_time", type=moment, help=TIME_FORMS)
    add("--to-time", metavar="TIME", type=moment, help="not included")
    add("--from-offset", metavar="N", type=whole_number)
    add("--to-offset", metavar="N", type=whole_number, help="not included")
    add("--partition", metavar="N", type=small_number, action="append", help="repeatable")
    add("--last-per-key", action="store_true",
        help="only the last value of each key; a tombstone deletes")
    add("--allow-rejected", action="store_true",
        help="exit with 0 instead of 3 if records do not fit")
    add_registry(parser, "decode values by their schemas")


def _find(commands: Any) -> None:
    parser = add_command(
        commands, "find", lazy("find", "find"), "find records by their contents, time or id",
        "kbroker find orders --key 4711", "kbroker find orders --from 2h --to 1h",
        "kbroker find orders --field customer.id=7 --header source=web --newest --limit 10",
        "kbroker find orders --id 2:1830")
    add = parser.add_argument
    add("topic", metavar="TOPIC", type=text)
    key = parser.add_mutually_exclusive_group().add_argument
    key("--key", help="in every partition; fast with the topic setting key.index.enable=true")
    key("--decoded-key", metavar="JSON", type=text,
        help="a key with a schema; --key does the same if the subject TOPIC-key exists")
    key("--key-hex", metavar="HEX", help="a binary key, such as 0000002a")
    value = parser.add_mutually_exclusive_group().add_argument
    value("--value", metavar="TEXT", help="a part of the value, as stored or decoded")
    value("--value-hex", metavar="HEX", help="a part of the value's bytes")
    add("--header", metavar="NAME[=VALUE]", type=text, action="append", help="repeatable")
    add("--field", metavar="PATH=VALUE", type=text, action="append",
        help="a field of the value's JSON, such as customer.id=7; repeatable")
    add("--from", metavar="TIME", dest="from_time", type=moment_text, help=TIME_FORMS)
    add("--to", metavar="TIME", dest="to_time", type=moment_text,
        help="up to, and not including, then")
    add("--newest", action="store_true", help="search backward from the end")
    place = parser.add_mutually_exclusive_group().add_argument
    place("--id", metavar="PARTITION:OFFSET")
    place("--cursor", metavar="PLACES", help="go on where the same search stopped")
    add("--partition", metavar="N", type=small_number, action="append", help="repeatable")
    add("--limit", metavar="N", type=small_number, default=1000, help="default: 1000")
    add("--scan", metavar="N", type=whole_number, default=1_000_000,
        help="go through at most about N records that no index covers (default: 1000000)")
    add_decoding(parser)


def _cluster(commands: Any) -> None:
    action = add_group(commands, "cluster", "status, rebalance, drain, elect, unregister")
    action("status", "show the brokers, and the partitions that need attention")
    rebalance = action("rebalance", "spread replicas and leaders over the brokers", "--dry-run")
    rebalance.add_argument("--replication-factor", metavar="N", type=small_number,
                           help="also give partitions with fewer replicas this many")
    drain = action("drain", "move all replicas off a broker", "3")
    elect = action("elect", "give a topic's partitions their preferred leaders",
                   "orders --partition 2 --unclean")
    unregister = action("unregister", "forget a broker that is stopped for good", "3")
    for each in drain, unregister:
        each.add_argument("node", metavar="NODE", type=small_number)
    for each in rebalance, drain:
        each.add_argument("--dry-run", action="store_true", help="only show what would move")
        each.add_argument("--no-wait", action="store_true", help="return while replicas are copied")
        each.add_argument("--throttle", metavar="BYTES", type=whole_number,
                          help="copy this much a second to and from each broker, until all moved")
    add = elect.add_argument
    add("topic", metavar="TOPIC", type=text)
    add("--partition", metavar="N", type=small_number, action="append", help="repeatable")
    add("--unclean", action="store_true",
        help="where there is no leader, elect the longest log that is up, and lose what it lacks")


def _features(commands: Any) -> None:
    action = add_group(commands, "features", "describe, upgrade: the metadata version")
    action("describe", "show metadata.version, and the version that each broker supports")
    upgrade = action("upgrade", "finalise an upgrade: allow new features, and end the way back")
    upgrade.add_argument("--dry-run", action="store_true", help="only check that it would succeed")


def _metadata(commands: Any) -> None:
    action = add_group(commands, "metadata", "show, seed, rebuild: after metadata was lost",
                       offline=True)
    folder = "--data-dir kbroker-data"
    show = action("show", "show how far a stopped broker's metadata reaches", folder)
    seed = action("seed", "fill an empty etcd from a stopped member's copy of the metadata",
                  f"{folder} --etcd http://localhost:2379")
    rebuild = action("rebuild", "rebuild a single broker's metadata from its partitions' folders",
                     f"{folder} --topic orders:12")
    for each in show, seed, rebuild:
        each.add_argument("--data-dir", metavar="DIR", type=folder_name, required=True)
    seed.add_argument("--etcd", metavar="URL[,URL]")
    seed.add_argument("--config", metavar="FILE", help="the broker's server.properties")
    seed.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="repeatable")
    seed.set_defaults(node_id=None, listen=None, advertise=None, http=None, schema_registry=None,
                      dev=False)
    rebuild.add_argument("--topic", metavar="NAME:PARTITIONS", action="append", default=[],
                         help="for a topic whose last partitions have no folder; repeatable")


def _log(commands: Any) -> None:
    action = add_group(commands, "log", "verify, dump, repair: a stopped broker's files",
                       offline=True)
    verify = action("verify", "check every batch; exit 1 if there is damage", "kbroker-data")
    repair = action("repair", "take damage out, and keep a copy of it", "kbroker-data/orders-0")
    dump = action("dump", "list the batches, also of a single .log file",
                  "kbroker-data/orders-0 --offset 1200 --records")
    for each in verify, repair, dump:
        each.add_argument("folder", metavar="DIR", type=folder_name,
                          help="a data directory, or one partition's folder")
    dump.add_argument("--records", action="store_true", help="and their records")
    dump.add_argument("--offset", metavar="N", type=whole_number, default=0, help="start there")


def _copies(commands: Any) -> None:
    backup = add_command(
        commands, "backup", lazy("copies", "backup"), "copy a running broker into one file",
        "kbroker backup monday.kbackup")
    restore = add_command(
        commands, "restore", lazy("copies", "restore"),
        "fill an empty data directory from a backup",
        "kbroker restore monday.kbackup --data-dir restored", connects=False)
    importing = add_command(
        commands, "import-kafka", lazy("copies", "import_kafka"),
        "copy a running Kafka into a stopped broker's data directory; a rerun adds what is new",
        "kbroker import-kafka --bootstrap kafka:9092 --data-dir kbroker-data")
    for each in backup, restore:
        each.add_argument("file", metavar="FILE")
    for each in backup, importing:
        each.add_argument("--topics", metavar="A,B", type=name_list, help="default: all")
    for each in restore, importing:
        each.add_argument("--data-dir", metavar="DIR", type=folder_name, required=True)
        each.add_argument("--node-id", metavar="N", type=small_number, default=1,
                          help="of the broker that will serve it (default: 1)")
# fmt: on
