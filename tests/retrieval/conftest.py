from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from reverie import Message
from tests.support.models import embedder, make_tiny_model

__all__ = ["embedder", "make_tiny_model"]


@pytest.fixture
def make_message():
    """A message factory. By default each is a user message in a new session, an hour after the previous one."""
    indices = count()

    def build_message(text, **fields):
        index = next(indices)
        timestamp = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=index)
        defaults = {"id": f"m{index}", "session": f"s{index}", "time": timestamp, "role": "user", "text": text}
        return Message(**defaults | fields)

    return build_message
