"""Compiles a user's C++ at run time, and wraps the kernels and messages that it defines."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilewright import _native
from tilewright._loaded_kernel import Kernel, TunedKernel
from tilewright._loaded_message import Message

_PACKAGE = Path(__file__).absolute().parent
_FLAGS = ["-I", str(_PACKAGE / "include"), str(_PACKAGE / "lib" / "libtilewright.so")]


class Module:
    """What `load` has found. Each kernel and message is an attribute, by the name in its definition."""

    def __init__(self, functions: dict[str, Kernel | Message]) -> None:
        vars(self).update(functions)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the source defines no {name!r}, only {', '.join(vars(self))}")

    def __repr__(self) -> str:
        return f"<tilewright module with {', '.join(vars(self))}>"


def load(source: str | os.PathLike[str], *, interpret: bool = False, flags: Sequence[str] = ()) -> Module:
    """Compiles C++, and gives each global `tw::Kernel` and `tw::MessageKernel` in it as an attribute.

    `source` is a path, or the text itself if it has a line break or ends in a semicolon. Tilewright's header
    and the namespaces `tw`, `tl` and `mp` come first. The result is cached, and a later `load` sees any edit
    to the source or to what it includes. If it does not compile, RuntimeError has the compiler's messages.

    With `interpret`, calls run in the interpreter, which stops at a bad access or a race. `flags` go to the
    compiler, as in `["-DWIDTH=64", "-Iinclude"]`.
    """
    if isinstance(flags, str):
        raise TypeError(f"load: flags is {flags!r}, but must be a list such as ['-DWIDTH=64']")
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"load: source is of type {type(source).__name__}, but must be a path or a str")
    if isinstance(source, str) and ("\n" in source or source.rstrip().endswith(";")):
        definitions = _native.load_text(source, [*flags, "-iquote", str(Path.cwd()), *_FLAGS])
    else:
        Path(source).open().close()  # This raises Python's own error for a missing file, or a folder.
        definitions = _native.load_file(source, [*flags, *_FLAGS])
    if not definitions:
        raise ValueError("load: the source defines no global tw::Kernel or tw::MessageKernel")

    functions: dict[str, Kernel | Message] = {}
    for definition in definitions:
        function = _wrap(definition, bool(interpret))
        earlier = functions.get(definition.name)
        # An autotuner takes the place of its kernel.
        if earlier is not None and (type(earlier), type(function)) != (Kernel, TunedKernel):
            raise ValueError(f"load: the source defines {definition.name!r} twice")
        functions[definition.name] = function
    return Module(functions)


def _wrap(definition: "_native.Definition", interpret: bool) -> Kernel | Message:
    if isinstance(definition, _native.Message):
        return Message(definition, interpret)
    return (TunedKernel if isinstance(definition, _native.Autotuner) else Kernel)(definition, interpret)
