"""Reading arrays and tensors out of pickled files, without running code from them."""

import importlib
import pickle
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import torch

from tta.utils.errors import InputError

# All that a file may call. Each only builds a container or an array.
BUILDERS = {
    "_codecs": {"encode"},
    "collections": {"OrderedDict"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "torch": {"Size"},
    "torch._utils": {"_rebuild_parameter", "_rebuild_tensor", "_rebuild_tensor_v2"},
}


class Inert:
    """Stands in for any other class or function, such as a trainer's own metadata."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def _ignore(self, *arguments: Any) -> None:
        pass

    __call__ = __setitem__ = __setstate__ = add = append = extend = _ignore


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if name in BUILDERS.get(module, ()):
            return getattr(importlib.import_module(module), name)
        return type("Inert", (Inert,), {})  # A class of its own, because a file may alter it.


def _load(file: IO[bytes], **options: Any) -> Any:
    return _Unpickler(file, encoding="latin1").load()  # Python 2 wrote arrays as strings.


def read_pickle(path: Path, by_torch: bool) -> Any:
    """`by_torch` says whether `torch.save` wrote the file, or `pickle.dump`."""
    try:
        if not by_torch:
            with path.open("rb") as file:
                return _load(file)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                    raise ValueError("it is a TorchScript program")  # torch would compile it.
        restricted = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler, load=_load)
        return torch.load(path, "cpu", restricted, weights_only=False)
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(
            f"Cannot read {path}: {str(error).partition(chr(10))[0] or 'it ends early'}. "
            "Copy or download it again, or save the model's state dict."
        ) from error
