#!/usr/bin/env python3
"""Checks the instructions of gpuccl's kernels for AMD GPUs. It needs hipcc, and no GPU.

The sequences are those of the memory-model tables in LLVM's "User Guide for AMDGPU Backend".
"""

import argparse
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROBE = Path(__file__).resolve().with_name("isa_probe.hip")


@dataclass(frozen=True)
class Model:
    """What a family of GPUs needs, as steps with commas between them."""

    system_load: str
    system_store: str
    system_atomic: str
    agent_atomic: str
    drain: str
    agent_release: str
    system_release: str
    agent_acquire: str
    system_acquire: str
    block_acquire: str = ""


def rdna(system_load: str) -> Model:
    drain, acquire = "wait for stores", "buffer_gl0_inv, buffer_gl1_inv"
    return Model(
        system_load=system_load,
        system_store="store",
        system_atomic="atomic glc",
        agent_atomic="atomic glc",
        drain=drain,
        agent_release=drain,
        system_release=drain,
        agent_acquire=acquire,
        system_acquire=acquire,
        block_acquire="buffer_gl0_inv",
    )


MODELS = {
    "gfx90a": Model(
        system_load="load glc",
        system_store="store",
        system_atomic="atomic glc",
        agent_atomic="atomic glc",
        drain="wait",
        agent_release="wait",
        system_release="buffer_wbl2, wait",
        agent_acquire="buffer_wbinvl1_vol",
        system_acquire="buffer_invl2, buffer_wbinvl1_vol",
    ),
    "gfx9[45].": Model(
        system_load="load sc0 sc1",
        system_store="store sc0 sc1",
        system_atomic="atomic sc0 sc1",
        agent_atomic="atomic sc0",
        drain="wait",
        agent_release="buffer_wbl2 sc1, wait",
        system_release="buffer_wbl2 sc0 sc1, wait",
        agent_acquire="buffer_inv sc1",
        system_acquire="buffer_inv sc0 sc1",
    ),
    "gfx10..": rdna("load glc dlc"),
    "gfx11..": rdna("load glc"),
}

# A probe must have these steps in this order, and between them only waits and cache operations.
SEQUENCES = {
    "release": "store, {system_release}, {system_store}",
    "release_after_barrier": "s_barrier, {system_release}, {system_store}",
    "acquire": "{system_load}, wait, {system_acquire}, load, store",
    "post": "{system_store}",
    "lines": "{system_load}, {system_load}, {system_store}, {system_store}",
    "claim": "{system_atomic}, store",
    "fence_lanes": "store, {agent_release}, {agent_acquire}, {system_store}",
    "fence_system": "store, {system_release}, {system_acquire}, {system_store}",
    "add_to_tally": "store, {agent_release}, {agent_atomic}, wait, {agent_acquire}, store",
    "barrier": "store, {drain}, s_barrier, {block_acquire}, {system_store}",
    "all": "store, {drain}, s_barrier, {block_acquire}, {system_store}",
    "forget_peers_memory": "{system_acquire}, load, store",
    "payload": "load16, store16, load16, store16, load16, store16",
}


@dataclass(frozen=True)
class Demand:
    """The least that a hot function must have."""

    names: tuple[str, ...]
    vector_loads: int
    vector_stores: int
    steps: tuple[str, ...] = ()
    # Waves of 64 threads for which each SIMD must have registers.
    waves: int = 1
    # Calls pass arguments and save registers in scratch memory, so only loops must be free of it.
    has_calls: bool = False
    has_shared_memory: bool = False
    most_spills: int = 0


def for_sums(template: str) -> tuple[str, ...]:
    bfloat16 = "InFloat<NarrowFloat<8u,7u,true>,Sum<float>>"
    sums = ("Sum<float>", "Sum<double>", "Sum<unsignedint>", bfloat16)
    return tuple(f"{template}<{op}>" for op in sums)


def for_all(template: str) -> tuple[str, ...]:
    return (f"{template}<Copy>", *for_sums(template))


RELEASES = "{system_release}, {system_store}"
REPORTS = (RELEASES, "{agent_release}, {agent_atomic}")
READS_PEERS = (*REPORTS, "{system_acquire}")
WAITS = "{system_load}, wait, {system_acquire}"
SIGNALS = (*REPORTS, WAITS, "{drain}, s_barrier")
EXECUTORS = tuple(f"executor_entry<(Protocol){protocol}>" for protocol in range(3))
DEMANDS = [
    Demand(("solo_entry<Copy>",), 2, 2, READS_PEERS, waves=8),
    Demand(for_sums("solo_entry"), 16, 1, READS_PEERS, waves=8),
    Demand(for_all("batch_entry"), 8, 2, READS_PEERS, waves=4),
    Demand(EXECUTORS, 2, 1, SIGNALS, waves=2, has_shared_memory=True),
    # It only signals and waits, and calls the next two for the data.
    Demand(
        ("stream_entry",),
        0,
        0,
        (RELEASES, WAITS),
        has_calls=True,
        has_shared_memory=True,
        most_spills=16,
    ),
    Demand(("carry",), 8, 8, has_calls=True),
    Demand(for_all("fold_with"), 4, 4, has_calls=True),
    Demand(for_all("lines_entry"), 4, 1, has_calls=True, has_shared_memory=True),
]


