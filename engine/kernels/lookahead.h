// The cache lines that the next blocks will need. A kernel asks for them a few at a time while it
// works, so that waiting for memory overlaps with arithmetic. The hardware's prefetchers can't do
// this: they follow only a few long runs, and know nothing of a block until it is touched.
#ifndef ENGINE_KERNELS_LOOKAHEAD_H_
#define ENGINE_KERNELS_LOOKAHEAD_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace einloom {

// The unit of the offsets, which lets 32 bits reach across 8 GiB.
inline constexpr int64_t kLookaheadUnit = 4;

class Lookahead {
 public:
  struct Lines {
    const std::byte* base = nullptr;
    const int32_t* next = nullptr;
    const int32_t* end = nullptr;

    // Into the second-level cache: the first is for the block at hand.
    void FetchOne() { __builtin_prefetch(base + *next++ * kLookaheadUnit, 0, 2); }
  };

  // Work that is cut into pieces, each of which needs as many of the lines that were added last.
  class Pieces {
   public:
    // Returns whether there are more.
    virtual bool DoNext() = 0;

   protected:
    ~Pieces() = default;
  };

  // Each piece is to be done soon after its lines have come.
  void Follow(Pieces& pieces, int64_t lines_of_piece) {
    pieces_ = &pieces;
    lines_of_piece_ = lines_of_piece;
    due_ = left_ - 2 * lines_of_piece;
  }

  // For a kernel to call between its tiles.
  void DoDuePieces() {
    for (; pieces_ != nullptr && left_ <= due_; due_ -= lines_of_piece_) {
      if (!pieces_->DoNext()) pieces_ = nullptr;
    }
  }

  // At most three times.
  void Add(const std::byte* base, std::span<const int32_t> offsets) {
    if (offsets.empty()) return;
    parts_[count_++] = {base, offsets.data(), offsets.data() + offsets.size()};
    left_ += std::ssize(offsets);
  }

  // The next kernel is to ask for this part of the lines that are left.
  void Allow(double part) { kept_ = static_cast<int64_t>(static_cast<double>(left_) * (1 - part)); }

  // How many to ask for at each of `stops` places.
  int64_t ShareOf(int64_t stops) const {
    return left_ <= kept_ ? 0 : (left_ - kept_ + stops - 1) / stops;
  }

  // Hands over up to `count` lines, for the caller to ask for.
  Lines Take(int64_t count) {
    if (left_ == 0) return {};
    Lines& part = parts_[count_ - 1];
    const Lines taken{part.base, part.next, part.next + std::min(count, part.end - part.next)};
    left_ -= taken.end - taken.next;
    part.next = taken.end;
    if (part.next == part.end) --count_;
    return taken;
  }

  void Fetch(int64_t count) {
    while (count > 0 && left_ > 0) {
      Lines lines = Take(count);
      count -= lines.end - lines.next;
      while (lines.next != lines.end) lines.FetchOne();
    }
  }

 private:
  std::array<Lines, 3> parts_;
  int count_ = 0;
  int64_t left_ = 0;
  int64_t kept_ = 0;
  Pieces* pieces_ = nullptr;
  int64_t lines_of_piece_ = 0;
  int64_t due_ = 0;  // The lines that are left when the next piece is.
};

}  // namespace einloom

#endif  // ENGINE_KERNELS_LOOKAHEAD_H_
