"""LLVM text to machine code for this processor, linked into this process."""

from __future__ import annotations

import ctypes
import importlib
import importlib.machinery
import importlib.util
import itertools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

_library_numbers = itertools.count()


@dataclass(frozen=True)
class MachineCode:
    """`addresses` stay valid for as long as this object lives."""

    addresses: dict[str, int]
    optimised: Any
    library: Any


@cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # A test for overlap that covers a whole nest of loops always fails for a stencil, whose rows do meet.
    llvm.set_option("adlab", "-hoist-runtime-checks=false")
    features = llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=features, opt=2, reloc="pic", codemodel="small"
    )


@cache
def host_features() -> frozenset[str]:
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


@cache
def _engine() -> Any:
    return llvm.create_lljit_compiler(_target(), suppress_errors=True)


def compile_module(text: str, exports: Sequence[str], imports: Mapping[str, int], level: int = 2) -> MachineCode:
    target = _target()
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    if level:
        tuning = llvm.create_pipeline_tuning_options(speed_level=level)
        tuning.loop_vectorization = tuning.slp_vectorization = True
        passes = llvm.create_pass_builder(target, tuning)
        passes.getModulePassManager().run(module, passes)
    linker = llvm.JITLibraryBuilder().add_object_img(target.emit_object(module)).add_current_process()
    for symbol in re.findall(r"^declare [^@]*@([\w.]+)\(|^@([\w.]+) = external", text, re.MULTILINE):
        name = "".join(symbol)
        if (address := imports.get(name) or _foreign_address(name)) is not None:
            linker.import_symbol(name, address)
    for name in exports:
        linker.export_symbol(name)
    library = linker.link(_engine(), f"adlab{next(_library_numbers)}")
    return MachineCode({name: library[name] for name in exports}, module, library)


def _foreign_address(symbol: str) -> int | None:
    """Code names what it imports, and so holds no addresses. None leaves the symbol to the C library."""
    family, _, name = symbol.partition(".")
    if family == "lapack":
        tables = (_cython_module(f"cython_{part}").__pyx_capi__ for part in ("blas", "lapack"))
        return _capsule_pointer(next(table[name] for table in tables if name in table))
    if family in ("special_loop", "special_data"):
        return _ufunc_loop(name)[family == "special_data"]
    if symbol.startswith("Py"):
        return ctypes.cast(getattr(ctypes.pythonapi, symbol), ctypes.c_void_p).value
    return None


@cache
def _cython_module(name: str) -> Any:
    """Loaded on its own: importing all of `scipy.linalg` takes longer than compiling most programs."""
    qualified = f"scipy.linalg.{name}"
    folders = [os.path.join(folder, "linalg") for folder in importlib.import_module("scipy").__path__]
    spec = importlib.machinery.PathFinder.find_spec(qualified, folders)
    if qualified in sys.modules or spec is None or spec.loader is None:
        return importlib.import_module(qualified)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(qualified, None)  # Or a later `import scipy.linalg` would not bind it as an attribute.
    return module


def _capsule_pointer(capsule: object) -> int:
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return int(pointer_of(capsule, name_of(capsule)))


class _UFuncFields(ctypes.Structure):
    """NumPy's PyUFuncObject, after the object header."""

    _fields_ = (("counts", ctypes.c_int * 4), ("loops", ctypes.POINTER(ctypes.c_size_t)), ("data", ctypes.c_size_t))


def _ufunc_loop(name: str) -> tuple[int, int]:
    """The float64 inner loop of a `scipy.special` ufunc, and where its extra argument is kept.

    SciPy's Cython capsules lack some functions, such as the Hurwitz zeta; the ufuncs have them all.
    """
    ufuncs = importlib.import_module("scipy.special._ufuncs")
    ufunc = getattr(ufuncs, name, None) or getattr(ufuncs, f"_{name}")
    position = ufunc.types.index("d" * ufunc.nin + "->d")
    fields = _UFuncFields.from_address(id(ufunc) + object.__basicsize__)
    return fields.loops[position], fields.data + position * ctypes.sizeof(ctypes.c_void_p)
