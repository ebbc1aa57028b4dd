"""Compile LLVM IR to machine code, keep the result on disk, and load it. This needs neither Numba nor a C compiler."""

import hashlib
from functools import cache
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding

from hotloop.kernels.cache_folder import load_code, store_code


class Processor(NamedTuple):
    """What code is compiled for, in LLVM's words."""

    triple: str
    name: str
    features: str

    @property
    def lanes(self) -> int:
        """How many float32 values a vector register holds."""
        features = self.features.split(",")
        return 16 if "+avx512f" in features else 8 if "+avx" in features else 4

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 32 if "+avx512f" in self.features.split(",") or self.triple.startswith(("aarch64", "arm64")) else 16


@cache
def this_processor() -> Processor:
    return Processor(
        binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    )


def compile_object(ir: str, processor: Processor) -> bytes:
    """Return an object file. The IR is taken as it is, with none of LLVM's optimisation passes."""
    module = binding.parse_assembly(ir)
    module.triple = processor.triple
    module.verify()
    return bytes(_target_machine(processor).emit_object(module))


class MachineCode:
    """A module's functions, loaded into this process for as long as this object lives."""

    def __init__(self, ir: str, processor: Processor) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target_machine(processor))
        self._engine.add_object_file(binding.ObjectFileRef.from_data(_cached_object(ir, processor)))
        self._engine.finalize_object()

    def address_of(self, function: str) -> int:
        return int(self._engine.get_function_address(function))


def _target_machine(processor: Processor) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(processor.triple)
    # LLVM's loader handles only these kinds of relocation on x86.
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(processor.name, processor.features, opt=2, reloc=relocation, jit=True)


def _cached_object(ir: str, processor: Processor) -> bytes:
    digest = hashlib.sha256("\0".join([ir, *processor, llvmlite.__version__]).encode()).hexdigest()
    name = f"capture/{digest}.o"
    code = load_code(name)
    if code is None:
        code = compile_object(ir, processor)
        store_code(name, code)
    return code
