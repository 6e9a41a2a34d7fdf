from datetime import UTC, datetime

from reverie import Message
from reverie.retrieval import metadata_cache


def test_load_metadata_cache_across_batches_keeps_names_with_separators(vault, monkeypatch):
    monkeypatch.setattr(metadata_cache, "_LOAD_BATCH_SIZE", 2)
    speakers = ['Ana, "the boss"', "line\nbreak", "", None, "王\u2028伟"]
    time = datetime(1969, 12, 31, tzinfo=UTC)
    vault.ingest(Message(str(index), 'a,\n"b"', time, "user", "hello", name) for index, name in enumerate(speakers))
    vault.remember("Ana lives in Porto.")
    with vault.store.snapshot():
        cache = metadata_cache.load_metadata_cache(vault.store)
    seqs = cache.is_message.nonzero()[0]
    assert cache.speaker_code[seqs].tolist() == [cache.speaker_codes.get(name) for name in speakers]
    assert cache.next_seq[seqs].tolist() == [*seqs[1:], metadata_cache.NULL_SEQ]
    assert set(cache.timestamp[seqs]) == {-86_400_000_000}
    assert (cache.record_count, cache.memory_count) == (6, 1)
