#include "client/cli/compare/onnx_runtime.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <chrono>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/refuse.h"
#include "base/text.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"
#include "client/cpp/arrays/npy.h"
#include "client/cpp/arrays/read_array.h"
#include "od/files.h"
#include "od/run_python.h"

namespace einloom {
namespace {

// As in __main__.py.
constexpr int kModelRefused = 20;
constexpr int kNotInstalled = 21;

std::string ArrayName(std::string_view stem, size_t index) {
  return fmt::format("{}-{}.npy", stem, index);
}

void WriteRequest(const od::ScratchFolder& folder, const Trial& trial, int threads,
                  double min_seconds, const CallContext& context) {
  const auto save = [&](const Tensor& tensor, const std::string& name) {
    OutputFile file(folder / name, context);
    WriteNpy(tensor, file);
    file.Commit();
  };
  for (size_t i = 0; i < trial.inputs.size(); ++i) {
    save(trial.inputs[i].tensor, ArrayName("input", i));
  }
  const size_t operands = trial.einsum ? trial.einsum->operands.size() : 0;
  for (size_t i = 0; i < operands; ++i) save(trial.einsum->operands[i], ArrayName("operand", i));

  const JsonText request = ToJsonText(std::vector<JsonField>{
      {"inputs", JsonList(trial.inputs, [](const auto& input) { return JsonValue(input.name); })},
      {"outputs", JsonList(trial.outputs, [](const auto& name) { return JsonValue(name); })},
      {"equation", trial.einsum ? JsonValue(trial.einsum->equation) : nullptr},
      {"operands", static_cast<int64_t>(operands)},
      {"threads", int64_t{threads}},
      {"min_seconds", min_seconds}});
  od::ReplaceFiles({{folder / "request.json", request.text}});
}

void RunChild(const od::ScratchFolder& folder, const CompareArgs& args,
              const CallContext& context) {
  const int status =
      od::RunPython("einloom_compare", {folder / "", args.first, args.second}, folder / "log", [&] {
        return (context.is_cancelled && context.is_cancelled()) ||
               (context.deadline && std::chrono::steady_clock::now() >= *context.deadline);
      });
  context.ThrowIfStopped();
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  if (code == 0) return;

  const std::vector<std::string> printed = SplitLines(od::ReadFile(folder / "log"));
  const std::string last = printed.empty() ? "" : printed.back();
  const std::string python = od::PythonProgram();
  if (code == kModelRefused) Refuse(last);
  if (code == kNotInstalled) {
    throw Error(ErrorCode::kUnavailable,
                fmt::format("{0} lacks ONNX Runtime ({1}); install it with `{0} -m pip install "
                            "onnxruntime`, name another Python in EINLOOM_PYTHON, or use "
                            "--runtime einloom",
                            python, last));
  }
  for (const std::string& line : printed) PrintDiagnostic("python", line);
  throw Error(ErrorCode::kUnavailable,
              fmt::format("{} ended while it ran the models: {}", python,
                          code < 0 ? strsignal(WTERMSIG(status)) : fmt::format("status {}", code)));
}

TrialResult ReadResult(const od::ScratchFolder& folder, const Trial& trial, MemoryBudget& budget,
                       const CallContext& context) {
  const auto load = [&](const std::string& name) {
    return ReadArray(folder / name, &budget, context);
  };
  TrialResult result;
  for (size_t i = 0; i < trial.outputs.size(); ++i) {
    result.outputs[0].push_back(load(ArrayName("first", i)));
    result.outputs[1].push_back(load(ArrayName("second", i)));
  }
  std::memcpy(result.seconds.data(), load("seconds.npy").data, sizeof result.seconds);
  if (trial.einsum) result.numpy = load("numpy.npy");
  return result;
}

}  // namespace

TrialResult RunInOnnxRuntime(const CompareArgs& args, const Trial& trial, int threads,
                             MemoryBudget& budget, const CallContext& context) {
  for (const std::string& path : {args.first, args.second}) {
    if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) continue;
    Refuse(path + ": ONNX Runtime needs a regular file; save it, or use --runtime einloom");
  }
  try {
    const od::ScratchFolder folder;
    WriteRequest(folder, trial, threads, args.min_seconds, context);
    RunChild(folder, args, context);
    return ReadResult(folder, trial, budget, context);
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& error) {  // Python can't be run, or has no place for files.
    throw Error(ErrorCode::kUnavailable, std::string(error.what()) + "; or use --runtime einloom");
  }
}

}  // namespace einloom
