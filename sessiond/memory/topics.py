"""Knows the common subjects of facts about a person, in English, Spanish and German.

"Lives in Oslo" and "Moved to Lima" share no word, and neither do "What is my job?" and "I'm a
nurse". Their topic is what relates them.
"""

import re
from collections.abc import Mapping

from sessiond.core.cues import any_of, plain
from sessiond.core.words import terms

_RESIDENCE = r"""(?:lives?|living|based|settled|resides?)_(?:now_)?in
    (?:moved|relocated)(?:_\w+){0,3}_to
    (?:vive|reside)_(?:ahora_)?en mud\w+_a (?:wohnt|lebt)_(?:jetzt_)?in nach_\w+_(?:um)?gezogen"""
_WHEREABOUTS = r"user_is_(?:now_)?in(?!_(?:an?|the|love)\b)"
_JOB = r"""works?_(?:now_)?as job_(?:is|as) (?:started|retrained)_(?:work(?:ing)?_)?as
    trabaja_(?:ahora_)?(?:de|como) arbeitet_(?:jetzt_)?als"""
_OCCUPATION = r"""(?:is|am|im|was)_(?:now_)?an?_(?:\w+_){0,2}(?:nurse|chef|cook|pilot|vet|midwife)
    (?:is|am|im|was)_(?:now_)?an?_(?:\w+_){0,2}\w+(?:er|or|ist|cian|rian|ant|man|ect|ic)(?<!ther)(?<!owner)(?<!lover)(?<!member)(?<!tarian)
    (?:soy|es)_(?:ahora_)?\w+(?:er[oa]|ora?|ista)
    (?:bin|ist)_(?:jetzt_|eine?_)?\w+(?:er|erin|istin)"""
_DIET = r"diets? vegan\w* vegetari\w+ pesc[ae]tarian\w* meat dieta carne ernahr\w+ fleisch"

_TOPICS = {
    "home": rf"""{_WHEREABOUTS} live[sd]? living_in move[ds]? moving relocat\w+ based_in settled
        home(?:town)? city town address viv[eoi]\w* mud\w+ resid\w+ ciudad casa wohn\w* leb[et]
        (?:um)?gezogen umzug stadt""",
    "work": rf"""{_JOB} {_OCCUPATION}
        work\w* jobs? career profession occupation employ\w+ for_a_living
        earn retired hired trabaj\w+ empleo oficio profesion dedic\w+ arbeit\w* beruf\w* stelle
        verdien\w+""",
    "study": r"""stud\w+ degree major\w* course learn\w* estudi\w+ carrera curso aprend\w+ lern\w+
        \w*kurs""",
    "trip": r"""trips? travel\w* holidays? vacation fl(?:y|ies|ying|ight) visit\w*
        (?:going|off|heading)_to(?!_(?:get|be|have|do|make|buy|try|eat|see|take|need|bed|sleep)\b)
        going(?=\W*$) viaj\w+ vacaciones vuel\w+ \w*reis\w+ urlaub flieg\w+""",
    "diet": rf"{_DIET} eat\w* isst esse",
    "allergy": r"al+erg\w+ intoleran\w+ \w*unvertraglich\w*",
    "car": r"cars? drives? van truck coches? carro autos? conduc\w+ manej\w+ wagen fahr[et]",
    "pet": r"""pets? dogs? cats? pupp(?:y|ies) kittens? mascotas? perr[oa]s? gat[oa]s? haustier\w*
        hund\w* katzen? kater""",
    "partner": r"""wife husband partner\w* (?:girl|boy)friend fiancee? single divorced
        espos[oa] marido pareja novi[oa] (?:ehe)?frau (?:ehe)?mann verlobte\w*""",
    "wedding": r"wedding marr(?:y|ied|ying|iage) boda casar\w* hochzeit heirat\w*",
    "name": r"names? named called call_me llam[oa]\w* nombre heiss[et] namens",
    "age": r"aged? years?_old how_old turned edad \d+_anos alter jahre_alt wie_alt",
    "hobby": r"""hobb(?:y|ies) plays? playing sports? instrument pasatiempo aficion jueg[oa] toc[oa]
        deporte spiel[et]""",
}
_SLOTS = {
    "home": _RESIDENCE,
    "job": _JOB,
    "employer": r"""works?_(?:now_)?(?:at|for) trabaja_(?:ahora_)?(?:en|para)
        arbeitet_(?:jetzt_)?bei""",
    "name": r"users_name_is user_is_(?:called|named) usuario_se_llama nutzer_heisst",
    "age": r"is_\d+_years_old tiene_\d+_anos ist_\d+_jahre_alt",
}
_USUAL_SLOTS = {
    "home": f"{_RESIDENCE} {_WHEREABOUTS}",
    "work": f"{_JOB} {_OCCUPATION}",
    "diet": _DIET,
    "car": "drives_an? (?:has|owns)_an?_(?:\\w+_){0,2}(?:car|van) conduce_una? fahrt_einen?",
    "wedding": _TOPICS["wedding"],
    "age": _TOPICS["age"],
}
_OTHER_PEOPLE = any_of(
    r"""(?:grand)?(?:sons?|daughters?|mother|father|child|children) kids? mum mom dad parents
    sisters? brothers? wife husband partner (?:girl|boy)?friend fiancee? boss
    cousin aunt uncle niece nephew colleague
    neighbou?r hij[oa]s? madre padre herman[oa]s? espos[oa] marido pareja novi[oa] amig[oa]
    niet[oa]s? abuel[oa] sohn tochter mutter vater schwester bruder frau mann freund(?:in)?
    enkel(?:in)? oma opa"""
)

