import json

from hypothesis import given
from hypothesis import strategies as st

from reverie.interfaces.setup.config_editor import JsonDocument

separators = st.sampled_from(["", " ", "\n  ", ' /* , } " */ ', " // ], {\n", "\r\n\t"])
json_values = st.recursive(st.none() | st.text(',/*"\\}é', max_size=4), lambda inner: st.lists(inner, max_size=2))


@given(st.dictionaries(st.sampled_from("abc"), json_values, min_size=1), st.data())
def test_json_edit_preserves_other_values_and_comments(members, data):
    def draw_separator():
        return data.draw(separators)

    text = (
        "{"
        + ",".join(f'{draw_separator()}"{key}":{json.dumps(value)}{draw_separator()}' for key, value in members.items())
        + "}"
    )
    document = JsonDocument(text)
    document.set_value(["new", "inner"], [1])
    assert document.data == members | {"new": {"inner": [1]}}
    document = JsonDocument(text)
    removed_key = data.draw(st.sampled_from(sorted(members)))
    document.remove_value([removed_key])
    assert document.data == {key: value for key, value in members.items() if key != removed_key}
    assert all(document.text.count(comment) == text.count(comment) for comment in ('/* , } " */', "// ], {"))
