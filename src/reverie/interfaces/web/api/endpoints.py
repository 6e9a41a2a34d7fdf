"""The facade methods that the API exposes, less every parameter that names a file, a host or a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

RECEIPT_ID_PATTERN = r"^n[0-9a-f]{16}$"  # the facade treats any other value as a file path


@dataclass(frozen=True)
class Endpoint:
    tag: str
    method: str
    excluded_parameters: tuple[str, ...] = ()  # these keep their defaults
    narrowed_types: Mapping[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return f"study/{self.method}" if self.tag == "study" else self.method


def _list_endpoints(tag: str, methods: str) -> list[Endpoint]:
    return [Endpoint(tag, method) for method in methods.split()]


ENDPOINTS = [
    *_list_endpoints("records", "ingest get conversation memories remember edit retire reinstate scopes status"),
    *_list_endpoints(
        "records", "history vote entity entities summarize_entity alias list_conversations read_conversation"
    ),
    *_list_endpoints("recall", "recall context find_fix servings blocks set_block"),
    Endpoint("recall", "index", excluded_parameters=("progress",)),
    *_list_endpoints("review", "pending count_pending approve reject conflicts resolve decisions undo"),
    *_list_endpoints("review", "request_erasure ask_to_forget suggest_learning"),
    *_list_endpoints(
        "dreams", "gather brief estimate_dream dream_due dream_if_due dream_log rollback dream_again feedback reflect"
    ),
    *_list_endpoints("dreams", "rules sync_rules skills add_skill"),
    Endpoint("dreams", "dream", excluded_parameters=("learner",)),  # where the evidence is sent is a setting
    Endpoint("dreams", "dream_all", excluded_parameters=("learner", "progress")),
    Endpoint("dreams", "export_skills", excluded_parameters=("folder",)),
    *_list_endpoints("audit", "forget trace log receipts verify_if_due last_verification verify_isolation assess"),
    Endpoint("audit", "verify", excluded_parameters=("checkpoints",)),
    Endpoint("audit", "checkpoint", excluded_parameters=("path",)),
    Endpoint("audit", "check_receipt", narrowed_types={"receipt": Annotated[str, Field(pattern=RECEIPT_ID_PATTERN)]}),
    *_list_endpoints("sharing", "sharing_status unmount adopt state_fact recompute sync_if_joined"),
    *_list_endpoints("sharing", "sync sync_if_enabled sync_status sync_exclude"),
    *_list_endpoints("sharing", "hub_status hub_invite hub_publish hub_sync hub_revoke hub_leave hub_trust"),
    *_list_endpoints("sharing", "hub_model hub_change_model hub_merge hub_conflicts hub_rule"),
    *_list_endpoints("study", "add get edit remove search next_card due review undo intervals history"),
    *_list_endpoints("study", "concepts concept add_concept unrelate rename_concept remove_concept"),
    *_list_endpoints("study", "inbox dismiss reopen progress forecast forgetting_curve"),
]
