"""A shop whose billing is stuck, and in which order 4711 was placed, paid, and not cancelled."""

from contextlib import closing, contextmanager

from confluent_kafka import Consumer, Producer

from tests.support.waiting import TIMEOUT_S


@contextmanager
def stuck_shop(address):
    """The topic `orders` must exist."""
    orders = Producer({"bootstrap.servers": address, "transactional.id": "shop"})
    orders.init_transactions(TIMEOUT_S)
    for state in "placed", "cancelled", "paid":
        orders.begin_transaction()
        for number in range(4700, 4720):
            orders.produce("orders", f'{{"order":{number},"state":"{state}"}}', str(number))
        orders.flush(TIMEOUT_S)
        (orders.abort_transaction if state == "cancelled" else orders.commit_transaction)(TIMEOUT_S)
    settings = {"group.id": "billing", "client.id": "biller-1", "enable.auto.commit": False}
    with closing(
        Consumer(settings | {"bootstrap.servers": address, "auto.offset.reset": "earliest"})
    ) as biller:
        biller.subscribe(["orders"])
        biller.commit(biller.poll(TIMEOUT_S), asynchronous=False)
        yield orders
