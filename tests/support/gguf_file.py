"""Converts SmolLM2's weights to an 8-bit GGUF file. conda-forge's llama.cpp has no converter."""

import json

import gguf
import numpy

EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0
CONTROL, NORMAL = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL


def convert(folder, target):
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _describe_network(writer, config)
    _describe_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _tensors(folder / "model.safetensors"):
        if heads := rotary.get(name.split(".")[-2]):  # llama.cpp interleaves each head's halves
            halves = weights.reshape(heads, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
        else:
            writer.add_tensor(renamed, gguf.quantize(weights, EIGHT_BITS), raw_dtype=EIGHT_BITS)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_network(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer, config, tokenizer):
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([int(CONTROL if token in control else NORMAL) for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(path):
    """A safetensors file is a length, a JSON index of that length, and the data."""
    file = numpy.memmap(path, numpy.uint8, "r")
    start = 8 + int.from_bytes(file[:8], "little")
    for name, entry in json.loads(bytes(file[8:start])).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            bfloat16 = numpy.asarray(file[start + first : start + last]).view("<u2")
            yield name, (bfloat16.astype("<u4") << 16).view("<f4").reshape(entry["shape"])
