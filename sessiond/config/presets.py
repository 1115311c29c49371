"""The providers that need no table in the config file. A table of the same name overrides keys."""

from sessiond.config.settings import ContextSettings, ModelSettings, ProviderSettings

LOCAL = "local"
DECISION = "decision"
"""Stands for a provider in the name of a decision model."""

_CLAUDE = ModelSettings(
    several_system_messages=True,
    cache_marks=True,
    signed_reasoning=True,
    max_attachment_bytes=3_750_000,  # 5 MB, once in base64.
)

BY_API = {
    "openai": ProviderSettings(),
    "anthropic": ProviderSettings(
        **_CLAUDE.model_dump(exclude_unset=True), max_output_tokens=8192, pdfs=True
    ),
}
"""What any provider that speaks a format starts from."""

PRESETS = {
    "openai": ProviderSettings(
        base_url="https://api.openai.com/v1",
        api_key_env="OPENAI_API_KEY",
        default_context_window=128_000,
        list_models=False,
        pdfs=True,
        several_system_messages=True,
        max_tokens_field="max_completion_tokens",
        cache_key_field="prompt_cache_key",
    ),
    "anthropic": ProviderSettings(
        api="anthropic",
        base_url="https://api.anthropic.com/v1",
        api_key_env="ANTHROPIC_API_KEY",
        default_context_window=200_000,
    ),
    "openrouter": ProviderSettings(
        base_url="https://openrouter.ai/api/v1",
        api_key_env="OPENROUTER_API_KEY",
        pdfs=True,
        cache_key_field="session_id",
        models={"*anthropic/*": _CLAUDE},
    ),
    "deepseek": ProviderSettings(
        base_url="https://api.deepseek.com/v1",
        api_key_env="DEEPSEEK_API_KEY",
        default_context_window=128_000,
        list_models=False,
        images=False,
        reasoning_replay="always",
        assistant_defaults={"reasoning_content": ""},
    ),
    "gemini": ProviderSettings(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        api_key_env="GEMINI_API_KEY",
        default_context_window=128_000,
        list_models=False,
        # What Gemini takes in place of a signature, on a call that another model made.
        call_defaults={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    # Ollama silently drops the start of a long prompt, so assume its smallest default window.
    "ollama": ProviderSettings(
        base_url="http://127.0.0.1:11434/v1",
        default_context_window=4096,
        list_models=False,
        stall_timeout_s=600,
    ),
    "llamacpp": ProviderSettings(
        base_url="http://127.0.0.1:8080/v1", default_context_window=4096, stall_timeout_s=600
    ),
    "vllm": ProviderSettings(base_url="http://127.0.0.1:8000/v1", default_context_window=8192),
    LOCAL: ProviderSettings(
        context_window=4096,
        tools=False,
        images=False,
        timestamps=False,
        stop_loops=True,
        fence_notes=False,
        stall_timeout_s=600,
    ),
}

# A small model has a small window, reads slowly and cannot write a usable summary.
LOCAL_CONTEXT = ContextSettings(idle_min_tokens=600, keep_recent_tokens=250, ledger_max_tokens=100)

TRIAL_MODELS = ("*SmolLM2*",)
TRIAL_CONTEXT = ContextSettings(idle_min_tokens=150, keep_recent_tokens=60)
"""So that a first chat, of a few short exchanges, is long enough to be compacted."""

TOO_SMALL_TO_LEARN = ("*SmolLM2-135M*", "*SmolLM2-360M*")
"""Embedded models that extract no memories unless the settings say so."""
