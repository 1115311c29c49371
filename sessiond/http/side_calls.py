"""Recognizes the calls that an app makes about a chat, as for its title, by their words. No I/O.

A user's own message that is taken for one gets an answer with no memory, so a cue must be plain.
One that is missed, and begins a thread, is still not learned from: no client goes on from it.
"""

import re

from sessiond.http.history import text_of
from sessiond.http.request import IN_HISTORY, ChatRequest

_READ_CHARS = 1500
_GAP = r"[^.?!\n]"
_NO_MORE = r"\b(?! (?:on|about|at|pool|in (?:chapter|the|my|a))\b)"
"""What would make it some other conversation."""
_TALK = r"conversation|chat|dialogue|discussion|transcript"
_CHAT = (
    rf"(?:(?:this|our|the) (?:(?:above|following|provided|given|entire|whole|current) )?(?:{_TALK})"
    r"|(?:this|our|the above|the following) (?:thread|session|exchange)"
    r"|(?:the |this |our )?(?:provided )?(?:chat|conversation|message) history"
    rf"|the (?:new )?messages above|(?:the )?(?:user's )?first (?:user )?message){_NO_MORE}"
)
_PRODUCT = r"titles?|headline|tags|summary|follow-?up (?:question|prompt)s?|search quer(?:y|ies)"
_MAKE = r"generat|writ|creat|giv|suggest|provid|propos|produc|come up|return|output|reply|extend"
_OF = r"for|of|from|to|on|summari[sz]\w{1,3}|describ\w{1,3}|account"
_TITLE = r"t[ií]tulo|titre|titel|titolo|заголовок|标题|標題|主题|总结|タイトル|제목"
_FOREIGN_CHAT = (
    r"conversa|(?:ce|este|diesen|questa) chat|gespräch|unterhaltung|диалог|разговор"
    r"|对话|對話|这句话|会話|대화"
)
_ABOUT_THE_CHAT = re.compile(
    rf"\b(?:{_MAKE}|what (?:is|would)){_GAP}{{0,80}}?\b(?:{_PRODUCT})\b"
    rf"[^.?!]{{0,100}}?\b(?:{_OF}) {_CHAT}"
    rf"|(?<!change the )\b(?:name|label|topic|emoji) (?:for|of) {_CHAT}"
    rf"|\b(?:given|based on) {_CHAT}{_GAP}{{0,20}}?\b(?:{_MAKE}){_GAP}{{0,40}}?\b(?:{_PRODUCT})\b"
    rf"|\b(?:summari[sz]e|title|name|label|tag) {_CHAT}|\bgive {_CHAT} a (?:name|title)"
    rf"|\bdescribe {_CHAT}{_GAP}{{0,20}}? words\b|\bhandoff summary"
    rf"|\b(?:{_MAKE})\w{{0,3}} (?:an? )?(?:short|concise|brief){_GAP}{{0,30}}?"
    r"\b(?:chat|conversation|thread|session) (?:title|name)"
    r"|\bpredict the \w{1,12} most likely questions"
    rf"|(?:{_TITLE})[^.。?!]{{0,60}}?(?:{_FOREIGN_CHAT})"
    rf"|(?:{_FOREIGN_CHAT})[^.。?!]{{0,60}}?(?:{_TITLE})",
    re.IGNORECASE,
)
_TITLER = re.compile(
    rf"\btitle generator|\b(?:short|concise|brief|pithy|word){_GAP}{{0,30}}?\btitles?\b"
    r"|\bsummari[sz]e the user's (?:request|query|message)",
    re.IGNORECASE,
)
"""In a system prompt, these need no mention of the chat."""
_SPEAKERS = [
    re.compile(rf"^[ <#*]{{0,4}}(?:{who})[*]{{0,2}}[:>]", re.IGNORECASE | re.MULTILINE)
    for who in ("user|human", "assistant|ai")
]


def is_side_call(request: ChatRequest) -> bool:
    """Whether a request asks for something to be made of a chat, or quotes one whole."""
    last = request.history.messages[-1]
    if last["role"] not in ("user", "system") or request.conversation:
        return False
    if IN_HISTORY in last:  # Its client has said what it is.
        return False
    text = text_of(last)
    ends = [text[:_READ_CHARS], text[_READ_CHARS:][-_READ_CHARS:]]
    if not (request.history.replies or request.tools or request.previous_id):
        prompt = request.instructions[: _READ_CHARS // 3]
        quotes_a_chat = all(speaker.search(text[: 10 * _READ_CHARS]) for speaker in _SPEAKERS)
        if quotes_a_chat or _TITLER.search(prompt):
            return True
        ends.append(prompt)
    return any(map(_ABOUT_THE_CHAT.search, ends))
