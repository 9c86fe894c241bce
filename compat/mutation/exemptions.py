"""The sites that one real Kafka node cannot judge, each with the test that does.

A key is `file:function:CODE`, and covers every mention of that code in that function; `#2`
after it covers only the second.
`make mutations` checks that the test passes as it is, and fails when any of them is changed.
"""

from typing import NamedTuple


class Exemption(NamedTuple):
    reason: str
    test: str | None  # None only where nothing reads the code, so that no test could tell.


_RARE = "tests/api/test_rare_errors.py::test_"
_PATTERNS = "tests/patterns/test_matcher.py::test_"
_DISK = "It takes a failing disk, and Kafka halts when its only one fails."
_MOMENT = "It lasts for a moment that no client can choose."
_OWN_LIMIT = "The limit is kbroker's own."
_OWN_VERSIONS = "The metadata versions are kbroker's own."
_VERSIONS = "tests/controller/test_metadata_version.py::test_"

_DEAD_PARTITION = Exemption(_DISK, f"{_RARE}a_partition_whose_disk_failed_has_no_leader")
_DEAD_COORDINATOR = Exemption(
    _DISK, f"{_RARE}no_coordinator_before_the_offsets_topic_or_after_its_disk_fails"
)
_RARE_TXN = "tests/api/test_rare_transaction_errors.py::test_"
_ENDING = Exemption(_MOMENT, f"{_RARE_TXN}requests_are_told_to_retry_while_markers_are_owed")
_NO_COORDINATOR = Exemption(_MOMENT, f"{_RARE_TXN}a_write_is_retried_until_its_coordinator_serves")

_DEAD_LETTERS = "tests/queues/test_dead_letter_rights.py::test_"

