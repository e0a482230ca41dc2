from conformance.graphs import sizes
from conformance.graphs.draw import Draw, draws, require
from conformance.graphs.value import Value, least


@draws("DFT", rounds=True)
def dft(d: Draw) -> list[Value]:
    x = d.data([*d.shape(d.between(2, 3)), d.between(1, 2)], d.dtype())
    axis = d.maybe(d.either_end(d.between(1, x.rank - 2), x.rank))
    inverse, onesided = d.flag(), d.flag()
    if inverse and onesided:
        # At other lengths ONNX Runtime differs from NumPy and the reference, which cut or pad the spectrum.
        bins = d.between(2, 6)
        x = d.data([x.shape[0], *[bins] * (x.rank - 2), 2], x.dtype)
        return d.node(x, dft_length=d.maybe(2 * bins - 2, 2 * bins - 1), axis=axis, inverse=1, onesided=1)
    require(not onesided or x.shape[-1] == 1)
    length = d.maybe(sizes.scalar(d, sizes.computed(d, x, 1, 12)))
    return d.node(x, length, axis=axis, inverse=inverse, onesided=onesided)


@draws("STFT", rounds=True)
def stft(d: Draw) -> list[Value]:
    # PyTorch leaves out the last dim of a real signal.
    signal = d.data([d.dim(), d.one_of(d.dim(4), 20, 33), *d.one_of([], [1], [1], [2])], d.dtype())
    length = d.between(2, min(least(signal.shape[1]), 12))
    window = d.maybe(d.data([length], signal.dtype))
    onesided = 0 if signal.shape[2:] == [2] else d.flag()
    frame_length = d.maybe(length) if window else length
    return d.node(signal, frame_step=d.between(1, 5), window=window, frame_length=frame_length, onesided=onesided)
