// The answer of `einloom ranges` as text for a terminal, and the parts that `abstract` and the
// HTML page share.
#ifndef CLIENT_CLI_RANGES_TEXT_H_
#define CLIENT_CLI_RANGES_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "client/cli/commands.h"

namespace einloom {

// "0 to 1.5, or NaN", with as many digits as tell the ends from their neighbours.
std::string ExactRange(const ValueRange& range);
// The same to four digits.
std::string DescribeRange(const ValueRange& range);

// The end of a verdict's sentence: for a proof, the runtimes that it covers.
std::string_view ScopeOf(Verdict verdict);
std::string_view StatusName(Finding::Status status);
std::string_view ReachSentence(Finding::Reach reach);

// With the names of the sizes that have ranges: "1x3", or "1 x seq".
std::string DescribeShape(const Assumption& assumption);
std::string DescribeSizes(const SizeRange& range);

using TextRow = std::vector<std::string>;

// Indented, in columns. Of a long table it prints only the start, and says so.
void PrintRows(const std::vector<TextRow>& rows, size_t indent = 2);

// It also tells which of the files that `args` names were written.
void PrintRanges(const RangesArgs& args, const RangesResult& result);

}  // namespace einloom

#endif  // CLIENT_CLI_RANGES_TEXT_H_
