"""Compile, without a GPU, every kernel that training launches. Prints each one's registers and memory as JSON.

The real back end runs on CPU tensors, and each launch goes through Triton's own binding and specialisation up to the
point where it would reach the driver. It needs a process of its own, in which the interpreter is off.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

from tests.kernels.cases import DEFAULT, PAPER, SCALED_SUM, build_step, upload_tokens
from textent_dist.kernels.gpu.backend import TritonBackend


def compile_training(capability, cases):
    target = GPUTarget("cuda", capability, 32)
    driver = {"get_current_device": lambda: 0, "get_current_stream": lambda _: 0, "get_current_target": lambda: target}
    triton.runtime.driver.set_active(SimpleNamespace(**driver))
    compiled, run = {}, triton.JITFunction.run

    def compile_only(function, *arguments, warmup, **options):
        kernel = run(function, *arguments, warmup=True, **options)
        compiled[kernel.hash] = kernel

    triton.JITFunction.run = compile_only
    for case in cases:
        for fuse in (True, False):
            with triton.knobs.runtime.scope():
                triton.knobs.runtime.interpret = True  # for CPU tensors; the kernels were defined without it
                backend = TritonBackend(fuse)
            backend.train(build_step(backend, case), *upload_tokens(backend, case))
    return list(compiled.values())


def describe(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True)
    numbers = {name.lower(): int(number) for name, number in re.findall(r"(REG|STACK|LOCAL):(\d+)", usage)}
    facts = {"warps": kernel.metadata.num_warps, "shared": kernel.metadata.shared}
    return {"name": kernel.name, **numbers, **facts, "wide_loads": "ld.global.v4" in kernel.asm["ptx"]}


if __name__ == "__main__":
    capability, dim = map(int, sys.argv[1:])
    cases = [PAPER, PAPER.but(batch=300), DEFAULT.but(batch=300), DEFAULT.but(shared=False, variant="word")]
    cases.append(PAPER.but(**SCALED_SUM))
    kernels = compile_training(capability, [case.but(dim=dim, steps=2) for case in cases])
    print(json.dumps([describe(kernel) for kernel in kernels]))
