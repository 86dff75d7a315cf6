"""The text of files with markup. HTML, Markdown, TEI and VRT are read, and other kinds are refused by name."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from html.parser import HTMLParser
from itertools import chain
from pathlib import PurePath
from xml.etree import ElementTree

from elmo_cli.documents.reading.visible import clean, words_in
from elmo_cli.documents.source import PLAIN, Source, first_lines
from elmo_cli.errors import ElmoError, log

_HTML_BLOCKS = (
    "article|aside|blockquote|body|br|caption|dd|div|dl|dt|figcaption|footer|h[1-6]|header|hr|li|main|ol|option|p|pre|"
    "section|table|tbody|td|th|tr|ul"
)
_HTML_INLINE = "a|b|big|center|cite|code|em|font|i|img|s|small|span|strong|sub|sup|u|wbr"
_HTML_UNREAD = "title|script|style|template|noscript|svg|math|nav"
_TEI_BLOCKS = "ab|byline|cell|closer|dateline|div[1-7]?|head|item|l|lg|opener|p|s|salute|signed|speaker|stage|u"
_TEI_UNREAD = "teiHeader|facsimile|standOff|note|fw|del|rdg|figDesc|(?<=choice/)(?:sic|orig|abbr)"

_ATTRIBUTES = r"""(?:\s+[\w:-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+))"""
# In plain text, <unk>, <Acme Corp>, <DD> and a < b > c are not tags.
_TAG = re.compile(
    rf"(?i)<(?:/?(?P<block>(?-i:{_HTML_BLOCKS})|br|p)|/?(?-i:{_HTML_INLINE})){_ATTRIBUTES}*\s*/?>|<!--[^<>]*-->"
    r"|\x1b\[[\d;]*m"  # a terminal's colours
    rf"|</[a-z][\w:-]*>|<[a-z][\w:-]*(?:{_ATTRIBUTES}+\s*/?|\s*/)>|<(?P<name>[a-z][\w:-]*)>(?=.{{0,300}}?</(?P=name)>)"
)
_ENTITY = re.compile(r"&(?:[a-zA-Z]\w{1,30}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")
_TAG_LINE = re.compile(r"\s*<[/!?\w][^\t]*>\s*$")
_WORD_LINE = re.compile(r"\s*\S{1,30} *(\t|$)")
_ROOT = re.compile(r"(?s)(?:\s*+<(?:\?|!(?!--))[^>]*+>|\s*+<!--.*?-->)*+\s*+<(?:\w+:)?([A-Za-z][\w.-]*)(\s[^<>]*=|)")
_ARTICLE_MARK = re.compile(r'<doc id="[^<>]*>\s*$|</doc>\s*$')
# What marks a line, the share of the first lines that have to have it, and a way to the text.
_UNREAD_KINDS = {
    "LaTeX": (r"^\s*\\(documentclass|begin\{|(sub)*section\*?\{)", 0.003, "pandoc -f latex -t plain"),
    "wiki markup": (r"\[\[[^\W\d][^][]*\]\]|\{\{\w[^{}]*\||^==+[^=]+==+$", 0.2, "pandoc -f mediawiki -t plain"),
    "subtitles": (r"^[\d:]+[.,]\d{3} --> ", 0.1, "grep -vE -e '-->|^[0-9]*.?$|^WEBVTT'"),
}


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def without_tags(line: str) -> str:
    """A line of plain text without what was left in it of a web page, such as <br /> and &amp;."""
    if "<" in line or "\x1b" in line:
        line = _TAG.sub(lambda tag: " " if tag["block"] else "", line)
    return _unescaped(line)


class _Blocks:
    """Is told of a document's elements by a parser, and gathers a line for each block of text."""

    def __init__(self, blocks: str, unread: str) -> None:
        self._is_block, self._is_unread = re.compile(blocks).fullmatch, re.compile(f"(choice/)?(?:{unread})").fullmatch
        self.lines, self._parts = list[str](), list[str]()
        self._skipped, self._in_choice = list[str](), False

    def start(self, tag: str, attributes: Mapping[str, str | None]) -> None:
        tag = tag.rpartition("}")[2]
        self._in_choice |= tag == "choice"
        if self._is_unread(f"choice/{tag}" if self._in_choice else tag):
            self._skipped.append(tag)
        elif tag in ("lb", "pb", "cb"):
            self.data("\xad\n" if attributes.get("break") == "no" else "\n")
        elif tag == "w":
            self.data(" ")
        elif self._is_block(tag) and not self._skipped:
            self.close()

    def end(self, tag: str) -> None:
        tag = tag.rpartition("}")[2]
        self._in_choice &= tag != "choice"
        if self._skipped[-1:] == [tag]:
            self._skipped.pop()
        elif self._is_block(tag) and not self._skipped:
            self.close()
        elif tag == "TEI":
            self.close()
            self.lines.append("")

    def data(self, text: str) -> None:
        if not self._skipped:
            self._parts.append(text)

    def close(self) -> None:
        text = re.sub(
            r"[-\s]{0,3}\xad", "\xad", re.sub(r"\s+", lambda gap: "\n" if "\n" in gap[0] else " ", "".join(self._parts))
        )
        if words := clean(text, words_in(text)).split():
            self.lines.append(" ".join(words))
        self._parts.clear()

    def read(self, parser: HTMLParser | ElementTree.XMLParser, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            parser.feed(line + "\n")
            yield from self.lines
            self.lines.clear()
        parser.close()
        self.close()
        yield from self.lines


class _HtmlParser(HTMLParser):
    def __init__(self, target: _Blocks) -> None:
        super().__init__()
        self._target = target

    def handle_starttag(self, tag: str, _attributes: object) -> None:
        self._target.start(tag, {})

    def handle_endtag(self, tag: str) -> None:
        self._target.end(tag)

    def handle_data(self, data: str) -> None:
        self._target.data(data)


def _html(source: Source) -> Iterator[str]:
    blocks = _Blocks(_HTML_BLOCKS, _HTML_UNREAD)
    return blocks.read(_HtmlParser(blocks), source.lines)


def _markdown(source: Source) -> Iterator[str]:
    from markdown_it import MarkdownIt

    text = re.sub(r"(?s)\A---\n\w+:.*?\n---\n", "", "\n".join(source.lines))  # front matter
    return _html(replace(source, lines=iter([MarkdownIt().enable(["table", "strikethrough"]).render(text)])))


def _tei(source: Source) -> Iterator[str]:
    blocks = _Blocks(_TEI_BLOCKS, _TEI_UNREAD)
    try:
        yield from blocks.read(ElementTree.XMLParser(target=blocks), source.lines)
    except ElementTree.ParseError as error:
        raise ElmoError(f"{source.name} is not well-formed XML ({error}). Mend it.") from None


def _vrt(source: Source) -> Iterator[str]:
    """A word is the first column of its line. An element within a sentence, such as a name's, does not end it."""
    words: list[str] = []
    for line in chain(source.lines, [""]):
        if line.strip() and not _TAG_LINE.match(line):
            words.append(_unescaped(line.strip().partition("\t")[0]))
        elif end := re.match(r"\s*($|</(s|sent|sentence|p|paragraph|(text|doc))>)", line):
            if words:
                yield " ".join(words)
            if end[3]:
                yield ""
            words = []


def _articles(source: Source) -> Iterator[str]:
    return ("" if _ARTICLE_MARK.match(line) else without_tags(line) for line in source.lines)


def _kind_of(source: Source) -> tuple[str, Callable[[Source], Iterator[str]] | str] | None:
    """The markup's name, with its reader or else a command that gives its text."""
    rows, suffixes = [line[:10_000] for line in source.head if line.strip()], PurePath(source.name.lower()).suffixes
    start = "\n".join(rows)
    root, attributes = found.groups() if (found := _ROOT.match(start)) else ("", "")
    if root in ("TEI", "TEI.2", "teiCorpus"):
        return "TEI", _tei
    if root.lower() == "html" or {".html", ".htm", ".xhtml"} & {*suffixes} or re.match(r"(?i)\s*<!doctype html", start):
        return "HTML", _html
    if {".md", ".markdown"} & {*suffixes}:
        return "Markdown", _markdown
    is_xml = root and (attributes or f"</{root}>" in start or _TAG_LINE.match(rows[0])) and root != "unk"
    others = [row for row in rows if not _TAG_LINE.match(row)]
    has_a_word_a_line = sum(bool(_WORD_LINE.match(row)) for row in others) > 0.9 * len(others)
    is_vertical = is_xml and has_a_word_a_line and len(others) > 0.3 * len(rows)
    if rows and _ARTICLE_MARK.match(rows[0]) and (" url=" in rows[0] or not is_vertical):
        return "WikiExtractor's articles", _articles
    if is_vertical:
        return "VRT", _vrt
    if is_xml and not re.fullmatch(f"{_HTML_BLOCKS}|{_HTML_INLINE}", root):
        return f"XML or SGML (<{root}>)", "xmllint --recover --xpath '//ELEMENT//text()'"
    for name, (mark, share, command) in _UNREAD_KINDS.items() if source.format == PLAIN else ():
        if sum(bool(re.search(mark, row)) for row in rows) > max(share * len(rows), 1):
            return name, command
    return None


def without_markup(source: Source, labelled: bool = False) -> Source:
    """A file with markup becomes plain text, with a paragraph or a sentence on each line. Others stay as they are."""
    if source.layout.format != "auto" or not source.may_be_plain:
        return source
    if not (kind := _kind_of(source)):
        return source
    name, read = kind
    if labelled:
        raise ElmoError(f"{source.name} is {name}, from which elmo reads no labels. Give a table or CoNLL columns.")
    if isinstance(read, str):
        raise ElmoError(
            f"{source.name} is {name}, and its markup would be read as words. Take out its text, as with: "
            f"{read} FILE > plain.txt. --format text reads every line as it is."
        )
    log.warning(f"Reading {source.name} as {name}, without the markup. --format text reads every line as it is.")
    head = first_lines(lines := read(source), len(source.head))
    return replace(
        source, format=PLAIN, lines=chain(head, lines), head=head, layout=replace(source.layout, format=PLAIN)
    )
