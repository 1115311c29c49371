"""The geometry of the report's charts. No I/O, and no markup."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from sessiond.cli.render.describe import MISSES
from sessiond.cli.render.output import counted, dollars
from sessiond.platform import timezone
from sessiond.protocol.results import Generation, ModelCall

_MAX_BARS = 80
_MAX_POINTS = 1500
_LABEL_WIDTH = 100


class Size(NamedTuple):
    """The context's size just after a message was added, or as a generation opened."""

    at: datetime
    tokens: int
    opened: Generation | None = None


class Tick(NamedTuple):
    """A labelled position on an axis."""

    position: float
    label: str


class Mark(NamedTuple):
    """The place on the context chart where a generation opened."""

    x: float
    generation: Generation
    has_room: bool
    """For a label."""


class Bar(NamedTuple):
    """One bar of the cache chart: the input tokens of a call, and the cached part of them."""

    x: float
    width: float
    cached_top: float
    top: float
    is_known: bool
    """Whether the provider said how much was cached."""
    missed: bool
    tip: str


@dataclass
class Chart:
    """A chart's size, scale and shapes, in SVG coordinates."""

    width: int
    height: int
    ceiling: float
    y_ticks: Sequence[Tick] = ()
    x_ticks: Sequence[Tick] = ()
    line: str = ""
    marks: Sequence[Mark] = ()
    bars: Sequence[Bar] = ()
    left, top = 58, 22

    @property
    def right(self) -> int:
        return self.width - 8

    @property
    def bottom(self) -> int:
        return self.height - 24

    def x(self, share: float) -> float:
        return round(self.left + share * (self.right - self.left), 1)

    def y(self, value: float) -> float:
        return round(self.bottom - value / self.ceiling * (self.bottom - self.top), 1)


def context_chart(sizes: Sequence[Size]) -> Chart | None:
    """Chart the context's size, a step for each message, so that a week's pause takes no room."""
    if len(sizes) < 2:
        return None
    values = [size.tokens for size in sizes]
    chart = _framed(1040, 230, max(values), _tokens, [size.at for size in sizes])
    opened = [(n, size.opened) for n, size in enumerate(sizes) if size.opened and n]
    chart.line = _line(chart, values, keep={m for n, _ in opened for m in (n - 1, n)})
    marks, free_from = [], 0.0
    for n, generation in opened:
        x = chart.x(n / len(sizes))
        marks.append(Mark(x, generation, has_room=x >= free_from))
        free_from = x + _LABEL_WIDTH if x >= free_from else free_from
    chart.marks = marks
    return chart


def cache_chart(calls: Sequence[ModelCall]) -> Chart | None:
    """Chart cache use, with a bar for each call or, if there are many, for the mean of several.

    The calls that share a bar are consecutive.
    """
    if not (calls := [call for call in calls if call.input_tokens]):
        return None
    size = math.ceil(len(calls) / _MAX_BARS)
    groups = [calls[start : start + size] for start in range(0, len(calls), size)]
    sent = [sum(call.input_tokens or 0 for call in group) / len(group) for group in groups]
    chart = _framed(500, 200, max(sent), _tokens, [group[0].finished_at for group in groups])
    slot, bars = (chart.right - chart.left) / len(groups), []
    for n, (group, whole) in enumerate(zip(groups, sent, strict=True)):
        is_known = any(call.cached_tokens is not None for call in group)
        cached = min(whole, sum(call.cached_tokens or 0 for call in group) / len(group))
        misses = dict.fromkeys(call.miss for call in group if call.miss)
        first = group[0]
        what = f"{first.purpose}, {first.model}" if size == 1 else f"mean of {len(group)} calls"
        tip = [
            f"{stamp(first.finished_at)}: {what}",
            counted(round(whole), "token") + (f", {cached:,.0f} cached" if is_known else ""),
            *(f"Miss: {MISSES.get(miss, miss)}" for miss in misses),
        ]
        width = round(min(slot * 0.8, 40), 1)
        x = round(chart.left + (n + 0.5) * slot - width / 2, 1)
        heights = chart.y(cached), chart.y(whole)
        bars.append(Bar(x, width, *heights, is_known, bool(misses), "\n".join(tip)))
    chart.bars = bars
    return chart


def cost_chart(calls: Sequence[ModelCall]) -> Chart | None:
    """Chart the running total of the cost."""
    spent = list(accumulate(call.cost or 0.0 for call in calls))
    if not spent or not spent[-1]:
        return None
    chart = _framed(500, 200, spent[-1], _money, [call.finished_at for call in calls])
    chart.line = _line(chart, spent, keep=set())
    return chart


def stamp(moment: datetime) -> str:
    return f"{timezone.local(moment):%Y-%m-%d %H:%M}"


def _framed(
    width: int, height: int, most: float, label: Callable[[float], str], times: Sequence[datetime]
) -> Chart:
    """Make an empty chart with a round scale up to `most`, and some `times` along the bottom."""
    most = most or 1
    unit = 10.0 ** math.floor(math.log10(most / 4))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size * 4 >= most)
    steps = math.ceil(most / step)
    chart = Chart(width, height, step * steps)
    chart.y_ticks = [Tick(chart.y(step * n), label(step * n)) for n in range(steps + 1)]
    count = min(len(times), width // 160)
    labels: dict[str, float] = {}
    for n in (len(times) * each // count for each in range(count)):
        labels.setdefault(f"{timezone.local(times[n]):%b %d %H:%M}", chart.x(n / len(times)))
    chart.x_ticks = [Tick(x, text) for text, x in labels.items()]
    return chart


def _line(chart: Chart, values: Sequence[float], keep: set[int]) -> str:
    """Draw an SVG path of steps. A long one is thinned, but never of the values to `keep`."""
    stride, last = math.ceil(len(values) / _MAX_POINTS), len(values) - 1
    steps = [
        f"H{chart.x(n / len(values))}V{chart.y(value)}"
        for n, value in enumerate(values)
        if n and (n % stride == 0 or n in keep or n == last)
    ]
    return f"M{chart.left} {chart.y(values[0])}{''.join(steps)}H{chart.right}"


def _tokens(value: float) -> str:
    size, unit = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / size:g}{unit}"


def _money(value: float) -> str:
    return (
        dollars(value).rstrip("0").rstrip(".")
        if value < 0.01
        else f"${value:,.3f}".removesuffix("0")
    )
