"""`thread report`: its figures, and the page as a browser shows it."""

import re
import stat
from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from sessiond.cli.thread import charts
from sessiond.protocol.results import ModelCall
from tests.support.billing import PRICES, reply
from tests.support.browser import CHROMIUM, Browser
from tests.support.console import run
from tests.support.provider import SUMMARY
from tests.support.samples import PNG, assistant, chatter, result, user

MARKUP = (
    "</div></title></script></style><script>window.ran = 1</script>"
    '<img src=x.png onerror="window.ran = 1"> {{ 7 * 7 }} &amp; (a+b)'
)


@pytest.fixture
def page(daemon, provider, home):
    """The report of a thread that has markup wherever text can be stored."""
    rpc = daemon.start(lab=PRICES)
    rpc("memory/add", text="Likes <u>underlines</u>")
    thread = rpc.thread(title=MARKUP)
    picture = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": PNG}}]
    thread.append([user(MARKUP), assistant("", ("c", "<i>", MARKUP)), result("c", "Ferry at nine")])
    thread.append([user(picture), *chatter(6, words=300)])
    provider.script(reply("one", 4000, 0), reply("two", 4000, 3000), reply("three", 600, 0))
    provider.script(reply(f"{SUMMARY} <u>summary</u>", 5000, None), model="small")
    thread.turn()
    thread.turn()
    thread.compact(keep_recent_tokens=0)
    thread.turn("When is the ferry?")
    daemon.stop()
    run("thread", "report", thread.id, "-o", home / "report.html")
    return home / "report.html"


def test_the_page_is_private_and_its_markup_is_its_own(page):
    text = page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert text.count("<script") == 1 and not re.search("<img|<u>|<i>", text)
    assert all(link.startswith("#") for link in re.findall(r'(?:href|src)="(.*?)"', text))
    assert '<dd id="total-cost">$0.1130</dd>' in text


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
def test_in_a_browser(page, tmp_path):
    with closing(Browser(tmp_path)) as browser:
        browser.open(page)
        assert browser.texts("h1") == browser.texts("article .text")[:1] == [MARKUP]
        assert browser.value("document.title") == MARKUP and browser.value("window.ran") is None
        messages, _, *figures = browser.texts("dd")
        assert (messages, figures) == ("22", ["1", "4", "35%", "$0.1130"])
        summary, block = browser.texts("#generation-1 .text")
        assert summary.endswith("<u>summary</u>") and "Likes <u>underlines" in block

        def boxes(selector):
            every = f"[...document.querySelectorAll({selector!r})]"
            return browser.value(f"{every}.map(e => e.getBBox()).map(b => [b.x, b.height])")

        cached, fresh = (boxes(f"#cache-chart .{kind}")[1][1] for kind in ("cached", "fresh"))
        assert cached / fresh == pytest.approx(3, rel=0.02)
        ((mark, _),) = boxes("#context-chart .compaction path")
        line = browser.value("document.querySelector('#context-chart .line').getAttribute('d')")
        steps = [(float(x), float(y)) for x, y in re.findall(r"H([\d.]+)V([\d.]+)", line)]
        drops = [x for (_, before), (x, after) in pairwise(steps) if after > before]
        assert drops == [pytest.approx(mark)]

        def search(text):
            browser.type("#query", text)
            return browser.texts("#found")[0], browser.value("CSS.highlights.get('found').size")

        assert search("FERRY") == ("2 of 22 messages", 2)
        assert browser.texts("article:not([hidden]) details[open] .text") == ["Ferry at nine"]
        assert search("ferry when") == ("1 of 22 messages", 2)
        assert search("(a+b) <img") == ("2 of 22 messages", 4)
        assert search(" ") == ("22 messages", 0) and not browser.texts("article details[open]")

        for scheme, width in (("light", 1200), ("dark", 380)):
            browser.look(scheme, width, 800)
            style = "getComputedStyle(document.body)"
            ink, paper = (
                sum(map(int, re.findall(r"\d+", browser.value(f"{style}.{name}"))))
                for name in ("color", "backgroundColor")
            )
            assert (paper - ink if scheme == "light" else ink - paper) > 500
            assert browser.value("document.documentElement.scrollWidth") <= width
        fetched = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
        assert fetched == [page.as_uri()]
        assert browser.seen("Log.entryAdded") == browser.seen("Runtime.exceptionThrown") == []


def test_a_thread_with_no_calls_or_no_messages_has_a_report(rpc, home, monkeypatch):
    thread = rpc.thread()
    assert "The thread has no messages" in run("thread", "report", thread.id, "-o-").out
    thread.append(chatter(2))
    monkeypatch.chdir(home)
    run("thread", "report", thread.id)
    text = (home / f"{thread.id}.html").read_text()
    assert 'id="context-chart"' in text and "No cost is on record" in text
    failed = run("thread", "report", thread.id, "-o", home / "absent" / "x.html", status=1)
    assert "cannot be written" in failed.err


def test_a_long_history_is_thinned_and_stays_in_its_frame():
    at, unset = datetime(2026, 1, 1, tzinfo=UTC), dict.fromkeys(ModelCall.model_fields)
    known = {"finished_at": at, "purpose": "turn", "model": "m", "cost": 0.01}
    calls = [ModelCall(**unset | known | {"input_tokens": n + 1}) for n in range(5000)]
    cache, cost = charts.cache_chart(calls), charts.cost_chart(calls)
    assert len(cache.bars) <= 80 and cost.line.count("V") <= 1501
    assert all(cache.top <= bar.top <= cache.bottom for bar in cache.bars)
    assert cost.line.endswith(f"V{cost.y(50)}H{cost.right}")
    assert [tick.label for tick in cost.y_ticks] == ["$0", "$20.00", "$40.00", "$60.00"]
