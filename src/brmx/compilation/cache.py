"""Compiled programs, kept in memory and in the user's cache directory.

The key of a program is a digest of its own jaxpr, its constants and the compiler's environment, so two
programs share an entry only if they are the same computation.
"""

import hashlib
import os
import pickle
import platform
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
import platformdirs
from jax.experimental import serialize_executable, topologies
from jax.extend.core import Jaxpr, Literal, subjaxprs
from jax.stages import Compiled, Traced

from brmx.arrays import Array

MAX_IN_MEMORY = 32  # a program holds hundreds of memory maps, and Linux allows a process 65,530
MAX_BYTES_ON_DISK = 256 * 2**20
DIGEST_BYTES = hashlib.sha256().digest_size
JAX_CACHE_HIT_EVENT = "/jax/compilation_cache/cache_hits"

# Chains and chunks of rows already fill the cores, and sums split over threads would make draws
# depend on their number. A loop hoisted into one kernel compiles on one core, which takes longer
# than its faster sampling repays. YNNPACK's sums are up to ten times slower than XLA's own.
COMPILER_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # higher levels compile longer and run no faster
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,small-while-loop-hoisting",
}

_in_memory: OrderedDict[str, Compiled] = OrderedDict()
_lock = threading.Lock()


def get_or_compile(traced: Traced) -> Compiled:
    """Return the compiled program of `traced`, from memory, from disk or from the compiler.

    Do not trace with `keep_unused=True`: a JAX cache then holds its own weak key, and frees no program.
    """
    key = compute_fingerprint(traced)
    if key is None:
        return traced.lower().compile(COMPILER_OPTIONS)
    program = _in_memory.get(key) or _read_entry(key) or _compile_and_store(key, traced)
    with _lock:
        _in_memory[key] = program
        _in_memory.move_to_end(key)
        if len(_in_memory) > MAX_IN_MEMORY:
            _in_memory.popitem(last=False)
    return program


def run_compiled(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` once as a compiled program, and return its results as NumPy arrays."""
    program = get_or_compile(jax.jit(function).trace(*arguments))
    return jax.tree.map(np.asarray, program(*arguments))


def compute_fingerprint(traced: Traced) -> str | None:
    """Return the cache key of `traced`, or None if it calls back into Python code, which no jaxpr holds."""
    text = str(traced.jaxpr)
    if traced.jaxpr.effects or "callback" in text:  # a pure callback has no effect
        return None
    settings = (sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS"), COMPILER_OPTIONS)
    digest = hashlib.sha256(_describe_compiler())
    digest.update(f"{settings}{traced.in_tree}{traced.out_tree}{text}".encode(errors="backslashreplace"))
    for constant in _iterate_constants(traced.jaxpr):
        is_random_key = isinstance(constant, jax.Array) and jax.dtypes.issubdtype(
            constant.dtype, jax.dtypes.prng_key
        )
        digest.update(np.asarray(jax.random.key_data(constant) if is_random_key else constant).tobytes())
    return digest.hexdigest()


def _iterate_constants(jaxpr: Jaxpr) -> Iterator[Array]:
    """Yield the arrays that the text of `jaxpr` omits or rounds."""
    yield from jaxpr.consts
    atoms = [*(atom for equation in jaxpr.eqns for atom in equation.invars), *jaxpr.outvars]
    yield from (atom.val for atom in atoms if isinstance(atom, Literal))
    for inner in subjaxprs(jaxpr):
        yield from _iterate_constants(inner)


@cache
def _describe_compiler() -> bytes:
    """Describe the compiler and its target. The topology lists the CPU's model and all its features."""
    device = jax.devices()[0]
    versions = (platform.python_version(), jax.__version__, jaxlib.__version__, np.__version__)
    backend = (device.device_kind, device.client.platform_version)
    return f"{versions}{backend}".encode() + topologies.get_attached_topology().serialize()


def _compile_and_store(key: str, traced: Traced) -> Compiled:
    hits = _watch_jax_cache_hits()
    hits.has_occurred = False
    program = traced.lower().compile(COMPILER_OPTIONS)
    # A program that JAX loaded from its own persistent cache would be serialised without its kernels.
    if not hits.has_occurred:
        _write_entry(key, program)
    return program


@cache
def _watch_jax_cache_hits() -> threading.local:
    """Return a flag for each thread, which is set when it loads a program from JAX's persistent cache."""

    def record_event(event: str, **_: str | int) -> None:
        if event == JAX_CACHE_HIT_EVENT:
            hits.has_occurred = True

    hits = threading.local()
    jax.monitoring.register_event_listener(record_event)
    return hits


def _get_cache_directory() -> Path:
    """Entries are pickles, so they are used only in a directory that no other user can write."""
    directory = Path(os.environ.get("BRMX_CACHE_DIR") or platformdirs.user_cache_dir("brmx")) / "programs"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"Other users can write to {directory}")
    return directory


def _read_entry(key: str) -> Compiled | None:
    with suppress(OSError, jax.errors.JaxRuntimeError):
        path = _get_cache_directory() / key
        stored = path.read_bytes()
        digest, content = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
        if digest == _compute_checksum(key, content):
            with suppress(OSError):
                path.touch()
            _load_lapack()
            payload, inputs, outputs = pickle.loads(content)
            return serialize_executable.deserialize_and_load(
                payload, inputs, outputs, execution_devices=jax.devices()[:1]
            )
    return None


@cache
def _load_lapack() -> None:
    """JAX loads LAPACK when it lowers a call to it, which a stored program skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2))


def _write_entry(key: str, program: Compiled) -> None:
    with suppress(OSError):
        directory = _get_cache_directory()
        content = pickle.dumps(serialize_executable.serialize(program))
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
            file.write(_compute_checksum(key, content) + content)
        Path(file.name).replace(directory / key)
        _evict_entries(directory)


def _compute_checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _evict_entries(directory: Path) -> None:
    total_bytes = 0
    for path in sorted(directory.iterdir(), key=lambda path: -path.stat().st_mtime):
        total_bytes += path.stat().st_size
        if total_bytes > MAX_BYTES_ON_DISK:
            path.unlink(missing_ok=True)
