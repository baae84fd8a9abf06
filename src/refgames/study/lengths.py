"""Whether the setting that `longer` names does no more than say when a training stops."""

import ast
from typing import Any, cast

from refgames.config.values import fields_of
from refgames.jobs.modules import is_library
from refgames.jobs.statements import Chain, chains, definition, imported_as


def other_use(reference: str, setting: Chain, value: Any, depth: int = 0) -> int | None:
    """The line at which the function may use the setting for something else, such as a schedule.

    `setting` starts with the name of a parameter, which gets the `value`. What follows the loop is in no checkpoint.
    """
    if is_library(reference):  # which sees for itself whether it follows a schedule
        return None
    module, function = reference.partition(":")[0], cast(Any, definition(reference)).node
    looping = [place for place, top in enumerate(function.body) for chain in chains(top) if chain[0] == "checkpoints"]
    statements = function.body[: looping[-1] + 1] if looping and not depth else function.body
    parents = {child: node for top in statements for node in ast.walk(top) for child in ast.iter_child_nodes(node)}
    for node in (node for node in parents if isinstance(node, ast.Name) and node.id == setting[0]):
        use: Any = node
        rest, held = setting[1:], value
        while rest and isinstance(parents[use], ast.Attribute) and parents[use].attr == rest[0]:  # type: ignore[attr-defined]
            use, rest, held = parents[use], rest[1:], getattr(held, rest[0])
        is_another_setting = bool(rest) and getattr(parents[use], "attr", None) in (fields_of(held) or {})
        if not is_another_setting and not _only_counts(module, use, parents, rest, held, depth):
            return node.lineno
    return None


def _only_counts(module: str, use: Any, parents: dict[Any, Any], rest: Chain, held: Any, depth: int) -> bool:
    """Whether it goes into the count of a loop or into a line of progress, here or in a function that is given it."""
    while isinstance(parents[use], ast.BinOp | ast.FormattedValue | ast.JoinedStr) and not rest:
        use = parents[use]
    keyword = parents[use] if isinstance(parents[use], ast.keyword) else None
    if not isinstance(call := parents[keyword or use], ast.Call) or use is call.func:
        return False
    callee = next(chains(call.func), ("",))
    if callee[-1] in ("print", "tqdm"):
        return not any(option.arg == "file" for option in call.keywords)
    if callee[-2:] == ("checkpoints", "loop"):
        return not rest and (keyword.arg == "steps" if keyword else use is call.args[0])
    *home, name = imported_as(module, callee) or (module, ".".join(callee))
    called = definition(f"{'.'.join(home)}:{name}")
    if not called or not isinstance(called.node, ast.FunctionDef) or depth > 4:
        return False
    by_place = dict(zip(call.args, (parameter.arg for parameter in called.node.args.args), strict=False))
    parameter = keyword.arg if keyword else by_place.get(use)
    if is_library(called.module):  # `fit` and its kin see for themselves whether they follow a schedule
        return not rest and parameter == "steps"
    if parameter not in [known.arg for known in (*called.node.args.args, *called.node.args.kwonlyargs)]:
        return False
    return other_use(f"{called.module}:{called.node.name}", (str(parameter), *rest), held, depth + 1) is None
