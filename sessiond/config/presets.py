"""The providers that need no table in the config file. A table of the same name overrides keys."""

from sessiond.config.settings import ContextSettings, ProviderSettings

LOCAL = "local"

PRESETS = {
    "openai": ProviderSettings(
        base_url="https://api.openai.com/v1",
        api_key_env="OPENAI_API_KEY",
        context_window=128_000,
        several_system_messages=True,
        max_tokens_field="max_completion_tokens",
    ),
    # Anthropic's chat-completions endpoint.
    "anthropic": ProviderSettings(
        base_url="https://api.anthropic.com/v1",
        api_key_env="ANTHROPIC_API_KEY",
        context_window=200_000,
    ),
    "openrouter": ProviderSettings(
        base_url="https://openrouter.ai/api/v1",
        api_key_env="OPENROUTER_API_KEY",
        context_window=128_000,
    ),
    "deepseek": ProviderSettings(
        base_url="https://api.deepseek.com/v1",
        api_key_env="DEEPSEEK_API_KEY",
        context_window=128_000,
        images=False,
    ),
    # Ollama silently drops the start of a long prompt, so assume its smallest default window.
    "ollama": ProviderSettings(
        base_url="http://127.0.0.1:11434/v1", context_window=4096, stall_timeout_s=600
    ),
    LOCAL: ProviderSettings(
        context_window=4096, tools=False, images=False, timestamps=False, stall_timeout_s=600
    ),
}

# A small model has a small window, reads slowly and cannot write a usable summary.
LOCAL_CONTEXT = ContextSettings(idle_min_tokens=600, keep_recent_tokens=250, ledger_max_tokens=100)
