import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.errors import CannotStart
from assay.runtime.memory import MEGABYTE, Allowance, Memory
from assay.settings import Settings


@given(st.lists(st.tuples(st.integers(1, 2000), st.integers(0, 2)), max_size=30), st.randoms())
def test_no_more_is_granted_than_there_is_and_every_request_gets_its_turn(requests, random):
    allowance = Allowance(1000)
    holds = [allowance.request(size, sender) for size, sender in requests]
    while holds:
        granted = [hold for hold in holds if hold.granted.done()]
        assert 0 < sum(hold.size for hold in granted) <= 1000
        done = random.choice(holds)  # one that still waits may give up
        done.release()
        holds.remove(done)


def test_a_small_request_does_not_wait_behind_large_ones():
    allowance = Allowance(1000)
    holds = [allowance.request(size) for size in (5000, 500, 10)]
    assert [hold.granted.done() for hold in holds] == [True, False, True]


def test_the_shares_fit_in_the_budget():
    memory = Memory.divide(Settings(memory_mb=2000, workers=2))
    shares = [memory.api, memory.results, memory.ingest, memory.targets]
    assert memory.largest_body + sum(each.most for each in shares) + memory.clickhouse < 1500 * MEGABYTE


def test_a_budget_too_small_for_the_workers_says_what_is_needed():
    with pytest.raises(CannotStart, match=r"With 16 workers, Assay needs \d+ MB"):
        Memory.divide(Settings(memory_mb=1200, workers=16))
