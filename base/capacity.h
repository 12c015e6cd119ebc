#ifndef BASE_CAPACITY_H_
#define BASE_CAPACITY_H_

#include <cstdint>
#include <vector>

namespace einloom {

// The memory that some vectors hold.
template <typename... T>
int64_t CapacityBytes(const std::vector<T>&... lists) {
  return static_cast<int64_t>(((lists.capacity() * sizeof(T)) + ...));
}

}  // namespace einloom

#endif  // BASE_CAPACITY_H_
