"""Sentiment, with the word list through a server and with a real ONNX model."""

import json
import shutil

import huggingface_hub
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from assay.evaluators.protocol import Blocked, Skip
from assay.evaluators.sentiment import evaluator
from assay.evaluators.sentiment.evaluator import Sentiment, label_of
from assay.evaluators.sentiment.language import foreign_language
from assay.evaluators.target import Target
from assay.events.event import Event
from tests.support import sentiment_model
from tests.support.client import generation


def ask(sentiment, text):
    return sentiment.answer(Target.of(Event("id", "$ai_generation", "", 0, {"$ai_input": text}, 0)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    try:
        return sentiment_model.build(tmp_path_factory.mktemp("model"))
    except LocalEntryNotFoundError:
        pytest.skip(f"{sentiment_model.ENCODER} cannot be downloaded")


def test_live_results_carry_every_sentiment_property_and_need_no_approval(assay):
    evaluation = assay.post("evaluations/", {"name": "Mood", "evaluation_type": "sentiment", "enabled": True})
    conversation = [
        {"role": "user", "content": "This is terrible, I hate it."},
        {"role": "assistant", "content": "Sorry. Does this help?"},
        {"role": "user", "content": "Wonderful, thank you so much!"},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "awful error"}]},
    ]
    assay.send(generation(properties={"$ai_input": conversation}))
    assay.settled(evaluation)

    [[properties]] = assay.sql("SELECT properties FROM events WHERE event = '$ai_evaluation'")
    properties = json.loads(properties) if isinstance(properties, str) else properties
    scores = properties["$ai_sentiment_scores"]
    assert (properties["$ai_sentiment_label"], properties["$ai_sentiment_score"]) == (
        "positive",
        scores["positive"],
    )
    assert sum(scores.values()) == pytest.approx(1, abs=1e-3)
    assert properties["$ai_sentiment_messages"] == {
        "2": {"label": "positive", "score": scores["positive"], "scores": scores}
    }
    assert (properties["$ai_sentiment_message_count"], properties["$ai_evaluation_model"]) == (1, "vader")
    assert "$ai_evaluation_result" not in properties


def test_a_gate_on_the_last_call_of_a_tool_loop_counts_its_message_once(assay):
    last_call = assay.hog("return empty(tool_calls)")
    gate = {"properties": [{"type": "evaluation", "key": last_call["id"], "value": "pass"}]}
    evaluations = [
        assay.post("evaluation_templates/sentiment/use/", {"enabled": True, "conditions": conditions})
        for conditions in ([], [gate])
    ]
    asked = {"role": "user", "content": "This is terrible."}
    calling = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "refund"}}]}
    answered = {"role": "tool", "tool_call_id": "a", "content": "done"}
    assay.send(
        generation(properties={"$ai_input": [asked], "$ai_output_choices": [calling]}),
        generation("Refunded.", properties={"$ai_input": [asked, calling, answered]}),
    )

    assert [assay.settled(each)["coverage"]["scored"] for each in evaluations] == [2, 1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ([{"role": "system", "content": "Be nice."}], "no_user_messages"),
        ("这个服务太差了", "unsupported_language"),
    ],
)
def test_what_cannot_be_read_is_skipped_and_never_called_neutral(text, reason):
    with pytest.raises(Skip) as skip:
        ask(Sentiment("vader"), text)
    assert skip.value.reason == reason


@pytest.mark.parametrize(
    ("positive", "neutral", "negative", "label"),
    [
        (0.5, 0.4, 0.1, "neutral"),
        (0.55, 0.4, 0.05, "positive"),
        (0.1, 0.3, 0.6, "negative"),
        (0, 1, 0, "neutral"),
    ],
)
def test_a_label_must_lead_neutral_by_a_margin(positive, neutral, negative, label):
    assert label_of({"positive": positive, "neutral": neutral, "negative": negative}) == label


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Ich will mein Geld zurück", "de"),
        ("No funciona, estoy muy enojado", "es"),
        ("ありがとう", "ja"),
        *(
            (text, None)
            for text in ("ok", "😡😡", "no no no no no no no no", "git rebase -i main", "ORDER 59XX6W")
        ),
        ("My order of crème brûlée for José never came", None),
    ],
)
def test_only_clearly_foreign_text_is_called_foreign(text, language):
    assert foreign_language(text, frozenset({"en"})) == language


def test_an_onnx_folder_labels_messages_of_any_length(folder):
    sentiment = Sentiment(str(folder))
    texts = ["I hate your awful service.", "Show me the orders from Monday.", "Thank you, that is great!"]

    answers = [ask(sentiment, text) for text in texts]

    assert [answer.value for answer in answers] == ["negative", "neutral", "positive"]
    assert answers[0].properties["$ai_evaluation_model"] == str(folder)
    assert 0 < ask(sentiment, "! ? " * 50_000).confidence <= 1


def test_a_hub_model_is_fetched_and_its_card_says_which_languages_it_reads(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "README.md").write_text("---\nlanguage: [en, de]\n---\n")

    def download(name, file, revision):
        if not (tmp_path / file).exists():
            raise LocalEntryNotFoundError(file)
        return tmp_path / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    sentiment = Sentiment("someone/model")

    assert ask(sentiment, "Ich will mein Geld zurück").properties["$ai_evaluation_model"] == "someone/model"
    with pytest.raises(Skip, match="de, en"):
        ask(sentiment, "Это ужасно")


def test_a_missing_model_pauses_with_the_choices_and_is_found_once_it_is_there(folder, tmp_path, monkeypatch):
    sentiment = Sentiment(str(tmp_path / "model"))
    with pytest.raises(Blocked, match=r"no such folder.*ASSAY_SENTIMENT_MODEL.*vader"):
        ask(sentiment, "Great!")

    shutil.copytree(folder, tmp_path / "model")
    monkeypatch.setattr(evaluator, "_RETRY_SECONDS", 0)
    assert ask(sentiment, "I love it!").value == "positive"


def test_a_model_without_a_neutral_class_is_refused(tmp_path):
    (tmp_path / "model.onnx").touch()
    (tmp_path / "config.json").write_text('{"id2label": {"0": "NEGATIVE", "1": "POSITIVE"}}')

    with pytest.raises(Blocked, match="must name positive, neutral and negative"):
        ask(Sentiment(str(tmp_path)), "Great!")
