"""A hash of a plug-in's code for a run's id, or of its whole state for a checkpoint."""

import contextlib
import dis
import hashlib
import inspect
import random
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from groklab.config.source import nested, source_of, source_of_file

INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
FRAMEWORK = ("groklab", "torch")  # their versions belong to a run's provenance, not to its id
# The objects behind `random.random` and `numpy.random.rand`, and where each is found.
GLOBAL_GENERATORS = {
    id(getattr(*place)): place for place in ((random, "_inst"), (np.random.mtrand, "_rand"))
}


class Fingerprint:
    """Follows globals, closures, defaults, methods and attributes through the user's code.

    Of an installed package other than `package`, only the names of functions and classes count.
    """

    def __init__(self, package: str | None) -> None:
        self.package = package  # None in a hash of state, which leaves out the source
        self.modules: set[str] = set()  # the user's modules that it draws on
        self.complete = True  # false once it meets something that it cannot look into
        self._seen: dict[Any, Any] = {}
        self._memories: dict[int, int] = {}
        self._lines: list[str] = []

    @classmethod
    def of_code(cls, target: Any) -> "Fingerprint":
        fingerprint = cls((target.__module__ or "").partition(".")[0])
        fingerprint._add(target)
        return fingerprint

    @classmethod
    def of_state(cls, value: Any, shared: Iterable[Any]) -> str | None:
        """The hash, or None if it would miss something. What is `shared` counts by its place."""
        fingerprint = cls(None)
        for part in shared:
            fingerprint._seen[id(part)] = len(fingerprint._seen), part
            if hasattr(part, "untyped_storage"):
                fingerprint._memory(part)
        fingerprint._add(value)
        return fingerprint.digest if fingerprint.complete else None

    @property
    def digest(self) -> str:
        return hashlib.sha256("\0".join(self._lines).encode(errors="replace")).hexdigest()[:16]

    def _is_own(self, name: str | None) -> bool:
        package = (name or "").partition(".")[0]
        if package in FRAMEWORK:
            return False
        if (module := sys.modules.get(name or "")) is None or name == "__main__":
            return True
        file = getattr(module, "__file__", None)
        if _is_installed(file, package) if file else package in sys.stdlib_module_names:
            return package == self.package and package not in sys.stdlib_module_names
        self.modules.add(module.__name__)
        return True

    def _add(self, value: Any, names: tuple[str, ...] = ()) -> None:
        """`names` are the attributes that the code which refers to `value` may look up."""
        key = (id(value), names) if isinstance(value, ModuleType) else id(value)
        if value is None or isinstance(value, str | bytes | int | float | complex | Path):
            self._lines.append(repr(value))
        elif isinstance(value, tuple):
            self._lines.append(f"tuple {len(value)}")
            for item in value:
                self._add(item, names)
        elif key in self._seen:
            again = "again" if isinstance(value, ModuleType) else f"again {self._seen[key][0]}"
            self._lines.append(getattr(value, "__qualname__", again))
        else:
            self._seen[key] = len(self._seen), value  # kept, so that its id is not used again
            for part in self._parts(value, names):
                self._add(part, names)

    def _parts(self, value: Any, names: tuple[str, ...]) -> Iterable[Any]:
        """What `value` consists of. Of code that is not the user's, this notes the name."""
        if isinstance(value, ModuleType):
            if self._is_own(value.__name__):
                return [(name, vars(value)[name]) for name in names if name in vars(value)]
            self._lines.append(value.__name__)
        elif isinstance(value, FunctionType) and self._is_own(value.__globals__.get("__name__")):
            self._add_function(value)
        elif isinstance(value, type) and self._is_own(value.__module__):
            return [value.__name__, value.__bases__, *_members(value)]
        elif wrapped := _wrapped(value):
            return wrapped
        elif hasattr(type(value), "__get__"):
            return [getattr(value, "__qualname__", type(value).__name__)]
        elif callable(value) and hasattr(value, "__qualname__"):
            self._lines.append(value.__qualname__)
        elif id(value) not in GLOBAL_GENERATORS:
            return self._data(value)
        return []

    def _data(self, value: Any) -> Iterable[Any]:
        if isinstance(value, Mapping | list | Set):
            items = value.items() if isinstance(value, Mapping) else value
            items = sorted(items, key=repr) if isinstance(value, Set) else items
            # A container of the user's own kind may keep state in attributes too.
            is_state = self.package is None and self._is_own(type(value).__module__)
            return [*items, getattr(value, "__dict__", None)] if is_state else items
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).digest()]
        try:
            if hasattr(value, "untyped_storage"):  # a tensor; NumPy has no 16-bit bfloat
                numbers = (value.float() if value.element_size() == 2 else value).numpy(force=True)
                layout = str(value.dtype), value.stride(), self._memory(value)
                trained = value.is_leaf and value.requires_grad
                return [numbers, layout, trained, value.grad if trained else None]
            if hasattr(value, "state_dict") or self._is_own(type(value).__module__):
                return [type(value), _attributes(value)]
            recipe = value.__reduce_ex__(4)  # how pickle would make it again
        except (TypeError, RuntimeError):  # a generator, an open file, a sparse tensor
            self.complete = False
            return [type(value)]
        if isinstance(recipe, str):
            return [str(value)]
        return [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]

    def _memory(self, tensor: Any) -> tuple[int, int] | None:
        """Which earlier tensor's memory it shares, and from where."""
        address = tensor.untyped_storage().data_ptr()
        if address in self._memories:
            return self._memories[address], tensor.storage_offset()
        self._memories[address] = len(self._memories)
        return None

    def _add_function(self, function: FunctionType) -> None:
        code = function.__code__
        steps = [step for part in nested(code) for step in dis.get_instructions(part)]
        names = tuple(sorted({name for part in nested(code) for name in part.co_names}))
        scope = {s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {name: value for name, value in function.__globals__.items() if name in scope}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that has no value yet
                used[name] = cell.cell_contents
        used |= {f".{name}": value for name, value in vars(function).items() if name[:2] != "__"}
        if self.package is not None:
            self._lines.append(source_of(code))
        for name in sorted(used):
            self._add((name, used[name]), names)
        for path in _imported_files(code.co_filename, steps):
            self._lines.append(source_of_file(path))
            self.complete = False  # that module may keep state
        keywords = tuple(sorted((function.__kwdefaults__ or {}).items()))
        self._add((function.__defaults__, keywords), names)


def _members(owner: type) -> Iterator[Any]:
    """The name and value of all that a class defines, without what Python and PyTorch add."""
    for name, member in sorted(vars(owner).items()):
        if isinstance(member, FunctionType):
            # An optimizer's first instance copies an inherited `step` into its class, wrapped.
            inherited = [inspect.unwrap(getattr(base, name, dir)) for base in owner.__bases__]
            if inspect.unwrap(member) not in inherited:
                yield from (name, member)
        elif not name.startswith(("__", "_abc_impl")):
            yield from (name, member)


def _attributes(value: Any) -> Any:
    """Slots included. PyTorch's hooks count without their keys, which differ in each process."""
    state: Any = object.__getstate__(value) or {}
    if isinstance(state, dict):
        hooks = {k: v for k, v in state.items() if "_hooks" in k and isinstance(v, dict)}
        return state | {name: list(table.values()) for name, table in hooks.items()}
    return state


def _imported_files(filename: str, steps: list[dis.Instruction]) -> Iterator[str]:
    """The user's files that a function imports in its body. They are found, but not run."""
    folders = [Path(filename).parent, *map(Path, sys.path)]
    for step in steps:
        if step.opname == "IMPORT_NAME" and step.argval.partition(".")[0] not in FRAMEWORK:
            stem = step.argval.replace(".", "/")
            paths = (f / name for f in folders for name in (f"{stem}.py", f"./{stem}/__init__.py"))
            path = next(filter(Path.is_file, paths), None)
            if path and not _is_installed(str(path), stem.partition("/")[0]):
                yield str(path)


def _is_installed(file: str, package: str) -> bool:
    """In site-packages, or wherever else pip has put its package, as a cluster's modules do."""
    folders = (folder.parent for folder in Path(file).parents if folder.name == package)
    return file.startswith(INSTALLED) or any(any(f.glob(f"{package}-*.dist-info")) for f in folders)


def _wrapped(value: Any) -> list[Any]:
    """What a partial, a method, a property or a decorated function leads to."""
    if isinstance(value, type) or not (callable(value) or hasattr(type(value), "__get__")):
        return []
    if isinstance(value, partial):
        return [value.func, value.args, tuple(sorted(value.keywords.items()))]
    if not isinstance(getattr(value, "__self__", None), ModuleType | None):
        return [getattr(value, "__func__", None) or value.__name__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    return [value.__wrapped__] if hasattr(value, "__wrapped__") else []
