import pytest

from reverie.dream.invitation import is_invitation_due


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("no, use pnpm, not npm", True),
        ("Nope, the fixtures live in the other package", True),
        ("It goes in the adapter, not the controller", True),
        ("We switched to Postgres last week", True),
        ("The staging host is no longer in use", True),
        ("不对，配置放在根目录", True),
        ("用 pnpm，不用 npm", True),
        ("no", False),
        ("No thanks, that is all for today", False),
        ("It fails on the second run, not sure why", False),
        ("Add a search box to the header", False),
    ],
)
def test_is_invitation_due_detects_correction_or_changed_decision(prompt, expected):
    assert is_invitation_due(prompt) == expected
