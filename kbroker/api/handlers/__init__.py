"""One module per Kafka API, named as in `protocol.apis`. Each has two functions:

handle(request, call)           the response, or a future or coroutine of it
refuse(request, refusal, call)  the response when `handle` raises `ApiError`

Either may be written as `Steps` that end in its result, and must be if its work can be long.
"""
