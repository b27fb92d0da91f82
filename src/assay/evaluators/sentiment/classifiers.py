"""The sentiment models: an ONNX classifier from the hub or a folder, or VADER's word list."""

import json
from collections.abc import Hashable
from pathlib import Path
from typing import Any, Protocol

from assay.evaluations.outputs import SENTIMENT_LABELS

DEFAULT_MODEL = "Xenova/twitter-roberta-base-sentiment-latest"
_DEFAULT_REVISION = "f3ec4d0925f90c3ca7ee7814f52d6ee7cf180445"
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "model.onnx", "onnx/model.onnx")
_ENGLISH = frozenset({"en"})
_MAX_TOKENS = 512

Scores = dict[str, float]
"""By label. They add up to 1."""


class Classifier(Hashable, Protocol):
    languages: frozenset[str]
    """Empty for a multilingual model that does not list them."""

    def scores(self, text: str) -> Scores: ...


class Vader:
    languages = _ENGLISH

    def __init__(self) -> None:
        from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

        self._analyzer = SentimentIntensityAnalyzer()

    def scores(self, text: str) -> Scores:
        """VADER gives a valence from -1 to 1. This curve lets one mild word, about 0.3, tip the label."""
        valence = self._analyzer.polarity_scores(text)["compound"]
        strength = abs(valence) / (abs(valence) + 0.25 * (1 - abs(valence)))
        leader = "positive" if valence > 0 else "negative"
        return dict.fromkeys(SENTIMENT_LABELS, 0.0) | {"neutral": 1 - strength, leader: strength}


class Onnx:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
        if weights is None:
            raise ValueError(f"{folder} holds no model.onnx.")
        config = json.loads((folder / "config.json").read_bytes())
        self._labels = _labels(config)
        self.languages = _languages(folder, config)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._truncation = Truncation(max_length=_MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # the other cores are for capture
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.scores("A graph that is no classifier fails here, and not on every message.")

    def scores(self, text: str) -> Scores:
        """One message at a time: in a quantised model, the neighbours in a batch would shift its scores."""
        import numpy as np

        [encoding] = self._tokenizer.encode_batch([text], padding=None, truncation=self._truncation)
        ids = np.array([encoding.ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        logits = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        if logits.shape != (1, len(self._labels)):
            raise ValueError("The model does not give one score for each label.")
        weights = np.exp(logits[0] - logits.max())
        scores = dict.fromkeys(SENTIMENT_LABELS, 0.0)
        for label, weight in zip(self._labels, (weights / weights.sum()).tolist(), strict=True):
            scores[label] += weight
        return scores


def load(name: str) -> Classifier:
    """May download, and raises whatever keeps the model from running."""
    if name.lower() == "vader":
        return Vader()
    if (folder := Path(name).expanduser()).is_dir():
        return Onnx(folder)
    if folder.is_absolute() or name.startswith("."):
        raise ValueError("There is no such folder.")
    return Onnx(_download(name))


def _download(name: str) -> Path:
    """Into the hub's cache, with its progress bar. What is there already needs no network."""
    from huggingface_hub import errors, hf_hub_download

    revision = _DEFAULT_REVISION if name == DEFAULT_MODEL else None

    def fetch(file: str) -> Path | None:
        try:
            return Path(hf_hub_download(name, file, revision=revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError:
            if file in ("config.json", "tokenizer.json", _WEIGHTS[-1]):
                raise
            return None

    config = fetch("config.json")
    if config is None or not fetch("tokenizer.json"):
        raise ValueError("It lacks config.json or tokenizer.json.")
    _labels(json.loads(config.read_bytes()))  # before the large file
    fetch("README.md")
    if not any(map(fetch, _WEIGHTS)):
        raise ValueError("It has no ONNX export.")
    return config.parent


def _labels(config: dict[str, Any]) -> list[str]:
    """For each of the model's classes, ours. `Very Positive` counts as positive."""
    names = [name for _, name in sorted(config.get("id2label", {}).items(), key=lambda pair: int(pair[0]))]
    labels = [next((each for each in SENTIMENT_LABELS if each[:3] in name.lower()), "") for name in names]
    if set(labels) != set(SENTIMENT_LABELS):
        raise ValueError(f"Its `id2label` must name positive, neutral and negative, and has {names}.")
    return labels


def _languages(folder: Path, config: dict[str, Any]) -> frozenset[str]:
    """From `languages` in config.json or the model card. Without either, a model is taken to read English."""
    from huggingface_hub import metadata_load

    card = (metadata_load(folder / "README.md") if (folder / "README.md").is_file() else None) or {}
    listed = config.get("languages") or card.get("language") or []
    # YAML reads Norwegian's `no` as false.
    codes = {str(code or "no").lower() for code in ([listed] if isinstance(listed, str) else listed)}
    origin = f"{config.get('_name_or_path')} {config.get('model_type')}"
    if not codes:
        return frozenset() if "multilingual" in origin or "xlm" in origin else _ENGLISH
    return frozenset(code.partition("-")[0] for code in codes - {"multilingual"})
