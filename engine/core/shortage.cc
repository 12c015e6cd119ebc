#include "engine/core/shortage.h"

#include <utility>

#include "base/error.h"

namespace einloom {
namespace {

thread_local const ShortageWatch* current_watch = nullptr;

}  // namespace

ShortageScope::ShortageScope(const ShortageWatch* watch)
    : outer_(std::exchange(current_watch, watch)) {}

ShortageScope::~ShortageScope() { current_watch = outer_; }

const ShortageWatch* CurrentShortageWatch() { return current_watch; }

void ReportShortage(const Shortage& shortage) {
  if (current_watch != nullptr) current_watch->on_shortage(shortage);
}

void ThrowShortage(Lack lack, const std::string& message, int64_t bytes) {
  ReportShortage({lack, message, bytes});
  throw Error(ErrorCode::kResourceExhausted, message);
}

}  // namespace einloom
