"""The short form of the fault run. `python -m benchmarks.faults` is the long one."""

import pytest

from tests.support.fault_run import fault_run


@pytest.mark.one_machine
@pytest.mark.timeout(600)
def test_every_promise_holds_through_a_kill_during_each_kind_of_work(tmp_path):
    with fault_run(tmp_path, seed=0) as run:
        for _ in range(6):
            run.kill_and_check()
    assert run.tally["backups restored and checked"]
    assert run.tally["erasures that answered"]
