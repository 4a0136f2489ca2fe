"""Apply an expensive elementwise function to only the elements that need it, even under `jax.vmap`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from brmx.arrays import Array, PyTree

BLOCK_SIZE = 256


def apply_where(
    function: Callable[[PyTree], Array], arguments: PyTree, is_active: Array, default: Array
) -> Array:
    """Return `function(arguments)` where `is_active`, and `default` elsewhere.

    `arguments` is a pytree of arrays that broadcast to the shape of `is_active`. `function` receives vectors
    of active elements, must not close over traced values, and is not differentiated.
    """

    @custom_vmap
    def apply_in_blocks(arguments: PyTree, is_active: Array) -> Array:
        size, active_count = is_active.size, is_active.sum()
        indices, block_size = jnp.flatnonzero(is_active, size=size), min(BLOCK_SIZE, size)

        def apply_to_block(block: Array, result: Array) -> Array:
            selected = indices[jnp.minimum(block * block_size + jnp.arange(block_size), active_count - 1)]
            return result.at[selected].set(function(jax.tree.map(lambda x: x.ravel()[selected], arguments)))

        block_count = (active_count + block_size - 1) // block_size
        return jax.lax.fori_loop(0, block_count, apply_to_block, jnp.zeros(size)).reshape(is_active.shape)

    @apply_in_blocks.def_vmap
    def merge_batch_axis(batch_size: int, is_batched: list[PyTree], *inputs: PyTree) -> tuple[Array, bool]:
        def add_batch_axis(array: Array, has_axis: bool) -> Array:
            return array if has_axis else jnp.broadcast_to(array, (batch_size, *array.shape))

        return apply_in_blocks(*jax.tree.map(add_batch_axis, list(inputs), list(is_batched))), True

    arguments = jax.tree.map(lambda array: jnp.broadcast_to(array, is_active.shape), arguments)
    return jnp.where(is_active, apply_in_blocks(jax.lax.stop_gradient(arguments), is_active), default)


@custom_vmap
def is_any_in_batch(flags: Array) -> Array:
    """Reduce over the axes of `jax.vmap` too, so that `jax.lax.cond` on the result still skips a branch."""
    return jnp.any(flags)


@is_any_in_batch.def_vmap
def _reduce_batch_axis(batch_size: int, is_batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return is_any_in_batch(flags), False
