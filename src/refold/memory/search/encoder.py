"""all-MiniLM-L6-v2 on ONNX Runtime. Only the `embeddings` extra imports this."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from refold.errors import RefoldError

DIMENSIONS = 384

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MOST_TOKENS = 128


class Encoder:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(_model_file("tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(_MOST_TOKENS), None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores belong to the requests
        self._session = onnxruntime.InferenceSession(
            _model_file("onnx/model_quantized.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def encode(self, text: str) -> NDArray[np.float32]:
        """One text at a time: in a batch, this quantised model lets each text shift the others' vectors."""
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return vector


@cache
def load() -> Encoder:
    try:
        return Encoder()
    except Exception as error:  # three libraries, with no common base among their errors
        raise RefoldError(
            f"cannot load the embedding model {_REPOSITORY}; download it and set REFOLD_EMBEDDING_MODEL"
            f" to its folder: {error}"
        ) from error


def _model_file(name: str) -> str:
    if folder := os.environ.get("REFOLD_EMBEDDING_MODEL"):
        return str(Path(folder, name))
    cached = try_to_load_from_cache(_REPOSITORY, name)
    return cached if isinstance(cached, str) else str(hf_hub_download(_REPOSITORY, name))
