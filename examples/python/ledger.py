"""The business logic, which knows nothing of Pushka. It stands in for your database."""

import threading
from collections import Counter


class InvalidOrderError(Exception):
    """The order can never be charged."""


class ConflictError(Exception):
    """This try failed, and another may succeed."""


class UnavailableError(Exception):
    """The ledger is down, whatever the order."""


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._charged: set[str] = set()
        self._balances: Counter[str] = Counter()
        self._calls = 0

    def charge(self, order: object) -> None:
        """Charges an order once, however often it is delivered."""
        match order:
            case {"order_id": str(order_id), "customer": str(customer), "amount_cents": int(cents)}:
                if cents <= 0:
                    raise InvalidOrderError("amount_cents must be positive")
            case _:
                raise InvalidOrderError("not an order")
        with self._lock:
            self._misbehave()
            # In a database: insert the id under a unique constraint, in the transaction that charges.
            if order_id not in self._charged:
                self._charged.add(order_id)
                self._balances[customer] += cents

    def forget(self, customer: str) -> None:
        with self._lock:
            self._balances.pop(customer, None)

    def _misbehave(self) -> None:
        """Fails now and then, so that the demo has something to show."""
        self._calls += 1
        if self._calls % 97 == 0:
            raise UnavailableError("the ledger is unavailable")
        if self._calls % 61 == 0:
            raise ConflictError("write conflict")
