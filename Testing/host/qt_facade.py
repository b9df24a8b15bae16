"""A `qt` module that behaves as PythonQt does, and refuses what it cannot vouch for."""

import enum
import inspect
import sys
import types
import weakref
from pathlib import Path

import numpy as np
import shiboken6
from PySide6 import QtCore, QtGui, QtWidgets

_LINES = (Path(__file__).parent / "pythonqt-names.txt").read_text().splitlines()[1:]
_NAMES = {name: set(rest) for name, *rest in map(str.split, _LINES)}
_NAMES = {name: own | _NAMES["QWidget"] if "*QWidget" in own else own for name, own in _NAMES.items()}
_FIRST_RESULT_ONLY = ("getOpenFileName", "getSaveFileName", "getOpenFileNames", "getText")
_RAW = "_raw"
_proxies = weakref.WeakValueDictionary()
_subclassed = []  # their Python state must last as long as the widget does


class Unvouched(Exception):
    """PythonQt may allow this, but the facade cannot show that it behaves alike."""


class _Enum(int):
    def __new__(cls, member):
        self = super().__new__(cls, member.value)
        self._member = member
        return self

    def __or__(self, other):
        return _Enum(self._member | other._member)


def _wrap(value):
    if isinstance(value, enum.Enum):
        return _Enum(value)
    if isinstance(value, list | tuple):
        return tuple(map(_wrap, value))
    if not isinstance(value, shiboken6.Object):
        return value
    if (proxy := _proxies.get(id(value))) is None:
        name = next((kind.__name__ for kind in type(value).__mro__ if kind.__name__ in _NAMES), None)
        if name is None:
            raise Unvouched(f"{type(value).__name__} is not in pythonqt-names.txt")
        proxy = _proxies[id(value)] = object.__new__(getattr(module, name))
        proxy.__dict__[_RAW] = value
    return proxy


def _unwrap(value):
    if isinstance(value, _Enum):
        return value._member
    if isinstance(value, _Proxy):
        return value.__dict__[_RAW]
    if isinstance(value, _ProxyClass):
        return value._real
    if isinstance(value, list | tuple):
        return [_unwrap(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _method(function, name):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError(f"PythonQt takes no keyword arguments: {name}")
        result = function(*map(_unwrap, arguments))
        if name == "data":
            return bytes(result)
        return _wrap(result[0] if name in _FIRST_RESULT_ONLY else result)

    return call


def _slot(function, count):
    """PythonQt passes a plain function as many arguments as it has parameters, defaults included."""
    if inspect.isfunction(function) or inspect.ismethod(function):
        code = function.__code__
        if not code.co_flags & inspect.CO_VARARGS:
            count = min(count, code.co_argcount - inspect.ismethod(function))

    def call(*arguments):
        try:
            function(*map(_wrap, arguments[:count]))
        except Exception:
            sys.excepthook(*sys.exc_info())

    return call


class _Signal:
    def __init__(self, owner, signature):
        meta = owner.metaObject()
        if (
            index := meta.indexOfSignal(QtCore.QMetaObject.normalizedSignature(signature).data().decode())
        ) < 0:
            raise Unvouched(
                f"{meta.className()} has no signal {signature}; PythonQt would ignore it silently"
            )
        self._method, self._owner = meta.method(index), owner

    def connect(self, function):
        name, count = self._method.name().data().decode(), self._method.parameterCount()
        call = _slot(function, count)
        # PySide picks the overload by the slot's own arity.
        exact = [lambda: call(), lambda a: call(a), lambda a, b: call(a, b)][count]
        getattr(self._owner, name).connect(exact)
        return True


class _ProxyClass(type):
    def __new__(cls, name, bases, members):
        if "_real" not in members and bases and not members["__module__"].startswith("Testing.host"):
            raise Unvouched("Subclassing a Qt class is fragile under PythonQt")
        return super().__new__(cls, name, bases, members)

    def __getattr__(cls, name):
        if name not in cls._names:
            raise AttributeError(f"{cls.__name__} has no attribute named '{name}' under PythonQt")
        value = getattr(cls._real, name)
        return _wrap(value) if isinstance(value, enum.Enum) else _method(value, name)


class _Proxy(metaclass=_ProxyClass):
    def __init__(self, *arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        raw = self.__dict__[_RAW] = self._real(*map(_unwrap, arguments))
        _proxies[id(raw)] = self
        if self._isSubclass():
            _subclassed.append(self)

    def _isSubclass(self):
        return "_real" not in type(self).__dict__

    def _object(self):
        if not shiboken6.isValid(raw := self.__dict__[_RAW]):
            raise ValueError(f"Trying to use a destroyed {type(self).__name__}")
        return raw

    def _property(self, name):
        raw = self._object()
        if isinstance(raw, QtCore.QObject) and name != "singleShot":
            index = raw.metaObject().indexOfProperty(name)
            return raw.metaObject().property(index) if index >= 0 else None
        return None

    def __getattr__(self, name):
        name, raw = "objectName" if name == "name" else name, self._object()
        if name not in self._names:
            raise AttributeError(f"{type(self).__name__} has no attribute named '{name}' under PythonQt")
        if self._property(name):
            getter = getattr(raw, name, None)
            return _wrap(getter() if callable(getter) else raw.property(name))
        if name == "connect":
            return lambda signature, function: _Signal(raw, signature).connect(function)
        if name == "className":
            return lambda: raw.metaObject().className()
        if name == "disconnect":
            raise Unvouched("disconnect")
        value = getattr(raw, "exec" if name == "exec_" else name)
        if isinstance(value, QtCore.SignalInstance):
            methods = map(raw.metaObject().method, range(raw.metaObject().methodCount()))
            first = next(each for each in methods if each.name().data().decode() == name)
            return _Signal(raw, first.methodSignature().data().decode())
        if name.startswith("set") and (target := self._property(name[3].lower() + name[4:])):
            return lambda *given: (
                value(*map(_unwrap, given)) if len(given) != 1 else value(_coerce(target, *given))
            )
        return _wrap(value) if isinstance(value, enum.Enum) else _method(value, name)

    def __setattr__(self, name, value):
        target = self._property("objectName" if name == "name" else name)
        if target and target.isWritable():
            target.write(self._object(), _coerce(target, value))
        elif self._isSubclass() and name not in self._names:
            object.__setattr__(self, name, value)
        else:
            raise AttributeError(f"'{name}' is not a writable property of {type(self).__name__}")


def _coerce(target, value):
    return {"QString": str, "bool": bool, "int": int, "double": float}.get(target.typeName(), _unwrap)(value)


module = types.ModuleType("qt")
for _name, _own in _NAMES.items():
    _real = next(getattr(home, _name) for home in (QtCore, QtGui, QtWidgets) if hasattr(home, _name))
    setattr(
        module, _name, _ProxyClass(_name, (_Proxy,), {"_real": _real, "_names": _own, "__module__": "qt"})
    )


def install():
    """Starts Qt, and makes `import qt` give the facade."""
    sys.modules["qt"] = module
    return QtWidgets.QApplication.instance() or QtWidgets.QApplication(["Slicer"])
