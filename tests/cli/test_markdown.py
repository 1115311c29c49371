"""Markdown that streams to a terminal."""

import io
import re
from functools import partial
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from sessiond.cli.markdown.blocks import MarkdownReader
from sessiond.cli.render.output import has_style
from sessiond.cli.render.streaming import StreamedText
from tests.support import growth
from tests.support.growth import Attack
from tests.support.terminal import STYLE, broken_words, shown_lines


class Screen(io.StringIO):
    def isatty(self):
        return True


def written(text, step=3, columns=40, finish=True, **env):
    screen = Screen()
    env = {"COLUMNS": str(columns), "TERM": "xterm", "NO_COLOR": ""} | env
    with mock.patch.dict("os.environ", env):
        reply = StreamedText(screen, partial(MarkdownReader, styles=has_style(screen)))
        for start in range(0, len(text), step):
            reply.write(text[start : start + step])
        if finish:
            reply.flush()
    return screen.getvalue()


def shown(text, **how):
    return shown_lines(written(text, **how))


def test_headings_lists_and_quotes_wrap_under_their_own_text():
    assert shown(
        "\n## Plan\r\n\r\n\r\n10. Take the **well-known early ferry** to the island\n"
        "    - and see [the map](https://a.example/m)\n\n"
        "> Mind the gap between the boat and the quay\n***\n\n"
    ) == [
        "Plan",
        "",
        "10. Take the well-known early ferry to",
        "    the island",
        "    • and see the map",
        "      (https://a.example/m)",
        "",
        "│ Mind the gap between the boat and the",
        "│ quay",
        "─" * 40,
    ]


def test_emphasis_holds_across_rows_and_other_marks_stay():
    assert "\x1b[1mone two\x1b[0m\n\x1b[1mthree\x1b[0m" in written("**one two three**", 99, 9)
    assert "\x1b[1m首都：\x1b[0mです" in written("東京は**首都：**です", 99)
    for text in (
        "2 * 3 * 4 in a[0] of my_own_name",
        "<div>a & b</div> *.py",
        "#1 is `open",
        "文件_名称_甲",
    ):
        assert shown(text) == [text]


def test_code_is_verbatim_and_a_long_line_stays_one_line():
    call = "result = function(argument_one, argument_two, **more)"
    code = ["````python", "# not a heading", 'a = """x', "", 'if"""', "```", call, "````"]
    *lines, long, end, after = shown("\n".join([*code, "*after*"]))
    assert (lines, end, after) == (code[:6], "````", "after")
    assert long.split() == call.split() and long[40:] == "argument_two, **more)"
    assert '\x1b[32mif"""' in written("\n".join(code), step=999)
    assert shown("- ```sh\n  a *b* c\n  ```\n*d*") == ["- ```sh", "  a *b* c", "  ```", "d"]


def test_a_table_is_aligned_and_loses_no_cell():
    table = "| City | 人口 |\n|---|--:|\n| **Kyoto** and its hills | 14 |\n| a\\|b | 5 | extra |"
    assert shown(table, columns=28) == [
        "City          │ 人口 │",
        "──────────────┼──────┼──────",
        "Kyoto and its │   14 │",
        "hills         │      │",
        "a|b           │    5 │ extra",
    ]
    assert shown(table, columns=12)[1:5] == ["City: Kyoto", "  and its", "  hills", "人口: 14"]
    assert shown("| no table |\ntext") == ["| no table |", "text"]


def test_a_long_table_shows_before_it_ends():
    table = "| n |\n|--|\n" + "".join(f"| {n} |\n" for n in range(90))
    assert "79" in shown(table, finish=False)
    assert shown(table)[2:] == [str(n) for n in range(90)]


def test_chinese_and_japanese_fill_the_row_and_no_stop_starts_one():
    assert shown("東京は日本の首都。「見所」が多い", columns=16) == [
        "東京は日本の首",
        "都。「見所」が多",
        "い",
    ]


def test_the_last_words_show_before_they_are_settled():
    assert shown("Wait for **the res", finish=False) == ["Wait for **the res"]
    assert shown("Wait for **the res", finish=False, TERM="dumb") == ["Wait for **the"]


def test_an_address_wider_than_the_screen_stays_whole():
    address = "https://a.example/" + "path/" * 150
    assert shown(f"See {address} now") == ["See", address, "now"]


@pytest.mark.parametrize("env", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_without_styles_the_marks_stay(env):
    text = "# Title\n**bold** and `code`\n```python\nif a: pass\n```"
    assert not STYLE.search(written(text, **env)) and shown(text, **env) == text.splitlines()


@pytest.mark.parametrize(
    "form", ["{}", "`{}`", "```sh\n{}", "|{}|\n|-|\n|{}|", "[{}](a{})", "![{}](a)"]
)
def test_escape_codes_are_harmless_everywhere(form):
    nasty = "a\x1b[2J\x1b]0;owned\x07\x9b1m\u202e&#27;[1m&#x202e;&#13;\rb"
    text = "".join(shown(form.replace("{}", nasty), columns=200))
    assert "owned" in text and not re.search("[\x07\r\x9b\u202e]", text)


WORDS = ("alpha", "well-known", "x" * 25, "東京", "7")
MARKS = (*"*_`[]|>-#\t。", "**", "```", "](a)", "1. ", "- ", "|-|-|", "  ", "\r\n", *"\n\n\n     ")


@settings(max_examples=250)
@given(
    st.lists(st.sampled_from(WORDS + MARKS), max_size=40), st.integers(1, 7), st.integers(28, 60)
)
def test_cuts_in_the_stream_change_nothing_and_no_word_is_lost_or_broken(parts, step, columns):
    text = "".join(f"{part} " if part in WORDS else part for part in parts)
    streamed = written(text, step, columns)
    lines = shown_lines(streamed)
    assert lines == shown(text, step=9999, columns=columns)
    assert [line for line in broken_words(streamed, columns) if not line.endswith("-")] == []
    for word in WORDS[:3]:
        assert "\n".join(lines).count(word) >= text.count(word)


def test_prose_never_reaches_past_the_edge():
    text = "> - Some *words* and 東京の旅 🎉 with `code spans` in them. " * 20
    for columns in range(12, 50, 5):
        assert max(map(cell_len, shown(text, columns=columns))) <= columns


def test_the_work_is_linear():
    middles = ("word ", "x", "*a ", "[", "` ``", "- item\n", "東", " ", "> ", "\u0301")
    attacks = [
        *(Attack("", middle, "") for middle in middles),
        Attack('```python\n"""\n', "text\n", ""),
        Attack("```\n", "x ", ""),
        Attack("|a|b|\n|-|-|\n", "|one|two|\n", ""),
        Attack("|", "a|", ""),
    ]
    written("```python\na")
    assert growth.too_slow(partial(written, step=20), attacks) is None
