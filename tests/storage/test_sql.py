from reverie.storage.sql import bind_set, build_filter, render_sql


def test_render_sql_binds_values_and_inlines_fragments():
    table_name, key = "notes", "'; DROP TABLE notes; --"
    condition = t"key = {key}"
    assert render_sql(t"SELECT {1} FROM {table_name:raw} WHERE {condition} LIMIT {2}") == (
        "SELECT ? FROM notes WHERE key = ? LIMIT +?",
        [1, key, 2],
    )


def test_bind_set_of_an_iterator_can_be_used_twice(vault):
    numbers = bind_set(iter([1, 2]))
    assert vault.store.fetch_rows(t"SELECT 2 IN {numbers}, 1 IN {numbers}, 3 IN {numbers}") == [(1, 1, 0)]


def test_build_filter_distinguishes_none_from_an_empty_collection(vault):
    assert vault.store.fetch_column(t"SELECT id FROM vault WHERE {build_filter(id=None)}") == [vault.store.id]
    assert vault.store.fetch_column(t"SELECT id FROM vault WHERE {build_filter(id=[])}") == []
