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
    lo: float
    hi: float
    may_be_nan: bool


@dataclass(frozen=True)
class Finding:
    """A node that makes, or may make, NaN or an infinity. See docs/reference/ranges.md."""

    status: str
    node: str
    op_type: str
    tensor: str
    cause: str
    reason: str
    reach: str


class OutputError(NamedTuple):
    absolute: float
    relative: float  # To the output's greatest magnitude.


@dataclass(frozen=True)
class NodeError:
    """Errors are relative, as an output's is."""

    node: str
    op_type: str
    kept: bool  # In float32.
    multiply_adds: float
    error: float  # Of its results.
    added: float  # The part of it that its operands didn't have.


@dataclass(frozen=True)
class Accuracy:
    """What runs in true 16 bits have shown of the mixed-precision model. None of it is proved."""

    tolerance: float
    met: bool
    samples: int
    trials: int  # Inputs that the ranges suggest.
    trial_errors: dict[str, OutputError]
    converted_share: float  # Of the multiply-adds, those in 16 bits.
    nodes: list[NodeError] = field(repr=False)


@dataclass(frozen=True)
class Analysis:
    verdict: str  # "safe", "defect" or "unknown".
    findings: list[Finding]
    tensors: dict[str, Range] = field(repr=False)
    witness: dict[str, Array] = field(repr=False)  # Inputs that show the first defect.
    dim_ranges: dict[str, tuple[int, int]]  # For whose every size the verdict holds.
    passes: bool  # Whether `einloom ranges` would exit with status 0.
    keep_float32: dict[str, str] = field(default_factory=dict)  # Why, by node.
    converted: WrittenModel | None = None
    mixed: "Analysis | None" = None  # Of the converted model.
    errors: dict[str, OutputError] = field(default_factory=dict)  # On the samples, by output.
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
