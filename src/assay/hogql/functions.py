"""The allow-list of functions, read from `functions.txt`."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from assay.hogql.values import QueryFault
from assay.syntax.errors import did_you_mean

COMBINATORS = ("If", "Distinct", "Array", "OrNull", "OrDefault", "ForEach", "Map")
_MAX_COMBINATORS = 3


@dataclass(frozen=True)
class SqlFunction:
    name: str
    section: str
    fewest: int
    most: int | None
    result: str
    traits: frozenset[str]
    clickhouse: str
    conditions: int = 0
    """How many of its last arguments are conditions: one for each `If`."""

    @property
    def arity(self) -> str:
        if self.most is None:
            return f"{self.fewest} or more"
        return str(self.most) if self.most == self.fewest else f"{self.fewest} to {self.most}"

    def check_arity(self, count: int) -> None:
        if count < self.fewest or (self.most is not None and count > self.most):
            noun = "argument" if self.arity == "1" else "arguments"
            raise QueryFault(f"`{self.name}` takes {self.arity} {noun}, not {count}")

    def combined(self, suffix: str) -> "SqlFunction":
        """An aggregate with a combinator, such as `sumIf` from `sum`."""
        named = replace(self, name=self.name + suffix, clickhouse=self.clickhouse + suffix)
        if suffix == "If":
            most = self.most and self.most + 1
            return replace(named, fewest=self.fewest + 1, most=most, conditions=self.conditions + 1)
        if suffix == "OrNull":
            return replace(named, result=self.result.rstrip("!?") + "?")
        results = {"Array": "any", "ForEach": "array", "Map": "map"}
        return replace(named, result=results.get(suffix, self.result))


@cache
def allowed() -> dict[str, SqlFunction]:
    """By name in lower case."""
    functions = {}
    section = ""
    for line in files(__package__).joinpath("functions.txt").read_text().splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#"):
            function = _read_row(section, *line.split())
            functions[function.name.lower()] = function
    return functions


def _read_row(section: str, name: str, arity: str, result: str, *traits: str) -> SqlFunction:
    counts = arity.rstrip("+").split("-")
    most = None if arity.endswith("+") else int(counts[-1])
    clickhouse = next((trait[1:] for trait in traits if trait.startswith("=")), name)
    return SqlFunction(name, section, int(counts[0]), most, result, frozenset(traits), clickhouse)


def find_function(name: str) -> SqlFunction:
    if function := _find(name.lower(), _MAX_COMBINATORS):
        return function
    names = [function.name for function in allowed().values()]
    names += [f"{function.name}If" for function in allowed().values() if "aggregate" in function.traits]
    raise QueryFault(f"There is no function `{name[:100]}`", did_you_mean(name, names))


def _find(name: str, combinators: int) -> SqlFunction | None:
    if name in allowed() or not combinators:
        return allowed().get(name)
    for suffix in COMBINATORS:
        base = name.endswith(suffix.lower()) and _find(name[: -len(suffix)], combinators - 1)
        if base and "aggregate" in base.traits:
            return base.combined(suffix)
    return None
