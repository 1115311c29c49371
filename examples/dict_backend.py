"""The shortest memory backend: a dict, which lasts until the daemon stops.

With this folder's parent on PYTHONPATH, set under [daemon]:

    memory_backend = "examples.dict_backend:DictBackend"
"""

import re


class DictBackend:
    def __init__(self):
        self._memories = {}

    async def save(self, memories):
        self._memories |= {memory.id: memory for memory in memories}

    async def get(self, memory_id):
        return self._memories.get(memory_id)

    async def find(self, identity, key):
        return [m for m in self._memories.values() if (m.identity, m.key) == (identity, key)]

    async def page(self, identity, statuses, cursor, limit):
        found, start = self._of(identity, statuses), int(cursor or 0)
        end = start + limit
        return found[start:end], str(end) if end < len(found) else None

    async def top(self, identity, rule, limit):
        def rank(m):
            return m.pinned, m.kind == "belief", m.confidence * rule.weight(m), m.created_at

        allowed = filter(rule.weight, self._of(identity, ["active"]))
        return sorted(allowed, key=rank, reverse=True)[:limit]

    async def search(self, identity, query, status, rule, limit):
        def rank(memory):
            return len(_words(memory.text) & _words(query)) * rule.weight(memory)

        found = sorted(filter(rank, self._of(identity, [status])), key=rank, reverse=True)
        return [(memory, 0.0) for memory in found[:limit]]

    def _of(self, identity, statuses):
        everything = self._memories.values()
        return [m for m in everything if m.identity == identity and m.status in statuses]


def _words(text):
    return set(re.findall(r"\w+", text.casefold()))
