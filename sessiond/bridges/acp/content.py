"""Translates between ACP's content blocks and a user's message. No I/O."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from acp import schema

from sessiond.bridges.acp.editor import text_block
from sessiond.bridges.media import images_of, sources_of
from sessiond.core.attachments import file_part, image_part
from sessiond.core.errors import InvalidParams
from sessiond.core.text import shorten
from sessiond.protocol import results

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)

_SHOWN_CHARS = 20_000


class EditorPrompt(NamedTuple):
    """An editor's prompt, split into the user's text, attachments and quoted files."""

    text: str
    attached: list[dict[str, Any]]
    context: str | None
    """The files that the editor quoted. They are not the user's words, to search or learn from."""

    @property
    def content(self) -> str | list[dict[str, Any]]:
        said = [{"type": "text", "text": self.text}] if self.text else []
        return [*said, *self.attached] if self.attached else self.text


def read_prompt(blocks: Sequence[Block]) -> EditorPrompt:
    """Read a prompt's content blocks. Audio and empty prompts are refused."""
    text, files = "", []
    attached: list[dict[str, Any]] = []
    for block in blocks:
        piece = ""
        match block:
            case schema.TextContentBlock():
                piece = block.text
            case schema.ResourceContentBlock():
                piece = f"[{block.name}]({block.uri})"
            case schema.ImageContentBlock():
                attached.append(image_part(f"data:{block.mime_type};base64,{block.data}"))
            case schema.EmbeddedResourceContentBlock(resource=resource):
                name = resource.uri.rstrip("/").rpartition("/")[2]
                piece = f"[{name}]({resource.uri})"
                if isinstance(resource, schema.TextResourceContents):
                    files.append(f"{resource.uri}\n{resource.text}")
                else:
                    attached.append(file_part(name, resource.blob))
            case _:
                raise InvalidParams("A prompt cannot hold audio.", "Send text, images or files.")
        would_touch = text[-1:].strip() and piece[:1].strip()
        text += f" {piece}" if would_touch else piece
    if not (text.strip() or attached):
        raise InvalidParams("The prompt is empty.", "Write a message.")
    return EditorPrompt(text, attached, "\n\n".join(files) or None)


def blocks_of(message: results.Message) -> Iterator[Block]:
    if message.text:
        yield text_block(message.text)
    for media_type, data in images_of(message):
        yield schema.ImageContentBlock(type="image", mime_type=media_type, data=data)


def extras_of(message: results.Message) -> Iterator[Block]:
    """Yield what a reply or a result has beside its text: images, files' names and sources."""
    yield from blocks_of(message.model_copy(update={"text": ""}))
    for file in message.attachments:
        if not file.media_type.startswith("image/"):
            yield text_block(quoted(f"Attached: {file.name or 'a file'}"))
    for url, title in sources_of(message).items():
        yield schema.ResourceContentBlock(type="resource_link", uri=url, name=title or url)


def quoted(output: str, whole: bool = False) -> str:
    """Put a tool's output in a code fence, since it is data and editors render Markdown."""
    text, ticks = (output if whole else shorten(output, _SHOWN_CHARS)).rstrip("\n"), "```"
    while ticks in text:
        ticks *= 2
    return f"{ticks}\n{text}\n{ticks}"
