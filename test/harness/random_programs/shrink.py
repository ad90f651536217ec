"""Makes a failing program smaller, one change at a time, for as long as it still fails."""

from .program import EXACT, INPUT_BOUND


def simplifications(program):
    """Each as a target and new values for its attributes, the boldest first."""
    main = program.main
    for result in main.results:
        if len(main.results) > 1:
            yield main, {"results": [other for other in main.results if other is not result]}
        for operand in result.node.operands:
            yield result, {"node": operand, "sharding": None, "state": None}
    for node in reversed(main.nodes()):
        # An input's values must fit the bound that its users were drawn for.
        if node.op and (node.dtype not in EXACT or node.bound >= INPUT_BOUND):
            yield node, {"op": "", "operands": [], "callee": None}
    for function in program.functions():
        for node in function.nodes():
            for index, operand in enumerate(node.operands):
                for earlier in operand.operands:
                    if earlier.type() == operand.type() and earlier.bound <= operand.bound:
                        operands = [*node.operands[:index], earlier, *node.operands[index + 1 :]]
                        yield node, {"operands": operands}
        for target in [*function.results, *function.nodes()]:
            for name in ("state", "weight", "sharding"):
                if getattr(target, name, None):
                    yield target, {name: None}


def shrink(program, fails):
    """Changes `program` in place. `fails` takes its text."""

    def keeps_failing(target, values):
        """Sets attributes of `target`, and undoes that if the program then passes."""
        old = {name: getattr(target, name) for name in values}
        vars(target).update(values)
        if fails(str(program)):
            return True
        vars(target).update(old)
        return False

    while any(keeps_failing(*change) for change in simplifications(program)):
        pass
    return program
