"""Seeded order events that fit etc/schema/orders.json, and the totals that they should give."""

import itertools
import json
import random
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from support.cluster import Cluster, Record

Order = dict[str, Any]

CATEGORIES = ["Books", "Café", "Garden", "Toys", "家電"]
OPENING = datetime(2025, 3, 1, 9, tzinfo=UTC)


def order(number: int) -> Order:
    """The same order for the same number."""
    dice = random.Random(number)
    quantity, cents = dice.randint(1, 5), dice.randint(99, 49_999)
    customer, product = dice.randrange(500), dice.randrange(40)
    return {
        "order_id": f"order-{number:08}",
        "customer_id": f"CUST-{customer}",
        "customer_name": f"Customer {customer}",
        "product_id": f"PROD-{product}",
        "product_name": f"Product {product}",
        "category": CATEGORIES[product % len(CATEGORIES)],
        "quantity": quantity,
        "unit_price": cents / 100,
        "total_amount": quantity * cents / 100,
        "order_timestamp": (OPENING + timedelta(microseconds=number * 1_001)).isoformat(),
        "shipping_address": f"{customer} High Street\nTown {customer % 9}",
    }


def records(orders: Iterable[Order]) -> Iterable[Record]:
    """Orders as JSON, keyed by customer."""
    return ((each["customer_id"], json.dumps(each)) for each in orders)


def cents_by_category(orders: Iterable[Order]) -> dict[str, int]:
    """What a query that sums `total_amount` by category should give, in cents."""
    totals: Counter[str] = Counter()
    for each in orders:
        totals[each["category"]] += round(each["total_amount"] * 100)
    return dict(totals)


@contextmanager
def steady_orders(cluster: Cluster, topic: str) -> Iterator[list[Order]]:
    """Sends orders, through any broker restart, until the block ends. The list then holds them."""
    sent: list[Order] = []
    done = threading.Event()

    def orders() -> Iterator[Order]:
        for number in itertools.count():
            if done.wait(0.005):
                return
            sent.append(order(number))
            yield sent[-1]

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(cluster.produce, topic, records(orders()))
        try:
            yield sent
        finally:
            done.set()
        sender.result()
