"""Every regular expression in `app/` and `model/` takes time linear in the length of its input.

The patterns are discovered, and the inputs are derived from each pattern's parse tree: a random
match is cut at two points, and the middle is repeated before a suffix that makes the match fail.
"""

import ast
import gc
import importlib
import random
import re
import time
from collections import defaultdict, deque
from itertools import product
from pathlib import Path
from re import _parser
from types import ModuleType

import pytest

PROJECT_ROOT = Path(__file__).parents[1]
SEARCH_METHODS = {"search", "finditer", "findall", "sub", "subn", "split"}
METHODS = SEARCH_METHODS | {"match", "prefixmatch", "fullmatch"}
CATEGORY_SAMPLES = {"DIGIT": "1", "SPACE": " \n", "WORD": "a1", "NOT_DIGIT": "a "}
CATEGORY_SAMPLES |= {"NOT_SPACE": "a1.", "NOT_WORD": " ."}
SCREEN_CHARS = 500  # The length at which the slowest attacks are selected.
BASE_CHAR_COUNTS = (100, 1000)  # The first detects a cubic pattern before the second hangs.
SCALE_FACTOR = 8
MAX_TIME_RATIO = 3 * SCALE_FACTOR  # A quadratic pattern has SCALE_FACTOR ** 2.


def iter_patterns(value, depth=0):
    """Yield the patterns that `value` references, through containers, instances and methods."""
    if isinstance(value, re.Pattern):
        yield value
    elif depth < 3 and not isinstance(value, ModuleType):
        for referent in gc.get_referents(value) if not hasattr(value, "__globals__") else []:
            yield from iter_patterns(referent, depth + 1)


def discover_patterns(source, namespace):
    """Map each pattern in a module to the methods that may be called on it."""
    methods = defaultdict(set)
    indirect_methods = set()  # Those called on a loop variable, a parameter or an attribute.
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Attribute) or node.attr not in METHODS:
            continue
        receiver = namespace.get(ast.unparse(node.value))
        if isinstance(receiver, re.Pattern):
            methods[receiver].add(node.attr)
        elif receiver is not re and node.attr != "split":
            indirect_methods.add(node.attr)
    patterns = [pattern for value in namespace.values() for pattern in iter_patterns(value)]
    for pattern in patterns:
        methods[pattern] = methods[pattern] or set(indirect_methods or {"search"})
    for method, pattern in iter_inline_patterns(source, namespace):
        if method != "compile" or pattern not in patterns:
            methods[pattern].add("search" if method == "compile" else method)
    return methods


