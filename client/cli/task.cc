#include "client/cli/task.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/refuse.h"
#include "client/cli/contraction_files.h"
#include "client/cli/grammar.h"
#include "client/cli/journal.h"
#include "client/cli/nearest_name.h"

namespace einloom {
namespace {

constexpr std::string_view kDefaultCommand = "einsum";

// The first of its names that is not a key of every job.
std::string KeyOf(const CLI::Option& option) {
  const std::vector<std::string>& names = option.get_lnames();
  const auto own = std::ranges::find_if_not(names, IsKeyOfEveryJob);
  std::string key = own != names.end() ? *own : option.get_single_name();
  for (char& c : key)
    c = c == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return key;
}

PlanOptions* PlanOptionsOf(JobArgs& args) {
  if (auto* einsum = std::get_if<EinsumArgs>(&args)) return &einsum->request.options;
  auto* compile = std::get_if<CompileArgs>(&args);
  return compile != nullptr ? &compile->options : nullptr;
}

void Append(const std::vector<std::string>& more, std::vector<std::string>& files) {
  files.insert(files.end(), more.begin(), more.end());
}

// It reads on after a fault, so that a job that fails is still known to own its outputs.
class TaskReader {
 public:
  TaskReader(const Job& job, const BatchArgs& batch) : job_(job), batch_(batch) {}

  Task Read() && {
    task_.job = &job_;
    Try([&] {
      Declare();
      Try([&] { CheckKeys(); });
      for (const auto& [key, option] : options_) Try([&] { Assign(key, *option); });
      Try([&] { Complete(); });
      for (const auto& [key, option] : options_) CheckRelations(key, *option);
      CheckContraction();
    });
    return std::move(task_);
  }

 private:
  void Try(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (!task_.fault) task_.fault = error.what();
    }
  }

  void Declare() {
    const std::map<std::string, JobCommand>& commands = batch_.commands->by_name;
    const std::string name = job_.Command().value_or(std::string(kDefaultCommand));
    std::vector<std::string_view> names;
    names.reserve(commands.size());
    for (const auto& entry : commands) names.push_back(entry.first);
    name_ = commands.contains(name) ? name : NearestName(name, names);
    if (name_ != name) {
      task_.fault =
          fmt::format(R"(a job has no command "{:.64}"; did you mean "{}"? It has these: {})", name,
                      name_, fmt::join(names, ", "));
    }
    task_.command = &commands.at(name_);
    task_.definition = name_ + "\n";
    app_.set_help_flag();
    task_.command->declare(app_, *task_.args);
    timeout_ = AddTimeoutOption(app_, task_.timeout_seconds);
    for (CLI::Option* option : app_.get_options()) options_.emplace(KeyOf(*option), option);
    if (PlanOptions* options = PlanOptionsOf(*task_.args)) *options = batch_.options;
  }

  void CheckKeys() const {
    for (const std::string& key : job_.OptionKeys()) {
      if (options_.contains(key)) continue;
      std::vector<std::string_view> known(kKeysOfEveryJob.begin(), kKeysOfEveryJob.end());
      for (const auto& entry : options_) known.insert(known.begin(), entry.first);
      Refuse(R"(a job of {} has no key "{:.64}"; did you mean "{}"{}? A key of your own must )"
             R"(start with "_")",
             name_, key, NearestName(key, known),
             job_.Command() ? "" : R"(, or to give "command")");
    }
  }

  // A job that names no command is run only for what it writes.
  bool IsRequired(const std::string& key, const CLI::Option& option) const {
    return option.get_required() || (key == "output" && !job_.Command());
  }

  bool IsLeftOut(const std::string& key, const CLI::Option& option, ValueForm form) const {
    if (!job_.Has(key)) return true;
    if (!job_.IsNull(key) || IsRequired(key, option)) return false;
    return form != ValueForm::kFactor ||
           std::ranges::any_of(option.get_needs(), [&](const CLI::Option* needed) {
             return !job_.Has(KeyOf(*needed)) || job_.IsNull(KeyOf(*needed));
           });
  }

