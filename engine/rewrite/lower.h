// The stages of rewriting. Each writes the nodes of a network, ends them with `output`, and returns
// their cost. Both throw LeftAlone, and need an Evaluator on this thread.
#ifndef ENGINE_REWRITE_LOWER_H_
#define ENGINE_REWRITE_LOWER_H_

#include "engine/rewrite/network.h"
#include "engine/rewrite/node_writer.h"

namespace einloom::rewrite {

RewriteCost LowerToEinsums(const Network& network, const std::string& output,
                           const RewriteOptions& options, NodeWriter& writer);

RewriteCost LowerToMatMuls(const Network& network, const std::string& output,
                           const RewriteOptions& options, NodeWriter& writer);

// Whether a network that now has intermediates has to keep them in float32: another order can
// overflow float16 where the old one didn't.
bool NeedsWideIntermediates(const Network& network, const RewriteOptions& options);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_LOWER_H_
