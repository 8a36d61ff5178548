"""The file of a saved model: a zip of NumPy arrays and one JSON header. docs/saving.md has the format."""

import io
import json
import math
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.checks import check_choice, check_float, check_integer
from .._input.losses import LOSS_TRAITS
from .._input.schema import ColumnSpec, list_feature_names

FORMAT_NAME = "fastsgd model"
FORMAT_VERSION = 2
HEADER_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    "loss": str,
    "multiclass": (str, type(None)),
    "needs_offset": bool,
    "converged": bool,
    "message": str,
    "solver": str,
}
OBJECTIVE_OPTIONS = {"alpha": math.inf, "l1_ratio": 1.0, "epsilon": math.inf}  # with their maxima; each may be None
SCALAR_FIELDS = ("objective", "gap", "n_epochs")  # in the array "figures", since JSON has no infinity


def write_model(result: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """`result` holds the fields of a Result."""
    classes = result["classes"]
    has_object_labels = classes is not None and classes.dtype.kind in "OT"
    header = {name: result[name] for name in (*HEADER_FIELD_TYPES, *OBJECTIVE_OPTIONS)} | {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "feature_names": result["feature_names"],
        "schema": result["schema"],
        "history": list(result["history"]),
        "has_classes": classes is not None,
        "has_feature_scales": result["feature_scales"] is not None,
        "labels": [_to_json(label) for label in classes] if has_object_labels else None,
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "coef": result["coef"],
        "intercept": result["intercept"],
        "figures": [result[name] for name in SCALAR_FIELDS],
        "history": list(result["history"].values()),
    } | ({} if classes is None or has_object_labels else {"classes": classes})
    if result["feature_scales"] is not None:
        arrays["feature_scales"] = result["feature_scales"]
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            _write_special_file(path, arrays)
        else:
            _replace_regular_file(os.path.realpath(path), arrays)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def _write_special_file(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    """A rename would destroy a FIFO or a device. The archive is built in memory, since they cannot seek."""
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    with open(path, "wb") as file:
        file.write(archive.getbuffer())


def _replace_regular_file(path: str, arrays: dict[str, Any]) -> None:
    """Replace the file atomically, so that a reader or a crash sees the old model or the new."""
    temporary_path = os.path.join(os.path.dirname(path), f".fastsgd-{os.urandom(8).hex()}")
    try:
        with open(temporary_path, "xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            os.chmod(temporary_path, os.stat(path).st_mode)
        os.replace(temporary_path, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary_path)


def _to_json(label: Any) -> Any:
    return list(label) if isinstance(label, bytes) else label.item() if isinstance(label, np.generic) else label


def read_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the fields of a Result."""
    with open(os.fspath(path), "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(_read_array(archive, "header").tobytes())
                _require(header["format"] == FORMAT_NAME, "its header names another format")
                if check_integer("its version", header["version"], 1) <= FORMAT_VERSION:
                    return _read_fields(archive, _migrate_header(header))
        except Exception as error:  # the readers of zip, NumPy and JSON raise many exception types
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"path {os.fspath(path)!r} is corrupt, or is not a fastsgd model: {cause}") from error
    raise ValueError(
        f"path {os.fspath(path)!r} has format version {header['version']}, and this fastsgd reads up to "
        f"{FORMAT_VERSION}: it was saved by a newer fastsgd, so upgrade"
    )


def _migrate_header(header: dict[str, Any]) -> dict[str, Any]:
    """Return the header in the current version. Version 1 never standardized, and did not record its options."""
    if header["version"] == 1:
        return header | dict.fromkeys(OBJECTIVE_OPTIONS) | {"has_feature_scales": False}
    return header


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    if f"{name}.npy" not in archive.namelist():
        raise KeyError(name)
    _require(archive.getinfo(f"{name}.npy").compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
    with archive.open(f"{name}.npy") as member:
        array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
        _require(not member.read(1), f"{name} is longer than its shape")  # the checksum is tested at the end
    return array


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _read_objective(archive: zipfile.ZipFile, header: dict[str, Any], column_count: int) -> dict[str, Any]:
    fields: dict[str, Any] = {
        name: None if header[name] is None else check_float(name, header[name], 0, maximum, brackets="[]")
        for name, maximum in OBJECTIVE_OPTIONS.items()
    }
    _require((fields["alpha"] is None) == (fields["l1_ratio"] is None), "it has only one of alpha and l1_ratio")
    if header["has_feature_scales"]:
        scales = fields["feature_scales"] = _read_array(archive, "feature_scales").astype(np.float64, casting="safe")
        _require(scales.shape == (column_count,), "feature_scales and coef do not agree")
        _require(np.isfinite(scales).all() and scales.min() > 0, "feature_scales are not all positive and finite")
    return fields


def _read_fields(archive: zipfile.ZipFile, header: dict[str, Any]) -> dict[str, Any]:
    for name, field_type in HEADER_FIELD_TYPES.items():
        _require(isinstance(header[name], field_type), f"{name} has the wrong type")
    coef, intercept, scalars, history = (
        _read_array(archive, name).astype(np.float64, casting="safe", copy=False)
        for name in ("coef", "intercept", "figures", "history")
    )
    classes = None
    if header["labels"] is not None:
        classes = np.array([bytes(label) if isinstance(label, list) else label for label in header["labels"]], object)
    elif header["has_classes"]:
        classes = _read_array(archive, "classes")
    loss, names = check_choice("loss", header["loss"], LOSS_TRAITS), header["feature_names"]
    _require(
        not LOSS_TRAITS[loss].is_classification if classes is None else len(classes) == classes.size > 1,
        "classes are missing",
    )
    class_shape = (len(classes),) if classes is not None and len(classes) > 2 else ()
    _require(
        coef.ndim and coef.shape[:-1] == intercept.shape == class_shape, "coef, intercept and classes do not agree"
    )
    _require(
        header["multiclass"] in (("ovr", "softmax") if class_shape else (None,)), "multiclass does not match classes"
    )
    _require(coef.size and np.isfinite(coef).all() and np.isfinite(intercept).all(), "a coefficient is not finite")
    _require(names is None or list(map(type, names)) == [str] * coef.shape[-1], "feature_names do not match coef")
    schema = header["schema"] and tuple(
        ColumnSpec(name, None if levels is None else tuple(levels), bool(base))
        for name, levels, base in header["schema"]
    )
    # Only the lengths must agree: a version 1 file may name an enum level by its member and store its value.
    _require(
        schema is None or len(list_feature_names(schema)) == len(names or ()), "the schema does not match feature_names"
    )
    _require(history.ndim == 2 and history.size and "seconds" in header["history"], "history is not a table")
    return {
        **{name: header[name] for name in HEADER_FIELD_TYPES},
        **_read_objective(archive, header, coef.shape[-1]),
        **dict(zip(SCALAR_FIELDS, map(float, scalars), strict=True)),
        "coef": coef,
        "intercept": intercept if class_shape else float(intercept),
        "classes": classes,
        "schema": schema,
        "feature_names": None if names is None else tuple(names),
        "history": dict(zip(header["history"], history, strict=True)),
    }
