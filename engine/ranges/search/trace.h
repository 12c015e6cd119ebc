// Lowers a model to Terms of its inputs, without compiling it.
#ifndef ENGINE_RANGES_SEARCH_TRACE_H_
#define ENGINE_RANGES_SEARCH_TRACE_H_

#include <map>
#include <set>
#include <string>

#include "engine/ops/term.h"
#include "engine/ranges/search/probe.h"
#include "engine/value/context.h"

namespace einloom::ranges {

struct Trace {
  ops::Terms inputs;                         // One for each of Problem::inputs.
  std::map<std::string, ops::Term> tensors;  // Those that were asked for, and can run.
};

// Where the way depends on elements, it follows `trial`: an If takes that branch, and a Loop or an
// operator such as NonZero gives those results, as constants. An Evaluator must be serving this
// thread.
Trace TraceModel(const Subject& subject, const std::set<std::string>& names, const Trial& trial,
                 const value::RunOptions& limits);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_TRACE_H_
