#include "wire/optimize.h"

#include <utility>

#include "wire/enums.h"

namespace einloom::wire {
namespace {

constexpr std::array kStages = {std::pair(RewriteStage::kTree, v1::REWRITE_STAGE_TREE),
                                std::pair(RewriteStage::kLayout, v1::REWRITE_STAGE_LAYOUT),
                                std::pair(RewriteStage::kMatMul, v1::REWRITE_STAGE_MATMUL),
                                std::pair(RewriteStage::kMatMul, v1::REWRITE_STAGE_UNSPECIFIED)};

void EncodeCost(const RewriteCost& cost, v1::EinsumReport::Cost& message) {
  message.set_multiply_adds(cost.multiply_adds);
  message.set_transposed_bytes(cost.transposed_bytes);
}

RewriteCost DecodeCost(const v1::EinsumReport::Cost& message) {
  return {message.multiply_adds(), message.transposed_bytes()};
}

}  // namespace

v1::OptimizeRequest Encode(const RewriteOptions& options) {
  v1::OptimizeRequest message;
  v1::OptimizeRequest::Options& encoded = *message.mutable_options();
  encoded.set_stage(EncodeEnum(kStages, options.stage));
  for (const auto& [name, size] : options.dims) {
    (*encoded.mutable_dims())[CheckUtf8(name, "the dimension's name")] = size;
  }
  encoded.set_float16_intermediates(options.float16_intermediates);
  return message;
}

RewriteOptions Decode(const v1::OptimizeRequest::Options& message) {
  RewriteOptions options;
  options.stage = DecodeEnum(kStages, message.stage(), "stage");
  for (const auto& entry : message.dims()) options.dims[entry.first] = entry.second;
  options.float16_intermediates = message.float16_intermediates();
  return options;
}

v1::EinsumReport Encode(const EinsumReport& report) {
  v1::EinsumReport message;
  message.set_node(CheckUtf8(report.node, "the node's name"));
  message.set_function(CheckUtf8(report.function, "the function's name"));
  message.set_equation(CheckUtf8(report.equation, "the equation"));
  message.set_skipped(CheckUtf8(report.skipped, "the reason"));
  message.set_merged_into(CheckUtf8(report.merged_into, "the node's name"));
  EncodeCost(report.before, *message.mutable_before());
  EncodeCost(report.after, *message.mutable_after());
  return message;
}

EinsumReport Decode(const v1::EinsumReport& message) {
  return {.node = message.node(),
          .function = message.function(),
          .equation = message.equation(),
          .skipped = message.skipped(),
          .merged_into = message.merged_into(),
          .before = DecodeCost(message.before()),
          .after = DecodeCost(message.after())};
}

}  // namespace einloom::wire
