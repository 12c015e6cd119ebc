// The last pass over a program. It finds the subtrees that can run side by side, and gives each
// intermediate a place in one workspace, reusing the memory of those that have been consumed.
#ifndef ENGINE_EXEC_PLACE_BUFFERS_H_
#define ENGINE_EXEC_PLACE_BUFFERS_H_

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "engine/exec/program.h"

namespace einloom {

// Gives each buffer the lowest offset at which it fits among those that are alive. Where many
// gaps are too small for it, it takes the smallest that will do, so as to stay quick.
class FirstFit {
 public:
  // Returns its offset, which is a whole number of cache lines, and at least `floor`.
  int64_t Take(int64_t bytes, int64_t floor = 0);
  void Free(int64_t offset);

  // All that has ever been used.
  int64_t bytes() const { return bytes_; }

 private:
  void AddGap(int64_t start, int64_t end);
  int64_t RemoveGap(int64_t start);  // Returns its end.

  std::map<int64_t, int64_t> alive_;                    // From the start of each buffer to its end.
  std::map<int64_t, int64_t> gaps_ = {{0, INT64_MAX}};  // Likewise. The last has no end.
  std::set<std::pair<int64_t, int64_t>> by_size_ = {{INT64_MAX, 0}};  // Sizes and starts of gaps.
  int64_t bytes_ = 0;
};

// It may reorder the steps.
void PlaceBuffers(Program& program, int threads);

// The workspace of one run.
struct Places {
  std::vector<int64_t> positions;  // By buffer. Empty if they are the program's own.
  int64_t workspace_bytes = 0;
  int64_t bytes = 0;  // With the scratch.
};

Places PlacesFor(const Program& program, const SizeValues& sizes);

}  // namespace einloom

#endif  // ENGINE_EXEC_PLACE_BUFFERS_H_
