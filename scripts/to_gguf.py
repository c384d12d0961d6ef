"""Convert a bfloat16 SmolLM2 download to an 8-bit GGUF. llama.cpp's own converter needs torch.

Usage: to_gguf.py MODEL_FOLDER OUTPUT LAYERS

Only the first LAYERS layers are kept. With a few, the text is nonsense, but tokens and caching are the same.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from safetensors.numpy import load_file

QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def describe_architecture(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    control = {token["id"] for token in tokenizer["added_tokens"]}
    ids = range(len(by_id))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in ids])
    writer.add_token_types([gguf.TokenType.CONTROL if n in control else gguf.TokenType.NORMAL for n in ids])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def interleave_rotary_halves(weights, head_size):
    """Transformers pairs row i of a head with row i + half; llama.cpp pairs neighbours."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return weights[np.concatenate([start + within_head for start in range(0, len(weights), head_size)])]


def convert(folder, output, layers):
    config = json.loads((folder / "config.json").read_text()) | {"num_hidden_layers": layers}
    writer = gguf.GGUFWriter(output, "llama")
    describe_architecture(writer, config)
    describe_tokenizer(writer, folder)
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source, stored in load_file(folder / "model.safetensors").items():
        name, weights = names.get_name(source, [".weight"]), stored.astype(np.float32)
        if name is None:  # a layer that is left out
            continue
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = interleave_rotary_halves(
                weights, config["hidden_size"] // config["num_attention_heads"]
            )
        if weights.ndim > 1:
            writer.add_tensor(name, gguf.quantize(weights, QUANTIZATION), raw_dtype=QUANTIZATION)
        else:
            writer.add_tensor(name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
