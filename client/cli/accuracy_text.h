// The words in which the text and the page of `einloom ranges` tell what was measured of a
// conversion, and why the exit status is what it is. Only ErrorRows gives users' text.
#ifndef CLIENT_CLI_ACCURACY_TEXT_H_
#define CLIENT_CLI_ACCURACY_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "engine/ranges/requests.h"

namespace einloom {

// "0.25%" for 0.0025, to three digits.
std::string Percentage(double share);

// "kept" or "converted".
std::string_view ChoiceName(const NodeError& node);

// Whether the tolerance is met, and on what. It starts in lower case.
std::string ToleranceSentence(const Accuracy& accuracy);
std::string ShareSentence(const Accuracy& accuracy);

// Each has an output, what it was measured on, and its absolute and relative errors.
std::vector<std::vector<std::string>> ErrorRows(const Accuracy& accuracy,
                                                const std::vector<OutputError>& sample_errors);

// For a request with `as`. It explains `result.passes`, and doesn't decide it.
std::string StatusSentence(const RangesRequest& request, const RangesResult& result);

}  // namespace einloom

#endif  // CLIENT_CLI_ACCURACY_TEXT_H_
