import pytest

from assay.percent import percent, percentage


@pytest.mark.parametrize(
    ("fraction", "number", "text"),
    [
        (0, 0, "0%"),
        (1e-6, 0.01, "0.01%"),
        (2 / 3, 66.67, "66.7%"),
        (0.999, 99.9, "99.9%"),
        (0.9996, 99.96, "99.96%"),
        (1 - 1e-6, 99.99, "99.99%"),
        (sum([0.1] * 10), 100, "100%"),
    ],
)
def test_only_all_or_nothing_is_rounded_to_100_or_0(fraction, number, text):
    assert (percentage(fraction), percent(100 * fraction)) == (number, text)
