"""Imports part of a package without paying for the rest.

Nothing is lost: what was put off is imported when it is first used, and a module that is
imported already is left as it is.
"""

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def deferring(packages: Sequence[str], callables: Mapping[str, Sequence[str]]) -> Iterator[None]:
    """Put off the `__init__` of `packages`, and the modules that provide only `callables`."""
    for name in packages:
        if name not in sys.modules:
            _register_unexecuted(name)
    stand_ins = [name for name in callables if name not in sys.modules]
    for name in stand_ins:
        sys.modules[name] = _stand_in(name, callables[name])
    try:
        yield
    finally:
        for name in stand_ins:
            _withdraw(sys.modules.pop(name), callables[name])


def _register_unexecuted(name: str) -> None:
    """Its submodules can be imported; its `__init__` runs when an attribute is first missed."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.loader is None:
        return
    loader = spec.loader
    package = importlib.util.module_from_spec(spec)

    def finish_import(attribute: str) -> Any:
        del package.__dict__["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    package.__dict__["__getattr__"] = finish_import
    sys.modules[name] = package
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)


def _stand_in(name: str, callables: Sequence[str]) -> ModuleType:
    module = ModuleType(name)
    for attribute in callables:
        setattr(module, attribute, _forwarder(name, attribute))
    return module


def _withdraw(stand_in: ModuleType, callables: Sequence[str]) -> None:
    """A package that re-exports lazily has kept the forwarder; have it look again."""
    package = sys.modules.get(stand_in.__name__.rpartition(".")[0])
    exports = vars(package) if package else {}
    for attribute in callables:
        if exports.get(attribute) is getattr(stand_in, attribute):
            del exports[attribute]


def _forwarder(module: str, attribute: str) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        return getattr(importlib.import_module(module), attribute)(*arguments, **keywords)

    return call
