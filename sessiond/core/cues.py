"""Words that show what a sentence is doing: stating, asking, setting a rule or handing over a text.

They cover English, Spanish and German, and the first person in a few more languages. Each pattern
is for text that `plain` has stripped of case, accents and apostrophes.
"""

import re
import unicodedata

_DROPPED = re.compile("[\u0300-\u036f'’]")


def plain(text: str) -> str:
    return _DROPPED.sub("", unicodedata.normalize("NFD", text.casefold()))


def any_of(alternatives: str, before: str = r"\b", after: str = r"\b") -> re.Pattern[str]:
    """Compile patterns that are separated by spaces. In each, `_` stands for a space."""
    return re.compile(f"{before}(?:{'|'.join(alternatives.split())}){after}".replace("_", " "))


_FILLERS = any_of(
    """ok okay k so and but also oh hey hi hello well now then actually please pls just quick_one
    y pero hola oye bueno buenas vale dale ahora por_favor und aber hallo na bitte jetzt sag_mal""",
    before="",
).pattern
_OPENING = rf"^\W{{0,4}}(?:{_FILLERS}\W{{1,4}}){{0,4}}"

FIRST_PERSON = any_of(
    r"""(?<!\bdo_)(?<!\bcan_)(?<!\bshould_)(?<!\bcould_)(?<!\bwould_)(?<!\bshall_)(?<!\bam_)i(?!_should)
    im ive my mine myself we weve our call_me yo mis? mio mia nuestr[oa]s? soy estoy tengo vivo
    trabajo llevo somos tenemos me_llamo me_gustan? ich mein\w{0,2} wir unser\w{0,2} je mon mes
    eu meu minha ik mijn я мой моя меня"""
)
FIRST_PERSON_UNSPACED = re.compile("[我私僕]")
QUESTION = any_of(
    """whats? wheres? when whos? which why hows? is are does do did can could should would any
    que como cuant[oa]s? cual cuales donde cuando quien por_que puedes podrias
    was wie wo wann wer warum wieso welche[rsnm]? kannst kann darf gibt_es""",
    before=_OPENING,
)
REQUEST = any_of(
    """write tell give show make draft explain list find help fix check suggest recommend
    describe summari[sz]e translate proofread rewrite convert calculate create generate run
    open read add try fetch go keep_going continue need escribe\\w{0,4} dime dame explica\\w{0,4}
    haz\\w{0,4} ayudame busca\\w{0,4} resum[ei]\\w{0,4} sigue schreib\\w? gib erklar\\w? mach
    zeig\\w? nenn\\w? hilf erzahl\\w? weiter""",
    before=_OPENING,
)
RULE = any_of(
    r"""from_now_on in_(?:the_)?future going_forward call_me
    (?:^|[,:;]_|please_|and_|but_|you_must_|you_should_)(?:always|never|dont|do_not)(?!_(?:mind|worry|know))
    keep_(?:your|the|all)_(?:answers|replies|responses) a_partir_de_ahora de_ahora_en_adelante
    llamame (?:respond|contest|habla)\w{1,3}_siempre ab_jetzt ab_sofort in_zukunft nenn_mich
    bitte_(?:immer|nie) antworte\w?(?:_\w+)?_immer"""
)
HYPOTHESIS = any_of(
    r"""if_i_(?:were|was|had|won|lived|could|owned|became) what_if imagine suppose
    hypothetical\w{0,2} lets_say i_wish_i si_(?:yo_)?(?:fuera|tuviera|viviera|ganara)
    imagin[ae]\w{0,3} supon\w{0,5} ojala wenn_ich_[^.?!]{0,80}(?:ware|hatte|wurde) angenommen
    stell_dir_vor theoretisch"""
)
TEXT_TASK = any_of(
    r"""translat(?:e|ions?) proof-?read summar(?:y|i[sz]e) tl;?dr rewrite rephrase reword paraphrase
    shorten polish_(?:this|it) spell-?check how_(?:do|would)_(?:i|you)_say
    (?:this|these|that|it|each|each_one|them)_in(?:to)?_\w+(?:ish|ch|ese|an)
    (?:this|these|following)_(?:\w+_)?(?:e?mail|message|text|letter|review|post|sentence|bio)s?
    tradu[cz](?!tor)\w{1,7} resum[ei]\w{0,4} corri[gj]\w{1,5} corregi\w{1,3} reescrib\w{1,3}
    como_se_dice est[ea]_(?:mensaje|texto|correo|carta|frase|resena)
    ubersetz(?:en?|t|ung)? zusammenfass\w{0,3} fass\w?_[^.?!]{0,60}zusammen korrigier\w{0,2}
    korrekturlesen umformulier\w{0,2} was_heisst wie_sagt_man
    diese[nrs]?_(?:\w+_)?(?:mail|nachricht|text|brief|satz|bewertung) tradui\w{1,3}"""
)
"""The user hands over a text to be worked on, so its "I" is not theirs."""
ATTRIBUTION = any_of(
    """wrote writes said says sent forwarded pasted? typos? grammar spelling quote
    escribio dice dijo mando schreibt schrieb sagt geschickt""",
    after=r"(?: \w+){0,2}\W*$",
)
"""Before a colon or a new line, it shows that what follows is a text, or somebody else's word."""
FICTION = any_of(
    r"""(?:a|my|the|this)_(?:\w+_){0,2}(?:story|poem|novel|song|monologue|screenplay)
    first[-_]person narrator protagonist (?:my|the|a)_(?:main_)?character cuento relato poema
    novela personaje primera_persona (?:kurz)?geschichte_(?:uber|aus|in|mit) gedicht roman
    ich-\w{4,12} hauptfigur"""
)
POINTER = any_of(
    "this these next another one following est[eao] otr[ao] diese[nrs]? das hier nachste[nrs]?",
    after=r"(?: \w+)?\W*$",
)
"""Ends a lead-in such as "And this one:"."""
MORE_TO_COME = any_of(
    r"""ill_(?:\w+_)?(?:send|paste|give|type|write) going_to_(?:send|paste|give) each whatever_i
    everything_i below following next_message in_(?:bits|parts|pieces) one_(?:by_one|at_a_time)
    line_by_line te_(?:mando|paso|pego|envio) voy_a_(?:mandar|pasar|pegar|enviar)\w{0,2} cada
    siguientes? ich_schicke? schicke?_(?:dir|ich) jeden folgenden?"""
)
ROLE_PLAY = any_of(
    r"""role[-_]?play\w{0,3} pretend\w{0,3} (?<!out_of_)in_character
    you_(?:be|play)_(?:a|an|the|my) ill_(?:be|play)_(?:a|an|the) text_adventure
    lets_(?:play|act|improvise) (?:mock|fake)_interview juego_de_rol juguemos fin[gj]\w{1,4}
    tu_(?:eres|seras|haces_de)_(?:un|una|el|la|mi) haz_de_cuenta rollenspiel\w?
    tu[n]?_(?:\w+_){0,2}so,?_als du_spielst lass_uns_[^.?!]{0,40}spielen"""
)
BACK_TO_REALITY = any_of(
    r"""out_of_character ooc in_real_life irl for_real seriously real_question back_to_reality
    (?:end|stop|enough|done_with)_(?:of_)?(?:the_)?(?:role[-_]?play\w{0,3}|game|scene|pretending|playing)
    fuera_del?_(?:personaje|juego|rol) en_serio en_la_vida_real fin_del_juego im_ernst
    spass_beiseite im_echten_leben aus_der_rolle spiel_(?:vorbei|ende)"""
)
DONE_WITH_TEXTS = any_of(
    """thanks thank_you great perfect thats_all anyway unrelated btw
    gracias perfecto listo danke super""",
    before=_OPENING,
)
