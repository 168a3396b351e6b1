"""Draws to and from netCDF."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayes_ppl.core.inputs import InputError


def to_netcdf(tree: xr.DataTree) -> bytes:
    """Return ``tree`` as a file that ``arviz.from_netcdf`` opens. Labels are stored as they are."""
    groups = {node.path: _storable(node.to_dataset(inherit=False)) for node in tree.subtree}
    return bytes(xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"))


def from_netcdf(content: bytes) -> xr.DataTree:
    """Return the tree in a netCDF-4 file, wholly in memory."""
    try:
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf", phony_dims="sort") as opened:
            return opened.load()
    except (OSError, ValueError) as error:
        raise InputError(f"the file is not readable as netCDF-4: {str(error).splitlines()[0]}") from error


def _storable(group: xr.Dataset) -> xr.Dataset:
    group = group.drop_encoding()
    for name in [name for name, variable in group.variables.items() if variable.dtype == object]:
        variable = group.variables[name]
        text = np.array([str(item) for item in variable.values.flat], dtype=str).reshape(variable.shape)
        group = group.drop_vars([name]).assign({name: (variable.dims, text)})
    for variable in group.variables.values():
        variable.attrs = _attributes(variable.attrs)
    return group.assign_attrs(_attributes(group.attrs))


def _attributes(attributes: Mapping[Any, Any]) -> dict[Any, Any]:
    """Spell in JSON the attributes that netCDF has no type for, such as None, True and dictionaries."""
    return {
        name: value
        if type(value) in (str, int, float)
        else json.dumps(np.asarray(value).tolist(), default=str)
        for name, value in attributes.items()
    }