EXEMPT = {
    "api/dead_letter_settings.py:_authorized:INVALID_CONFIG": Exemption(
        "The setting is kbroker's own.",
        f"{_DEAD_LETTERS}nobody_can_put_another_user_down_for_the_letters",
    ),
    "api/dead_letter_settings.py:_topics_of:COORDINATOR_NOT_AVAILABLE": Exemption(
        _MOMENT, f"{_DEAD_LETTERS}the_topic_is_not_named_while_the_groups_topics_cannot_be_found"
    ),
    "extensions/search/find_records.py:_handle:THROTTLING_QUOTA_EXCEEDED": Exemption(
        "The API is kbroker's own.",
        "tests/security/test_quotas.py::test_a_search_past_the_quota_is_refused",
    ),
    "api/handlers/describe_log_dirs.py:handle:KAFKA_STORAGE_ERROR": Exemption(
        _DISK, f"{_RARE}an_unreadable_data_folder_is_described_as_failed"
    ),
    "api/handlers/fetch.py:<module>:FENCED_LEADER_EPOCH": Exemption(
        "It takes a change of leader, since no epoch of a fetch is older than 0.",
        f"{_RARE}a_fetch_with_an_old_epoch_is_told_the_leader",
    ),
    "api/handlers/find_coordinator.py:_create_then_find:COORDINATOR_NOT_AVAILABLE": Exemption(
        _DISK, f"{_RARE}no_coordinator_if_the_offsets_topic_cannot_be_made"
    ),
    "api/handlers/find_coordinator.py:_find:COORDINATOR_NOT_AVAILABLE": _DEAD_COORDINATOR,
    **{
        f"replication/refused_batches.py:<module>:{code}": Exemption(
            "Kafka keeps no memory of these refusals.",
            "tests/api/test_first_batches.py::test_no_batch_overtakes_one_that_is_to_be_retried",
        )
        for code in (
            *("KAFKA_STORAGE_ERROR", "LEADER_NOT_AVAILABLE", "NOT_ENOUGH_REPLICAS"),
            *("NOT_LEADER_OR_FOLLOWER", "OUT_OF_ORDER_SEQUENCE_NUMBER", "REQUEST_TIMED_OUT"),
            *("UNKNOWN_TOPIC_ID", "UNKNOWN_TOPIC_OR_PARTITION"),
        )
    },
    "api/handlers/metadata.py:describe_partitions.describe:LEADER_NOT_AVAILABLE": _DEAD_PARTITION,
    "api/handlers/produce.py:<module>:KAFKA_STORAGE_ERROR": _DEAD_PARTITION,
    "api/handlers/produce.py:_check_transaction:NOT_ENOUGH_REPLICAS": _ENDING,
    "transactions/verification.py:<module>:CONCURRENT_TRANSACTIONS": _ENDING,
    "transactions/verification.py:<module>:COORDINATOR_LOAD_IN_PROGRESS": _NO_COORDINATOR,
    "transactions/verification.py:<module>:NOT_COORDINATOR": _NO_COORDINATOR,
    "api/transaction_errors.py:for_write:CONCURRENT_TRANSACTIONS": _ENDING,
    "api/handlers/txn_offset_commit.py:handle:COORDINATOR_LOAD_IN_PROGRESS": _ENDING,
    "controller/config_rules.py:_altered:POLICY_VIOLATION": Exemption(
        _OWN_LIMIT, f"{_RARE}a_resources_settings_are_bounded"
    ),
    "controller/controller.py:Controller.commit:KAFKA_STORAGE_ERROR": Exemption(
        _DISK, f"{_RARE}a_topic_that_cannot_be_stored_is_refused"
    ),
    "controller/features.py:FeatureManager.upgrade.decide:FEATURE_UPDATE_FAILED": Exemption(
        _OWN_VERSIONS, f"{_VERSIONS}an_upgrade_waits_for_every_registered_broker"
    ),
    "controller/metadata_version.py:check_settings:INVALID_CONFIG": Exemption(
        _OWN_VERSIONS, f"{_VERSIONS}a_new_value_is_refused_until_the_upgrade"
    ),
    "controller/metadata_version.py:require:UNSUPPORTED_VERSION": Exemption(
        _OWN_VERSIONS, f"{_VERSIONS}the_controller_stores_nothing_that_is_listed_as_new"
    ),
    "controller/topic_rules.py:_check_limit:POLICY_VIOLATION": Exemption(
        _OWN_LIMIT, f"{_RARE}the_clusters_partitions_are_bounded"
    ),
    "controller/topic_manager.py:TopicManager.ensure:TOPIC_ALREADY_EXISTS": Exemption(
        _MOMENT, f"{_RARE}two_first_searches_for_a_coordinator_both_find_it"
    ),
    "group_coordinator/classic/join.py:_await_join:REBALANCE_IN_PROGRESS": Exemption(
        "Kafka never answers a join that the same member's next one has replaced.",
        f"{_RARE}a_members_second_join_sends_its_first_away",
    ),
    "group_coordinator/classic/group.py:ClassicGroup.await_assignment:"
    "REBALANCE_IN_PROGRESS#2": Exemption(
        "Kafka never answers a sync that the same member's next one has replaced.",
        f"{_RARE}a_members_second_sync_sends_its_first_away",
    ),
    "group_coordinator/shard.py:GroupCoordinatorShard.close:NOT_COORDINATOR": Exemption(
        _DISK,
        "tests/group_coordinator/test_storage.py"
        "::test_failed_sync_refuses_the_commit_and_releases_parked_joins",
    ),
    "group_coordinator/classic/group.py:ClassicGroup.delete:UNKNOWN_MEMBER_ID": Exemption(
        "Only an empty group is deleted, and it has no member to tell.", None
    ),
    "group_coordinator/consumer/topic_patterns.py:TopicPatterns.resolve:"
    "INVALID_REGULAR_EXPRESSION": Exemption(
        _OWN_LIMIT, f"{_PATTERNS}group_keeps_its_topics_while_a_name_makes_its_pattern_costly"
    ),
    "log/compaction_records.py:_check_offsets:INVALID_RECORD": Exemption(
        "Compaction catches this refusal and leaves the batch alone, whatever the code.", None
    ),
    "log/durable_log.py:DurableLog.fail:KAFKA_STORAGE_ERROR": _DEAD_PARTITION,
    "log/durable_log.py:DurableLog.fail_read:KAFKA_STORAGE_ERROR": Exemption(
        "It takes a process that has run out of file descriptors.",
        f"{_RARE}a_read_without_descriptors_can_be_retried",
    ),
    "patterns/matcher.py:_unavailable:COORDINATOR_LOAD_IN_PROGRESS": Exemption(
        "It takes a machine that cannot start a process.",
        f"{_PATTERNS}a_member_is_told_to_retry_while_no_process_can_start",
    ),
    "protocol/compression.py:decompress:INVALID_RECORD": Exemption(
        "Produce refuses an unknown codec before it opens the batch.",
        f"{_RARE}an_unknown_codec_is_invalid",
    ),
    "protocol/compression.py:_cramjam:UNSUPPORTED_COMPRESSION_TYPE": Exemption(
        "It takes a kbroker without its optional codecs.",
        "tests/protocol/test_compression.py"
        "::test_without_cramjam_gzip_works_and_the_rest_name_the_cure",
    ),
    "protocol/compression.py:TooLargeError.__init__:INVALID_RECORD": Exemption(
        _OWN_LIMIT, f"{_RARE}a_batch_that_decompresses_past_the_limit_is_invalid"
    ),
    "replication/compaction_holds.py:CompactionHolds.grant:POLICY_VIOLATION": Exemption(
        _OWN_LIMIT,
        "tests/replication/test_compaction_holds.py::test_the_number_of_holds_is_bounded",
    ),
    "replication/fetch_sessions.py:FetchSessionCache.update:FETCH_SESSION_ID_NOT_FOUND": Exemption(
        _OWN_LIMIT,
        "tests/replication/test_fetch_sessions.py::test_the_partitions_in_all_sessions_are_bounded",
    ),
    "replication/partition_role.py:<module>:NOT_LEADER_OR_FOLLOWER": Exemption(
        _MOMENT, f"{_RARE}a_partition_is_not_served_before_it_is_led"
    ),
    "replication/partition_role.py:<module>:KAFKA_STORAGE_ERROR": _DEAD_PARTITION,
    "replication/partition_role.py:<module>:UNKNOWN_TOPIC_OR_PARTITION": Exemption(
        _MOMENT, f"{_RARE}a_write_that_waits_for_its_sync_hears_that_its_topic_is_gone"
    ),
    "replication/coordinator_runtime.py:CoordinatorRuntime.of:NOT_COORDINATOR": _DEAD_COORDINATOR,
    "replication/coordinator_runtime.py:CoordinatorRuntime.of:"
    "COORDINATOR_LOAD_IN_PROGRESS": Exemption(
        _MOMENT, f"{_RARE}groups_wait_until_their_shard_is_loaded"
    ),
    "replication/state_log.py:_resolve_when_committed.settle:NOT_COORDINATOR": _DEAD_COORDINATOR,
    "transactions/coordinator.py:TransactionCoordinator.check_write:CONCURRENT_TRANSACTIONS": (
        Exemption(_MOMENT, f"{_RARE_TXN}no_write_passes_before_its_partition_is_durably_added")
    ),
    "transactions/transitions.py:initialise:CONCURRENT_TRANSACTIONS": _ENDING,
    "transactions/transitions.py:writable:CONCURRENT_TRANSACTIONS": _ENDING,
    "transactions/transitions.py:_repeated:CONCURRENT_TRANSACTIONS": _ENDING,
}

