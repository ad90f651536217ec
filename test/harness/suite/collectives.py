"""Reshards that need each collective. meshfuse-check gives partial arguments random addends."""

import itertools

from .programs import Case
from .reductions import KINDS
from .values import ALL, Values

# Every case runs on even shards, and takes turns at uneven ones, empty ones and an empty tensor.
EVEN = (8, 12)
AWKWARD = [(10, 7), (2, 3), (13, 5), (1, 1), (0, 5)]

ROWS, COLUMNS, WHOLE = '[{"x"}, {}]', '[{}, {"x"}]', "[{}, {}]"
MOVES = [
    (f"@shuffled, {ROWS}", f"@shuffled, {WHOLE}"),  # all-gather
    (f"@trio, {COLUMNS}", f"@trio, {WHOLE}"),
    ('@grid, [{"a", "b"}, {}]', '@grid, [{"a"}, {}]'),
    (f"@shuffled, {ROWS}", f"@shuffled, {COLUMNS}"),  # all-to-all
    (f"@last, {WHOLE}", f"@shuffled, {WHOLE}"),  # broadcast
    (f"@shuffled, {ROWS}", f"@last, {WHOLE}"),  # gather
    (f"@last, {WHOLE}", f"@shuffled, {ROWS}"),  # scatter
    (f"@line, {ROWS}", f"@shuffled, {ROWS}"),  # sends and receives
    ('@grid, [{"a"}, {"b"}]', '@grid, [{"b"}, {"a"}]'),
    (f"@low, {ROWS}", f"@high, {COLUMNS}"),
    (f"@trio, {COLUMNS}", '@grid, [{"b"}, {}]'),
    (f"@trio, {WHOLE}", f"@trio, {COLUMNS}"),  # no communication
]
# KIND stands for each reduction in turn.
COMBINES = [
    (f'@shuffled, {WHOLE}, partial = KIND{{"x"}}', f"@shuffled, {WHOLE}"),  # all-reduce
    (f'@shuffled, {WHOLE}, partial = KIND{{"x"}}', f"@shuffled, {ROWS}"),  # reduce-scatter
    (f'@shuffled, {WHOLE}, partial = KIND{{"x"}}', f"@last, {WHOLE}"),  # reduce
]
# Each of these runs on one shape, which is enough for the addends to meet in another way.
MORE_COMBINES = [
    ('@grid, [{"a"}, {}], partial = KIND{"b"}', '@grid, [{"a"}, {}]'),
    ('@grid, [{}, {}], partial = KIND{"a", "b"}', '@grid, [{}, {"b"}], partial = KIND{"a"}'),
    (f'@low, {WHOLE}, partial = KIND{{"x"}}', f"@high, {COLUMNS}"),
    (f"@trio, {ROWS}", f'@trio, {WHOLE}, partial = KIND{{"x"}}'),
]


def reshard(values, shape, dtype, shardings):
    x = values.mixed(shape, dtype)
    return Case("mf.reshard {0}", [x], x, list(shardings))


def moves():
    values = Values()
    turns = itertools.cycle(AWKWARD)
    for shardings, dtype in itertools.product(MOVES, ALL):
        for shape in (EVEN, next(turns)):
            yield reshard(values, shape, dtype, shardings)


def combines():
    values = Values()
    turns = itertools.cycle(AWKWARD)
    for pattern, kind, dtype in itertools.product(COMBINES + MORE_COMBINES, KINDS, ALL):
        shardings = [sharding.replace("KIND", kind) for sharding in pattern]
        for shape in (EVEN, next(turns)) if pattern in COMBINES else (next(turns),):
            yield reshard(values, shape, dtype, shardings)
