"""English stop words and stems, which apply to every text."""

import re

from sessiond.core.stemmers import snowball

STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after again all also am an and any are as at be because been before being both
        but by can could d did didn do does doesn doing don for from had has have having he hello
        her here hers hey hi him his how i if in into is isn it its just ll m me more most my no
        nor not of off ok okay on once only or other our ours out over own please re s she should
        so some such t than thank thanks that the their theirs them then there these they this
        those through to too up us ve very was wasn we were what when where which while who whom
        why will with would yes you your yours""",
    )
)
# English forms that no stemmer can undo, each after its root.
_IRREGULAR = {
    form: root
    for root, *forms in re.findall(
        r"(\w+):(\w+)/?(\w*)",
        """become:became begin:began/begun break:broke/broken bring:brought build:built buy:bought
        catch:caught child:children choose:chose/chosen come:came draw:drew/drawn drink:drank/drunk
        drive:drove/driven eat:ate/eaten fall:fell/fallen feel:felt find:found fly:flew/flown
        foot:feet forget:forgot/forgotten get:got/gotten give:gave/given go:went/gone
        grow:grew/grown hear:heard hold:held keep:kept know:knew/known lead:led lose:lost make:made
        man:men meet:met pay:paid person:people ride:rode/ridden run:ran say:said see:saw/seen
        sell:sold send:sent sing:sang/sung sit:sat sleep:slept speak:spoke/spoken spend:spent
        stand:stood swim:swam/swum take:took/taken teach:taught tell:told think:thought
        throw:threw/thrown wake:woke/woken wear:wore/worn win:won woman:women
        write:wrote/written""",
    )
    for form in forms
    if form
}
_SUFFIXES = re.findall(
    r"\w+",
    """able ably al ally ance ant ate ation ative ed ement ence ent er ful fully ible ic ical ies
    iness ing ion ional ism ity ive ization ize ly ment ness ous ously""",
)


def stem(word: str) -> str:
    """Return a folded word's Porter stem, or nothing for a stop word."""
    return "" if word in STOP_WORDS else snowball("porter", _IRREGULAR.get(word, word))


def stems_ahead(start: str) -> set[str]:
    """Return the stems that a word may have once it is finished, and that do not begin as it does.

    "runni" is on its way to "running", whose stem is "run".
    """
    ends = {end[n:] for end in _SUFFIXES for n in range(1, len(end)) if start.endswith(end[:n])}
    finished = [start + end for end in (*ends, "ing")]
    finished += [form for form in _IRREGULAR if form.startswith(start) and len(start) > 2]
    return {found for found in map(stem, finished) if found and not found.startswith(start)}
