"""Turning arguments into arrays of finite float64, or into an error that names the argument and the entry."""

from __future__ import annotations

import numbers
import sys
from decimal import Decimal
from typing import Any

import numpy as np

from exactfl.data.labels import Labels, is_frame, is_instance, is_pandas, labels_of, matching_order
from exactfl.errors import InvalidArgument

_EXACT_INTEGERS = 2.0**53
_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written to. The array itself keeps its flags."""
    view = array.view()
    view.flags.writeable = False
    return view


def is_diagonal(matrix: np.ndarray) -> bool:
    return matrix.shape[0] == matrix.shape[1] and np.count_nonzero(matrix != 0) == np.count_nonzero(matrix.diagonal())


class KeepsReadOnly:
    """A frozen object whose arrays stay read-only through a pickle."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = read_only(value) if isinstance(value, np.ndarray) else value


def refuse_masked(value: Any, name: str) -> None:
    """numpy and scikit-learn would drop the mask, and read whatever lies under it."""
    chunk = value._meta if is_instance(value, "dask.array", "Array") else value
    if is_instance(chunk, "numpy.ma", "MaskedArray") or _is_list_of(value, "numpy.ma", "MaskedArray"):
        raise InvalidArgument(f"{name} is a masked array. Drop or fill the masked entries, and pass a plain array.")


def as_numbers(value: Any, name: str) -> np.ndarray:
    """An array of booleans, integers or floats, without a copy where possible. It may still hold NaN."""
    refuse_masked(value, name)
    if is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        raise InvalidArgument(f"{name} is sparse. Pass {name}.toarray().")
    if is_frame(value):
        return _frame_as_numbers(value, name)
    if is_pandas(value):
        return _series_as_numbers(value, name)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InvalidArgument(f"{name} is ragged, or is no array: its rows must all have one length.") from error
    if isinstance(value, list | tuple) and array.dtype.kind == "f" and (np.abs(array) >= _EXACT_INTEGERS).any():
        array = np.asarray(value, dtype=object)  # numpy may have rounded an integer that stood among floats.
    if array.dtype.kind == "O":
        return _objects_as_floats(array, name)
    if array.dtype.kind not in "biuf":
        raise InvalidArgument(f"{name} must hold real numbers, not {_KINDS.get(array.dtype.kind, array.dtype)}.")
    return array


def to_float64(array: np.ndarray, name: str, columns: Labels | None = None, first_row: int = 0) -> np.ndarray:
    """The same numbers as float64 in C order. Nothing is rounded."""
    if array.dtype.itemsize < 8 or array.dtype == np.float64:
        return np.asarray(array, dtype=np.float64, order="C")
    with np.errstate(over="ignore", invalid="ignore"):
        floats = np.asarray(array, dtype=np.float64, order="C")
        rounded = (floats.astype(array.dtype) != array) & ~np.isnan(floats)
    if array.dtype.kind in "iu":
        rounded |= floats >= float(np.iinfo(array.dtype).max)  # Casting back saturates on some processors.
    if rounded.any():
        index = _first(rounded)
        raise _inexact(name, array[index], _place(index, columns, first_row))
    return floats


def check_finite(
    array: np.ndarray, name: str, columns: Labels | None = None, first_row: int = 0, largest: float = sys.float_info.max
) -> None:
    if array.size == 0 or (-largest <= array.min() and array.max() <= largest):
        return
    index = _first(~(np.abs(array) <= largest))
    entry, place = float(array[index]), _place(index, columns, first_row)
    if np.isnan(entry):
        raise InvalidArgument(f"{name} has a missing value (NaN){place}.")
    if np.isinf(entry):
        raise InvalidArgument(f"{name} has an infinite value ({entry}){place}.")
    raise InvalidArgument(f"{name} has {entry!r}{place}, past the limit of {largest:g} in size.")


def as_floats(value: Any, name: str) -> np.ndarray:
    """Finite float64 of any shape, in C order. It may share memory with `value`."""
    columns = labels_of(value) if is_frame(value) else None
    floats = to_float64(as_numbers(value, name), name, columns)
    check_finite(floats, name, columns)
    return floats


def as_matrix(value: Any, name: str) -> np.ndarray:
    """Finite float64 with at least one row and one column. It may share memory with `value`."""
    matrix = as_floats(value, name)
    if matrix.ndim != 2 or matrix.size == 0:
        raise InvalidArgument(f"{name} must be a matrix with at least one row and column, not of shape {matrix.shape}.")
    return matrix


def as_vectors(value: Any, name: str, d: int, columns: Labels | None) -> np.ndarray:
    """Finite float64 with `d` entries on the last axis, in the order of `columns`."""
    if _is_list_of(value, "pandas", "Series"):
        value = [as_vectors(vector, name, d, columns) for vector in value]
    vectors = as_floats(value, name)
    if vectors.ndim == 0 and d == 1:
        return vectors.reshape(1)
    if vectors.shape[-1:] != (d,):
        raise InvalidArgument(f"{name} must have {d} entries on its last axis, but its shape is {vectors.shape}.")
    order = matching_order(labels_of(value), columns, name)
    return vectors if order is None else vectors.take(order, axis=-1)


def _is_list_of(value: Any, module: str, kind: str) -> bool:
    """Whether this is a list with an entry of that kind, whose mask or labels numpy would silently drop."""
    if not isinstance(value, list | tuple):
        return False
    one_of_each_type = dict(zip(map(type, value), value, strict=True)).values()
    return any(is_instance(entry, module, kind) for entry in one_of_each_type)


def _frame_as_numbers(frame: Any, name: str) -> np.ndarray:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy()
    table = np.empty(frame.shape, order="F")
    for position, (label, column) in enumerate(frame.items()):
        column_name = f"Column {label!r} of {name}"
        table[:, position] = to_float64(_series_as_numbers(column, column_name), column_name)
    return table


def _series_as_numbers(series: Any, name: str) -> np.ndarray:
    if series.dtype.name == "category":
        raise InvalidArgument(f"{name} must hold real numbers, not categories.")
    missing = series.isna().to_numpy()
    if missing.any():
        raise InvalidArgument(f"{name} has a missing value (NaN) at row {missing.argmax()}.")
    return as_numbers(series.to_numpy(), name)


def _objects_as_floats(objects: np.ndarray, name: str) -> np.ndarray:
    floats = np.empty(objects.shape)
    for index, entry in np.ndenumerate(objects):
        if not isinstance(entry, numbers.Real | Decimal | np.bool_):
            found = "text" if isinstance(entry, str | bytes) else type(entry).__name__
            raise InvalidArgument(f"{name} must hold real numbers, not {found}: it has {entry!r:.40}{_place(index)}.")
        try:
            floats[index] = nearest = float(entry)
        except OverflowError:
            raise _inexact(name, "a huge number", _place(index)) from None
        if isinstance(entry, numbers.Integral) and int(nearest) != int(entry):
            raise _inexact(name, entry, _place(index))
    return floats


def _inexact(name: str, entry: Any, place: str) -> InvalidArgument:
    return InvalidArgument(
        f"{name} has {entry!s}{place}, which float64 cannot hold exactly. If rounding is harmless, convert it first."
    )


def _first(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(int(position) for position in np.unravel_index(mask.argmax(), mask.shape))


def _place(index: tuple[int, ...], columns: Labels | None = None, first_row: int = 0) -> str:
    if len(index) == 2:
        row, column = index
        return f" at row {first_row + row}, column {column if columns is None else columns[column]!r}"
    return f" at index {', '.join(map(str, index))}" if index else ""
