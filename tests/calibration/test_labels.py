from datetime import timedelta

import pytest

from assay.calibration.sheet import read_sheet
from assay.errors import InvalidInput
from tests.support.client import generation
from tests.support.providers import Provider, add_key, approved, create_judge

LENIENT = "print('Looked for rudeness'); return not (reply_text contains 'rude')"
STRICT = "return not (reply_text contains 'rude' or reply_text contains 'wrong')"
REPLIES = ["fine"] * 7 + ["wrong", "wrong", "rude"]
"""People pass 70% of these, and the lenient evaluator 90%."""


class Labelled:
    def __init__(self, assay, count=200):
        self.assay, self.evaluation = assay, assay.hog(LENIENT)
        self.path = f"evaluations/{self.evaluation['id']}/"
        self.replies = self.send(REPLIES * (count // 10), days=5)

    def send(self, replies, days):
        events = [generation(reply, ago=timedelta(days, -60 * n)) for n, reply in enumerate(replies)]
        self.assay.send(*events)
        self.assay.settled(self.evaluation)
        return {event["uuid"]: reply for event, reply in zip(events, replies, strict=True)}

    def queue(self, limit):
        return self.assay.post(f"{self.path}label_queue/", {"limit": limit})["results"]

    def label(self, ids, label=None, **more):
        labels = [
            {"target_id": id, "label": label or ("pass" if self.replies[id] == "fine" else "fail")}
            for id in ids
        ]
        return self.assay.post(f"{self.path}labels/", {"labels": labels} | more)

    def label_queue(self, limit):
        self.label(ids := [item["target_id"] for item in self.queue(limit)])
        return ids

    def saying(self, reply):
        return [id for id, text in self.replies.items() if text == reply]

    def get(self, what, **params):
        return self.assay.get(f"{self.path}{what}/", **params)


@pytest.fixture
def labelled(assay):
    return Labelled(assay)


def test_the_queue_hides_the_verdict_and_moves_on_only_when_labelled(labelled):
    first = labelled.queue(5)
    assert set(first[0]) == {"target_id", "timestamp", "input", "output", "url"}
    assert [item["output"] for item in first] == [labelled.replies[item["target_id"]] for item in first]
    assert labelled.queue(5) == first
    labelled.label([first[0]["target_id"]])
    labelled.label([first[1]["target_id"]], "unsure")
    assert labelled.queue(3) == first[2:]

    labelled.assay.delete(f"{labelled.path}labels/?target_id={first[0]['target_id']}", 204)
    labelled.assay.delete(f"{labelled.path}labels/?target_id={first[0]['target_id']}", 404)
    assert labelled.queue(1) == first[:1]
    assert [label["label"] for label in labelled.get("labels")["results"]] == ["unsure"]


def test_random_labels_correct_a_lenient_evaluator(labelled):
    assert "no labels yet" in labelled.get("calibration")["headline"]
    labelled.label_queue(200)
    calibration = labelled.get("calibration")
    [version] = calibration["versions"]
    cells = [
        version[name] for name in ("true_positives", "false_positives", "true_negatives", "false_negatives")
    ]
    assert cells == [140, 40, 20, 0]
    assert (version["true_positive_rate"]["rate"], version["true_negative_rate"]["rate"]) == (100, 33.33)
    assert version["kappa"] == 0.412
    assert (version["pass_rate"], version["corrected"]["rate"]) == (90, 70)
    assert version["corrected"]["method"] == "same_period"
    assert "its pass rate of 90.0% is 70.0%" in calibration["headline"]


def test_hand_picked_labels_correct_nothing_until_the_draw_reaches_them(labelled):
    labelled.label(labelled.saying("wrong"))
    [version] = labelled.get("calibration")["versions"]
    assert (version["labelled"], version["random_labels"], version["corrected"]) == (40, 0, None)

    labelled.label_queue(80)
    [version] = labelled.get("calibration")["versions"]
    assert 85 < version["random_labels"] < 115
    assert version["corrected"]["rate"] == pytest.approx(70, abs=13)


def test_old_labels_are_carried_to_later_traffic_that_is_worse(labelled):
    labelled.label_queue(200)
    labelled.send(["fine", "fine", "wrong", "wrong", "rude"] * 40, days=1)
    recent, week = (labelled.get("calibration", date_from=since)["versions"][0] for since in ("-2d", "-7d"))
    assert (recent["pass_rate"], recent["corrected"]["rate"], recent["corrected"]["method"]) == (
        80,
        40,
        "carried",
    )
    assert (week["corrected"]["rate"], week["corrected"]["method"]) == (55, "carried")


def test_a_reviewed_disagreement_changes_the_agreement_but_not_the_corrected_rate(labelled):
    labelled.label_queue(200)
    page = labelled.get("disagreements", limit=30)
    assert (page["count"], len(page["results"])) == (40, 30)
    shown = {(each["output"], each["label"], each["outcome"], each["reasoning"]) for each in page["results"]}
    assert shown == {("wrong", "fail", "pass", "Looked for rudeness")}

    labelled.label([each["target_id"] for each in page["results"]], "pass", reviewed=True)
    [version] = labelled.get("calibration")["versions"]
    assert labelled.get("disagreements")["count"] == version["false_positives"] == 10
    assert version["corrected"]["rate"] == 70


def test_a_disagreement_that_is_reviewed_as_unsure_stays_in_the_corrected_rate(labelled):
    labelled.label_queue(200)
    labelled.label(labelled.saying("wrong"), "unsure", reviewed=True)
    calibration = labelled.get("calibration")
    [version] = calibration["versions"]
    assert (calibration["labels"], version["false_positives"], version["corrected"]["rate"]) == (160, 0, 70)


def test_an_edit_is_tried_on_the_labels_and_each_version_keeps_its_own_record(labelled):
    assay, path = labelled.assay, f"{labelled.path}test_on_labels/"
    assert "no labels" in assay.post(path, {}, 400)["detail"]
    labelled.label(labelled.saying("wrong")[:4] + labelled.saying("fine")[:6])

    tried = assay.post(path, {"evaluation_config": {"source": STRICT}})
    assert (tried["saved"]["accuracy"]["rate"], tried["edited"]["accuracy"]["rate"]) == (60, 100)
    assert (tried["fixed"], tried["broken"], tried["results"]) == (4, 0, [])
    tried = assay.post(path, {"evaluation_config": {"source": "return false"}})
    assert (tried["fixed"], tried["broken"], len(tried["results"])) == (4, 6, 6)
    assert assay.post(path, {"evaluation_config": {"source": "return ("}}, 400)["code"] == "hog_compile_error"
    assert assay.get(labelled.path)["version"] == 1

    assay.edit(labelled.evaluation, evaluation_config={"source": STRICT})
    for id in labelled.saying("wrong")[:4]:
        assay.run(labelled.evaluation, {"uuid": id})
    versions = labelled.get("calibration")["versions"]
    assert [(v["version"], v["labelled"], v["accuracy"]["rate"]) for v in versions] == [
        (2, 4, 100),
        (1, 10, 60),
    ]


def test_an_edited_prompt_costs_one_call_for_each_label(assay):
    def answer(call):
        return {"reasoning": "Read it.", "verdict": not ("Be strict" in call.system and "wrong" in call.user)}

    events = [generation(reply) for reply in ("fine", "wrong", "unlabelled")]
    assay.send(*events)
    with Provider(answer) as provider, approved(assay):
        path = f"evaluations/{create_judge(assay, add_key(assay, provider))['id']}/"
        labels = [
            {"target_id": events[0]["uuid"], "label": "pass"},
            {"target_id": events[1]["uuid"], "label": "fail"},
        ]
        assay.post(f"{path}labels/", {"labels": labels})
        tried = assay.post(f"{path}test_on_labels/", {"evaluation_config": {"prompt": "Be strict."}})
    assert (tried["edited"]["kappa"], tried["saved"]["labelled"], len(provider.calls)) == (1, 0, 2)
    assert tried["cost_usd"] > 0


def test_an_import_saves_what_it_finds_and_lists_the_rest(labelled):
    rows = [f"{id.upper()},{reply == 'fine'}" for id, reply in labelled.replies.items()]
    body = {"csv": "\n".join(["uuid,label", *rows, "nonsense,pass"]), "random_sample": True}
    assert labelled.assay.post(f"{labelled.path}import_labels/", body) == {
        "saved": 200,
        "not_found": ["nonsense"],
    }
    assert labelled.get("calibration")["versions"][0]["corrected"]["rate"] == 70


def test_labels_need_a_stored_target_and_a_passing_rule(assay):
    body = {"labels": [{"target_id": generation()["uuid"], "label": "pass"}]}
    assay.post(f"evaluations/{assay.hog('return true')['id']}/labels/", body, 404)
    unruled = assay.hog("return 1", output_type="numeric")
    assert assay.post(f"evaluations/{unruled['id']}/labels/", body, 400)["code"] == "no_passing_rule"


@pytest.mark.parametrize(
    "text",
    [
        "target_id,label\na,pass\nb,fail\n",
        '"id";"label"\n"a";"pass"\n"b";"fail"',
        'id, note, label\na, "Long, but right", pass\nb, , fail',
        "\ufeffTarget ID;Label;Note\r\na;PASS\r\n\r\n;;\r\nb; Failed ;\r\nc;;later\r\n",
        'Review, March\n\nquestion\t$ai_trace_id\tHuman label\n"one,\ntwo"\ta\tTRUE\nthree\tb\t0',
    ],
)
def test_a_sheet_is_read_however_it_was_saved(text):
    labels = read_sheet(text, "trace", true_is_pass=True)
    assert [(label.target_id, label.label) for label in labels] == [("a", "pass"), ("b", "fail")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,pass", "Add such a header"),
        ("id,label\na,true", "Line 2: 'true' is not a label here"),
        ("id,label\na,pass\na,fail", "Line 3: Line 2 labels the same target pass"),
        ('id,label,note\na,fail,"Rude\nb,pass,\nc,pass,', "Line 2 is not valid CSV"),
        ("id,label\n,pass", "Line 2: `target_id`"),
    ],
)
def test_an_unclear_sheet_is_refused_with_its_line(text, message):
    with pytest.raises(InvalidInput, match=message):
        read_sheet(text, "generation", true_is_pass=False)
