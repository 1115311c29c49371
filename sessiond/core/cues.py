"""Words that show what a sentence is doing: stating, asking, setting a rule or handing over a text.

They cover English, Spanish and German, and the first person in a few more languages. Each pattern
is for text that `plain` has stripped of case, accents and apostrophes.
"""

import re

from sessiond.core.text import normalized

_DROPPED = re.compile("[\u0300-\u036f'’]")


def plain(text: str) -> str:
    """Strip a text of case, accents and apostrophes, as the patterns here expect."""
    return _DROPPED.sub("", normalized("NFD", text.casefold()))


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
    hypothetical\w{0,2} lets_say i_wish_i
    (?:^|and_|now_)say_i_(?:had|was|were) si_(?:yo_)?(?:fuera|tuviera|viviera|ganara)
    imagin[ae]\w{0,3} supon\w{0,5} ojala wenn_ich_[^.?!]{0,80}(?:ware|hatte|wurde) angenommen
    stell_dir_vor theoretisch"""
)
TEXT_TASK = any_of(
    r"""translate proof-?read summari[sz]e tl;?dr rewrite rephrase reword paraphrase shorten
    polish_(?:this|it) spell-?check (?:translation|summary)_of_(?:this|these|that|the_following)
    how_(?:do|would)_(?:i|you)_say way_to_say
    (?:this|these|that|it|each|each_one|them)_in(?:to)?_\w+(?:ish|nch|tch|ese|man|ian)
    (?:this|these|following)_(?:\w+_)?(?:e?mail|message|text|letter|review|post|sentence|bio)s?
    traduc(?:e|i|ir)\w{0,4} resum(?:ir|[ei]me|[ei]lo) resum[ei]_(?:est[eao]|el|la) corrige\w{0,4}
    corregi\w{1,3} reescrib\w{1,3} como_se_dice est[ea]_(?:mensaje|texto|correo|carta|frase|resena)
    ubersetz(?:en?)? zusammenfassen fass\w?_[^.?!]{0,60}zusammen korrigier\w{0,2} korrekturlesen
    umformulier\w{0,2} was_heisst wie_sagt_man
    diese[nrs]?_(?:\w+_)?(?:mail|nachricht|text|brief|satz|bewertung) tradui[rs]e?""",
    before=r"\b(?<!\bi )(?<!\bich )",
)
"""The user hands over a text to be worked on, so its "I" is not theirs."""
ATTRIBUTION = any_of(
    """wrote writes said says sent forwarded pasted? typos? grammar spelling quote
    escribio dice dijo mando schreibt schrieb sagt geschickt""",
    after=r"(?: \w+){0,2}\W*$",
)
"""Before a colon or a new line, it shows that what follows is a text, or somebody else's word."""
FICTION = any_of(
    r"""(?:write|continue|finish|tell|make_up)_(?:\w+_){0,4}(?:story|poem|novel|song|monologue|scene)
    first[-_]person narrator protagonist (?:my|the)_(?:main_)?character
    (?:escribe|continua|inventa)\w{0,2}_(?:\w+_){0,3}(?:cuento|relato|poema|novela|historia)
    primera_persona (?:schreib|erzahl)\w?_(?:\w+_){0,4}(?:\w*geschichte|gedicht|roman)
    ich-\w{4,12}""",
    before=r"\b(?<!\bi )(?<!\bich )",
)
POINTER = any_of(
    r"""(?:and|now|also|next|y|ahora|und|jetzt)_(?:this|these|est[eao]|otr[ao]|diese[nrs]?|das)
    next another one_more siguiente otr[ao] nachste[nrs]? noch_eine[nrs]?
    (?:fix|check|read|edit|improve|review|answer|reply_to|look_at)_(?:this|these|the_following)""",
    after=r"(?: one| hier)?\W*$",
)
"""Ends a lead-in such as "And this one:"."""
DEMONSTRATIVE = any_of("this these following below est[eao] siguiente diese[nrs]? folgende[ns]?")
TO_REMEMBER = any_of("remember note mind know forget recuerda anota merk\\w?")
MORE_TO_COME = any_of(
    r"""ill_(?:\w+_)?(?:send|paste|give|type|write) going_to_(?:send|paste|give) whatever_i
    everything_i (?:each|every)_(?:line|sentence|message) next_message in_(?:bits|parts|pieces)
    one_(?:by_one|at_a_time) line_by_line te_(?:mando|paso|pego|envio)
    voy_a_(?:mandar|pasar|pegar|enviar)\w{0,2} cada_(?:frase|linea|mensaje) ich_schicke?
    schicke?_(?:dir|ich) jeden_satz"""
)
ROLE_PLAY = any_of(
    r"""^\W*role[-_]?play role[-_]?play_(?:time|as|with_me|a|an|the|that|where)
    (?:lets|can_we|could_we|shall_we|wanna|want_to|like_to)_(?:\w+_){0,3}(?:role[-_]?play|pretend)
    pretend_(?:you|youre|to_be|that|im|i|we|were|its) (?:stay|be|remain)_in_character
    (?<!can_)you_(?:be|play)_(?:a|an|the|my) ill_(?:be|play)_the lets_(?:act|improvise)
    (?:lets|play)_(?:\w+_){0,3}(?:text_adventure|game_where|scene)
    juguemos(?=:|_a_que|_al?_rol) (?:hagamos|juguemos)_(?:\w+_){0,4}rol fin[gj]\w{1,4}_(?:que|ser)
    tu_(?:eres|seras|haces_de)_(?:un|una|el|la|mi) haz_de_cuenta
    ^\W*rollenspiel (?:uns|wir)_(?:\w+_){0,3}rollenspiel tun?_(?:\w+_){0,2}so,?_als
    du_spielst_(?:eine?n?|den|die|meine?n?)""",
    before=r"(?:^|\b)",
)
CASTING = any_of(
    r"""(?:youre|you_are|youll_be)_(?:an?|the|my)_[^.?!]{0,80}\b(?:im|i_am|ill_be)_(?:an?|the|your)
    (?:im|i_am|ill_be)_(?:an?|the|your)_[^.?!]{0,80}\b(?:youre|you_are|youll_be)_(?:an?|the|my)
    lets_(?:play|do)_an?_(?:\w+_)?(?:game|scenario|campaign|adventure) be_(?:my|the)_\w+_master
    mock_(?:interview|trial|call) my_character eres_[^.?!]{0,80}yo_soy yo_soy_[^.?!]{0,80}tu_eres
    du_bist_[^.?!]{0,80}ich_bin ich_bin_[^.?!]{0,80}du_bist spielleiter\w{0,2}"""
)
"""Hands out roles, as a role-play that has no name does. It may also be meant as it is said."""
STORY = any_of(
    r"""story poem novel lyrics monologue scene limerick character narrated diary_entry
    cuento relato poema novela personaje \w*geschichte gedicht"""
)
BACK_TO_REALITY = any_of(
    r"""out_of_character ooc in_real_life irl for_real seriously real_question back_to_reality
    (?:end|stop|enough|done_with)_(?:of_)?(?:the_)?(?:role[-_]?play\w{0,3}|game|scene|pretending|playing)
    fuera_del?_(?:personaje|juego|rol) en_serio en_la_vida_real fin_del_juego im_ernst
    spass_beiseite im_echten_leben aus_der_rolle spiel_(?:vorbei|ende)"""
)
DONE_WITH_TEXTS = any_of(
    """thanks thank_you great perfect thats_all anyway unrelated btw by_the_way separately
    gracias perfecto listo otra_cosa por_cierto danke super ubrigens""",
    before=_OPENING,
)
ACCEPTANCE = any_of(
    """(?:ha)+h? lol good nice cool lovely brilliant cheers ta ok okay right got_it thx ty
    (?:ja)+ genial vale bien gut prima alles_klar""",
    before=r"^\W{0,4}",
    after=r"(?: \w+)?(?:[,.!]|$)",
)
"""Opens a message that accepts the last reply, and so is no more of a text."""
