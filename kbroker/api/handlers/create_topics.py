"""CreateTopics creates topics, and reports the configs that each will have."""

from kbroker.api.acl_rules import check_config_acls, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task, unless_validate_only
from kbroker.config.description import describe_topic, origin_of_value
from kbroker.controller.config_rules import broker_layers
from kbroker.controller.topic_rules import TopicPlan, TopicSpec, check_request_size
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.create_topics import (
    CreatedTopic,
    CreatedTopicConfig,
    CreateTopicsRequest,
    CreateTopicsResponse,
    NewTopic,
)
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import count_in_steps, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced


@in_task
async def handle(request: CreateTopicsRequest, call: Call) -> CreateTopicsResponse:
    counts = await paced(count_in_steps(topic.name for topic in request.topics))
    specs, duplicates, pacer = [], {}, Pacer()
    repeated = ApiError(Error.INVALID_REQUEST, "The request names this topic twice.")
    for topic in request.topics:
        if counts[topic.name] == 1:
            specs.append(await paced(_spec_of(topic), pacer=pacer))
        else:
            duplicates[topic.name] = _error_result(topic.name, repeated)
        await pacer.breathe()
    await paced(check_request_size(specs, call.config))
    outcomes = await call.topics.create(specs, validate_only=request.validate_only)
    results = []
    for spec, outcome in zip(specs, outcomes, strict=True):
        results.append(
            _created(outcome, call)
            if isinstance(outcome, TopicPlan)
            else _error_result(spec.name, outcome)
        )
        await pacer.breathe()
    results += duplicates.values()
    return CreateTopicsResponse(topics=results)


def error_response(
    request: CreateTopicsRequest, error: ApiError, call: Call
) -> Steps[CreateTopicsResponse]:
    topics = yield from list_in_steps(_error_result(topic.name, error) for topic in request.topics)
    return CreateTopicsResponse(topics=topics)


def _spec_of(topic: NewTopic) -> Steps[TopicSpec]:
    configs = {}
    for config in topic.configs:
        configs[config.name] = config.value
        yield None
    assignments = yield from list_in_steps(
        (a.partition_index, a.broker_ids) for a in topic.assignments
    )
    return TopicSpec(
        topic.name, topic.num_partitions, topic.replication_factor, configs, assignments
    )


def _created(plan: TopicPlan, call: Call) -> CreatedTopic:
    if not call.authorizer.may(Operation.DESCRIBE_CONFIGS, Resource.TOPIC, plan.name):
        denied = Error.TOPIC_AUTHORIZATION_FAILED
        return CreatedTopic(plan.name, plan.id, error_message=None, topic_config_error_code=denied)
    layers = broker_layers(call.image, call.config)
    # Unlike DescribeConfigs, this repeats each value as it was spelt.
    configs = [
        CreatedTopicConfig(
            each.name,
            plan.configs.get(each.name, each.value),
            False,
            origin_of_value(each.name, plan.configs, layers),
        )
        for each in describe_topic(plan.configs, layers)
    ]
    return CreatedTopic(
        plan.name,
        plan.id,
        error_message=None,
        num_partitions=len(plan.replicas),
        replication_factor=len(plan.replicas[0]),
        configs=configs,
    )


def _error_result(name: str, error: ApiError) -> CreatedTopic:
    return CreatedTopic(name, error_code=error.code, error_message=error.message)


def _authorize_topic(topic: NewTopic, call: Call) -> Steps[None]:
    if not call.authorizer.may(Operation.CREATE, Resource.CLUSTER):
        call.require(Operation.CREATE, Resource.TOPIC, topic.name)
    yield from check_config_acls(topic.name, topic.configs, call)


HANDLER = ApiHandler[CreateTopicsRequest, CreateTopicsResponse](
    handle,
    error_response,
    acl=per_item(error_response, lambda r: r.topics, lambda r: r.topics, _authorize_topic),
    is_audited=unless_validate_only,
)
