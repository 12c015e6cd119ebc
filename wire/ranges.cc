#include "wire/ranges.h"

#include <utility>

#include "base/refuse.h"
#include "wire/domains.h"
#include "wire/tensors.h"

namespace einloom::wire {
namespace {

const std::string& Name(const std::string& name) { return CheckUtf8(name, "the name"); }

// The enums of ranges.proto are in the order of ours, after a 0 that is never sent.
template <typename Theirs, typename Ours>
Theirs Raised(Ours value) {
  return static_cast<Theirs>(static_cast<int>(value) + 1);
}

// A newer daemon may send a value that we don't know.
template <typename Ours>
Ours Lowered(int value, int last, Ours unknown) {
  return value >= 1 && value <= last ? static_cast<Ours>(value - 1) : unknown;
}

int64_t DecodeCap(int64_t max_blocks) { return max_blocks == 0 ? kDefaultMaxBlocks : max_blocks; }

void Put(const BlockTensor& tensor, v1::AbstractTensor& message) {
  message.set_name(Name(tensor.name));
  message.set_dtype(EncodeDType(tensor.dtype));
  message.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  for (const std::vector<int64_t>& starts : tensor.splits) {
    message.add_splits()->mutable_starts()->Add(starts.begin(), starts.end());
  }
  for (const ValueRange& block : tensor.blocks) {
    message.add_lo(block.lo);
    message.add_hi(block.hi);
    message.add_may_be_nan(block.may_be_nan);
  }
}

BlockTensor Take(const v1::AbstractTensor& message) {
  const int count = message.lo_size();
  const bool has_flags = !message.may_be_nan().empty();
  if (message.hi_size() != count || (has_flags && message.may_be_nan_size() != count)) {
    Refuse(
        "the input {:?} needs one entry for each block, but has {} in lo, {} in hi and {} in "
        "may_be_nan",
        message.name(), count, message.hi_size(), message.may_be_nan_size());
  }
  BlockTensor tensor{message.name(), DecodeDType(message.dtype()).value_or(DType::kFloat32),
                     Shape(message.shape().begin(), message.shape().end())};
  for (const v1::AbstractTensor::Splits& axis : message.splits()) {
    tensor.splits.emplace_back(axis.starts().begin(), axis.starts().end());
  }
  for (int i = 0; i < count; ++i) {
    tensor.blocks.push_back({message.lo(i), message.hi(i), has_flags && message.may_be_nan(i)});
  }
  return tensor;
}

void Put(const ValueRange& range, v1::ValueRange& message) {
  message.set_lo(range.lo);
  message.set_hi(range.hi);
  message.set_may_be_nan(range.may_be_nan);
}

ValueRange Take(const v1::ValueRange& message) {
  return {message.lo(), message.hi(), message.may_be_nan()};
}

void Put(const GivenRange& range, v1::GivenRange& message) {
  message.set_name(Name(range.name));
  message.set_lo(range.lo);
  message.set_hi(range.hi);
}

GivenRange Take(const v1::GivenRange& message) {
  return {message.name(), message.lo(), message.hi()};
}

void Put(const Finding& finding, v1::Finding& message) {
  message.set_status(Raised<v1::Finding::Status>(finding.status));
  message.set_node(Name(finding.node));
  message.set_op_type(Name(finding.op_type));
  message.set_tensor(Name(finding.tensor));
  message.set_cause(finding.cause);
  message.set_reason(CheckUtf8(finding.reason, "the reason"));
  for (const Finding::Link& step : finding.chain) {
    v1::Finding::Step& added = *message.add_chain();
    added.set_node(Name(step.node));
    added.set_op_type(Name(step.op_type));
    added.set_tensor(Name(step.tensor));
    Put(step.range, *added.mutable_range());
  }
  message.set_reach(Raised<v1::Finding::Reach>(finding.reach));
}

Finding Take(const v1::Finding& message) {
  Finding finding{
      .status = Lowered(message.status(), v1::Finding::Status_MAX, Finding::Status::kSuspect),
      .node = message.node(),
      .op_type = message.op_type(),
      .tensor = message.tensor(),
      .cause = message.cause(),
      .reason = message.reason(),
      .reach = Lowered(message.reach(), v1::Finding::Reach_MAX, Finding::Reach::kMayReach)};
  for (const v1::Finding::Step& step : message.chain()) {
    finding.chain.push_back({step.node(), step.op_type(), step.tensor(), Take(step.range())});
  }
  return finding;
}

// Of the witness, it puts only the names.
void Put(const RangesReport& report, v1::RangesReport& message) {
  message.set_verdict(Raised<v1::RangesReport::Verdict>(report.verdict));
  for (const Assumption& assumption : report.assumptions) {
    v1::RangesReport::Assumption& added = *message.add_assumptions();
    Put(assumption.range, *added.mutable_range());
    added.set_dtype(EncodeDType(assumption.dtype));
    added.mutable_shape()->Add(assumption.shape.begin(), assumption.shape.end());
    added.set_weight(assumption.weight);
  }
  for (const Finding& finding : report.findings) Put(finding, *message.add_findings());
  for (const TensorRange& tensor : report.tensors) {
    v1::RangesReport::TensorRange& added = *message.add_tensors();
    added.set_name(Name(tensor.name));
    added.set_node(Name(tensor.node));
    if (tensor.dtype) added.set_dtype(EncodeDType(*tensor.dtype));
    Put(tensor.range, *added.mutable_range());
    added.set_constant(tensor.constant);
    if (tensor.seen) Put(*tensor.seen, *added.mutable_seen());
  }
  for (const NamedTensor& array : report.witness) message.add_witness()->set_name(Name(array.name));
  message.set_bounds_seconds(report.bounds_seconds);
  message.set_search_seconds(report.search_seconds);
}

RangesReport Take(const v1::RangesReport& message, const ReceiveTensor& receive) {
  RangesReport report{
      .verdict = Lowered(message.verdict(), v1::RangesReport::Verdict_MAX, Verdict::kUnknown),
      .bounds_seconds = message.bounds_seconds(),
      .search_seconds = message.search_seconds()};
  for (const v1::RangesReport::Assumption& given : message.assumptions()) {
    report.assumptions.push_back(
        {Take(given.range()), DecodeDType(given.dtype()).value_or(DType::kFloat32),
         Shape(given.shape().begin(), given.shape().end()), given.weight()});
  }
  for (const v1::Finding& finding : message.findings()) report.findings.push_back(Take(finding));
  for (const v1::RangesReport::TensorRange& tensor : message.tensors()) {
    report.tensors.push_back(
        {tensor.name(), tensor.node(), DecodeDType(tensor.dtype()), Take(tensor.range()),
         tensor.constant(), tensor.has_seen() ? std::optional(Take(tensor.seen())) : std::nullopt});
  }
  for (const v1::NamedTensor& array : message.witness()) {
    report.witness.push_back({array.name(), receive(array.tensor())});
  }
  return report;
}

// On the wire 0 would mean the default, where the engine refuses it.
int64_t EncodeCap(int64_t max_blocks) {
  CheckMaxBlocks(max_blocks);
  return max_blocks;
}

}  // namespace

v1::AbstractRequest Encode(const AbstractRequest& request, const SendTensor& send) {
  v1::AbstractRequest message;
  for (const BlockTensor& input : request.inputs) Put(input, *message.add_inputs());
  for (const graph::Node& node : request.nodes) {
    v1::AbstractRequest::Node& added = *message.add_nodes();
    added.set_domain(CheckUtf8(node.domain, "the domain"));
    added.set_op_type(CheckUtf8(node.op_type, "the operator"));
    added.set_name(Name(node.name));
    for (const std::string& name : node.inputs) added.add_inputs(Name(name));
    for (const std::string& name : node.outputs) added.add_outputs(Name(name));
    *added.mutable_attributes() = EncodeAttributes(node.attributes, send);
  }
  for (const std::string& name : request.outputs) message.add_outputs(Name(name));
  message.set_max_blocks(EncodeCap(request.max_blocks));
  return message;
}

AbstractRequest Decode(const v1::AbstractRequest& message, const FindTensor& find,
                       MemoryBudget& budget) {
  AbstractRequest request{.outputs = {message.outputs().begin(), message.outputs().end()},
                          .max_blocks = DecodeCap(message.max_blocks())};
  for (const v1::AbstractTensor& input : message.inputs()) request.inputs.push_back(Take(input));
  for (const v1::AbstractRequest::Node& node : message.nodes()) {
    request.nodes.push_back({.domain = node.domain(),
                             .op_type = node.op_type(),
                             .name = node.name(),
                             .inputs = {node.inputs().begin(), node.inputs().end()},
                             .outputs = {node.outputs().begin(), node.outputs().end()},
                             .attributes = DecodeAttributes(node.attributes(), find, budget)});
  }
  return request;
}

v1::AbstractResponse Encode(const AbstractResult& result) {
  v1::AbstractResponse message;
  for (const BlockTensor& output : result.outputs) Put(output, *message.add_outputs());
  return message;
}

AbstractResult Decode(const v1::AbstractResponse& message) {
  AbstractResult result;
  for (const v1::AbstractTensor& output : message.outputs()) result.outputs.push_back(Take(output));
  return result;
}

v1::AnalyseRequest Encode(const RangesRequest& request, const SendTensor& send) {
  v1::AnalyseRequest message;
  v1::AnalyseRequest::Options& options = *message.mutable_options();
  for (const GivenRange& range : request.inputs) Put(range, *options.add_inputs());
  for (const GivenRange& range : request.weights) Put(range, *options.add_weights());
  for (const auto& [name, size] : request.dims) (*options.mutable_dims())[Name(name)] = size;
  for (const auto& [name, shape] : request.shapes) {
    (*options.mutable_shapes())[Name(name)].mutable_sizes()->Add(shape.begin(), shape.end());
  }
  if (request.as) options.set_as_dtype(EncodeDType(*request.as));
  options.set_convert(request.convert);
  options.set_max_blocks(EncodeCap(request.max_blocks));
  options.set_search_seconds(request.search_seconds);
  *options.mutable_samples() = EncodeArrays(request.samples, send);
  return message;
}

RangesRequest Decode(const v1::AnalyseRequest::Options& message, const FindTensor& find,
                     MemoryBudget& budget) {
  RangesRequest request{.as = DecodeDType(message.as_dtype()),
                        .convert = message.convert(),
                        .samples = DecodeArrays("the sample", message.samples(), find, budget),
                        .max_blocks = DecodeCap(message.max_blocks())};
  for (const v1::GivenRange& range : message.inputs()) request.inputs.push_back(Take(range));
  for (const v1::GivenRange& range : message.weights()) request.weights.push_back(Take(range));
  for (const auto& [name, size] : message.dims()) request.dims[name] = size;
  for (const auto& [name, shape] : message.shapes()) {
    request.shapes[name].assign(shape.sizes().begin(), shape.sizes().end());
  }
  if (message.has_search_seconds()) request.search_seconds = message.search_seconds();
  return request;
}

v1::RangesResult Encode(const RangesResult& result, const SendTensors& send) {
  v1::RangesResult message;
  Put(result.report, *message.mutable_report());
  if (result.mixed) Put(*result.mixed, *message.mutable_mixed());
  for (const KeptNode& kept : result.keep_float32) {
    v1::RangesResult::KeptNode& added = *message.add_keep_float32();
    added.set_node(Name(kept.node));
    added.set_op_type(Name(kept.op_type));
    added.set_reason(CheckUtf8(kept.reason, "the reason"));
    added.set_proved(kept.proved);
  }
  for (const OutputError& error : result.errors) {
    v1::RangesResult::OutputError& added = *message.add_errors();
    added.set_name(Name(error.name));
    added.set_absolute(error.absolute);
    added.set_relative(error.relative);
  }

  std::vector<Tensor> arrays;
  std::vector<v1::Tensor*> places;
  const auto gather = [&](const RangesReport& report, v1::RangesReport& encoded) {
    for (int i = 0; i < encoded.witness_size(); ++i) {
      arrays.push_back(report.witness[i].tensor);
      places.push_back(encoded.mutable_witness(i)->mutable_tensor());
    }
  };
  gather(result.report, *message.mutable_report());
  if (result.mixed) gather(*result.mixed, *message.mutable_mixed());
  std::vector<v1::Tensor> sent = send(arrays);
  for (size_t i = 0; i < sent.size(); ++i) *places[i] = std::move(sent[i]);
  return message;
}

RangesResult Decode(const v1::RangesResult& message, const ReceiveTensor& receive) {
  RangesResult result{Take(message.report(), receive)};
  if (message.has_mixed()) result.mixed = Take(message.mixed(), receive);
  for (const v1::RangesResult::KeptNode& kept : message.keep_float32()) {
    result.keep_float32.push_back({kept.node(), kept.op_type(), kept.reason(), kept.proved()});
  }
  for (const v1::RangesResult::OutputError& error : message.errors()) {
    result.errors.push_back({error.name(), error.absolute(), error.relative()});
  }
  return result;
}

std::vector<const v1::Tensor*> WitnessesOf(const v1::RangesResult& message) {
  std::vector<const v1::Tensor*> arrays;
  for (const v1::RangesReport* report : {&message.report(), &message.mixed()}) {
    for (const v1::NamedTensor& array : report->witness()) arrays.push_back(&array.tensor());
  }
  return arrays;
}

}  // namespace einloom::wire
