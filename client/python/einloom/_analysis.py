"""Whether a model can give NaN or an infinity."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from einloom._arrays import Array
from einloom._backend import Backend, Exchange, Message
from einloom._float_mode import in_standard_mode
from einloom._messages import decode_choice, encode_arrays, make
from einloom._models import ModelLike, WrittenModel, source_of

Limits = Mapping[str, tuple[float, float]]


class Range(NamedTuple):
    """The values that the elements of a tensor may have.

    Attributes:
        lo: The least value. If it is -Inf, the tensor may hold that infinity.
        hi: The greatest value. If it is +Inf, the tensor may hold that infinity.
        may_be_nan: Whether the tensor may hold NaN.
    """

    lo: float
    hi: float
    may_be_nan: bool


@dataclass(frozen=True)
class Finding:
    """A node that makes, or may make, NaN or Inf although no node before it has.

    Attributes:
        status: `"defect"` if a run has shown it, `"suspect"` if the bounds allow it but no input
            was found that does it, or `"too_loose"` if the bounds overflow from here on.
        node: The node's name, or its first output if it has none.
        op_type: The node's operator.
        tensor: The output at fault.
        cause: The kind of fault, such as `"overflow"`, `"division_by_zero"` or `"log_of_zero"`.
        reason: A sentence that explains it to a person.
        reach: Whether it spoils an output of the model: `"reaches"` if a run has shown that,
            `"masked"` if it is proved not to, and otherwise `"may_reach"`.
    """

    status: str
    node: str
    op_type: str
    tensor: str
    cause: str
    reason: str
    reach: str


class OutputError(NamedTuple):
    """How far an output of the converted model is from the original's. It is not an exception.

    Attributes:
        absolute: The greatest difference. It is infinite if only one of the two is finite.
        relative: That difference, divided by the greatest magnitude of the original's output.
    """

    absolute: float
    relative: float


@dataclass(frozen=True)
class NodeError:
    """The rounding error at one node of the converted model. It is not an exception.

    Attributes:
        node: The node's name, or its first output if it has none.
        op_type: The node's operator.
        kept: Whether the node stays in float32.
        multiply_adds: Its arithmetic in one run at the greatest sizes.
        error: The error of its results, relative to their greatest magnitude.
        added: How much that exceeds the error of its worst operand.
    """

    node: str
    op_type: str
    kept: bool
    multiply_adds: float
    error: float
    added: float


@dataclass(frozen=True)
class Accuracy:
    """What runs in true 16 bits have shown of the converted model. None of it is proved.

    Attributes:
        tolerance: The relative error that was allowed.
        met: Whether all samples and trials stayed within it, with integer outputs exact.
        samples: How many of your samples were run.
        trials: How many inputs were made up from the ranges and run.
        trial_errors: The error on those trials, by the output's name.
        converted_share: The share of the multiply-adds that is done in 16 bits, from 0 to 1.
        nodes: The error at each node of the outermost graph, in the order of running.
    """

    tolerance: float
    met: bool
    samples: int
    trials: int
    trial_errors: dict[str, OutputError]
    converted_share: float
    nodes: list[NodeError] = field(repr=False)


@dataclass(frozen=True)
class Analysis:
    """What `analyse_model` found out about a model.

    With `as_dtype`, the verdict and the findings are for the model with every node in that type.
    `mixed` has those of the model that keeps some nodes in float32.

    Attributes:
        verdict: `"safe"` if it is proved that no node gives NaN or Inf, `"defect"` if one did on
            the `witness`, and otherwise `"unknown"`.
        findings: The nodes that stand in the way of a proof, with the defects first.
        tensors: The bounds of each input and of each node's outputs, by name.
        witness: Inputs that show the first defect, by name. It is empty if there is no defect.
        dim_ranges: The named dimensions that have a range `(lo, hi)`. The verdict holds for every
            size in it.
        passes: Whether the command `einloom ranges` would exit with status 0.
        keep_float32: With `as_dtype`, the nodes that should stay in float32, each with the reason.
        converted: With `convert`, the model in mixed precision.
        mixed: With `convert`, the analysis of that model.
        errors: With `as_dtype` and `samples`, the error on the samples, by the output's name.
        accuracy: With `as_dtype`, the measured accuracy of the model in mixed precision.
    """

    verdict: str
    findings: list[Finding]
    tensors: dict[str, Range] = field(repr=False)
    witness: dict[str, Array] = field(repr=False)
    dim_ranges: dict[str, tuple[int, int]]
    passes: bool
    keep_float32: dict[str, str] = field(default_factory=dict)
    converted: WrittenModel | None = None
    mixed: "Analysis | None" = None
    errors: dict[str, OutputError] = field(default_factory=dict)
    accuracy: Accuracy | None = None


def encode_limits(limits: Limits | None) -> list[dict[str, Any]]:
    return [{"name": name, "lo": lo, "hi": hi} for name, (lo, hi) in (limits or {}).items()]


def encode_sizes(dims: Mapping[str, int | tuple[int, int]]) -> dict[str, Any]:
    ranges = {name: it for name, it in dims.items() if isinstance(it, tuple | list)}
    for name, it in ranges.items():
        if len(it) != 2:
            raise ValueError(f"dims[{name!r}] is {it!r}; give a size, or a range as (lo, hi)")
    return {
        "dims": {name: it for name, it in dims.items() if name not in ranges},
        "dim_ranges": {name: {"lo": lo, "hi": hi} for name, (lo, hi) in ranges.items()},
    }


def encode_patterns(patterns: str | Iterable[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _errors(errors: Iterable[Message]) -> dict[str, OutputError]:
    return {it.name: OutputError(it.absolute, it.relative) for it in errors}


def _accuracy(it: Message) -> Accuracy:
    nodes = [
        NodeError(node.node, node.op_type, node.kept, node.multiply_adds, node.error, node.added)
        for node in it.nodes
    ]
    errors = _errors(it.trial_errors)
    return Accuracy(it.tolerance, it.met, it.samples, it.trials, errors, it.converted_share, nodes)


def _finding(it: Message) -> Finding:
    status = decode_choice("Finding.Status", it.status)
    reach = decode_choice("Finding.Reach", it.reach)
    return Finding(status, it.node, it.op_type, it.tensor, it.cause, it.reason, reach)


def _analysis(report: Message, exchange: Exchange, passes: bool, **more: Any) -> Analysis:
    return Analysis(
        decode_choice("RangesReport.Verdict", report.verdict),
        [*map(_finding, report.findings)],
        {it.name: Range(it.range.lo, it.range.hi, it.range.may_be_nan) for it in report.tensors},
        {it.name: exchange.receive(it.tensor) for it in report.witness},
        {name: (it.lo, it.hi) for name, it in sorted(report.dim_ranges.items())},
        passes,
        **more,
    )


@in_standard_mode
def analyse(
    backend: Backend, model: ModelLike, samples: Mapping[str, Any], **options: Any
) -> Analysis:
    source = source_of(model)
    with backend.exchange() as exchange:
        options["samples"] = encode_arrays(samples, exchange)
        request = make("AnalyseRequest", options=options)
        [answer], written = exchange.ask_about("RangesService/Analyse", request, source)
        result = answer.result
        has_mixed = result.HasField("mixed")
        return _analysis(
            result.report,
            exchange,
            result.passes,
            keep_float32={kept.node: kept.reason for kept in result.keep_float32},
            converted=written and WrittenModel(written, []),
            mixed=_analysis(result.mixed, exchange, result.passes) if has_mixed else None,
            errors=_errors(result.errors),
            accuracy=_accuracy(result.accuracy) if result.HasField("accuracy") else None,
        )
