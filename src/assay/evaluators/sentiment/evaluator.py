"""Labels the newest text that a person wrote."""

import logging
import threading
import time
from concurrent.futures import Future, wait
from functools import cache, lru_cache

from assay.evaluations.definition import EvaluatorSpec
from assay.evaluators.protocol import TIME_LIMIT, Answer, Blocked, LocalOptions, Skip
from assay.evaluators.sentiment.classifiers import DEFAULT_MODEL, Classifier, Scores, load
from assay.evaluators.sentiment.language import foreign_language
from assay.evaluators.target import Target
from assay.events.exchange import Exchange

log = logging.getLogger(__name__)

LEAD_OVER_NEUTRAL = 0.15
"""Terse commands would otherwise read as negative."""
_MAX_CHARACTERS, _HEAD, _TAIL = 1000, 300, 695
_PATIENCE_SECONDS = 10
_RETRY_SECONDS = 60
_ADVICE = (
    "Let the server reach huggingface.co, or start it with ASSAY_SENTIMENT_MODEL set to another hub model, to"
    " a folder with model.onnx, tokenizer.json and config.json, or to `vader`, a word list that needs no"
    " download."
)


class Sentiment:
    """One serves all evaluations. The model loads on first use."""

    def __init__(self, model: str | None) -> None:
        self._name = model or DEFAULT_MODEL
        self._loading: Future[Classifier] | None = None
        self._loading_since = 0.0
        self._scores = lru_cache(maxsize=4096)(_scores)

    @classmethod
    def build(cls, spec: EvaluatorSpec, options: LocalOptions) -> "Sentiment":
        return _shared(options.sentiment_model)

    def answer(self, target: Target, time_limit: float = TIME_LIMIT) -> Answer:
        classifier = self._classifier()
        exchange = Exchange(target.event.properties)
        if not (text := exchange.user_text.strip()):
            raise Skip("no_user_messages", "The input holds no text that a person wrote.")
        if len(text) > _MAX_CHARACTERS:
            text = f"{text[:_HEAD]}\n...\n{text[-_TAIL:]}"
        scores = self._scores(classifier, text)
        label = label_of(scores)
        message = {"label": label, "score": scores[label], "scores": scores}
        properties = {
            "$ai_sentiment_scores": scores,
            "$ai_sentiment_messages": {str(exchange.user_message_index): message},
            "$ai_sentiment_message_count": 1,
            "$ai_evaluation_model": self._name,
        }
        return Answer(label, f"The user's last message reads as {label}.", scores[label], None, properties)

    def _classifier(self) -> Classifier:
        loading, age = self._loading, time.monotonic() - self._loading_since
        if loading is None or (loading.done() and loading.exception() and age >= _RETRY_SECONDS):
            loading = self._loading = Future()
            self._loading_since = time.monotonic()
            # A daemon, so that a slow download does not hold up the server's exit.
            threading.Thread(target=self._load, args=[loading], name="sentiment-load", daemon=True).start()
        if not wait([loading], max(0, self._loading_since + _PATIENCE_SECONDS - time.monotonic())).done:
            detail = f"The model {self._name} is being downloaded. The server's log shows how far it is."
            raise Blocked("sentiment_model_loading", f"{detail} If it stalls: {_ADVICE}", 2, transient=True)
        if failure := loading.exception():
            # The hub's client reports a refusal as a network problem, and keeps the truth in the cause.
            cause = " ".join(str(failure.__cause__ or failure).split())[:300]
            detail = f"The sentiment model {self._name} cannot be loaded: {cause} {_ADVICE}"
            raise Blocked("sentiment_model_unavailable", detail, _RETRY_SECONDS, transient=True)
        return loading.result()

    def _load(self, loading: Future[Classifier]) -> None:
        log.info("Loading the sentiment model %s", self._name)
        try:
            loading.set_result(load(self._name))
        except Exception as failure:
            loading.set_exception(failure)


_shared = cache(Sentiment)


def _scores(classifier: Classifier, text: str) -> Scores:
    if classifier.languages and (language := foreign_language(text, classifier.languages)):
        raise Skip(
            "unsupported_language",
            f"The message seems to be in the language `{language}`, and the model reads only"
            f" {', '.join(sorted(classifier.languages))}. The `user-mood` template reads any language.",
        )
    return {label: round(score, 4) for label, score in classifier.scores(text).items()}


def label_of(scores: Scores) -> str:
    leader = "positive" if scores["positive"] > scores["negative"] else "negative"
    return leader if round(scores[leader] - scores["neutral"], 4) >= LEAD_OVER_NEUTRAL else "neutral"
