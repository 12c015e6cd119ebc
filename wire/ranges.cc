#include "wire/ranges.h"

#include <utility>

#include "base/refuse.h"
#include "wire/domains.h"
#include "wire/tensors.h"

namespace einloom::wire {
// Inline, so that the templates of codec.h find these too.
inline namespace {

// The enums of ranges.proto are in the order of ours, after a 0 that is never sent. A newer daemon
// may send a value that we don't know.
template <typename Ours, typename Theirs>
void CarryInOrder(const Codec& codec, Ours& ours, Theirs& theirs, Theirs last, Ours unknown) {
  if (codec.encodes) theirs = static_cast<Theirs>(static_cast<int>(ours) + 1);
  if (!codec.encodes)
    ours = theirs >= 1 && theirs <= last ? static_cast<Ours>(theirs - 1) : unknown;
}

void Carry(Codec& codec, Finding::Status& ours, v1::Finding::Status& theirs) {
  CarryInOrder(codec, ours, theirs, v1::Finding::Status_MAX, Finding::Status::kSuspect);
}

void Carry(Codec& codec, Finding::Reach& ours, v1::Finding::Reach& theirs) {
  CarryInOrder(codec, ours, theirs, v1::Finding::Reach_MAX, Finding::Reach::kMayReach);
}

void Carry(Codec& codec, Verdict& ours, v1::RangesReport::Verdict& theirs) {
  CarryInOrder(codec, ours, theirs, v1::RangesReport::Verdict_MAX, Verdict::kUnknown);
}

// On the wire 0 means the default, where the engine refuses it.
void CarryCap(Codec& codec, auto& ours, auto& theirs) {
  if (codec.encodes) CheckMaxBlocks(ours.max_blocks);
  if (codec.encodes || theirs.max_blocks() != 0) EINLOOM_SAME(max_blocks);
}

void Carry(Codec& codec, std::vector<int64_t>& ours, v1::AbstractTensor::Splits& theirs) {
  EINLOOM_FIELD(ours, starts);
}

void Carry(Codec& codec, Shape& ours, v1::AnalyseRequest::Sizes& theirs) {
  EINLOOM_FIELD(ours, sizes);
}

void Carry(Codec& codec, BlockTensor& ours, v1::AbstractTensor& theirs) {
  const int count = theirs.lo_size();
  const bool has_flags = !theirs.may_be_nan().empty();
  if (theirs.hi_size() != count || (has_flags && theirs.may_be_nan_size() != count)) {
    Refuse(
        "the input {:?} needs one entry for each block, but has {} in lo, {} in hi and {} in "
        "may_be_nan",
        theirs.name(), count, theirs.hi_size(), theirs.may_be_nan_size());
  }
  EINLOOM_SAME(name);
  EINLOOM_SAME(dtype);
  EINLOOM_SAME(shape);
  EINLOOM_SAME(splits);
  for (int i = 0; i < count; ++i)
    ours.blocks.push_back({theirs.lo(i), theirs.hi(i), has_flags && theirs.may_be_nan(i)});
  if (!codec.encodes) return;
  for (const ValueRange& block : ours.blocks) {
    theirs.add_lo(block.lo);
    theirs.add_hi(block.hi);
    theirs.add_may_be_nan(block.may_be_nan);
  }
}

void Carry(Codec& codec, graph::Node& ours, v1::AbstractRequest::Node& theirs) {
  EINLOOM_SAME(domain);
  EINLOOM_FIELD_AS(ours.op_type, op_type, "operator");
  EINLOOM_SAME(name);
  EINLOOM_FIELD_AS(ours.inputs, inputs, "name");
  EINLOOM_FIELD_AS(ours.outputs, outputs, "name");
  EINLOOM_FIELD_AS(ours.attributes, attributes, "attribute");
}

void Carry(Codec& codec, ValueRange& ours, v1::ValueRange& theirs) {
  EINLOOM_SAME(lo);
  EINLOOM_SAME(hi);
  EINLOOM_SAME(may_be_nan);
}

void Carry(Codec& codec, GivenRange& ours, v1::GivenRange& theirs) {
  EINLOOM_SAME(name);
  EINLOOM_SAME(lo);
  EINLOOM_SAME(hi);
}

void Carry(Codec& codec, SizeRange& ours, v1::SizeRange& theirs) {
  EINLOOM_SAME(lo);
  EINLOOM_SAME(hi);
}

void Carry(Codec& codec, Finding::Link& ours, v1::Finding::Step& theirs) {
  EINLOOM_SAME(node);
  EINLOOM_SAME(op_type);
  EINLOOM_SAME(tensor);
  EINLOOM_SAME(range);
}

void Carry(Codec& codec, Finding& ours, v1::Finding& theirs) {
  EINLOOM_SAME(status);
  EINLOOM_SAME(node);
  EINLOOM_SAME(op_type);
  EINLOOM_SAME(tensor);
  EINLOOM_SAME(cause);
  EINLOOM_SAME(reason);
  EINLOOM_SAME(chain);
  EINLOOM_SAME(reach);
}

void Carry(Codec& codec, Assumption& ours, v1::RangesReport::Assumption& theirs) {
  EINLOOM_SAME(range);
  EINLOOM_SAME(dtype);
  EINLOOM_SAME(shape);
  EINLOOM_SAME(weight);
  EINLOOM_SAME(dims);
}

void Carry(Codec& codec, TensorRange& ours, v1::RangesReport::TensorRange& theirs) {
  EINLOOM_SAME(name);
  EINLOOM_SAME(node);
  EINLOOM_SAME(dtype);
  EINLOOM_SAME(range);
  EINLOOM_SAME(constant);
  EINLOOM_SAME(seen);
}

void Carry(Codec& codec, RangesReport& ours, v1::RangesReport& theirs) {
  EINLOOM_SAME(verdict);
  EINLOOM_SAME(assumptions);
  EINLOOM_SAME(findings);
  EINLOOM_SAME(tensors);
  EINLOOM_SAME(witness);
  EINLOOM_SAME(bounds_seconds);
  EINLOOM_SAME(search_seconds);
  EINLOOM_SAME(dim_ranges);
}

void Carry(Codec& codec, KeptNode& ours, v1::RangesResult::KeptNode& theirs) {
  EINLOOM_SAME(node);
  EINLOOM_SAME(op_type);
  EINLOOM_SAME(reason);
  EINLOOM_SAME(proved);
}

void Carry(Codec& codec, OutputError& ours, v1::RangesResult::OutputError& theirs) {
  EINLOOM_SAME(name);
  EINLOOM_SAME(absolute);
  EINLOOM_SAME(relative);
}

void Carry(Codec& codec, NodeError& ours, v1::RangesResult::NodeError& theirs) {
  EINLOOM_SAME(node);
  EINLOOM_SAME(op_type);
  EINLOOM_SAME(kept);
  EINLOOM_SAME(multiply_adds);
  EINLOOM_SAME(error);
  EINLOOM_SAME(added);
}

void Carry(Codec& codec, Accuracy& ours, v1::RangesResult::Accuracy& theirs) {
  EINLOOM_SAME(tolerance);
  EINLOOM_SAME(met);
  EINLOOM_SAME(samples);
  EINLOOM_SAME(trials);
  EINLOOM_SAME(trial_errors);
  EINLOOM_SAME(converted_share);
  EINLOOM_SAME(nodes);
}

}  // namespace

void Carry(Codec& codec, AbstractRequest& ours, v1::AbstractRequest& theirs) {
  EINLOOM_SAME(inputs);
  EINLOOM_SAME(nodes);
  EINLOOM_FIELD_AS(ours.outputs, outputs, "name");
  CarryCap(codec, ours, theirs);
}

void Carry(Codec& codec, AbstractResult& ours, v1::AbstractResponse& theirs) {
  EINLOOM_SAME(outputs);
}

void Carry(Codec& codec, RangesRequest& ours, v1::AnalyseRequest::Options& theirs) {
  EINLOOM_SAME(inputs);
  EINLOOM_SAME(weights);
  EINLOOM_SAME(dims);
  EINLOOM_SAME(dim_ranges);
  EINLOOM_SAME(shapes);
  EINLOOM_FIELD(ours.as, as_dtype);
  EINLOOM_SAME(convert);
  EINLOOM_SAME(tolerance);
  EINLOOM_SAME(keep_nodes);
  EINLOOM_SAME(convert_nodes);
  EINLOOM_SAME(search_seconds);
  EINLOOM_FIELD_AS(ours.samples, samples, "sample");
  CarryCap(codec, ours, theirs);
}

void Carry(Codec& codec, RangesResult& ours, v1::RangesResult& theirs) {
  EINLOOM_SAME(report);
  EINLOOM_SAME(mixed);
  EINLOOM_SAME(keep_float32);
  EINLOOM_SAME(errors);
  EINLOOM_SAME(accuracy);
  EINLOOM_SAME(passes);
}

std::vector<const v1::Tensor*> WitnessesOf(const v1::RangesResult& message) {
  std::vector<const v1::Tensor*> arrays;
  for (const v1::RangesReport* report : {&message.report(), &message.mixed()}) {
    for (const v1::NamedTensor& array : report->witness()) arrays.push_back(&array.tensor());
  }
  return arrays;
}

}  // namespace einloom::wire
