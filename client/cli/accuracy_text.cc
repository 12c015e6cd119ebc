#include "client/cli/accuracy_text.h"

#include <fmt/format.h>

#include <cmath>

namespace einloom {
namespace {

std::string Number(double number) {
  if (std::isnan(number)) return "NaN";
  return std::isinf(number) ? "Inf" : fmt::format("{:.3g}", number);
}

std::string Count(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string AllConvertedReason(Verdict verdict) {
  if (verdict == Verdict::kSafe) {
    return "the model is proved safe all in 16 bits. The error counts only with -o";
  }
  return fmt::format("the model {} all in 16 bits. With -o, the mixed-precision model counts",
                     verdict == Verdict::kDefect ? "has a defect" : "is not proved safe");
}

std::string WrittenReason(Verdict verdict, bool met, bool passes, bool needs_proof) {
  if (!met) {
    return verdict == Verdict::kDefect ? "misses the tolerance, and has a defect"
                                       : "misses the tolerance";
  }
  if (verdict == Verdict::kSafe) return "meets the tolerance, and is proved safe";
  if (passes && verdict == Verdict::kDefect) {
    return "meets the tolerance, and each defect that was found is masked. With --tolerance, it "
           "needs no proof";
  }
  if (passes) {
    return "meets the tolerance, and nothing was found to break it. With --tolerance, it needs no "
           "proof";
  }
  if (verdict == Verdict::kDefect) return "meets the tolerance, but has a defect";
  return fmt::format("meets the tolerance, but is not proved safe{}",
                     needs_proof ? ". With --tolerance, it needs no proof" : "");
}

}  // namespace

std::string Percentage(double share) {
  return std::isfinite(share) ? Number(100 * share) + "%" : Number(share);
}

std::string_view ChoiceName(const NodeError& node) { return node.kept ? "kept" : "converted"; }

std::string ToleranceSentence(const Accuracy& accuracy) {
  return fmt::format(
      "in true 16 bits, the mixed-precision model {} the tolerance of {}, on {} and {} that the "
      "ranges suggest.",
      accuracy.met ? "meets" : "misses", Percentage(accuracy.tolerance),
      Count(accuracy.samples, "sample"), Count(accuracy.trials, "trial"));
}

std::string ShareSentence(const Accuracy& accuracy) {
  // Downward, so that 100% means all.
  return fmt::format("{:g}% of its multiply-adds are in 16 bits.",
                     std::floor(1000 * accuracy.converted_share) / 10);
}

std::vector<std::vector<std::string>> ErrorRows(const Accuracy& accuracy,
                                                const std::vector<OutputError>& sample_errors) {
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](const std::vector<OutputError>& errors, const char* inputs) {
    for (const OutputError& it : errors) {
      rows.push_back({it.name, inputs, Number(it.absolute), Percentage(it.relative)});
    }
  };
  add(sample_errors, "samples");
  add(accuracy.trial_errors, "trials");
  return rows;
}

std::string StatusSentence(const RangesRequest& request, const RangesResult& result) {
  const bool met = result.accuracy && result.accuracy->met;
  return fmt::format("The exit status is {}, since {}.", result.passes ? 0 : 1,
                     result.mixed
                         ? "the written model " + WrittenReason(result.mixed->verdict, met,
                                                                result.passes, !request.tolerance)
                         : AllConvertedReason(result.report.verdict));
}

}  // namespace einloom
