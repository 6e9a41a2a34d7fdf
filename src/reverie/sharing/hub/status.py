"""The state of a membership as of the last sync. It requires no connection."""

from datetime import datetime

from reverie.sharing.hub import confirmations, projection
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.protocol import Access
from reverie.sharing.types import HubStatus, Problem, SharedScope


def get_hub_status(member: Member) -> HubStatus:
    mirror, login = member.mirror, member.membership.login
    with mirror.snapshot():
        last_sync, access_lists = mirror.get_state("synced"), member.get_access_lists()
        row_counts = mirror.count_live_memories()
        published_scopes, member_names = member.list_opt_ins("publish"), member.get_public_keys().keys()
        cases = projection.list_active_cases(mirror)
        scopes = [
            SharedScope(
                scope=scope or None,
                may_write=may_write,
                published=scope in published_scopes,
                memories={writer: count for row_scope, writer, count in row_counts if row_scope == scope},
                readers=sorted({member.steward, *(access_lists.get(scope) or Access()).readers}),
            )
            for scope, may_write in member.get_grants().items()
        ]
        own_rows = [
            row
            for stream in mirror.list_streams()
            if stream.writer == member.name
            for row in mirror.list_stream_rows(stream)
        ]
        return HubStatus(
            name=member.name,
            steward=member.steward,
            is_steward=member.is_steward,
            address=f"{login['host']}:{login['port']}/{login['dbname']}",
            key=member.membership.key,
            last_sync=datetime.fromisoformat(last_sync["at"]) if last_sync else None,
            model_version=max(member.get_ontology_sources(), default=0),
            members=sorted(member_names),
            invited=sorted(member.get_invitation_keys().keys() - member_names),
            trusted=member.list_opt_ins("trust"),
            scopes=scopes,
            rulings=sum(case.ruling.keep is not None for case in cases),
            open_conflicts=len(projection.filter_pending_cases(cases)),
            rejected=[Problem(**problem) for problem in last_sync["rejected"]] if last_sync else [],
            unconfirmed=confirmations.list_unconfirmed_readers(member, own_rows),
        )