@dataclass
class Function:
    # Addresses, and what is done there.
    steps: list[tuple[int, str]]
    # From each backward branch's target to the branch.
    loops: list[range]
    # Empty for a function that is no kernel.
    metadata: dict[str, int]

    def count(self, step: str) -> int:
        return sum(done == step for _, done in self.steps)


def run(*command: str | Path) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "HIP_PLATFORM": "amd"}
    )
    if done.returncode != 0:
        sys.exit(f"{done.stderr}This failed: {' '.join(map(str, command))}")
    return done.stdout


def code_objects(path: Path) -> Iterator[tuple[str, bytes]]:
    """The targets and ELF files in all offload bundles of a file."""
    data = path.read_bytes()
    for bundle in re.finditer(b"__CLANG_OFFLOAD_BUNDLE__", data):
        at = bundle.end() + 8
        for _ in range(struct.unpack_from("<Q", data, bundle.end())[0]):
            offset, size, name_size = struct.unpack_from("<QQQ", data, at)
            at += 24 + name_size
            if target := re.search(r"gfx\S+", data[at - name_size : at].decode()):
                yield target[0], data[bundle.start() + offset :][:size]


def short_name(demangled: str) -> str:
    name = re.sub(r"^(void|bool) |\w+::| ", "", demangled)
    return re.sub(r"\([^()]*\)$", "", name)


def step_of(mnemonic: str, operands: str) -> str | None:
    if mnemonic == "s_waitcnt":
        return "wait" if "vmcnt(0)" in operands else None
    if mnemonic == "s_waitcnt_vscnt":
        return "wait for stores" if operands.split() == ["null,", "0x0"] else None
    if re.match("scratch_|buffer_(load|store)", mnemonic):
        return "scratch"
    if access := re.match("(flat|global)_(load|store|atomic)", mnemonic):
        wide = mnemonic.endswith(("dwordx4", "b128"))
        mnemonic = access[2] + ("" if not wide else "16" if access[1] == "global" else "16 flat")
    return " ".join([mnemonic, *re.findall(r"\b(?:glc|slc|dlc|scc|sc0|sc1|nt)\b", operands)])


LINE = re.compile(
    r"^<(.*)>:$|^\t((?:flat|global|buffer|scratch)_\w+|s_waitcnt\w*|s_barrier|s_c?branch\w*"
    r"|s_swappc_b64)(.*?)// (\w+):",
    re.MULTILINE,
)


def read_functions(llvm: Path, elf: bytes) -> dict[str, Function]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(elf)
        file.flush()
        options = ("-d", "--demangle", "--no-show-raw-insn", "--no-leading-addr")
        listing = run(llvm / "llvm-objdump", *options, file.name)
        notes = run(llvm / "llvm-readelf", "--notes", file.name)

    functions: dict[str, Function] = {}
    function = Function([], [], {})
    for name, mnemonic, operands, place in LINE.findall(listing):
        if name:
            function = functions[short_name(name)] = Function([], [], {})
        elif "branch" in mnemonic:
            if (words := int(operands) % 0x10000 - 0x10000) >= -0x8000:
                function.loops.append(range(int(place, 16) + 4 + 4 * words, int(place, 16)))
        elif step := step_of(mnemonic, operands):
            function.steps.append((int(place, 16), step))

    kernels = [text for text in re.split(r"^  - ", notes, flags=re.MULTILINE) if ".symbol:" in text]
    symbols = [re.findall(r"\.symbol: +(\S+)\.kd", kernel)[0] for kernel in kernels]
    names = run(llvm / "llvm-cxxfilt", *symbols).splitlines() if symbols else []
    for name, kernel in zip(names, kernels, strict=True):
        numbers = re.findall(r"\.(\w+): +(\d+)$", kernel, re.MULTILINE)
        functions[short_name(name)].metadata = {key: int(value) for key, value in numbers}
    return functions


def steps_in(sequence: str, model: Model) -> list[str]:
    return [step for step in sequence.format(**vars(model)).split(", ") if step]


def performs(function: Function, wanted: list[str]) -> bool:
    """Whether it has those steps in order, with no other access between them."""
    # Compilers differ in the order of these two, and may add waits and cache operations.
    done = "".join(f"<{step}>" for _, step in function.steps)
    done = done.replace("<buffer_gl1_inv><buffer_gl0_inv>", "<buffer_gl0_inv><buffer_gl1_inv>")
    harmless = "(?:<(?:wait|buffer_|s_barrier|scratch)[^>]*>)*?"
    return bool(re.search(harmless.join(f"<{step}>" for step in wanted), done))


