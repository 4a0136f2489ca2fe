"""Reject calls in a process that was forked after JAX started, where they would deadlock."""

import os

from brmx.errors import BrmxError

_was_jax_running_at_fork = False
_has_lost_jax_threads = False


def _record_jax_state() -> None:
    # JAX has no public query that does not itself start the backend.
    from jax._src.xla_bridge import backends_are_initialized

    global _was_jax_running_at_fork
    _was_jax_running_at_fork = backends_are_initialized()


def _mark_child_process() -> None:
    global _has_lost_jax_threads
    _has_lost_jax_threads = _was_jax_running_at_fork


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_record_jax_state, after_in_child=_mark_child_process)


def validate_not_forked() -> None:
    """Raise a BrmxError if this process has inherited JAX's backend without its threads."""
    if _has_lost_jax_threads:
        raise BrmxError(
            "This process was forked after JAX had started, so brmx would deadlock in it. Start workers with "
            "'spawn', as in ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))."
        )
