// einloom call: runs one operator of a registered domain on files.

#include <fmt/format.h>

#include <list>
#include <set>

#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"
#include "client/cli/operator_flags.h"
#include "client/cli/progress.h"
#include "client/cli/summary.h"
#include "client/cli/timeout.h"
#include "client/cpp/arrays/npy.h"
#include "client/cpp/arrays/read_array.h"
#include "client/cpp/arrays/write_npz.h"

namespace einloom {
namespace {

// A file for each result, one .npz for all, or nothing. They are opened before the work starts.
class Outputs {
 public:
  Outputs(const std::vector<std::string>& paths, const CallContext& context)
      : is_archive_(paths.size() == 1 && paths[0].ends_with(".npz")) {
    std::set<std::filesystem::path> seen;
    for (const std::string& path : paths) {
      if ((path.ends_with(".npz") && !is_archive_) || path.find(".npz:") != std::string::npos) {
        Refuse("can't write " + path + ": an .npz takes all the results, so name it alone");
      }
      const std::filesystem::path resolved = ResolveOutputPath(path);
      if (resolved != "/dev/null" && !seen.insert(resolved).second) {
        Refuse("can't write two results to " + path);
      }
      files_.emplace_back(path, context);
    }
  }

  void Write(const std::vector<Tensor>& results, MemoryBudget& budget) {
    if (is_archive_) {
      std::vector<NamedArray> arrays;
      arrays.reserve(results.size());
      for (const Tensor& result : results) {
        arrays.push_back({fmt::format("arr_{}", arrays.size()), result});
      }
      WriteNpz(arrays, files_.front(), budget);
    } else if (files_.size() == results.size()) {
      auto result = results.begin();
      for (OutputFile& file : files_) WriteNpy(*result++, file, &budget);
    } else if (!files_.empty()) {
      Refuse("the operator has {} {}; give -o once for each, or name one .npz", results.size(),
             results.size() == 1 ? "result" : "results");
    }
    for (OutputFile& file : files_) file.Commit();
  }

 private:
  bool is_archive_;
  std::list<OutputFile> files_;
};

CallResult Call(const CallArgs& args, Session& session) {
  Service& client = session.client();
  Progress progress(session.title());
  CallRequest request = args.request;
  request.op = ParseOperatorUse(args.op, client.budget());
  Outputs outputs(args.outputs, progress.context());
  ArrayReader reader;
  for (const std::string& location : args.op.arguments) {
    progress.Begin("reading");
    std::optional<Tensor>& argument = request.arguments.emplace_back();
    if (location != kLeftOut)
      argument = reader.Read(location, &client.budget(), progress.context());
  }
  progress.Begin("running");
  CallResult result =
      WithinTimeout(args.op.name, session, progress.context(),
                    [&](const CallContext& context) { return client.Call(request, context); });
  outputs.Write(result.results, client.budget());
  return result;
}

std::vector<JsonField> FieldsOf(const Tensor& tensor) {
  return {{"shape", tensor.shape}, {"dtype", DTypeName(tensor.dtype)}};
}

void PrintJson(const CallResult& result, const CallArgs& args) {
  std::vector<JsonField> fields;
  if (!result.results.empty()) fields = FieldsOf(result.results[0]);
  fields.emplace_back("results", JsonList(result.results, FieldsOf));
  fields.emplace_back("seconds", result.seconds);
  if (args.request.dump != DumpStage::kNone) fields.emplace_back("dump", result.dump);
  PrintJsonLine(fields);
}

void PrintText(const CallResult& result, const CallArgs& args) {
  PrintDump(result.dump);
  if (args.outputs.empty()) {
    for (const Tensor& tensor : result.results) PrintLines(Summarize(tensor));
  }
  const int64_t repeat = args.request.repeat;
  if (repeat > 0) PrintLine(fmt::format("Best of {}: {:.3g} s", repeat, result.seconds));
}

}  // namespace

ExitStatus RunCall(const CallArgs& args, Session& session) {
  const CallResult result = Call(args, session);
  session.PrintReport([&] { PrintJson(result, args); }, [&] { PrintText(result, args); });
  return ExitStatus::kDone;
}

}  // namespace einloom
