"""Turns text into search terms, the same way for the index, a query and ranking.

Words are case-folded, stripped of accents and Porter-stemmed. Scripts without spaces become
overlapping pairs of characters, so that a two-character word is found.
"""

import re
import threading

import Stemmer

from sessiond.core.text import normalized, pieces

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
MAX_QUERY_TERMS = 48

_ACCENT = re.compile("[\u0300-\u036f]")
_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0971-\u0dff])"  # Indic vowel signs are not \w.
_WORD = re.compile(rf"([{UNSPACED}]+)|({_LETTER}{{1,64}})")
_SEPARATE = bytes(
    byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256)
).lower()
"""Translates UTF-8 so that ASCII letters are in lower case, and ASCII separators are spaces."""
_CACHED_PIECES, _CACHED_PIECE_BYTES = 2**16, 40
_STOP_WORDS = frozenset(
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
_per_thread = threading.local()  # A stemmer must not be shared between threads.


class _TermCache(dict[bytes, str]):
    """The terms of each piece of text between ASCII separators, joined by spaces.

    Most pieces recur, and a plain look-up takes half the time of an `lru_cache`.
    """

    def __missing__(self, piece: bytes) -> str:
        text = normalized("NFKD", piece.decode(errors="surrogatepass"))  # Up to 18 times as long.
        found = " ".join(filter(None, map(_stems, pieces(text, " "))))
        if len(piece) <= _CACHED_PIECE_BYTES:
            if len(self) >= _CACHED_PIECES:
                self.clear()
            self[piece] = found
        return found


_TERMS = _TermCache()


def terms(text: str) -> list[str]:
    """Every term of a text, in order. Stop words are left out."""
    return [term for piece in pieces(text, " ") for term in _joined_terms(piece).split()]


def joined_terms(text: str) -> str:
    """The terms of a text, with one space between each two."""
    return " ".join(filter(None, map(_joined_terms, pieces(text, " "))))


def _joined_terms(text: str) -> str:
    separated = text.encode(errors="surrogatepass").translate(_SEPARATE).split()
    return " ".join(filter(None, map(_TERMS.__getitem__, separated)))


def _stems(decomposed: str) -> str:
    words: list[str] = []
    for run, word in _WORD.findall(normalized("NFC", _ACCENT.sub("", decomposed)).casefold()):
        words += [run[i : i + 2] for i in range(max(1, len(run) - 1))] if run else (word,)
    return " ".join(filter(None, (_stem(word) for word in words if word not in _STOP_WORDS)))


def _stem(word: str) -> str:
    if not hasattr(_per_thread, "stemmer"):
        _per_thread.stemmer = Stemmer.Stemmer("porter", 0)
    return str(_per_thread.stemmer.stemWord(_IRREGULAR.get(word, word)))


def query_ends(text: str) -> str:
    """The part of a query that is read."""
    return text if len(text) <= 4000 else f"{text[:2000]} {text[-2000:]}"


def query_terms(text: str) -> list[str]:
    """The distinct terms of a query. Of a long one, those at its two ends, where people ask."""
    distinct = list(dict.fromkeys(terms(query_ends(text))))
    half = MAX_QUERY_TERMS // 2
    return distinct if len(distinct) <= MAX_QUERY_TERMS else distinct[:half] + distinct[-half:]


CHATTER = frozenset(
    terms(
        """actually afternoon agree ah alright amazing anyway awesome bye care cheers continue cool
        day definitely evening exactly excellent fine fun get glad go good goodbye great ha haha
        happy hear help hm hmm hope idea interesting keep know later let like lol look lot love make
        mean mind morning much never nice night nope now oh one perfect really right say see sense
        soon sorry sound sure take talk tell thing think thx time today totally try wait want way
        welcome well wonderful work wow yeah yep"""
    )
)
"""Terms that any conversation is full of. By themselves they ask for nothing to be recalled."""
