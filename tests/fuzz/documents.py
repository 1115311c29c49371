"""A Word file's XML, or a PDF's page: its text can be stored, and our code never fails on it."""

import json
import logging
import traceback

from sessiond.core.documents import Flaw
from sessiond.prompt.documents import parsers
from tests.fuzz.common import assert_storable
from tests.support.documents import SCAN, docx, page, paragraph, pdf

WORDS = [
    *("<w:p/>", "<w:tr/>", "<w:tc/>", "<w:tbl/>", "<w:br/>", "<w:tab/>", "<w:vMerge/>", "&#x202e;"),
    *(
        "-1",
        "0",
        "99999999",
        "x",
        "heading 1",
        "bullet",
        "restart",
        " Tj ",
        " TJ ",
        "<D800>",
        "<00>",
    ),
]
_NUMBERING = (
    '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="1"><w:numFmt w:val="decimal"/></w:lvl>'
    '</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
)
_NOTE = f'<w:footnote w:id="2">{paragraph("Note")}</w:footnote>'
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def seeds():
    item = '<w:pPr><w:numPr><w:ilvl w:val="1"/><w:numId w:val="1"/></w:numPr></w:pPr>'
    runs = '<w:r><w:t>a</w:t><w:footnoteReference w:id="2"/></w:r>'
    yield f"<w:p>{item}{runs}</w:p>\n{_NUMBERING}\n{_NOTE}".encode()
    cell = f'<w:tc><w:tcPr><w:gridSpan w:val="2"/><w:vMerge/></w:tcPr>{paragraph("b")}</w:tc>'
    yield f"<w:tbl><w:tr>{cell}</w:tr><w:tr>{cell}</w:tr></w:tbl>".encode()
    yield page("one", "two") + b" " + SCAN


def check(data):
    """A Word file's body, numbering and footnotes have a line each."""
    if data.startswith(b"<"):
        body, numbering, notes, *_ = [*data.decode(errors="replace").split("\n"), "", ""]
        file, read = docx(body, numbering=numbering, footnotes=notes), parsers._word
    else:
        file, read = pdf(data, "last"), parsers._pdf
    found = json.loads(parsers.parse(file))
    assert_storable(found)
    assert found["text"] or found["flaw"] in Flaw.__members__
    if read is parsers._pdf:
        assert "last" in found["text"], "one page spoiled another"
    elif found.get("flaw") == "DAMAGED":
        try:
            read(file)
        except Exception as error:
            if traceback.extract_tb(error.__traceback__)[-1].filename == parsers.__file__:
                raise
