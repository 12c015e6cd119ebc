"""Whether a model can give NaN or an infinity."""

from collections.abc import Mapping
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
    """A node that makes, or may make, NaN or an infinity. docs/ranges.md has the words."""

    status: str
    node: str
    op_type: str
    tensor: str
    cause: str
    reason: str
    reach: str


@dataclass(frozen=True)
class Analysis:
    verdict: str  # "safe", "defect" or "unknown".
    findings: list[Finding]
    tensors: dict[str, Range] = field(repr=False)
    witness: dict[str, Array] = field(repr=False)  # Inputs that show the first defect.
    keep_float32: dict[str, str] = field(default_factory=dict)  # Why, by node.
    converted: WrittenModel | None = None
    mixed: "Analysis | None" = None  # Of the converted model.


def encode_limits(limits: Limits | None) -> list[dict[str, Any]]:
    return [{"name": name, "lo": lo, "hi": hi} for name, (lo, hi) in (limits or {}).items()]


def encode_sizes(dims: Mapping[str, int | tuple[int, int]]) -> dict[str, Any]:
    ranges = {name: it for name, it in dims.items() if isinstance(it, tuple | list)}
    return {
        "dims": {name: it for name, it in dims.items() if name not in ranges},
        "dim_ranges": {name: {"lo": lo, "hi": hi} for name, (lo, hi) in ranges.items()},
    }


def _finding(it: Message) -> Finding:
    status = decode_choice("Finding.Status", it.status)
    reach = decode_choice("Finding.Reach", it.reach)
    return Finding(status, it.node, it.op_type, it.tensor, it.cause, it.reason, reach)


def _analysis(report: Message, exchange: Exchange, **more: Any) -> Analysis:
    return Analysis(
        decode_choice("RangesReport.Verdict", report.verdict),
        [*map(_finding, report.findings)],
        {it.name: Range(it.range.lo, it.range.hi, it.range.may_be_nan) for it in report.tensors},
        {it.name: exchange.receive(it.tensor) for it in report.witness},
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
        return _analysis(
            result.report,
            exchange,
            keep_float32={kept.node: kept.reason for kept in result.keep_float32},
            converted=written and WrittenModel(written, []),
            mixed=_analysis(result.mixed, exchange) if result.HasField("mixed") else None,
        )
