"""A JAX function as a program of irc, with the names that its author knows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
from jax.extend.mlir import ir
from jax.interpreters import mlir

from ..errors import InvalidError
from ..program import Program, parse_stablehlo

Dims: TypeAlias = Mapping[str, Sequence[str | None]]


def from_jax(
    function: Callable[..., Any], args: Sequence[Any], *, results: Sequence[str] = (), dims: Dims | None = None
) -> Program:
    """The program of a function that is called with these pytrees, of arrays or of `jax.ShapeDtypeStruct`s.

    Each leaf is an argument, named by its path: `params.layers.0.up`. If the function returns a tuple, `results` names
    its members; a dict's are named by their keys, and any others are `out0`, `out1`, ... A training step that calls its
    new parameters `next_params` has them planned in the layouts of the old.

    `dims` names the leading dims of arguments that stay symbolic, as in `{"tokens": ["B", "S"]}`; `None` skips one.
    The `NamedSharding`s of the leaves, and the function's sharding constraints, become pins.
    """
    if not isinstance(args, tuple | list):
        raise TypeError("the example arguments are a tuple, as in `(params, x)`")
    names = _leaf_names(_parameter_names(function, args), args)
    lowered = jax.jit(function, keep_unused=True)
    if dims:
        exported = jax.export.export(lowered)(*_symbolic(args, names, dims))
        text, returned = exported.mlir_module(), exported.out_tree
    else:
        traced = lowered.lower(*args)
        text, returned = traced.as_text(debug_info=True), traced.out_tree
    result_names = _result_names(returned.unflatten(range(returned.num_leaves)), results)
    return parse_stablehlo(_renamed(text, names, result_names))


def _parameter_names(function: Callable[..., Any], args: Sequence[Any]) -> list[str]:
    names = []
    for name, given in inspect.signature(function).bind(*args).arguments.items():
        is_variadic = inspect.signature(function).parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        names += [f"{name}.{at}" for at in range(len(given))] if is_variadic else [name]
    return names


def _leaf_names(roots: Sequence[str], trees: Sequence[Any]) -> list[str]:
    return [
        ".".join(filter(None, [root, jax.tree_util.keystr(path, simple=True, separator=".")]))
        for root, tree in zip(roots, trees, strict=True)
        for path, _ in jax.tree.leaves_with_path(tree)
    ]


def _result_names(returned: Any, given: Sequence[str]) -> list[str]:
    members = returned if isinstance(returned, tuple | list) else [returned]
    if isinstance(given, str) or given and len(given) != len(members):
        raise InvalidError(f"`results` must be a list of {len(members)} names, not {given!r}")
    if given:
        return _leaf_names(given, members)
    if isinstance(returned, Mapping):
        return _leaf_names([""], [returned])
    return _leaf_names([f"out{at}" for at in range(len(members))], members)


def _symbolic(args: Sequence[Any], names: Sequence[str], dims: Dims) -> Any:
    """The types of the arguments, with symbols for some dims."""
    if stray := dims.keys() - names:
        raise InvalidError(f"`dims` names `{min(stray)}`, but the arguments are {', '.join(names)}")
    leaves, tree = jax.tree.flatten(args)
    scope, types = jax.export.SymbolicScope(), []
    for name, leaf in zip(names, leaves, strict=True):
        ty, symbols = jax.typeof(leaf), dims.get(name, [])
        if isinstance(symbols, str) or len(symbols) > ty.ndim:
            raise InvalidError(f"the dims of `{name}` must be a list of at most {ty.ndim} names, not {symbols!r}")
        written = ", ".join([*(symbol or "_" for symbol in symbols), "..."])
        shape = jax.export.symbolic_shape(written, like=ty.shape, scope=scope)
        sharding = getattr(leaf, "sharding", None)
        pin = sharding if isinstance(sharding, jax.NamedSharding) else None
        types.append(jax.ShapeDtypeStruct(shape, ty.dtype, sharding=pin, weak_type=ty.weak_type))
    return tree.unflatten(types)


def _renamed(text: str, arguments: Sequence[str], results: Sequence[str]) -> str:
    """JAX's own names are Python's indexing, `params['up']`, in which a plan's patterns would see character classes."""
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        main = ir.SymbolTable(module.operation)["main"]
        for argument, name in zip(main.arguments, arguments, strict=True):
            argument.set_location(ir.Location.name(name))
        main.result_attrs = ir.ArrayAttr.get(
            [
                ir.DictAttr.get({each.name: each.attr for each in attrs} | {"jax.result_info": ir.StringAttr.get(name)})
                for attrs, name in zip(main.result_attrs, results, strict=True)
            ]
        )
        return str(module.operation.get_asm(enable_debug_info=True))
