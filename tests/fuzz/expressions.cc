// Parses, plans, draws and contracts an expression. An input has up to four lines:
//
//   ij,jk->ik     The subscripts. After a leading '#' they are integers, as in #0 1,1 2>0 2
//   2 3,3 4       The shapes. Without them, each character of a term is an axis of size 2.
//   11 0 0 0      The type, the objective, the drawing and the memory limit.
//   0 1           A path, with commas between its steps.
#include <charconv>
#include <string>
#include <vector>

#include "tests/fuzz/harness.h"

namespace einloom::fuzz {
namespace {

constexpr double kMostMultiplyAdds = 1e5;

// Removes and returns what comes before `separator`.
std::string_view Take(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), first.size() + 1));
  return first;
}

template <typename T>
std::vector<T> Numbers(std::string_view text) {
  std::vector<T> numbers;
  while (!text.empty()) {
    const std::string_view word = Take(text, ' ');
    T number = 0;
    if (std::from_chars(word.begin(), word.end(), number).ec == std::errc()) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

template <typename T>
std::vector<std::vector<T>> Lists(std::string_view text) {
  std::vector<std::vector<T>> lists;
  while (!text.empty()) lists.push_back(Numbers<T>(Take(text, ',')));
  return lists;
}

PlanRequest Decode(std::string_view text) {
  PlanRequest request;
  std::string_view subscripts = Take(text, '\n');
  if (subscripts.starts_with('#')) {
    subscripts.remove_prefix(1);
    IntegerSubscripts integers{.inputs = Lists<int64_t>(Take(subscripts, '>'))};
    if (!subscripts.empty()) integers.output = Numbers<int64_t>(subscripts);
    request.subscripts = integers;
  } else {
    request.subscripts = std::string(subscripts);
  }
  request.shapes = Lists<int64_t>(Take(text, '\n'));
  if (request.shapes.empty()) {
    std::string_view terms = Take(subscripts, '-');
    while (!terms.empty()) request.shapes.emplace_back(Take(terms, ',').size(), 2);
  }
  std::vector<uint32_t> choices = Numbers<uint32_t>(Take(text, '\n'));
  choices.resize(4);
  request.dtype = kAllDTypes[choices[0] % kAllDTypes.size()];
  request.options.minimize = static_cast<Objective>(choices[1] % 3);
  request.format = static_cast<PlanFormat>(choices[2] % 4);
  request.options.memory_limit_bytes = choices[3];
  if (!text.empty()) request.options.path = Lists<int>(text);
  return request;
}

void Try(const PlanRequest& request) {
  static Engine* const engine = new Engine(SmallEngine());
  const PlanResult plan = engine->Plan(request, Briefly());
  Require(plan.shape == ResultShape(request.subscripts, request.shapes), "a plan has its shape");
  if (plan.multiply_adds > kMostMultiplyAdds || plan.peak_bytes > 8 * kMostMultiplyAdds) return;
  ContractRequest contraction{.subscripts = request.subscripts, .options = request.options};
  for (const Shape& shape : request.shapes) {
    contraction.operands.push_back({FilledTensor(request.dtype, shape, engine->budget())});
  }
  Require(engine->Contract(contraction, Briefly()).tensor.shape == plan.shape,
          "a result has the shape that was planned");
}

}  // namespace

FUZZ_HOOK int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Accepts([&] { Try(Decode({data, size})); });
  return 0;
}

}  // namespace einloom::fuzz