_SUBJECT = re.compile(
    r"(?:(?:the|users?|el|usuario|der|nutzer|is|has|now|currently|just|ahora|se|ha|ist|jetzt) )*"
)

GENERAL_TERMS = frozenset(terms("allergic allergy alergia allergie job work car diet degree"))
"""Terms that name a topic, and no value in it."""

_TOPIC_PATTERNS = {name: any_of(listed) for name, listed in _TOPICS.items()}
_SLOT_PATTERNS = {name: any_of(listed) for name, listed in _SLOTS.items()}
_USUAL_SLOT_PATTERNS = {name: any_of(listed) for name, listed in _USUAL_SLOTS.items()}


def topics(text: str) -> set[str]:
    return _matching(_TOPIC_PATTERNS, text)


def slots(fact: str) -> set[str]:
    """Name what a fact gives the value of, where a person has only one: "lives in …"."""
    return {
        name
        for name, value in _values(_SLOT_PATTERNS, fact).items()
        if name not in ("home", "employer") or value[:1].isupper()  # Not "in a flat", "at night".
    }


def usual_slots(fact: str) -> set[str]:
    """Name the topics that a fact gives the value of, where news replaces the old value.

    "Is a pilot now" replaces "Is a nurse". "Works nights now" and "Has a cat now" replace nothing.
    """
    found = _matching(_USUAL_SLOT_PATTERNS, fact) - {"home", "work"}
    for name, value in _values(_USUAL_SLOT_PATTERNS, fact).items():
        if name != "home" or value[:1].isupper():
            found.add(name)
    return found


def other_people(text: str) -> set[str]:
    """The relatives and others whom a text speaks of."""
    return set(_OTHER_PEOPLE.findall(plain(text)))


def _values(patterns: Mapping[str, re.Pattern[str]], fact: str) -> dict[str, str]:
    """Match patterns at the start of what a fact says of the user, and give the word after each."""
    written = fact.split()
    said = " ".join(map(plain, written))
    found = {}
    for name, pattern in patterns.items():
        if (match := pattern.search(said)) and _SUBJECT.fullmatch(said[: match.start()]):
            found[name] = "".join(written[len(said[: match.end()].split()) :][:1])
    return found


def _matching(patterns: Mapping[str, re.Pattern[str]], text: str) -> set[str]:
    said = plain(text)
    return {name for name, pattern in patterns.items() if pattern.search(said)}
