"""Recognizes the calls that an app makes about a chat, as for its title, by their words. No I/O.

One that is missed, and begins a thread, is still not learned from: no client goes on from it.
"""

import re

from sessiond.http.history import text_of
from sessiond.http.request import ChatRequest

_READ_CHARS = 1500
_MAKE = r"generat|writ|creat|giv|suggest|provid|propos|produc|come up|return|output|what is|need"
_PRODUCT = (
    r"title|headline|name|label|tags|topic|summary|emoji|follow-?up (?:question|prompt)s?"
    r"|search quer(?:y|ies)"
)
_CHAT = (
    r"(?:this|the|our|that|following|above|previous|current) (?:\w{1,12} )?"
    r"(?:conversation|chat|thread|dialog(?:ue)?|discussion|session|exchange|transcript)"
    r"|(?:chat|conversation|message) history|user's (?:first )?(?:message|query|prompt)"
)
_TITLE = r"t[ií]tulo|titre|titel|titolo|заголовок|标题|標題|タイトル|제목"
_FOREIGN_CHAT = r"conversa|chat|gespräch|unterhaltung|диалог|разговор|对话|對話|会話|대화"
_CUES = re.compile(
    rf"\b(?:{_MAKE})[^.?!\n]{{0,80}}?\b(?:{_PRODUCT})\b[^.?!]{{0,100}}?\b(?:{_CHAT})\b"
    rf"|\b(?:{_CHAT})\b[^.?!]{{0,40}}?\b(?:{_PRODUCT})\b"
    rf"|\b(?:summari[sz]e|title|name|label|tag) (?:{_CHAT})\b"
    r"|\b(?:chat|conversation|thread|session) (?:title|name|summary)\b|\btitle generat"
    rf"|\b(?:{_MAKE})\w{{0,3}} a (?:short|concise|brief)(?:[ ,][\w-]{{0,16}}){{0,4}} title\b"
    rf"|(?:{_TITLE})[^.。?!]{{0,60}}?(?:{_FOREIGN_CHAT})"
    rf"|(?:{_FOREIGN_CHAT})[^.。?!]{{0,60}}?(?:{_TITLE})",
    re.IGNORECASE,
)
_SPEAKERS = [
    re.compile(rf'^[ <#*]{{0,4}}(?:{who})[*]{{0,2}}[:>]|"role": ?"(?:{who})"', re.I | re.MULTILINE)
    for who in ("user|human", "assistant|ai")
]


def is_side_call(request: ChatRequest) -> bool:
    """Whether a request asks for something to be made of a chat, or quotes one whole."""
    last = request.history.messages[-1]
    if last["role"] != "user" or request.conversation:
        return False
    text = text_of(last)
    ends = [text[:_READ_CHARS], text[_READ_CHARS:][-_READ_CHARS:]]
    if not (request.history.replies or request.tools or request.previous_id):
        if all(speaker.search(text[: 10 * _READ_CHARS]) for speaker in _SPEAKERS):
            return True
        ends.append(request.instructions[: _READ_CHARS // 3])
    return any(map(_CUES.search, ends))