_OF_A_CLUSTER = {
    "test_compacted_replicas.py::test_only_a_replica_that_cannot_lead_is_told_to_start_again": [
        "replication/fetch_pass.py:_refuse_unless_trusted:OFFSET_OUT_OF_RANGE",
        "replication/fetch_pass.py:_refuse_unless_trusted:REPLICA_NOT_AVAILABLE",
    ],
    "test_failover.py::test_a_follower_takes_over": [
        "controller/administration.py:ClusterAdministration.elect.change:PREFERRED_LEADER_NOT_AVAILABLE",
    ],
    "test_failover.py::test_an_unclean_election_needs_a_replica_that_is_up": [
        "controller/administration.py:ClusterAdministration.elect.change:ELIGIBLE_LEADERS_NOT_AVAILABLE",
    ],
    "test_moves.py::test_a_move_is_not_cancelled_when_only_new_replicas_have_the_records": [
        "controller/reassignments.py:cancel_reassignment:INVALID_REPLICA_ASSIGNMENT",
    ],
    "test_refusals.py::test_a_commit_is_refused_unless_enough_replicas_have_it": [
        "replication/state_log.py:StateLog.check_replicas:COORDINATOR_NOT_AVAILABLE",
        "replication/state_log.py:_resolve_when_committed.settle:COORDINATOR_NOT_AVAILABLE",
        "replication/state_log.py:_resolve_when_committed.settle:REQUEST_TIMED_OUT",
    ],
    "test_refusals.py::test_a_new_leader_names_no_end_that_may_be_behind_the_last_ones": [
        "api/handlers/list_offsets.py:_look_up:LEADER_NOT_AVAILABLE",
        "api/handlers/list_offsets.py:_look_up:OFFSET_NOT_AVAILABLE",
    ],
    "test_refusals.py::test_only_a_replica_fetches_as_one": [
        "replication/fetch_pass.py:_admit_follower:NOT_LEADER_OR_FOLLOWER",
        "replication/fetch_pass.py:_admit_follower:OFFSET_OUT_OF_RANGE",
        "replication/fetch_pass.py:_admit_follower:UNKNOWN_LEADER_EPOCH",
    ],
    "test_refusals.py::test_what_an_operator_may_not_do": [
        "controller/administration.py:ClusterAdministration.reassign.change:INVALID_REPLICATION_FACTOR",
        "controller/administration.py:ClusterAdministration.unregister.decide:INVALID_REQUEST",
    ],
    "test_replication.py::test_a_follower_refuses_writes_and_names_the_leader": [
        "api/handlers/produce.py:_refuse_write:NOT_LEADER_OR_FOLLOWER",
    ],
    "test_replication.py::test_deleted_records_do_not_return_with_another_leader": [
        "api/handlers/delete_records.py:_note_outcomes:REQUEST_TIMED_OUT",
    ],
    "test_replication.py::test_nothing_is_committed_below_the_minimum_isr": [
        "replication/partition.py:Partition.check_replicas:NOT_ENOUGH_REPLICAS",
    ],
    "test_replication.py::test_acks_all_waits_for_every_follower_in_sync_and_acks_one_for_none": [
        "replication/partition.py:Partition._expire:REQUEST_TIMED_OUT",
    ],
}
EXEMPT |= {
    key: Exemption("It takes several brokers.", f"tests/cluster/{test}")
    for test, keys in _OF_A_CLUSTER.items()
    for key in keys
}


def exemption_of(site):
    return EXEMPT.get(site.id) or EXEMPT.get(site.key)


def unused_exemptions(sites):
    return sorted(EXEMPT.keys() - {name for site in sites for name in (site.key, site.id)})
