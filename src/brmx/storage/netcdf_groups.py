"""Write xarray datasets as netCDF-4 groups.

xarray's own writer takes about 10 ms a variable, and a posterior has a variable for each coefficient. Here
h5py writes the same layout: a dataset for each variable, linked to an HDF5 dimension scale for each axis.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from xarray import Dataset

# netCDF-4 recognises a dimension without coordinates by this scale name.
DIMENSION_WITHOUT_VARIABLE = "This is a netCDF dimension but not a netCDF variable."
MAX_COPY_BYTES = 2**24


def escape_label(label: object) -> str:
    """Escape what HDF5 rejects in strings: NUL characters and lone surrogates."""
    return str(label).replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def escape_name(name: object) -> str:
    """Escape what HDF5 rejects in the name of a dataset."""
    return "\\." if name == "." else escape_label(name)


def write_group(group: Any, dataset: Dataset) -> None:
    """Write the dataset into an empty `h5py.Group`."""
    import h5py

    group.attrs.update(dataset.attrs)
    scales = {}
    for dimension, size in dataset.sizes.items():
        name = escape_name(dimension)
        if dimension in dataset.variables:
            scales[dimension] = _write_array(group, name, dataset.variables[dimension].values)
            scales[dimension].make_scale(name)
        else:
            scales[dimension] = group.create_dataset(name, (size,), np.float32)
            scales[dimension].make_scale(f"{DIMENSION_WITHOUT_VARIABLE}{size:10}")

    # `attach_scale` rewrites the scale's whole list of references, so its total cost is quadratic.
    references: dict[Any, list[tuple[Any, int]]] = {dimension: [] for dimension in scales}
    dimension_lists: dict[tuple[Any, ...], np.ndarray] = {}
    for name, variable in dataset.variables.items():
        if name in scales:
            continue
        stored = _write_array(group, escape_name(name), variable.values)
        if variable.dims not in dimension_lists:
            dimension_lists[variable.dims] = np.fromiter(
                (np.array([scales[dimension].ref], h5py.ref_dtype) for dimension in variable.dims), object
            )
        stored.attrs.create(
            "DIMENSION_LIST", dimension_lists[variable.dims], dtype=h5py.vlen_dtype(h5py.ref_dtype)
        )
        for axis, dimension in enumerate(variable.dims):
            references[dimension].append((stored.ref, axis))
    reference_dtype = np.dtype([("dataset", h5py.ref_dtype), ("dimension", np.uint32)], align=True)
    for dimension, scale in scales.items():
        if references[dimension]:
            scale.attrs.create("REFERENCE_LIST", np.array(references[dimension], reference_dtype))


def _write_array(group: Any, name: str, array: np.ndarray) -> Any:
    import h5py

    if array.dtype.kind in "OUT":
        labels = np.vectorize(escape_label, [object])(array)
        return group.create_dataset(name, data=labels, dtype=h5py.string_dtype(), track_order=True)
    is_boolean = array.dtype == bool
    stored = group.create_dataset(name, array.shape, np.int8 if is_boolean else array.dtype, track_order=True)
    if is_boolean:  # netCDF has no such type, and this is xarray's convention
        stored.attrs["dtype"] = "bool"
        array = array.view(np.int8)
    if array.ndim > 2 and array.nbytes > MAX_COPY_BYTES:
        for chain, chain_draws in enumerate(array):  # h5py makes a contiguous copy of what it is given
            stored[chain] = chain_draws
    else:
        stored[...] = array
    return stored
