// einloom abstract: applies an operator or a small graph to abstract tensors.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"
#include "client/cli/naming_file.h"
#include "client/cli/progress.h"
#include "client/cli/query_file.h"
#include "client/cli/ranges_text.h"
#include "client/cli/timeout.h"

namespace einloom {
namespace {

// One member of each block from `next` on, in lists that are nested from `axis` on.
template <typename Member>
JsonText Nested(const BlockTensor& tensor, Member member, size_t axis, size_t& next) {
  if (axis == tensor.splits.size()) return ToJsonText(tensor.blocks.at(next++).*member);
  return JsonList(tensor.splits[axis],
                  [&](int64_t) { return JsonValue(Nested(tensor, member, axis + 1, next)); });
}

void PrintJson(const BlockTensor& tensor) {
  const auto nested = [&](auto member) {
    size_t next = 0;
    return Nested(tensor, member, 0, next);
  };
  PrintJsonLine(
      {{"name", tensor.name},
       {"dtype", DTypeName(tensor.dtype)},
       {"shape", tensor.shape},
       {"splits", JsonList(tensor.splits, [](const Shape& starts) { return JsonValue(starts); })},
       {"lo", nested(&ValueRange::lo)},
       {"hi", nested(&ValueRange::hi)},
       {"may_be_nan", nested(&ValueRange::may_be_nan)}});
}

// As NumPy would select it: "[0:2, 3:6]".
std::string SlicesOf(const BlockTensor& tensor, size_t block) {
  std::vector<std::string> slices(tensor.shape.size());
  for (size_t axis = slices.size(); axis-- > 0;) {
    const std::vector<int64_t>& starts = tensor.splits[axis];
    const size_t at = block % starts.size();
    const int64_t end = at + 1 < starts.size() ? starts[at + 1] : tensor.shape[axis];
    slices[axis] = fmt::format("{}:{}", starts[at], end);
    block /= starts.size();
  }
  return fmt::format("[{}]", fmt::join(slices, ", "));
}

void PrintText(const BlockTensor& tensor) {
  const size_t count = tensor.blocks.size();
  PrintLine(fmt::format("{}: {} {}, in {} block{}", tensor.name, DTypeName(tensor.dtype),
                        FormatShape(tensor.shape), count, count == 1 ? "" : "s"));
  std::vector<TextRow> rows;
  rows.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    rows.push_back({SlicesOf(tensor, i), ExactRange(tensor.blocks[i])});
  }
  PrintRows(rows);
}

}  // namespace

ExitStatus RunAbstract(const AbstractArgs& args, Session& session) {
  CheckMaxBlocks(args.max_blocks);
  AbstractRequest request = ReadQueryFile(args.query);
  request.max_blocks = args.max_blocks;
  Service& client = session.client();
  const AbstractResult result =
      WithinTimeout("the query", session, InterruptibleContext(), [&](const CallContext& context) {
        return NamingFile(args.query, [&] { return client.Abstract(request, context); });
      });
  session.PrintReport([&] { std::ranges::for_each(result.outputs, PrintJson); },
                      [&] { std::ranges::for_each(result.outputs, PrintText); });
  return ExitStatus::kDone;
}

}  // namespace einloom
