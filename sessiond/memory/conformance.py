"""What a memory backend must do, as checks that any test runner can call."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from sessiond.core.memories import Memory, Revision, Source, TagRule
from sessiond.memory.backend import MemoryBackend

_ALL = TagRule()
_WANTED = TagRule(required=frozenset({"wanted"}), excluded=frozenset({"unwanted"}))


def _memory(number: int, text: str = "Keeps bees", **fields: Any) -> Memory:
    defaults: dict[str, Any] = {
        "identity": "ann",
        "created_at": number,
        "said_at": number,
        "noted_on": "2026-01-01",
    }
    return Memory(id=f"mem_{number}", text=text, **defaults | fields)


def _expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"expected {wanted!r}, but got {found!r}")


async def _searched(backend: MemoryBackend, query: str, *args: Any) -> list[Memory]:
    return [memory for memory, _ in await backend.search("ann", query, *args)]


async def keeps_every_field(backend: MemoryBackend) -> None:
    memory = _memory(
        1,
        "Vive en Málaga 海边",
        kind="learning",
        status="superseded",
        author="extractor",
        confidence=0.25,
        tags=("b", "a"),
        pinned=True,
        supersedes="mem_0",
        superseded_by="mem_2",
        sources=(Source("msg_1", "thr_1"),),
        revisions=(Revision(1, "added", "extractor", "Vive en Málaga", 0.25),),
    )
    await backend.save([memory])
    _expect(await backend.get("mem_1"), memory)
    _expect(list(await backend.find("ann", memory.key)), [memory])
    _expect(await backend.get("mem_2"), None)


async def replaces_by_id(backend: MemoryBackend) -> None:
    old, new = _memory(1), _memory(1, "Sails boats")
    await backend.save([old])
    await backend.save([new])
    _expect(await _searched(backend, "boats", "active", _ALL, 5), [new])
    _expect(list(await backend.find("ann", old.key)), [])
    _expect(list(await backend.top("ann", _ALL, 5)), [new])


async def keeps_identities_apart(backend: MemoryBackend) -> None:
    other = _memory(1, identity="bo")
    await backend.save([other])
    _expect(list(await backend.find("ann", other.key)), [])
    _expect(list((await backend.page("ann", ["active"], None, 5))[0]), [])
    _expect(list(await backend.top("ann", _ALL, 5)), [])
    _expect(await _searched(backend, "bees", "active", _ALL, 5), [])


async def keeps_statuses_apart(backend: MemoryBackend) -> None:
    forgotten = _memory(1, status="forgotten")
    await backend.save([forgotten, _memory(2, status="pending"), _memory(3, status="superseded")])
    _expect(list(await backend.top("ann", _ALL, 5)), [])
    _expect(await _searched(backend, "bees", "active", _ALL, 5), [])
    _expect(await _searched(backend, "bees", "forgotten", _ALL, 5), [forgotten])
    _expect(list((await backend.page("ann", ["forgotten"], None, 5))[0]), [forgotten])


async def pages_in_order(backend: MemoryBackend) -> None:
    saved = [_memory(number) for number in range(4)]
    await backend.save(saved)
    first, cursor = await backend.page("ann", ["active"], None, 2)
    rest, end = await backend.page("ann", ["active"], cursor, 2)
    _expect(([*first, *rest], end), (saved, None))


async def orders_the_block(backend: MemoryBackend) -> None:
    ordered = [
        _memory(1, kind="learning", confidence=0.1, pinned=True),
        _memory(3),
        _memory(2),
        _memory(4, confidence=0.5),
        _memory(5, kind="learning"),
    ]
    await backend.save(sorted(ordered, key=lambda memory: memory.created_at))
    _expect(list(await backend.top("ann", _ALL, 10)), ordered)


async def applies_the_rule_before_the_limit(backend: MemoryBackend) -> None:
    wanted = _memory(0, "Keeps bees on a roof", confidence=0.5, tags=("wanted",))
    noise = [_memory(n, tags=("wanted", "unwanted") if n % 2 else ()) for n in range(1, 30)]
    await backend.save([wanted, *noise])
    for rule in (_WANTED, replace(_WANTED, otherwise=0.1)):
        _expect(list(await backend.top("ann", rule, 1)), [wanted])
        _expect(await _searched(backend, "bees", "active", rule, 1), [wanted])
    _expect(list(await backend.top("ann", _WANTED, 5)), [wanted])


async def takes_any_query(backend: MemoryBackend) -> None:
    await backend.save([_memory(1)])
    for query in ("", '"', "follow-up C++ what's next?", "AND (* OR", "北京"):
        await backend.search("ann", query, "active", _ALL, 5)
    _expect(len(await _searched(backend, "Who has the bees?", "active", _ALL, 5)), 1)


BACKEND_CHECKS: tuple[Callable[[MemoryBackend], Awaitable[None]], ...] = (
    keeps_every_field,
    replaces_by_id,
    keeps_identities_apart,
    keeps_statuses_apart,
    pages_in_order,
    orders_the_block,
    applies_the_rule_before_the_limit,
    takes_any_query,
)
"""Each takes an empty backend, and raises AssertionError if it misbehaves."""
