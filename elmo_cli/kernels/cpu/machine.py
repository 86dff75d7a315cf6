"""This CPU's instructions, and LLVM's compiler for them."""

import functools
import os
from contextlib import suppress
from typing import Any

import numpy as np
from llvmlite import binding as llvm

llvm.check_jit_execution()  # an OSError where new code may not run, as under SELinux; a kernel would crash there


def host_features() -> str:
    """LLVM reports no features on Apple silicon, and no `dotprod` on Linux. NumPy has asked the system."""
    simd = np.show_config(mode="dicts").get("SIMD Extensions", {})
    present = {*simd.get("baseline", ()), *simd.get("found", ())}
    features = [feature for name, feature in (("ASIMD", "+neon"), ("ASIMDDP", "+dotprod")) if name in present]
    with suppress(RuntimeError):
        features.insert(0, llvm.get_host_cpu_features().flatten())
    return ",".join(filter(None, features))


# Numba's variables, which are the usual way to hold LLVM to fewer instructions.
_CHOSEN = os.environ.get("NUMBA_CPU_NAME")
NAME = _CHOSEN or llvm.get_host_cpu_name()
FEATURES = os.environ.get("NUMBA_CPU_FEATURES", "" if _CHOSEN == "generic" else host_features()).split(",")
TRIPLE = llvm.get_process_triple()

X86, ARM = TRIPLE.startswith("x86_64"), TRIPLE.startswith(("aarch64", "arm64"))
LANES = 16 if "+avx512bw" in FEATURES else 8 if "+avx2" in FEATURES else 4  # 32-bit numbers in a vector register


def target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = [*FEATURES, "-sve"] if ARM else FEATURES  # a core's name implies SVE even where the system has it off
    options = {"cpu": NAME, "features": ",".join(features), "reloc": "static" if X86 else "default", "jit": True}
    return llvm.Target.from_triple(TRIPLE).create_target_machine(**options)


@functools.cache
def _compiler() -> tuple[Any, Any]:
    machine = target()
    return machine, llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def optimised(source: str, machine: Any) -> Any:
    """The source is vector code already, so a few quick passes do."""
    module, passes = llvm.parse_assembly(source), llvm.create_new_module_pass_manager()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def compile_function(source: str, name: str) -> int:
    """The address of its machine code, which lasts as long as the process."""
    machine, engine = _compiler()
    engine.add_module(optimised(source, machine))
    engine.finalize_object()
    return engine.get_function_address(name)