def check_probes(probes: dict[str, Function], model: Model) -> Iterator[str]:
    for name, sequence in SEQUENCES.items():
        probe, wanted = probes[f"probe_{name}"], steps_in(sequence, model)
        if not performs(probe, wanted):
            found = ", ".join(step for _, step in probe.steps)
            yield f"{name} must have [{', '.join(wanted)}], and is [{found}]"


def check_write_backs(function: Function) -> Iterator[str]:
    pending = False
    for place, step in function.steps:
        if pending and step.startswith(("store", "atomic")):
            yield f"the access at {place:#x} does not wait for the cache's write-back"
            return
        pending = step.startswith("buffer_wbl2") or (pending and step != "wait")


def has_scratch_in_vector_loop(function: Function) -> bool:
    scratch = [place for place, step in function.steps if step == "scratch"]
    for place, step in function.steps:
        if step in ("load16", "store16"):
            around = [loop for loop in function.loops if place in loop]
            innermost = min(around, key=len, default=range(0))
            if any(other in innermost for other in scratch):
                return True
    return False


def check_hot(function: Function, demand: Demand, model: Model) -> Iterator[str]:
    for step, least in (("load16", demand.vector_loads), ("store16", demand.vector_stores)):
        if function.count(step) < least:
            yield f"has {function.count(step)} plain global {step}, and needs {least}"
    for sequence in demand.steps:
        if not performs(function, steps_in(sequence, model)):
            yield f"lacks [{', '.join(steps_in(sequence, model))}]"
    facts = function.metadata
    if facts.get("vgpr_spill_count", 0) > demand.most_spills:
        yield f"spills {facts['vgpr_spill_count']} vector registers"
    if not demand.has_calls and facts["private_segment_fixed_size"]:
        yield f"uses {facts['private_segment_fixed_size']} bytes of scratch memory"
    if not demand.has_calls and function.count("s_swappc_b64"):
        yield "calls a function"
    # The compiler puts arrays there that it cannot keep in registers.
    if facts.get("group_segment_fixed_size") and not demand.has_shared_memory:
        yield f"uses {facts['group_segment_fixed_size']} bytes of shared memory"
    if demand.vector_loads > 0 and has_scratch_in_vector_loop(function):
        yield "uses scratch memory in a loop over vectors"
    # A SIMD that runs waves of 32 has at least twice the registers, for twice the waves.
    if facts.get("vgpr_count", 0) > 512 // demand.waves:
        yield f"has {facts['vgpr_count']} vector registers, too many for {demand.waves} waves"


def check_kernels(functions: dict[str, Function], model: Model, verbose: bool) -> Iterator[str]:
    for name, function in functions.items():
        yield from (f"{name}: {fault}" for fault in check_write_backs(function))
    for demand in DEMANDS:
        for name in demand.names:
            if name not in functions:
                yield f"{name} is missing: pass gpuccl_hip.so, or all the kernels' objects"
                continue
            function = functions[name]
            yield from (f"{name} {fault}" for fault in check_hot(function, demand, model))
            if verbose:
                counts = (f"{function.count(s)} {s}" for s in ("load16", "store16", "scratch"))
                registers = function.metadata.get("vgpr_count", "its caller's")
                print(f"  {name}: {', '.join(counts)}, {registers} vector registers")


def check_target(
    hipcc: str, target: str, elves: list[bytes], model: Model, verbose: bool
) -> Iterator[str]:
    compiler = (hipcc, f"--offload-arch={target}")
    # The llvm-objdump on the path may be older, and pass over instructions that it lacks.
    llvm = Path(run(*compiler, "-print-resource-dir").strip()).parents[2] / "bin"
    with tempfile.TemporaryDirectory() as directory:
        built = Path(directory, "probe")
        run(*compiler, "--genco", "-std=c++17", "-O3", f"-I{PROBE.parents[2]}", PROBE, "-o", built)
        yield from check_probes(read_functions(llvm, dict(code_objects(built))[target]), model)
    functions: dict[str, Function] = {}
    for elf in elves:
        functions |= read_functions(llvm, elf)
    yield from check_kernels(functions, model, verbose)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="gpuccl_hip.so, or kernels/*.amd.o")
    parser.add_argument("--hipcc", default="hipcc", help="the one that built them")
    parser.add_argument("--verbose", action="store_true", help="print each hot function's figures")
    arguments = parser.parse_args()

    targets: dict[str, list[bytes]] = {}
    for path in arguments.files:
        for target, elf in code_objects(path):
            targets.setdefault(target, []).append(elf)
    if not targets:
        sys.exit("These files have no uncompressed code for an AMD GPU.")
    failed = False
    for target, elves in targets.items():
        model = next((MODELS[family] for family in MODELS if re.match(family, target)), None)
        if model is None:
            print(f"{target}: skipped, as this script lacks its memory model")
            continue
        faults = list(check_target(arguments.hipcc, target, elves, model, arguments.verbose))
        for fault in faults or ["the instructions are right"]:
            print(f"{target}: {fault}")
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(str(error))