def iter_inline_patterns(source, namespace):
    """Yield the method and pattern of each `re.*` call in a function. Locals evaluate to "a"."""
    functions = [
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    for call in (node for function in functions for node in ast.walk(function)):
        if not isinstance(call, ast.Call) or not ast.unparse(call.func).startswith("re."):
            continue
        if getattr(call.func, "attr", "") in METHODS | {"compile"}:
            expression = compile(ast.Expression(call.args[0]), "<pattern>", "eval")
            unbound = {name: "a" for name in expression.co_names if name not in namespace}
            yield call.func.attr, re.compile(eval(expression, namespace | unbound))


def generate_match(nodes, rng):
    """Return a random string that approximately matches a parse tree."""
    chunks = []
    for opcode, argument in nodes:
        match opcode.name:
            case "LITERAL":
                chunks.append(chr(argument))
            case "RANGE":
                chunks.append(chr(rng.choice(argument)))
            case "CATEGORY":
                chunks.append(rng.choice(CATEGORY_SAMPLES[argument.name.removeprefix("CATEGORY_")]))
            case "IN" if argument[0][0].name != "NEGATE":
                chunks.append(generate_match([rng.choice(argument)], rng))
            case "IN" | "ANY" | "NOT_LITERAL":
                chunks.append(rng.choice("a1 ."))
            case "BRANCH":
                chunks.append(generate_match(rng.choice(argument[1]), rng))
            case "SUBPATTERN" | "ASSERT":
                chunks.append(generate_match(argument[-1], rng))
            case "ATOMIC_GROUP":
                chunks.append(generate_match(argument, rng))
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                min_count, max_count, body = argument
                count = rng.randint(min_count, min(min_count + 2, max_count))
                chunks += [generate_match(body, rng) for _ in range(count)]
    return "".join(chunks)


def generate_attacks(pattern, rng):
    """Return (prefix, repeated unit, suffix) triples."""
    tree = _parser.parse(pattern.pattern, pattern.flags)
    attacks = set()
    for _ in range(min(100 + 2 * len(pattern.pattern), 600)):
        sample = generate_match(tree, rng) or "a"
        start = rng.choice([0, rng.randrange(len(sample))])
        end = rng.choice([start + 1, start + 2, rng.randint(start + 1, len(sample))])
        attacks.add((sample[:start], sample[start:end], rng.choice(["", "\0\n\0"])))
    return sorted(attacks)


def measure_cpu_time(pattern, method, attack, char_count, repeat_count):
    prefix, unit, suffix = attack
    text = prefix + unit * (char_count // len(unit)) + suffix
    text = text.encode("latin-1") if isinstance(pattern.pattern, bytes) else text
    durations = []
    for _ in range(repeat_count):
        start_time = time.thread_time()
        if method == "search":
            deque(pattern.finditer(text), maxlen=0)
        else:
            getattr(pattern, method)(text)
        durations.append(time.thread_time() - start_time)
    return min(durations)


def find_superlinear_attack(pattern, methods):
    """Return an input whose CPU time grows faster than its length, or None."""
    attacks = generate_attacks(pattern, random.Random(0))
    for method in {"search"} if methods & SEARCH_METHODS else methods:
        attacks.sort(key=lambda attack: measure_cpu_time(pattern, method, attack, SCREEN_CHARS, 1))
        for char_count, attack in product(BASE_CHAR_COUNTS, attacks[:-5:-1]):
            base_time = measure_cpu_time(pattern, method, attack, char_count, 3)
            scaled_count = SCALE_FACTOR * char_count
            # Measure again only while it fails, since noise can only add time.
            times = (measure_cpu_time(pattern, method, attack, scaled_count, 1) for _ in range(3))
            if all(scaled_time > MAX_TIME_RATIO * base_time + 1e-3 for scaled_time in times):
                return method, attack
    return None


def list_modules():
    paths = sorted([*PROJECT_ROOT.glob("app/**/*.py"), *PROJECT_ROOT.glob("model/**/*.py")])
    imports_re = re.compile(r"^\s*(import re|from re import .*)$", re.MULTILINE)
    return [
        path.relative_to(PROJECT_ROOT).as_posix()
        for path in paths
        if imports_re.search(path.read_text(encoding="utf-8"))
    ]


@pytest.mark.parametrize("path", list_modules())
def test_module_patterns_take_linear_time(path):
    name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    module = importlib.import_module(f"starcast.{name}")
    patterns = discover_patterns((PROJECT_ROOT / path).read_text(encoding="utf-8"), vars(module))
    failures = [
        f"{pattern.pattern!r}: {attack}"
        for pattern, methods in patterns.items()
        if (attack := find_superlinear_attack(pattern, methods))
    ]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    "source",
    [
        r"TRAILING = re.compile(r'\s+$'); strip = lambda text: TRAILING.sub('', text)",
        r"DATES = [re.compile(r'.*? on \w+ \d+.*')]; [date.fullmatch('') for date in DATES]",
        r"def parse(text, unit): return re.match(rf'\d*,?\d*{unit}', text)",
    ],
)
def test_find_superlinear_attack_detects_quadratic_pattern(source):
    namespace = {"re": re}
    exec(source, namespace)
    [(pattern, methods)] = discover_patterns(source, namespace).items()
    assert find_superlinear_attack(pattern, methods)
