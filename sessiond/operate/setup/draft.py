"""Holds the choices of a setup in memory, and turns them into settings and files."""

import re
from urllib.parse import urlsplit

from sessiond.config import edit, private_file, provider_keys
from sessiond.config.env_file import visible
from sessiond.config.keys import Keys, pasted_key
from sessiond.config.load import load_settings, merged, read_file, settings_from
from sessiond.config.models import API_PATHS, is_http_url, layered, over_preset
from sessiond.config.paths import Paths
from sessiond.config.presets import DECISION, LOCAL, PRESETS
from sessiond.config.resolve import check_agent, resolve_agent
from sessiond.config.settings import ProviderSettings, Settings
from sessiond.core.errors import InvalidParams
from sessiond.core.suggestions import suggestion
from sessiond.providers.embeddings import check_installed, is_installed

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
_ON_THIS_MACHINE = re.compile(r"(localhost|127\.[0-9.]+|\[::1\])([:/]|$)")


class Draft:
    """One provider's address, key and models. Nothing is written before `save`."""

    def __init__(self, paths: Paths, provider: str, is_new: bool = False) -> None:
        """Begin from what the settings say of a provider. With `is_new`, they need not know it."""
        self.paths = paths
        self.before = load_settings(paths.config)
        known = provider_keys.variables(self.before)
        self.provider = provider = provider if provider in known else provider.strip().lower()
        if provider not in known:
            _check_new_name(provider, is_new, suggestion(provider, known, "providers"))
        self._profile = over_preset(self.before, provider)
        self.preset = self._profile.preset or provider
        self.base_url = self._profile.base_url
        self.needs_key = bool(self._profile.api_key_env)
        self.variable = self._profile.api_key_env or re.sub(
            r"\W", "_", f"{provider.upper()}_API_KEY"
        )
        self.keys = Keys.read(paths.keys)
        self.new_key: str | None = None
        self.model = ""
        self.summarizer = ""
        """The ids at the provider. No summarizer means the model itself."""
        self.embedder: str | None = None
        """The one to set, if any. An empty name turns recall by meaning off."""

    def set_base_url(self, typed: str) -> None:
        """Take an address as it was typed or copied, which may lack its scheme or its path."""
        url = visible(typed).strip().strip("'\"")
        if "://" not in url:
            url = f"{'http' if _ON_THIS_MACHINE.match(url) else 'https'}://{url}"
        if not is_http_url(url) or not url.isprintable() or " " in url:
            raise InvalidParams(
                "That is not the address of a server.", "Write it as http://HOST:PORT/v1."
            )
        if not (parts := urlsplit(url)).path.strip("/"):
            usual = urlsplit(PRESETS.get(self.preset, ProviderSettings()).base_url).path
            path = "/openai/v1" if self.preset == "azure" else usual or "/v1"
            url = parts._replace(path=path).geturl()
        self.base_url = url

    def set_key(self, pasted: str) -> None:
        self.new_key, self.needs_key = pasted_key(pasted, self.variable), True
        self.keys.try_out(self.variable, self.new_key)

    def set_embedder(self, name: str) -> None:
        self.embedder = name
        if name:
            check_agent(self.settings(), "default")
            check_installed(name)

    def suggest_embedder(self) -> None:
        """Choose the local embedder, if it can run here and the settings say nothing of one."""
        if resolve_agent(self.before, "default").memory.embedder is None and is_installed(LOCAL):
            self.embedder = LOCAL

    def key(self) -> str | None:
        """Return the key to try, or raise if one is needed and none can be used."""
        return self.keys.require(self.variable, self.provider) if self.needs_key else None

    def settings(self) -> Settings:
        """Return the settings as they would be after `save`."""
        file = self.paths.config
        return settings_from(merged(read_file(file), self._changes()), file)

    def save(self) -> None:
        """Write the key, then the config file. If that cannot be edited, neither is written."""
        with private_file.editing(file := self.paths.config):
            self.settings()
            data = edit.edited(file, self._changes())
            if self.new_key:
                self.keys.save(self.variable, self.new_key)
            private_file.replace(file, data)

    def _changes(self) -> edit.Tables:
        table, agent = {}, edit.Tables()
        if self.base_url != self._profile.base_url:
            table["base_url"] = self.base_url
            is_new = self.provider not in self.before.providers
            if is_new and self.preset == "openai" and API_PATHS["openai"] not in self.base_url:
                table["api"] = self._profile.api  # Or it would be taken for an older table.
        if self.needs_key and not self._profile.api_key_env:
            table["api_key_env"] = self.variable
        if self.model:
            agent["model"] = f"{self.provider}/{self.model}"
            summarizer = self.summarizer or self.model
            if self._context_names_summarizer():  # That would win over the provider's.
                agent["context"] = {
                    "summarizer_provider": self.provider,
                    "summarizer_model": summarizer,
                }
            elif summarizer != self.model:
                table["summarizer_model"] = summarizer
            elif self._profile.summarizer_model:
                table["summarizer_model"] = ""
        changes: edit.Tables = {"agents": {"default": agent}} if agent else {}
        if table:
            changes["providers"] = {self.provider: table}
        if self.embedder is not None:
            changes["memory"] = {"embedder": self.embedder}
        return changes

    def _context_names_summarizer(self) -> bool:
        context = self.before.context
        if default := self.before.agents.get("default"):
            context = layered(context, default.context)
        return bool(context.summarizer_model or context.summarizer_provider)


def _check_new_name(provider: str, is_new: bool, meant: str) -> None:
    """Refuse a name that no provider can have. It is not quoted, since it may be a key."""
    if provider in (LOCAL, DECISION):
        raise InvalidParams(
            f"{provider!r} is not a server, so it needs no setup.",
            "Name its model under [agents.default] in the config file.",
        )
    if not is_new:
        raise InvalidParams(
            "There is no such provider.",
            f"{meant}For a server of your own, add --base-url.",
        )
    if not _NAME.fullmatch(provider):
        raise InvalidParams(
            "That cannot be a provider's name.", "Use a short word of letters and digits."
        )
