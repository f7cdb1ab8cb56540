"""TensorFlow's and TFLite's convolutions, pools and resizes. They are computed with the channels last."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from eqsat_opt.backend.arrays import Array, integer_range, kind_of
from eqsat_opt.backend.interpreter.conversion import convert
from eqsat_opt.backend.interpreter.site import Meaning, Site, Unsupported
from eqsat_opt.backend.interpreter.tf_elementwise import activated, result_dtype
from eqsat_opt.backend.interpreter.tf_reductions import wide
from eqsat_opt.ir.location import Error


class _Axis(NamedTuple):
    """How a window moves along one spatial dimension."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def positions(self) -> int:
        span = (self.taps - 1) * self.dilation + 1
        return max(0, (self.before + self.size + self.after - span) // self.stride + 1)


def _is_channels_first(site: Site) -> bool:
    return bool(site.op.attributes.get("data_format", "").startswith("NC"))


def _spatial(site: Site, items: Sequence[Any], other: Any) -> list[Any]:
    """The items for the spatial dimensions. Those for the batch and the channels must be `other`."""
    spatial, channels = (items[2:], items[1]) if _is_channels_first(site) else (items[1:-1], items[-1])
    if other is not None and (items[0], channels) != (other, other):
        raise Unsupported("its window moves across the batch or the channels")
    return list(spatial)


def _axes(site: Site, sizes: Sequence[int], taps: Sequence[int]) -> list[_Axis]:
    attributes, letters = site.op.attributes, "dhw"[-len(sizes) :]
    if site.op.dialect == "tfl":
        strides = [attributes[f"stride_{letter}"] for letter in letters]
        dilations = [attributes.get(f"dilation_{letter}_factor", 1) for letter in letters]
    else:
        strides = _spatial(site, attributes["strides"], 1)
        dilations = _spatial(site, attributes.get("dilations", [1] * (len(sizes) + 2)), 1)
    if min(*strides, *dilations, *taps) < 1:
        raise Error("its window, strides and dilations must be positive")
    steps = list(zip(sizes, taps, strides, dilations, strict=True))
    if site["padding"] == "EXPLICIT":
        listed = site["explicit_paddings"]
        pads = _spatial(site, list(zip(listed[::2], listed[1::2], strict=True)), (0, 0))
    else:
        pads = [{"SAME": _same_padding(*step), "VALID": (0, 0)}[site["padding"]] for step in steps]
    return [_Axis(*step, *pad) for step, pad in zip(steps, pads, strict=True)]


def _same_padding(size: int, taps: int, stride: int, dilation: int) -> tuple[int, int]:
    total = max(0, (-(-size // stride) - 1) * stride + (taps - 1) * dilation + 1 - size)
    return total // 2, total - total // 2


def _taps(axes: Sequence[_Axis]) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
    """Each place in the window, with the part of the padded input that it meets."""
    for tap in np.ndindex(*(axis.taps for axis in axes)):
        starts = (at * axis.dilation for at, axis in zip(tap, axes, strict=True))
        parts = [
            slice(start, start + axis.positions * axis.stride, axis.stride)
            for start, axis in zip(starts, axes, strict=True)
        ]
        yield tap, (slice(None), *parts)


def _padded(x: Array, axes: Sequence[_Axis], value: Any = 0) -> Array:
    return np.pad(x, [(0, 0), *((axis.before, axis.after) for axis in axes), (0, 0)], constant_values=value)


def _convolve(site: Site, x: Array, kernel: Array) -> Any:
    """The kernel's spatial dimensions come first, then its inputs and its outputs."""
    axes, (inputs, outputs) = _axes(site, x.shape[1:-1], kernel.shape[:-2]), kernel.shape[-2:]
    groups = x.shape[-1] // inputs
    padded = _padded(x, axes)
    padded = padded.reshape(*padded.shape[:-1], groups, inputs)
    kernel = kernel.reshape(*kernel.shape[:-1], groups, outputs // groups)
    total = sum(np.einsum("...gi,igo->...go", padded[part], kernel[tap]) for tap, part in _taps(axes))
    return np.reshape(total, (*np.shape(total)[:-2], outputs))


def _convolve_backwards(site: Site, shape: Sequence[int], kernel: Array, y: Array) -> Any:
    """What each element of an input of `shape` adds to `y`, by a kernel that is laid out as above."""
    axes = _axes(site, shape[1:-1], kernel.shape[:-2])
    if y.shape[:-1] != (shape[0], *(axis.positions for axis in axes)):
        raise Error("its operand is not what a convolution gives on that shape")
    total = _padded(np.zeros((*shape[:-1], kernel.shape[-2]), y.dtype), axes)
    for tap, part in _taps(axes):
        total[part] += y @ kernel[tap].T
    return total[:, *(slice(axis.before, axis.before + axis.size) for axis in axes)]


def _channels_last(compute: Callable[..., Array]) -> Meaning:
    def meaning(site: Site, x: Array, *others: Array | None) -> Array:
        moves = (1, -1) if _is_channels_first(site) else (0, 0)
        y = compute(
            site, wide(np.moveaxis(x, *moves)), *(None if item is None else wide(item) for item in others)
        )
        return convert(np.moveaxis(y, *moves[::-1]), result_dtype(site))

    return meaning


def _biased(compute: Callable[..., Array]) -> Meaning:
    def meaning(site: Site, x: Array, kernel: Array, bias: Array | None) -> Array:
        return compute(site, x, kernel) + (0 if bias is None else bias)

    return activated(_channels_last(meaning))


def _depthwise(site: Site, x: Array, kernel: Array) -> Any:
    return _convolve(site, x, kernel.reshape(*kernel.shape[:2], 1, -1))


def _backprop_input(site: Site, sizes: Array, kernel: Array, y: Array) -> Any:
    def compute(site: Site, y: Array) -> Any:
        if sizes.size == 4 and sizes[1 if _is_channels_first(site) else 3] != kernel.shape[-2]:
            raise Unsupported("its channels are not those of one group")
        spatial = sizes.tolist() if sizes.size == 2 else _spatial(site, sizes.tolist(), None)
        return _convolve_backwards(site, (len(y), *spatial, 0), wide(kernel), y)

    return _channels_last(compute)(site, y)


def _transpose_conv(site: Site, shape: Array, kernel: Array, y: Array, bias: Array | None) -> Any:
    def compute(site: Site, y: Array, kernel: Array) -> Any:
        return _convolve_backwards(site, shape.tolist(), np.moveaxis(kernel, 0, 2), y)

    return _biased(compute)(site, y, kernel, bias)


def _pool_axes(site: Site, x: Array) -> list[_Axis]:
    if site.op.dialect == "tfl":
        return _axes(site, x.shape[1:-1], (site["filter_height"], site["filter_width"]))
    return _axes(site, x.shape[1:-1], _spatial(site, site["ksize"], 1))


def _max_pool(site: Site, x: Array) -> Any:
    axes = _pool_axes(site, x)
    padded = _padded(x, axes, -np.inf if kind_of(x.dtype) == "f" else integer_range(result_dtype(site))[0])
    return np.max([padded[part] for _, part in _taps(axes)], 0)


def _average_pool(site: Site, x: Array) -> Any:
    """Padding does not count."""
    axes = _pool_axes(site, x)
    terms, counts = _padded(x, axes), _padded(np.ones_like(x), axes)
    return sum(terms[part] for _, part in _taps(axes)) / sum(counts[part] for _, part in _taps(axes))


def _sources(site: Site, old: int, new: int) -> Any:
    """Where the centre of each new pixel lies, if each old pixel spans a unit. TensorFlow finds it in f32."""
    corners = site["align_corners"] and new > 1
    scale = np.float32(old - corners) / np.float32(new - corners)
    return (np.arange(new, dtype=np.float32) + np.float32(site["half_pixel_centers"] / 2)) * scale


def _resize_nearest(site: Site, x: Array, size: Array) -> Array:
    for dim, new in zip((1, 2), size.tolist(), strict=True):
        sources = _sources(site, x.shape[dim], new).astype(np.float64) + site["align_corners"] / 2
        x = x.take(np.minimum(sources.astype(int), x.shape[dim] - 1), dim)
    return x


def _resize_bilinear(site: Site, x: Array, size: Array) -> Array:
    x = x.astype(np.float64)
    for dim, new in zip((1, 2), size.tolist(), strict=True):
        sources = _sources(site, x.shape[dim], new) - np.float32(site["half_pixel_centers"] / 2)
        low, high = (x.take(end(sources).astype(int), dim, mode="clip") for end in (np.floor, np.ceil))
        x = low + (high - low) * (sources % 1).reshape(-1, *[1] * (3 - dim))
    return convert(x, result_dtype(site))


MEANINGS: dict[str, Meaning] = {
    "tf.AvgPool tf.AvgPool3D": _channels_last(_average_pool),
    "tf.Conv2D tf.Conv3D": _channels_last(_convolve),
    "tf.Conv2DBackpropInput": _backprop_input,
    "tf.DepthwiseConv2dNative": _channels_last(_depthwise),
    "tf.MaxPool tf.MaxPool3D": _channels_last(_max_pool),
    "tf.ResizeBilinear tfl.resize_bilinear": _resize_bilinear,
    "tf.ResizeNearestNeighbor tfl.resize_nearest_neighbor": _resize_nearest,
    "tfl.average_pool_2d": activated(_channels_last(_average_pool)),
    "tfl.conv_2d": _biased(lambda site, x, kernel: _convolve(site, x, np.moveaxis(kernel, 0, -1))),
    "tfl.conv_3d": _biased(_convolve),
    "tfl.depthwise_conv_2d": _biased(lambda site, x, kernel: _depthwise(site, x, kernel[0])),
    "tfl.max_pool_2d": activated(_channels_last(_max_pool)),
    "tfl.transpose_conv": _transpose_conv,
}
