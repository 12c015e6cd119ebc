// Code that polls has paid for its own work, so the loops around it count next to none of that.
// Short loops of a fixed length therefore stay free of polls, and so do the chunks of long ones.
#include <algorithm>
#include <optional>

#include "engine/value/ir/passes.h"

namespace einloom::value::ir {
namespace {

constexpr int64_t kWorkOfPolling = 16;

class Placer {
 public:
  explicit Placer(Module& module) : module_(module), work_(module.functions.size()) {}

  int64_t WorkOfFunction(size_t index) {
    if (work_[index]) return *work_[index];
    work_[index] = kWorkOfPolling;  // For a call in a cycle, since all functions then poll.
    Function& function = module_.functions[index];
    const int64_t work = WorkOf(function, function.body) + 1;
    if (index != 0 && (module_.recursive || work > kWorkBetweenPolls)) {
      function.poll_work = std::min(work, kWorkBetweenPolls);
    } else {
      work_[index] = work;
    }
    return *work_[index];
  }

 private:
  int64_t WorkOf(Function& function, const Block& block) {
    int64_t work = 0;
    for (const Id id : block) work += WorkOf(function, function[id]);
    return work;
  }

  int64_t WorkOf(Function& function, Instruction& instruction) {
    if (instruction.kind == Kind::kCall) return WorkOfFunction(instruction.number);
    if (instruction.kind == Kind::kFill) return std::min(instruction.number, kWorkBetweenPolls) + 1;
    int64_t round = 1;
    for (const Block& block : instruction.blocks) round += WorkOf(function, block);
    if (instruction.kind == Kind::kIf || instruction.blocks.empty()) return round;
    if (instruction.kind != Kind::kWhile) {
      const Datum begin = function.DatumOf(instruction.operands[0]);
      const Datum end = function.DatumOf(instruction.operands[1]);
      const uint64_t rounds =
          internal::TripCount(begin.integer(), end.integer(), instruction.number);
      if (begin.known() && end.known() &&
          rounds <= static_cast<uint64_t>(kWorkBetweenPolls / round)) {
        return static_cast<int64_t>(rounds) * round;
      }
    }
    instruction.poll_work = std::min(round, kWorkBetweenPolls);
    return kWorkOfPolling;
  }

  Module& module_;
  std::vector<std::optional<int64_t>> work_;
};

}  // namespace

void PlacePolls(Module& module) { Placer(module).WorkOfFunction(0); }

}  // namespace einloom::value::ir
