// The einloom program: runs one command, and turns its failure into a message and an exit status.

#include <exception>
#include <new>

#include "base/error.h"
#include "client/cli/command_line.h"
#include "client/cli/console.h"
#include "client/cli/interrupt.h"

namespace einloom {
namespace {

ExitStatus StatusOf(ErrorCode code) {
  const bool is_input = code == ErrorCode::kInvalidArgument || code == ErrorCode::kNotFound ||
                        code == ErrorCode::kResourceExhausted;
  return is_input ? ExitStatus::kBadInput : ExitStatus::kServiceFailed;
}

ExitStatus Run(int argc, char** argv) {
  try {
    const Invocation invocation = ParseCommandLine({argv + 1, argv + argc});
    Session session(invocation.options);
    return invocation.run(session);
  } catch (const Error& error) {
    PrintDiagnostic("error", WasInterrupted() ? "interrupted" : error.what());
    return StatusOf(error.code());
  } catch (const std::bad_alloc&) {
    PrintDiagnostic("error", "out of memory");
  } catch (const std::exception& error) {
    PrintDiagnostic("internal error", error.what());
  }
  return ExitStatus::kServiceFailed;
}

}  // namespace
}  // namespace einloom

int main(int argc, char** argv) {
  einloom::InstallInterruptHandlers();
  const einloom::ExitStatus status = einloom::Run(argc, argv);
  einloom::ExitIfInterrupted();
  return static_cast<int>(status);
}
