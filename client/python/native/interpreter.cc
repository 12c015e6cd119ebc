#include "client/python/native/interpreter.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/fork.h"

namespace einloom::python {
namespace {

using Clock = std::chrono::steady_clock;

// Another thread may keep the GIL for 5 ms, so asking much more often would slow the work.
constexpr std::chrono::milliseconds kSignalPeriod{50};

std::atomic<bool> has_warnings = false;
std::mutex warnings_mutex;
std::vector<std::string> warnings;

void RaiseWarnings() {
  if (!has_warnings.load(std::memory_order_relaxed)) return;
  std::vector<std::string> messages;
  {
    const std::lock_guard lock(warnings_mutex);
    messages.swap(warnings);
    has_warnings = false;
  }
  for (const std::string& message : messages) {
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 2, "%s", message.c_str()) != 0) throw Raised();
  }
}

PyObject* ExceptionFor(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return PyExc_ValueError;
    case ErrorCode::kNotFound:
      return PyExc_LookupError;
    case ErrorCode::kResourceExhausted:
      return PyExc_MemoryError;
    case ErrorCode::kDeadlineExceeded:
      return PyExc_TimeoutError;
    case ErrorCode::kUnavailable:
      return PyExc_OSError;
    default:
      return PyExc_RuntimeError;
  }
}

// A signal handler's exception, which is the cause, stays in place of the engine's.
void Raise(PyObject* type, const char* message) {
  if (PyErr_Occurred() == nullptr) PyErr_Format(type, "%s", message);
}

}  // namespace

Unlocked::Unlocked()
    : context_{.is_cancelled = [this] { return IsInterrupted(); }}, state_(PyEval_SaveThread()) {}

Unlocked::~Unlocked() noexcept(false) {
  // A finalising interpreter ends a daemon thread that asks for the GIL, by unwinding its stack.
  // That would abort the process here, so such a thread waits for the exit instead.
  struct Parking {
    bool needed = true;
    ~Parking() {
      while (needed) pause();
    }
  } parking;
  PyEval_RestoreThread(state_);
  parking.needed = false;
}

bool Unlocked::IsInterrupted() {
  if (interrupted_) return true;
  if (std::this_thread::get_id() != caller_) return false;
  const Clock::time_point now = Clock::now();
  if (next_check_ == Clock::time_point()) next_check_ = now + kSignalPeriod;
  if (now < next_check_ || DelayFork::InThisThread()) return false;
  next_check_ = now + kSignalPeriod;
  if (syscall(SYS_gettid) != getpid()) return false;
  PyEval_RestoreThread(state_);
  interrupted_ = PyErr_CheckSignals() != 0;
  state_ = PyEval_SaveThread();
  return interrupted_;
}

void Warn(const std::string& message) {
  const DelayFork delay;
  const std::lock_guard lock(warnings_mutex);
  warnings.push_back(message);
  has_warnings = true;
}

PyObject* Enter(Function function, std::span<PyObject* const> arguments, size_t expected) {
  if (arguments.size() != expected)
    return PyErr_Format(PyExc_TypeError, "expected %zu arguments", expected);
  try {
    Object result = function(arguments);
    if (PyErr_Occurred() != nullptr) return nullptr;
    RaiseWarnings();
    return result.release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const Error& error) {
    Raise(ExceptionFor(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    Raise(PyExc_MemoryError, "out of memory");
  } catch (const std::exception& error) {
    Raise(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

}  // namespace einloom::python
