"""Fuzz the parser, the compiler and the library: `python -m benchmarks.hog.fuzz [SECONDS]`.

Whatever the source, the only exception may be a `HogError`, and it must come soon.
"""

import json
import re
import sys
import time
from itertools import count
from random import Random

from assay import hog
from assay.hog.library import BUILTINS
from benchmarks.hog.programs import GLOBALS, program

MEMORY_CAP = 2**30
SLOW_SECONDS = 2

_PIECE = re.compile(r"'[^']*'|\w+|\s+|:=|->|.")
_SYNTAX = (
    "( ) [ ] { } , . ?. ; : := -> ? ?? || + - * / % == < =~ !~* ' f' \" ` \\ /* -- é \0 \ud800"
    " let fun if else for while try catch throw return not and or in like contains between is null case when"
    " then end interval day"
)
_VALUES = r"""null; true; 0; -1; 2; 0.5; -1e308; inf; nan; 1e12; 1000000000000; pow(2, 4000); ''; 'a'; 'é日';
    '%_'; '(a*)*'; '('; '\\1'; 'day'; 'UTC'; '../x'; 'hex'; '{"a": [1]}'; '0001-01-01';
    '9999-12-31T23:59:59-12:00'; 'a' * 300000; '[' * 5000; []; [1, 'a', null]; ['k', 'm']; [[1], [2]];
    range(30000); (1, 2); {}; {1: 2}; data; [{'type': 'text', 'text': '1'}];
    {'type': 'array', 'items': {'$ref': '#'}}; {'$ref': '#'}; {'$schema': []};
    {'$ref': '#/required', 'required': ['a']}; {'multipleOf': 0.1}; now(); today(); interval 1 day;
    Error('e'); (x -> x); (() -> 1); lower; arrayMap; looped; doubled"""
_ODD_VALUES = """let looped := [1]; looped[1] := looped; let doubled := [];
    for (let i in range(40)) doubled := [doubled, doubled];"""
_OPERATORS = "+ - * / % == < >= in like ilike =~ contains ||"


def source_for(seed):
    random = Random(seed)
    return _mutated(random) if seed % 2 else _odd_call(random)


def _mutated(random):
    pieces = _PIECE.findall(program(random.randrange(10**6)))
    for _ in range(random.randint(1, 3)):
        at, other = random.randrange(len(pieces)), random.randrange(len(pieces))
        syntax, value = random.choice(_SYNTAX.split(" ")), random.choice(_VALUES.split(";"))
        new = random.choice([[f" {syntax} "], [value], [pieces[other]], pieces[other : other + 9] * 70, [""]])
        pieces[at : at + random.randint(0, 1)] = new
    return "".join(pieces)


def _odd_call(random):
    a, b, *more = (f"({value})" for value in random.choices(_VALUES.split(";"), k=4))
    builtin = random.choice(list(BUILTINS.values()))
    arguments = [a, b, *more][: max(len(builtin.parameters) - random.choice([0, 0, 1]), 0)]
    call = f"{builtin.name}({', '.join(arguments)})"
    operation = f"{a} {random.choice(_OPERATORS.split())} {b}"
    use = random.choice([call, call, call, f"toString({call})", operation, f"{a}[{b}]", f"{{{a}: {b}}}"])
    return f"{_ODD_VALUES} return {use}"


def attempt(source):
    """The name of the outcome. A result must be JSON."""
    try:
        json.dumps(hog.compile(source).run(GLOBALS, time_limit=0.2).result)
    except hog.HogError as error:
        if "\n" in str(error) or not 0 <= error.at <= len(source):
            raise
        return type(error).__name__
    return "result"


def main(seconds=60, first_seed=0):
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    outcomes, faults = {}, 0
    for seed in count(first_seed):
        source, start = source_for(seed), time.process_time()
        if start > seconds:
            break
        try:
            outcome = attempt(source)
            if time.process_time() - start > SLOW_SECONDS:
                raise TimeoutError
        except Exception as error:
            outcome, faults = "fault", faults + 1
            print(f"seed {seed}: {error!r:.200}\n  {source[-200:]!r}", flush=True)
        outcomes[outcome] = outcomes.get(outcome, 0) + 1
    print(outcomes, f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
