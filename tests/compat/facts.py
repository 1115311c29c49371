"""A snapshot is a table of facts by path. This says which changes to one break a user.

A path's steps are joined by spaces. Its fact may have:

    input     true if users supply it, and absent if they receive it
    required  whether it must be, or always is, there
    types     the names of its types; "any" covers all
    values    the only values that it takes
    fixed     what may never change, such as an error's code
    and JSON Schema's bounds, such as `maxLength`
"""

import json
import math

UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
FORMS = ("pattern", "format")


def written(facts):
    rows = (f"{json.dumps(p)}: {json.dumps(facts[p], sort_keys=True)}" for p in sorted(facts))
    return "{\n" + ",\n".join(rows) + "\n}\n"


def breaks(old, new):
    found = []
    for path in sorted(old.keys() | new.keys()):
        parent = path.rpartition(" ")[0]
        if path in old and path in new:
            found += [f"{path}: {problem}" for problem in _changes(old[path], new[path])]
        elif path in old and (parent in new or parent not in old):
            found.append(f"{path}: removed or renamed")
        elif parent in old and _must_be_given(new.get(path, {})):
            found.append(f"{path}: new, and required")
    return found


def additions(old, new):
    return sorted(path for path in new if new[path] != old.get(path))


def _must_be_given(fact):
    return fact.get("input") and fact.get("required")


def _changes(old, new):
    for name, value in old.get("fixed", {}).items():
        if (now := new.get("fixed", {}).get(name)) != value:
            yield f"its {name} was {value!r}, and is {now!r}"
    before, after = old.get("types", ["any"]), new.get("types", ["any"])
    if "values" in new and (lost := [v for v in old.get("values", ()) if v not in new["values"]]):
        yield f"no longer has the values {lost}"
    if not old.get("input"):
        if before != ["None"] and (gained := _uncovered(after, before)):
            yield f"may now be {' or '.join(gained)}"
        if old.get("required") and not new.get("required"):
            yield "may now be absent"
        return
    if lost := _uncovered(before, after):
        yield f"no longer takes {' or '.join(lost)}"
    if new.get("required") and not old.get("required"):
        yield "is now required"
    narrowed = [
        *(name for name in UPPER_BOUNDS if new.get(name, math.inf) < old.get(name, math.inf)),
        *(name for name in LOWER_BOUNDS if new.get(name, -math.inf) > old.get(name, -math.inf)),
        *(name for name in FORMS if name in new and new[name] != old.get(name)),
        *(["values"] if "values" in new and "values" not in old else []),
    ]
    yield from (f"is narrowed by {name} {new[name]!r}" for name in narrowed)


def _uncovered(types, by):
    covered = {*by, *(["integer"] * ("number" in by)), *(["int"] * ("float" in by))}
    return [] if "any" in by else [name for name in types if name not in covered]
