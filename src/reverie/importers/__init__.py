"""Import of transcripts, chat exports, instruction files and notes. To add a transcript format, see formats.py."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.importers import (
        activity,
        agent_memory,
        authorship,
        content,
        detection,
        documents,
        files,
        fixes,
        formats,
        identity,
        importer,
        ingestion,
        job,
        markdown,
        memory_stores,
        note_files,
        parsers,
        pauses,
        project_slugs,
        report,
        rule_files,
        statements,
        text_worker,
        transcript,
        write_queue,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
