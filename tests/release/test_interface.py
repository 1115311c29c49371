"""The public interface keeps what its snapshots record, and the comparison sees each break."""

import warnings
from typing import Annotated, Literal, Protocol

import click
import pytest
from pydantic import Field, create_model

from tests.compat import commands, facts, models, signatures, surfaces


@pytest.mark.parametrize("name", surfaces.SURFACES)
def test_nothing_that_was_recorded_is_broken(name):
    old, new = surfaces.recorded(name), surfaces.SURFACES[name]()
    advice = [surfaces.IF_MEANT, "An addition is recorded with `make snapshots`."]
    broken = facts.breaks(old, new)
    assert not broken, "\n".join(["These changes break users:", *broken, *advice])
    if added := facts.additions(old, new):
        said = f"{len(added)} additions to {name}, such as `{added[0]}`, are not guarded yet."
        warnings.warn(f"{said} Record them with `make snapshots`.", stacklevel=1)


def given(**fields):
    return models.of_type("m", create_model("Params", **fields), is_input=True)


def answered(**fields):
    return models.of_type("m", create_model("Answer", **fields), is_input=False)


def command(*parameters):
    return commands.of_command("m", click.Group("g", [click.Command("c", params=parameters)]))


def flag(*names, **options):
    return command(click.Option(names, **options))


def python(value):
    return signatures.of_value("m", value)


def wide(a: int | None): ...
def narrow(a: int): ...
def silent() -> None: ...
def telling() -> int: ...


class Small(Protocol):
    def get(self): ...


class Large(Protocol):
    def get(self): ...
    def put(self): ...


SHORT = Annotated[str, Field(max_length=5)]
ROW, LONGER_ROW = create_model("Row", a=int), create_model("Renamed", a=int, b=int)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (given(a=int, b=(int, 0)), given(a=int), "m b: removed or renamed"),
        (given(), given(a=int), "m a: new, and required"),
        (given(a=(int, 0)), given(a=int), "m a: is now required"),
        (given(a=int | None), given(a=int), "m a: no longer takes null"),
        (given(a=float), given(a=int), "m a: no longer takes number"),
        (given(a=list[str]), given(a=list[SHORT]), "m a []: is narrowed by maxLength 5"),
        (given(a=str), given(a=Literal["x"]), "m a: is narrowed by values ['x']"),
        (given(a=Literal[1, 2]), given(a=Literal[1]), "m a: no longer has the values [2]"),
        (answered(a=int), answered(a=int | None), "m a: may now be null"),
        (answered(r=list[LONGER_ROW]), answered(r=list[ROW]), "m r [] b: removed or renamed"),
        (flag("--all", "-a"), flag("--all"), "m c -a: removed or renamed"),
        (flag("--n"), flag("--n", type=int), "m c --n: no longer takes any"),
        (flag("--n", multiple=True), flag("--n"), "m c --n: is narrowed by maxItems 1"),
        (command(), command(click.Argument(["a"])), "m c #0: new, and required"),
        (python(wide), python(narrow), "m a: no longer takes None"),
        (python(lambda *, a: 0), python(lambda a, b: 0), "m b: new, and required"),
        (python(lambda *, a=0: 0), python(lambda: 0), "m a: removed or renamed"),
        (python(lambda a: 0), python(lambda *, a: 0), "m a: its position was 0, and is None"),
    ],
)
def test_a_break_is_named(old, new, said):
    assert facts.breaks(old, new) == [said]


def test_a_new_method_breaks_those_who_implement_a_protocol():
    assert facts.breaks(python(Small), python(Large)) == ["m put: new, and required"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (given(), given(a=(ROW | None, None))),
        (given(a=SHORT), given(a=(str | None, None))),
        (given(a=Literal["x"]), given(a=Literal["x", "y"])),
        (answered(r=ROW | None), answered(r=LONGER_ROW)),
        (answered(a=Literal["x"]), answered(a=Literal["x", "y"])),
        (flag("--all"), flag("--all", "-a")),
        (python(narrow), python(wide)),
        (python(silent), python(telling)),
        (python(lambda a: 0), python(lambda a, b=0: 0)),
    ],
)
def test_an_addition_breaks_nothing(old, new):
    assert facts.breaks(old, new) == [] and facts.additions(old, new)
