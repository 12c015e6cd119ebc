// The commands, each in a file of its own, and the arguments that the command line gives them.
// A command returns the exit status, or throws an Error that main turns into one.
#ifndef CLIENT_CLI_COMMANDS_H_
#define CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/session.h"

namespace einloom {

// kJobFailed is also for a check that found something.
enum class ExitStatus : uint8_t { kDone = 0, kJobFailed = 1, kBadInput = 2, kServiceFailed = 3 };

struct EinsumArgs {
  ContractRequest request{.beta = 1};  // Without its tensors. Its beta counts only with `add_to`.
  std::vector<std::string> inputs;
  std::optional<std::vector<Shape>> shapes;  // Of random operands, in place of `inputs`.
  DType dtype = DType::kFloat32;
  uint64_t seed = 0;
  std::optional<std::string> output;
  std::optional<std::string> add_to;
  std::vector<int64_t> conjugated;
  std::optional<std::string> gradients;     // The .npz to write them to.
  std::optional<std::vector<int64_t>> wrt;  // By default, all operands.
  std::optional<std::string> cotangent;
  std::optional<std::string> plan;  // A file, in place of the request's path and slicing.
};

struct JobCommands;

struct BatchArgs {
  std::string jobs;
  bool resume = false;
  PlanOptions options;
  std::shared_ptr<const JobCommands> commands;  // Those that a job may name.
};

enum class DrawingFormat : uint8_t { kText, kDot, kSvg, kStableHlo };

struct PlanArgs {
  std::optional<std::string> expression;
  std::vector<Shape> shapes;
  DType dtype = DType::kFloat32;
  std::optional<std::string> jobs;  // In place of the three above.
  std::optional<std::string> plan;  // As in EinsumArgs.
  std::optional<DrawingFormat> format;
  PlanOptions options;
};

struct BenchArgs {
  std::vector<std::string> jobs;
  std::optional<std::string> only;
  double min_seconds = BenchmarkRequest{}.min_seconds;
  PlanOptions options;
  Semiring semiring = Semiring::kPlusTimes;
  bool gradients = false;
};

// For all the commands under `domain`, each of which declares the part that it takes.
struct DomainArgs {
  std::string subject;  // A file or a domain's name.
  std::vector<std::string> subjects;
  int64_t version = 0;
  std::string folder;
  std::string cpp_namespace;
  std::string master;
};

struct OperatorArgs {
  std::string name;  // DOMAIN.OP
  std::vector<std::string> arguments;
  std::vector<std::string> attributes;  // Each is NAME=VALUE.
  int64_t version = 0;
  int64_t opset = 0;
  int64_t result_count = 0;
};

struct InferArgs {
  OperatorArgs op;
  DType dtype = DType::kFloat32;
};

struct CallArgs {
  OperatorArgs op;
  std::vector<std::string> outputs;
  CallRequest request;  // Without its operator and arguments.
};

struct RunArgs {
  std::string model;
  std::optional<std::string> input_archive;
  std::vector<std::string> inputs;     // Each is NAME=FILE, and wins over the archive's.
  std::optional<std::string> archive;  // For the outputs.
  std::optional<CallMode> mode;        // It decides `options.compile`.
  ModelOptions options;
  int64_t repeat = 0;
};

struct OptimizeArgs {
  std::string model;
  std::string output;
  RewriteOptions options;
};

enum class Runtime : uint8_t { kOnnxRuntime, kEinloom };

struct CompareArgs {
  std::string first;
  std::string second;
  std::map<std::string, int64_t> dims;
  std::optional<std::string> input_archive;
  uint64_t seed = 0;
  Runtime runtime = Runtime::kOnnxRuntime;
  std::optional<double> tolerance;  // For floats, in place of that of their type.
  double min_seconds = 1;
};

struct AbstractArgs {
  std::string query;
  int64_t max_blocks = kDefaultMaxBlocks;
};

struct RangesArgs {
  std::string model;
  RangesRequest request;  // `output` decides its `convert`, and `samples` names its samples.
  std::optional<std::string> output;
  std::optional<std::string> samples;
  std::optional<std::string> witness;
  std::optional<std::string> report;
};

// For the commands under `compile`, each of which declares the part that it takes.
struct CompileArgs {
  std::optional<std::string> model;
  std::optional<std::string> expression;
  OperatorArgs op;  // Its arguments are an expression's operands too.
  DType dtype = DType::kFloat32;
  PlanOptions options;
  std::optional<std::string> plan;
  CompileSettings settings;  // `output` decides its format.
  std::string output;
  std::optional<std::string> header;
};

// Those that the output implies too.
std::vector<std::string> FilesWrittenBy(const CompileArgs& args);

ExitStatus RunEinsum(const EinsumArgs& args, Session& session);
ExitStatus RunBatch(const BatchArgs& args, Session& session);
ExitStatus RunPlan(const PlanArgs& args, Session& session);
ExitStatus RunBench(const BenchArgs& args, Session& session);
ExitStatus RunDomainRegister(const DomainArgs& args, Session& session);
ExitStatus RunDomainCheck(const DomainArgs& args, Session& session);
ExitStatus RunDomainShow(const DomainArgs& args, Session& session);
ExitStatus RunDomainGen(const DomainArgs& args, Session& session);
ExitStatus RunDomainExport(const DomainArgs& args, Session& session);
ExitStatus RunDomainImport(const DomainArgs& args, Session& session);
ExitStatus RunDomainRemove(const DomainArgs& args, Session& session);
ExitStatus RunDomainList(Session& session);
ExitStatus RunCompile(const CompileArgs& args, Session& session);
ExitStatus RunInfer(const InferArgs& args, Session& session);
ExitStatus RunCall(const CallArgs& args, Session& session);
ExitStatus RunModel(const RunArgs& args, Session& session);
ExitStatus RunOptimize(const OptimizeArgs& args, Session& session);
ExitStatus RunCompare(const CompareArgs& args, Session& session);
ExitStatus RunAbstract(const AbstractArgs& args, Session& session);
ExitStatus RunRanges(const RangesArgs& args, Session& session);
ExitStatus RunCacheList(Session& session);
ExitStatus RunCacheClear(Session& session);
ExitStatus RunStatus(Session& session);

}  // namespace einloom

#endif  // CLIENT_CLI_COMMANDS_H_
