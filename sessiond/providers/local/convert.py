"""Converts a SmolLM2 checkpoint (Llama architecture, one safetensors file) to 8-bit GGUF.

Other families need their own tokenizer and layout rules, so they are refused, not mangled.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from sessiond.core.errors import ProviderError
from sessiond.providers.local.hub import Progress

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")

_ARCHITECTURE = gguf.MODEL_ARCH.LLAMA
_QUANTIZED = gguf.GGMLQuantizationType.Q8_0


def convert(files: Mapping[str, Path], target: Path, progress: Progress) -> None:
    config, tokenizer, chat = (json.loads(files[name].read_bytes()) for name in FILES[:3])
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    splits_like_smollm = [step["type"] for step in steps] == ["Digits", "ByteLevel"]
    if (
        config.get("model_type") != "llama"
        or not splits_like_smollm
        or not chat.get("chat_template")
    ):
        raise ProviderError(
            "sessiond converts only SmolLM2 instruct checkpoints.",
            "Name a GGUF file instead: local/OWNER/MODEL/FILE.gguf.",
        )
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[_ARCHITECTURE])
    _describe_network(writer, config)
    _describe_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(chat["chat_template"])
    _add_weights(writer, config, files["model.safetensors"], progress)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    fields: dict[str, Callable[[Any], None]] = {
        "vocab_size": writer.add_vocab_size,
        "max_position_embeddings": writer.add_context_length,
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }
    for key, add in fields.items():
        add(config[key])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _describe_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    tokens = [""] * config["vocab_size"]
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for token, number in tokenizer["model"]["vocab"].items():
        tokens[number] = token
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) if isinstance(pair, list) else pair for pair in merges])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_weights(
    writer: gguf.GGUFWriter, config: dict[str, Any], file: Path, progress: Progress
) -> None:
    names = gguf.get_tensor_name_map(_ARCHITECTURE, config["num_hidden_layers"])
    for name, weights in _read_safetensors(file, progress):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = _interleaved(weights, config["hidden_size"] // config["num_attention_heads"])
        renamed = names.get_name(name, try_suffixes=(".weight",)) or name
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
        else:
            writer.add_tensor(renamed, gguf.quantize(weights, _QUANTIZED), raw_dtype=_QUANTIZED)


def _interleaved(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Reorder the rows of query or key weights for llama.cpp's rotary embedding.

    The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbours.
    """
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    heads = np.arange(0, len(weights), head_size)
    return np.take(weights, np.add.outer(heads, within_head).ravel(), axis=0)


def _read_safetensors(file: Path, progress: Progress) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield each tensor of a safetensors file, as 32-bit floats.

    The `safetensors` package cannot read bfloat16 without PyTorch, so read the format here.
    """
    with file.open("rb") as stream:
        index = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        data_start = stream.tell()
        tensors = {name: entry for name, entry in index.items() if "dtype" in entry}
        for done, (name, entry) in enumerate(tensors.items()):
            progress("converting", done, len(tensors))
            start, end = entry["data_offsets"]
            stream.seek(data_start + start)
            stored = np.frombuffer(stream.read(end - start), np.uint8)
            floats = gguf.dequantize(stored, gguf.GGMLQuantizationType[entry["dtype"]])
            yield name, floats.reshape(entry["shape"])
