"""The providers that need no table in the config file. A table of the same name overrides keys."""

from typing import Any

from sessiond.config.settings import ContextSettings, ModelSettings, ProviderSettings

LOCAL = "local"
LOCAL_MULTILINGUAL = "local-multilingual"
LOCAL_EMBEDDERS = (LOCAL, LOCAL_MULTILINGUAL)
DECISION = "decision"
"""Stands for a provider in the name of a decision model."""

_CLAUDE = ModelSettings(
    several_system_messages=True,
    cache_marks=True,
    signed_reasoning=True,
    max_attachment_bytes=3_750_000,  # 5 MB, once in base64.
    max_image_px=2000,  # Its limit once a request has more than 20 images.
)
_THINKS = ModelSettings(thinks=True)
_CLAUDE_5 = ModelSettings(thinks=True, max_output_tokens=32_000)
_GPT_5_6 = ModelSettings(thinks=True, cache_ttl_s=1800)
_OPENAI = ProviderSettings(
    api="responses",
    default_context_window=128_000,
    list_models=False,
    pdfs=True,
    several_system_messages=True,
    max_tokens_field="max_completion_tokens",
    cache_key_field="prompt_cache_key",
    models={
        **dict.fromkeys(("gpt-5*", "o1*", "o3*", "o4*"), _THINKS),
        **dict.fromkeys(("gpt-5.6*", "gpt-6*"), _GPT_5_6),
    },
)


def _on_this_machine(port: int, window: int, **more: Any) -> ProviderSettings:
    return ProviderSettings(
        base_url=f"http://127.0.0.1:{port}/v1",
        default_context_window=window,
        schema_with_tools=False,  # They enforce a schema by a grammar that has no tool calls.
        **more,
    )


BY_API = {
    "openai": ProviderSettings(),
    "responses": ProviderSettings(
        pdfs=True, signed_reasoning=True, cache_key_field="prompt_cache_key"
    ),
    "anthropic": ProviderSettings(
        **_CLAUDE.model_dump(exclude_unset=True), max_output_tokens=8192, pdfs=True
    ),
}
"""What any provider that speaks a format starts from."""

PRESETS = {
    "openai": _OPENAI.model_copy(
        update={
            "base_url": "https://api.openai.com/v1",
            "api_key_env": "OPENAI_API_KEY",
            "catalogue_id": "openai",
        }
    ),
    # Each Azure resource has an address of its own, so this one needs a base_url.
    "azure": _OPENAI.model_copy(
        update={
            "api_key_env": "AZURE_OPENAI_API_KEY",
            "api_key_header": "api-key",
            "catalogue_id": "azure",
        }
    ),
    "anthropic": ProviderSettings(
        api="anthropic",
        base_url="https://api.anthropic.com/v1",
        api_key_env="ANTHROPIC_API_KEY",
        catalogue_id="anthropic",
        default_context_window=200_000,
        models={
            f"claude-{line}*": _CLAUDE_5
            for line in ("opus-5", "sonnet-5", "haiku-5", "fable-", "mythos-")
        },
    ),
    "openrouter": ProviderSettings(
        base_url="https://openrouter.ai/api/v1",
        api_key_env="OPENROUTER_API_KEY",
        catalogue_id="openrouter",
        pdfs=True,
        cache_key_field="session_id",
        models={"*anthropic/*": _CLAUDE, "openai/gpt-5*": _THINKS, "openai/gpt-6*": _THINKS},
    ),
    "deepseek": ProviderSettings(
        base_url="https://api.deepseek.com/v1",
        api_key_env="DEEPSEEK_API_KEY",
        catalogue_id="deepseek",
        cache_ttl_s=7200,
        default_context_window=128_000,
        list_models=False,
        images=False,
        reasoning_replay="always",
        assistant_defaults={"reasoning_content": ""},
        models={"deepseek-reasoner": _THINKS},
    ),
    "gemini": ProviderSettings(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        api_key_env="GEMINI_API_KEY",
        catalogue_id="google",
        models=dict.fromkeys(("gemini-2.5-*", "gemini-3*", "gemini-*-latest"), _THINKS),
        default_context_window=128_000,
        list_models=False,
        # What Gemini takes in place of a signature, on a call that another model made.
        call_defaults={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    "mistral": ProviderSettings(
        base_url="https://api.mistral.ai/v1",
        api_key_env="MISTRAL_API_KEY",
        catalogue_id="mistral",
        default_context_window=128_000,
        seed_field="random_seed",
        unsupported_options=["stream_usage"],  # It reports usage unasked.
    ),
    "groq": ProviderSettings(
        base_url="https://api.groq.com/openai/v1",
        api_key_env="GROQ_API_KEY",
        catalogue_id="groq",
        default_context_window=128_000,
        max_tokens_field="max_completion_tokens",
        models={"openai/gpt-oss-*": _THINKS},
    ),
    "xai": ProviderSettings(
        base_url="https://api.x.ai/v1",
        api_key_env="XAI_API_KEY",
        catalogue_id="x-ai",
        default_context_window=128_000,
        list_models=False,
    ),
    "ollama": _on_this_machine(11434, 4096, server="ollama"),
    "llamacpp": _on_this_machine(8080, 4096, server="llamacpp"),
    "lmstudio": _on_this_machine(1234, 4096, server="lmstudio"),
    "vllm": _on_this_machine(8000, 8192),
    LOCAL: ProviderSettings(
        context_window=4096,
        tools=False,
        images=False,
        timestamps=False,
        schema_with_tools=False,
        stop_loops=True,
        fence_notes=False,
    ),
}

LATER_PRESETS = ("azure", "groq", "mistral", "xai")
"""Presets that take a key, and whose names a config file may have given its own tables first."""

# A small model has a small window, reads slowly and cannot write a usable summary.
LOCAL_CONTEXT = ContextSettings(idle_min_tokens=600, keep_recent_tokens=250, ledger_max_tokens=100)

TRIAL_MODELS = ("*SmolLM2*",)
TRIAL_CONTEXT = ContextSettings(idle_min_tokens=150, keep_recent_tokens=60)
"""So that a first chat, of a few short exchanges, is long enough to be compacted."""

TOO_SMALL_TO_LEARN = ("*SmolLM2-135M*", "*SmolLM2-360M*")
"""Embedded models that extract no memories unless the settings say so."""
