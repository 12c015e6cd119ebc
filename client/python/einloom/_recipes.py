"""A contraction's subscripts and options, as a message."""

from functools import lru_cache
from operator import index

from einloom import _native
from einloom._backend import PLAIN, Message, Options, Recipe
from einloom._labels import Subscripts
from einloom._messages import encode_choice, make, message_type

Path = tuple[tuple[int, ...], ...]
Slicing = tuple[tuple[str, int], ...]  # Labels and their blocks.


def _unsigned(name: str, value: int, bits: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not 0 <= index(value) < 2**bits:
        raise ValueError(f"{name} is {value}; give 0 to 2^{bits} - 1")
    return index(value)


def plan_request(
    subscripts: Subscripts,
    path: Path | None = None,
    sliced: Slicing = (),
    *,
    minimize: str = "time",
    search_seconds: float = 0,
    search_trials: int = 0,
    seed: int = 0,
    memory_limit: int | str | None = None,
) -> Message:
    request = make("PlanRequest")
    if isinstance(subscripts, str):
        request.expr = subscripts
    else:
        inputs, output = subscripts
        for labels in inputs:
            request.labels.inputs.add(labels=labels)
        if output is not None:
            request.labels.output.SetInParent()
            request.labels.output.labels.extend(output)
    options = request.options
    if path is not None:
        options.path.SetInParent()
        for step in path:
            options.path.steps.add(positions=step)
    for label, block in sliced:
        options.sliced.add(label=label, block=block)
    options.minimize = encode_choice("Objective", minimize, "minimize")
    options.search_seconds = search_seconds
    options.search_trials = _unsigned("search_trials", search_trials, 63)
    options.seed = _unsigned("seed", seed, 64)
    if memory_limit is not None:
        options.memory_limit_bytes = _native.read_size(str(memory_limit))
    return request


def recipe_of(plan: bytes, options: Options) -> Recipe:
    """Contracts the subscripts of a PlanRequest, planning as that does."""
    planned = message_type("PlanRequest").FromString(plan)
    form = planned.WhichOneof("subscripts")
    fields = {form: getattr(planned, form), "options": planned.options, **options._asdict()}
    fields["semiring"] = encode_choice("Semiring", options.semiring.replace("-", "_"), "semiring")
    return Recipe(make("ContractRequest", **fields).SerializeToString(), options)


@lru_cache(maxsize=1024)
def recipe_for(
    subscripts: Subscripts,
    path: Path | None,
    sliced: Slicing,
    memory_limit: int | str | None,
    options: Options,
) -> Recipe:
    if isinstance(subscripts, str) and path is None and memory_limit is None and options == PLAIN:
        return Recipe(subscripts)
    request = plan_request(subscripts, path, sliced, memory_limit=memory_limit)
    return recipe_of(request.SerializeToString(), options)
