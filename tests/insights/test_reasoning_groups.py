import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.insights.reasoning_groups import group_reasonings, mask


def grouped(texts, counts=None):
    return sorted(sorted(group.members) for group in group_reasonings(texts, counts))


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("Took 1,234.5ms, limit 200ms", "Took <n>ms, limit <n>ms"),
        ("Order ORD-8841x wasn't in 'open orders'", "Order <id> wasn't in <value>"),
        ("Trace 0198c1de-7a55-7c3e-9f00-1b2c3d4e5f60 failed", "Trace <id> failed"),
        ("Leaked a.b@example.com at https://example.com/a?b=1", "Leaked <email> at <url>"),
        ('Missing "a", "b", "c"', "Missing <value>"),
        ("回答が長すぎます：１２０文字「返金」", "回答が長すぎます:<n>文字<value>"),
    ],
)
def test_what_varies_between_failures_is_masked(text, pattern):
    assert mask(text) == pattern


def test_messages_that_differ_in_meaning_stay_apart():
    texts = ["Response too long: 912", "Response too short: 3", "response too long: 1500.", ""]
    assert grouped(texts) == [[0, 2], [1], [3]]


def test_recurring_messages_stay_apart_however_alike():
    texts = ["Tool call has no valid name field", "Tool call has no valid arguments field"]
    assert grouped(texts, [40, 30]) == [[0], [1]]


@pytest.mark.parametrize(
    "texts",
    [
        [
            "The assistant promised a refund that the policy does not allow.",
            "The response promises a full refund, which policy does not allow.",
            "The reply is rude and dismisses the customer's question.",
        ],
        ["回答没有提到退款政策", "该回答完全没有提到退款政策。", "语气粗鲁，不够礼貌"],
        ["返金ポリシーに触れていません", "回答は返金ポリシーに全く触れていません", "口調が失礼です"],
    ],
)
def test_rewordings_are_merged(texts):
    assert grouped(texts) == [[0, 1], [2]]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.text(max_size=30), max_size=20))
def test_every_text_is_in_exactly_one_group(texts):
    groups = group_reasonings(texts)
    assert sorted(member for group in groups for member in group.members) == list(range(len(texts)))
    assert [group.count for group in groups] == sorted((len(group.members) for group in groups), reverse=True)
