"""How well a judge agrees with people's labels, and its pass rate corrected for its errors."""

from dataclasses import dataclass
from math import sqrt

from assay.results.intervals import Z95, wilson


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
class RateEstimate:
    rate: float
    low: float
    high: float


def corrected_rate(labels: Confusion, judged_rate: float, judged_count: float) -> RateEstimate | None:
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
    return RateEstimate(rate, *wilson(rate * worth, worth))


def carried_rate(labels: Confusion, judged_rate: float, judged_count: float) -> RateEstimate | None:
    """The same from labels on other results. It needs only that the judge errs as often as it did on those.

    This is Rogan and Gladen's estimate with Lang and Reiczigel's interval. None if the labels do not show
    the judge to be better than chance.
    """
    good, bad = labels.true_pass + labels.false_fail, labels.true_fail + labels.false_pass
    if not good or not bad:
        return None
    skill = labels.true_pass / good + labels.true_fail / bad - 1
    sensitivity, specificity = (labels.true_pass + 1) / (good + 2), (labels.true_fail + 1) / (bad + 2)
    steadied_skill = sensitivity + specificity - 1
    if min(skill, steadied_skill) <= 0:
        return None
    rate = (judged_rate + labels.true_fail / bad - 1) / skill
    judged = (judged_rate * judged_count + Z95**2 / 2) / (judged_count + Z95**2)
    centre = (judged + specificity - 1) / steadied_skill
    on_good, on_bad = (
        sensitivity * (1 - sensitivity) / (good + 2),
        specificity * (1 - specificity) / (bad + 2),
    )
    variance = (
        judged * (1 - judged) / (judged_count + Z95**2) + centre**2 * on_good + (1 - centre) ** 2 * on_bad
    )
    half = Z95 * sqrt(variance) / steadied_skill
    centre += 2 * Z95**2 * (centre * on_good - (1 - centre) * on_bad)
    figures = rate, min(rate, centre - half), max(rate, centre + half)
    return RateEstimate(*(min(max(figure, 0), 1) for figure in figures))
