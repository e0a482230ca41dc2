import numpy as np
from onnx import helper, numpy_helper

from conformance.graphs import sizes
from conformance.graphs.draw import Draw, draws, type_code
from conformance.graphs.value import Value


def any_value(d: Draw) -> Value:
    return Draw(d.graph, "Identity").operand(empty=True)


@draws("Constant")
def constant(d: Draw) -> list[Value]:
    tensor = numpy_helper.from_array(d.numbers.normal(size=d.several(d.between(0, 3), 1, 4)).astype(np.float32))
    forms = {"value": tensor, "value_float": 0.1, "value_floats": [0.3, -2.0], "value_int": -7, "value_ints": [3, 0, 1]}
    form = d.one_of(*filter(d.has, forms))
    return d.node(**{form: forms[form]})


@draws("ConstantOfShape")
def constant_of_shape(d: Draw) -> list[Value]:
    x, dtype = any_value(d), d.any_dtype()
    number = d.one_of(0, 1, np.iinfo(dtype).max) if dtype.kind in "iu" else d.one_of(0, 1, 2.5, -np.inf)
    shape = sizes.listed(d, [sizes.computed(d, x, 0, 9) for _ in range(d.between(0, 3))])
    return d.node(input=shape, value=d.maybe(numpy_helper.from_array(np.array([number], dtype))))


@draws("Shape Size")
def measure(d: Draw) -> list[Value]:
    return d.node(d.operand(empty=True), start=d.maybe(d.between(-5, 5)), end=d.maybe(d.between(-5, 5)))


@draws("Range", rounds=True)
def arange(d: Draw) -> list[Value]:
    x, dtype = any_value(d), d.dtype()
    if dtype.kind == "f" and d.chance(0.7):
        # The limit lies next to a whole number of steps, where rounding decides the length.
        start, step = d.one_of(0, 0, 1, -0.5, 0.3), d.one_of(0.1, 0.01, 0.2, 0.3, 1 / 3, 0.7, 0.25, -0.1, -0.6)
        limit = start + step * d.one_of(-1, 0, 1, 3, 7, 10, 30, 50)
        return d.node(*(d.given(number, dtype) for number in (start, limit, step)))
    bounds = [d.cast(sizes.scalar(d, sizes.computed(d, x, low, high)), dtype) for low, high in [(-4, 9), (-4, 24)]]
    return d.node(*bounds, d.given(d.one_of(1, 1, 2, 3, -1, -2), dtype))


@draws("EyeLike")
def eye_like(d: Draw) -> list[Value]:
    return d.node(d.operand([2], empty=True), k=d.maybe(d.between(-4, 4)), dtype=d.maybe(type_code(d.any_dtype())))


@draws("BlackmanWindow HammingWindow HannWindow", rounds=True)
def window(d: Draw) -> list[Value]:
    size = sizes.scalar(d, sizes.computed(d, any_value(d), 2, 20))
    return d.node(size, periodic=d.flag(), output_datatype=d.maybe(type_code(np.float32), type_code(np.float64)))


@draws("OptionalGetElement OptionalHasElement")
def optional(d: Draw) -> list[Value]:
    if d.operator == "OptionalHasElement" and d.chance(0.3):
        name = d.graph.fresh_name(d.operator)
        return d.graph.add([helper.make_node(d.operator, [], [name])], [], [name], rounds=False)
    return d.node(d.operand())
