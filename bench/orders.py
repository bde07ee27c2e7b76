"""Order events like a shop's: ids that never repeat, Faker's names and addresses, few products."""

import json
import random
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from faker import Faker
from load import producer_for
from servers import Server

CATALOGUE = [
    ("Trackball Mouse", "Electronics", 34.99),
    ("Docking Station", "Electronics", 119.0),
    ("Noise-Cancelling Headset", "Electronics", 79.5),
    ("Portable SSD", "Electronics", 94.99),
    ("Monitor Riser", "Office", 27.99),
    ("Gel Pen Pack", "Office", 8.49),
    ("Floor Lamp", "Home", 44.99),
    ("Electric Kettle", "Home", 31.99),
]

Event = tuple[bytes, bytes]


def make_orders(count: int) -> list[Event]:
    """Keys and values, the same on every run."""
    fake = Faker()
    fake.seed_instance(1)
    dice = random.Random(1)
    placed_at = datetime(2026, 1, 5, tzinfo=UTC)
    events = []
    for _ in range(count):
        number = dice.randrange(len(CATALOGUE))
        name, category, price = CATALOGUE[number]
        quantity = dice.randint(1, 5)
        customer = f"CUST-{dice.randint(1000, 9999)}"
        placed_at += timedelta(seconds=dice.uniform(0.1, 0.5))
        order = {
            "order_id": fake.uuid4(),
            "customer_id": customer,
            "customer_name": fake.name(),
            "product_id": f"PROD-{number + 1:03}",
            "product_name": name,
            "category": category,
            "quantity": quantity,
            "unit_price": price,
            "total_amount": round(price * quantity, 2),
            "order_timestamp": placed_at.isoformat(),
            "shipping_address": ", ".join(fake.address().splitlines()),
        }
        events.append((customer.encode(), json.dumps(order).encode()))
    return events


def send_orders(server: Server, topic: str, events: Iterable[Event], batch_events: int) -> None:
    """Returns once all are acknowledged."""
    # It lingers long enough that every batch but the last is full.
    producer = producer_for(server, topic, {"batch.num.messages": batch_events, "linger.ms": 500})
    for key, value in events:
        while True:
            try:
                producer.produce(topic, value, key)
                break
            except BufferError:
                producer.poll(0.01)
    producer.flush()
