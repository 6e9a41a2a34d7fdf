"""Conversion of Anki's HTML fields to plain text."""

from html.parser import HTMLParser

BLOCK_TAGS = {"div", "p", "li", "ul", "ol", "tr", "pre", "blockquote", "hr", "h1", "h2", "h3", "h4", "h5", "h6"}
TAG_REPLACEMENTS = {"br": "\n", "li": "- ", "td": " ", "th": " ", "sup": "^", "sub": "_"}
HIDDEN_TAGS = {"script", "style"}


def convert_html_to_text(html: str) -> str:
    parser = _TextExtractor()
    parser.feed(html)
    parser.close()
    return "".join(parser.pieces)


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.is_hidden = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self.is_hidden = tag in HIDDEN_TAGS
        if tag in TAG_REPLACEMENTS:
            self.pieces.append(TAG_REPLACEMENTS[tag])
        elif tag == "img":
            self.pieces.append(f"[image: {dict(attrs).get('src')}]")

    def handle_endtag(self, tag: str) -> None:
        self.is_hidden = False
        if tag in BLOCK_TAGS and self.pieces and not self.pieces[-1].endswith("\n"):
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self.is_hidden:
            self.pieces.append(data)
