// Keeps where each tensor came from, so as to tell of each suspect what led to it and whether it
// can spoil an output.
#ifndef ENGINE_RANGES_WALK_LEDGER_H_
#define ENGINE_RANGES_WALK_LEDGER_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/model/wiring.h"
#include "engine/ranges/graph_bounds.h"
#include "engine/ranges/walk/values.h"

namespace einloom::ranges {

class Ledger {
 public:
  explicit Ledger(const ValueMaker& maker) : maker_(maker) {}

  // Where the walk is.
  void MoveTo(size_t outer, bool nested) {
    outer_ = outer;
    nested_ = nested;
  }

  // An input or an initializer.
  void RecordSource(const std::string& name, Value& value);
  // Output `output` of `op`, which was made from `inputs`. Those left out have no record.
  void RecordResult(const model::Op& op, size_t output, const Values& inputs, Value& value);
  // `value` stands for `other` too.
  void RecordAlternative(const Value& other, Value& value);

  // The op is suspect of having spoilt these of its results, which have been recorded. An op that
  // runs many times is one suspect.
  void Accuse(const model::Op& op, const Values& inputs, const std::vector<const Value*>& results,
              Causes causes, const std::string& why_unknown, std::string_view peer_note = {});
  // The op made -Inf of finite constants. That is taken for a mask, unless it may reach an output
  // and there is no other suspect, which would make the model seem safe.
  void AccuseIfSeen(const model::Op& op, const Values& inputs, const Value& result);
  // For a NaN or a +Inf that no node has computed with.
  void AccuseSource(const Value& value, Causes cause);
  // Whether a suspect already accounts for its NaN or Inf.
  bool IsExplained(const Value& value) const { return HasSuspects() && IsSpoilt(value); }

  bool HasSuspects() const { return suspects_.size() > excused_.size(); }
  std::vector<Suspect> Finish(const Values& outputs) &&;

 private:
  struct Record {
    Link link;
    int before = -1;                 // The record of the input that it takes most after.
    std::vector<int> spoilers = {};  // Those of the inputs whose NaN or Inf it may pass on.
    int suspect = -1;
  };

  bool IsSpoilt(const Value& value) const;
  // Whether no NaN or Inf before it has widened its bounds.
  bool IsClean(const Value& value) const;
  const Value* OperandAtFault(const model::Op& op, const Values& inputs, Causes causes) const;

  const ValueMaker& maker_;
  size_t outer_ = 0;
  bool nested_ = false;
  std::vector<Record> records_;
  std::vector<Suspect> suspects_;
  std::map<const model::Op*, int> suspect_of_;
  std::set<int> excused_;  // The suspects that only AccuseIfSeen has named.
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_WALK_LEDGER_H_
