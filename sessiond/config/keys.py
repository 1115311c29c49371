"""Finds keys in the `env` file and the environment, and writes them to that file."""

import os
import threading
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from sessiond.config import env_file, private_file
from sessiond.config.env_file import Entry
from sessiond.core.errors import ConfigError, InvalidParams, ProviderError
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import decoded

KeySource = Literal["file", "environment"]

WRAP_TOKEN = "SESSIOND_WRAP_TOKEN"
"""`sessiond wrap` repeats here what it puts in OPENAI_API_KEY, which is then no provider's key."""

_MAX_KEY_CHARS = 16_384
_MEND = "Write it as NAME=value, with any quotes closed."


class Keys:
    """The keys that can be used: the file's, as it was last read, then the environment's.

    `load` and `save` block, so the daemon calls them in a worker thread. No error quotes a value.
    """

    def __init__(self, file: Path, environ: Mapping[str, str] = os.environ) -> None:
        self.file = file
        self._environ = environ
        self.problems: list[ConfigError] = []
        """What was wrong with the file when it was last read."""
        self._kept: dict[str, Entry] = {}
        self._copied: set[str] | None = None
        """The variables that a service manager copied from the file into the environment."""
        self._changing = threading.RLock()

    @classmethod
    def read(cls, file: Path) -> "Keys":
        keys = cls(file)
        keys.load()
        return keys

    def load(self) -> None:
        """Read the file again. If it cannot be read at all, the keys from before stay."""
        with self._changing:
            try:
                found = env_file.entries(self._text())
            except ConfigError as error:
                self.problems = [error]
                return
            self._kept = {each.name: each for each in found if each.name}
            self.problems = [self._broken(each) for each in found if each.is_broken]
            if self._copied is None:
                self._copied = {
                    name for name, each in self._kept.items() if _is_copied(each, self._environ)
                }

    def try_out(self, variable: str, key: str) -> None:
        """Use a key until the file is next read, without storing it."""
        self._kept[variable] = Entry(0, "", variable, key)

    def get(self, variable: str) -> str | None:
        """Return a variable's value as it stands, or None if it is not set."""
        if (entry := self._kept.get(variable)) and entry.value:
            return entry.value
        value = None if variable in (self._copied or ()) else self._environ.get(variable)
        return None if value and value == self._environ.get(WRAP_TOKEN) else value

    def source(self, variable: str) -> KeySource | None:
        """Say where a variable is set, whether or not its value is a usable key."""
        if (entry := self._kept.get(variable)) and (entry.value or entry.is_broken):
            return "file"
        return "environment" if _trimmed(self.get(variable) or "") else None

    def require(self, variable: str, provider: str | None = None) -> str:
        """Return the key in a variable, or raise an error that says what is wrong with it."""
        key, entry = _trimmed(self.get(variable) or ""), self._kept.get(variable)
        if key and key.isascii() and key.isprintable() and not (entry and entry.is_broken):
            return key
        name = mask_secrets(variable)  # A key may have been written in place of its variable.
        hint = f"Put {name} in {self.file}, and run `sessiond config reload`."
        if provider:
            hint = f"Run `sessiond keys set {provider}`, which puts {name} in {self.file}."
        if entry and entry.is_broken:
            said = f"{name} cannot be read, on line {entry.line} of {self.file}."
            hint = f"{_MEND} {hint}"
        elif key:
            place = f"on line {entry.line} of {self.file}" if entry and entry.value else None
            said = f"{name}, {place or 'in the environment'}, holds {_odd_character(key)}."
        else:
            said = " ".join([f"{name} holds no key.", *(p.message for p in self.problems[:1])])
        raise ProviderError(
            f"Provider {provider!r} needs a key. {said}" if provider else said, hint
        )

    def of_provider(self, name: str, variable: str | None, may_lack: bool) -> str | None:
        """Return the key that a provider is sent, if any, or raise as `require` does."""
        if not variable or (may_lack and not self.source(variable)):
            return None
        return self.require(variable, name)

    def save(self, variable: str, key: str | None) -> None:
        """Write a key to the file, or with None remove it, and read the file again."""
        if not env_file.NAME.fullmatch(variable):
            raise ConfigError(
                "The provider's api_key_env is not the name of a variable.",
                'Give a name there, such as "LAB_KEY", and not the key itself.',
            )
        key = None if key is None else pasted_key(key, variable)
        with self._changing, private_file.editing(self.file):
            if (text := self._text()) or key:
                try:
                    text = env_file.with_value(text, variable, key)
                except env_file.OpenQuote:
                    said = f"A line of {self.file} leaves a quote open, so nothing was changed."
                    raise ConfigError(said, _MEND) from None
                private_file.replace(self.file, text.encode(errors="surrogateescape"))
            self.load()

    def _text(self) -> str:
        try:
            # A comment in another encoding must neither hide the keys nor be lost in a rewrite.
            text = decoded(self.file.read_bytes(), "surrogateescape")
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise ConfigError(
                f"{self.file} cannot be read: {error.strerror}.", "Make it a readable file."
            ) from None
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise ConfigError(f"{self.file} is not UTF-8 text.", "Save it as UTF-8.")
        return text

    def _broken(self, entry: Entry) -> ConfigError:
        return ConfigError(f"Line {entry.line} of {self.file} cannot be read.", _MEND)


def pasted_key(pasted: str, variable: str) -> str:
    """Take a key out of what was pasted, which may be in quotes or a whole NAME=value line."""
    if len(pasted) > _MAX_KEY_CHARS:
        raise InvalidParams("That is far too long for a key.", "Give the key alone.")
    key = _trimmed(pasted)
    if len(found := env_file.entries(key)) == 1 and found[0].name == variable:
        key = found[0].value.strip()
    elif len(key) > 1 and key[0] == key[-1] and key[0] in "'\"":
        key = key[1:-1].strip()
    hint = "Copy it again from the provider's page."
    if not key:
        raise InvalidParams("The key is empty.", hint)
    if not (key.isascii() and key.isprintable()):
        raise InvalidParams(f"The key holds {_odd_character(key)}.", hint)
    try:
        env_file.quoted(key)
    except ValueError as error:
        raise InvalidParams(f"The key cannot be stored: {error}.", hint) from None
    return key


def _trimmed(value: str) -> str:
    return env_file.visible(value).strip()


def _odd_character(key: str) -> str:
    odd = next(each for each in key if not (each.isascii() and each.isprintable()))
    if odd in "\r\n":
        return "a line break, which no key has"
    return f"a character that no key has ({unicodedata.name(odd, 'not text').lower()})"


def _is_copied(entry: Entry, environ: Mapping[str, str]) -> bool:
    """Whether the environment has the file's value. systemd leaves a comment after it in."""
    inherited, value = _trimmed(environ.get(entry.name or "", "")), entry.value.strip()
    return bool(value) and value in (inherited, inherited.partition(" #")[0].strip())
