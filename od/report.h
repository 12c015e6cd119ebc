// Collects faults, and words the places that they start with. However many a hostile input has, it
// keeps only the first hundred.
#ifndef OD_REPORT_H_
#define OD_REPORT_H_

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "od/faults.h"
#include "od/text.h"

namespace einloom::od {

// A place in JSON, such as "functions[2].statements[0]". The keys are borrowed.
class JsonPath {
 public:
  void Push(std::string_view key, int index = -1) { steps_.emplace_back(key, index); }
  void Pop() { steps_.pop_back(); }

  // Leaves out the middle of a very long path.
  std::string Text() const {
    constexpr size_t kEachEnd = 6;
    std::string text;
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (i == kEachEnd && steps_.size() > 2 * kEachEnd) {
        text += "..";
        i = steps_.size() - kEachEnd;
      }
      const auto& [key, index] = steps_[i];
      text.append(i == 0 ? "" : ".").append(key);
      if (index >= 0) text += fmt::format("[{}]", index);
    }
    return text;
  }

 private:
  std::vector<std::pair<std::string_view, int>> steps_;
};

// "file:line", or `otherwise` if either is missing.
inline std::string PlaceText(std::string_view file, uint32_t line, std::string otherwise) {
  if (file.empty() || line == 0) return otherwise;
  return fmt::format("{}:{}", Printable(file), line);
}

// The same for a message of the spec that has a `place`.
template <typename Spec>
std::string PlaceOf(const Spec& spec, std::string otherwise) {
  return PlaceText(spec.place().file(), spec.place().line(), std::move(otherwise));
}

class Report {
 public:
  template <typename... Args>
  void Add(std::string_view where, fmt::format_string<Args...> format, Args&&... args) {
    if (++count_ > kMaxFaults) return;
    faults_.push_back(
        fmt::format("{}: {}", where, fmt::format(format, std::forward<Args>(args)...)));
  }

  Faults Take() {
    if (count_ > kMaxFaults) faults_.push_back(fmt::format("and {} more", count_ - kMaxFaults));
    return std::move(faults_);
  }

 private:
  static constexpr int64_t kMaxFaults = 100;

  Faults faults_;
  int64_t count_ = 0;
};

}  // namespace einloom::od

#endif  // OD_REPORT_H_