  void Assign(const std::string& key, const CLI::Option& option) {
    const CLI::callback_t callback = option.get_callback();
    const auto* setter = callback.target<Setter>();
    const ValueForm usual =
        option.get_expected_max() == 0 ? ValueForm::kSwitch : ValueForm::kScalar;
    const ValueSyntax syntax{setter != nullptr ? setter->form : usual,
                             option.get_expected_max() > 1, option.get_positional()};
    if (IsLeftOut(key, option, syntax.form)) return;
    const JobValue value = job_.Value(key, syntax);
    if (value.texts.empty()) return;
    Append(value.files.read, task_.files.read);
    Append(value.files.models, task_.files.models);
    // The main output is named first in the line of the job.
    std::vector<std::string>& written = task_.files.written;
    written.insert(key == "output" ? written.begin() : written.end(), value.files.written.begin(),
                   value.files.written.end());
    if (&option != timeout_) task_.definition += value.definition;
    given_.insert(key);
    if (setter != nullptr) {
      NamingFile('"' + key + '"', [&] { setter->assign(value.texts); });
    } else if (!callback(value.texts)) {
      Refuse(R"("{}" can't be {:.64})", key, value.texts[0]);
    }
  }

  void Complete() {
    if (PlanOptions* options = PlanOptionsOf(*task_.args);
        options != nullptr && options_.contains("search_trials")) {
      // The job's own measure of the search replaces the batch's.
      if (given_.contains("search_trials")) options->search_seconds = 0;
      if (given_.contains("search_seconds")) options->search_trials = 0;
      task_.definition += DescribeSearch(*options);
    }
    const auto* compile = std::get_if<CompileArgs>(task_.args.get());
    if (compile == nullptr || !given_.contains("output")) return;
    task_.files.written = FilesWrittenBy(*compile);
  }

  // "dtype" without "shapes" was most likely meant as "result_dtype".
  std::string HintFor(const std::string& key) const {
    for (const auto& entry : options_) {
      if (entry.first.ends_with("_" + key))
        return fmt::format("; did you mean \"{}\"?", entry.first);
    }
    return "";
  }

  void CheckRelations(const std::string& key, const CLI::Option& option) const {
    if (!given_.contains(key)) {
      if (IsRequired(key, option))
        Refuse(R"(the job needs "{}": {})", key, option.get_description());
      return;
    }
    for (const CLI::Option* needed : option.get_needs()) {
      if (given_.contains(KeyOf(*needed))) continue;
      Refuse(R"("{}" needs "{}"{})", key, KeyOf(*needed), HintFor(key));
    }
    for (const CLI::Option* excluded : option.get_excludes()) {
      if (given_.contains(KeyOf(*excluded)))
        Refuse(R"(give "{}" or "{}", but not both)", key, KeyOf(*excluded));
    }
  }

  void CheckContraction() {
    const auto* einsum = std::get_if<EinsumArgs>(task_.args.get());
    if (einsum == nullptr) return;
    task_.is_plain = !job_.Command() && einsum->request.dump == DumpStage::kNone;
    try {
      CheckEinsum(*einsum);
    } catch (const Error& error) {
      Refuse(WithKeysForFlags(error.what()));
    }
  }

  std::string WithKeysForFlags(std::string text) const {
    for (size_t at = text.find("--"); at != std::string::npos; at = text.find("--", at + 1)) {
      const size_t end = std::min(text.find_first_of(" ,:;", at), text.size());
      if (const CLI::Option* option = app_.get_option_no_throw(text.substr(at, end - at)))
        text.replace(at, end - at, '"' + KeyOf(*option) + '"');
    }
    return text;
  }

  const Job& job_;
  const BatchArgs& batch_;
  Task task_;
  std::string name_;
  CLI::App app_;
  std::map<std::string, const CLI::Option*> options_;  // By key.
  const CLI::Option* timeout_ = nullptr;
  std::set<std::string> given_;
};

}  // namespace

Task ReadTask(const Job& job, const BatchArgs& batch) { return TaskReader(job, batch).Read(); }

}  // namespace einloom
