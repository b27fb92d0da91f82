"""How well a judge agrees with people's labels, and its pass rate corrected for its errors."""

from dataclasses import dataclass

from assay.insights.statistics.intervals import wilson


@dataclass(frozen=True)
class Confusion:
    """Counts of labelled results. "True" means that the judge and the label agree."""

    true_pass: float = 0
    false_pass: float = 0
    true_fail: float = 0
    false_fail: float = 0

    @property
    def total(self) -> float:
        return self.true_pass + self.false_pass + self.true_fail + self.false_fail

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa. None where both always say the same one thing, so that chance agrees as well."""
        by_chance = (self.true_pass + self.false_pass) * (self.false_pass + self.true_fail) + (
            self.true_pass + self.false_fail
        ) * (self.false_fail + self.true_fail)
        agreed = self.true_pass * self.true_fail - self.false_pass * self.false_fail
        return 2 * agreed / by_chance if by_chance else None


@dataclass(frozen=True)
class Estimate:
    rate: float
    low: float
    high: float


def corrected_rate(labels: Confusion, judged_rate: float, judged_count: float) -> Estimate | None:
    """The share that people would pass, from a random sample of labels on the results that were judged.

    Labels give the true pass rate among the judge's passes and among its failures, and all the results give
    the sizes of those two groups. For a yes-or-no judge this is the prediction-powered estimate. The interval
    is Wilson's at the number of plain labels that would be as precise, which holds with few labels.
    """
    if not labels.total:
        return None
    plain = (labels.true_pass + labels.false_fail) / labels.total
    strata = [
        (judged_rate, labels.true_pass, labels.true_pass + labels.false_pass),
        (1 - judged_rate, labels.false_fail, labels.false_fail + labels.true_fail),
    ]
    rates = [good / count if count else plain for _, good, count in strata]
    rate = sum(share * within for (share, _, _), within in zip(strata, rates, strict=True))
    # Half a label of each kind keeps a group with no disagreement yet from looking certain.
    steadied = [(share, (good + 0.5) / (count + 1), max(count, 1)) for share, good, count in strata]
    variance = sum(share**2 * within * (1 - within) / count for share, within, count in steadied)
    variance += (rates[0] - rates[1]) ** 2 * judged_rate * (1 - judged_rate) / max(judged_count, 1)
    centre = sum(share * within for share, within, _ in steadied)
    worth = centre * (1 - centre) / variance
    return Estimate(rate, *wilson(rate * worth, worth))
