#include "server/settings.h"

#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <climits>
#include <functional>
#include <map>
#include <sstream>
#include <string_view>
#include <vector>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/refuse.h"
#include "wire/address.h"
#include "wire/small_file.h"
#include "wire/token_file.h"

namespace einloom {
namespace {

constexpr std::string_view kVariablePrefix = "EINLOOMD_";
constexpr int64_t kMiB = int64_t{1} << 20;

// How a setting is written and where it is kept.
struct Field {
  std::string type;  // Empty for a switch.
  std::string default_text;
  std::function<void(const std::string&)> set;
};

struct Setting {
  std::string name;
  Field field;
  std::string help;
};

struct Given {
  std::string text;
  std::string source;
};

// By the name of the setting.
using Layer = std::map<std::string, Given>;

template <typename Number>
std::optional<Number> ParseNumber(const std::string& text) {
  Number number = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || rest != end) return std::nullopt;
  return number;
}

template <typename Integer>
Field Count(Integer& target, int64_t least = 1, int64_t most = INT_MAX) {
  return {"N", target == 0 ? "" : std::to_string(target), [=, &target](const std::string& text) {
            const std::optional<int64_t> count = ParseNumber<int64_t>(text);
            if (!count || *count < least || *count > most) {
              Refuse("{:?} is not a whole number from {} to {}", text, least, most);
            }
            target = static_cast<Integer>(*count);
          }};
}

// The cap keeps a time within what the clocks can add.
Field Seconds(double& target, bool may_be_zero = false) {
  return {"SECONDS", fmt::format("{}", target), [=, &target](const std::string& text) {
            const double seconds = ParseNumber<double>(text).value_or(-1);
            if (!(seconds <= 1e9) || seconds < 0 || (seconds == 0 && !may_be_zero)) {
              Refuse("{:?} is not a number of seconds that is {} and at most 1e9", text,
                     may_be_zero ? "0 or more" : "more than 0");
            }
            target = seconds;
          }};
}

Field Size(int64_t& target) {
  return {"SIZE", target == 0 ? "" : fmt::format("{}MiB", target / kMiB),
          [&target](const std::string& text) { target = ParseByteSize(text); }};
}

// A piece of a stream, which has up to 1 MiB, must fit, and protobuf counts bytes in an int.
Field MessageSize(int64_t& target) {
  Field field = Size(target);
  field.set = [&target](const std::string& text) {
    target = ParseByteSize(text);
    if (target < 2 * kMiB || target > INT_MAX) {
      Refuse("{:?} must be at least 2MiB and less than 2GiB", text);
    }
  };
  return field;
}

Field Text(std::string type, std::string& target) {
  return {std::move(type), target, [&target](const std::string& text) { target = text; }};
}

Field Address(std::string& target) {
  return {"ADDRESS", target, [&target, needed = !target.empty()](const std::string& text) {
            if (needed || !text.empty()) wire::ParseAddress(text);
            target = text;
          }};
}

Field Isa(std::string& target) {
  return {"ISA", "", [&target](const std::string& text) {
            if (!text.empty() && text != "avx512" && text != "avx2" && text != "neon" &&
                text != "baseline") {
              Refuse("{:?} is not avx512, avx2, neon or baseline", text);
            }
            target = text;
          }};
}

Field Switch(bool& target) {
  return {"", "", [&target](const std::string& text) {
            const std::string word = CLI::detail::to_lower(text);
            target = word == "true" || word == "1" || word == "yes" || word == "on";
            if (!target && word != "false" && word != "0" && word != "no" && word != "off") {
              Refuse("{:?} is neither true nor false", text);
            }
          }};
}

Field TokenFile(std::vector<std::string>& target) {
  return {"FILE", "", [&target](const std::string& path) { target = wire::ReadTokens(path); }};
}

std::vector<Setting> Describe(Settings& settings) {
  ServerOptions& server = settings.server;
  EngineOptions& engine = server.engine;
  Limits& limits = engine.limits;
  return {
      {"listen", Address(server.listen),
       "HOST:PORT (port 0 picks a free one) or unix:PATH. Beyond loopback it needs TLS and a "
       "token, or --insecure"},
      {"insecure", Switch(server.insecure),
       "Serve anyone without a token, and listen beyond loopback without TLS"},
      {"tls-cert", Text("FILE", server.tls_certificate_file), "The certificate chain, in PEM"},
      {"tls-key", Text("FILE", server.tls_key_file), "Its private key, in PEM"},
      {"token-file", TokenFile(server.tokens),
       "Bearer tokens, one a line (default: the variable EINLOOM_TOKEN, if it is set)"},
      {"health-listen", Address(server.health_listen),
       "Answer gRPC health checks here too, without TLS"},
      {"admin-listen", Address(settings.admin_listen),
       "Answer /healthz, /readyz and /metrics here, over HTTP and to anyone"},
      {"domains", Text("DIR", server.domains_folder), "Exported domains to import at the start"},
      {"models", Text("DIR", server.models_folder),
       "ONNX models to compile at the start, and to serve by name"},
      {"store", Text("FILE", engine.store_path),
       "Where plans and domains are kept; \"\" keeps them in memory only"},
      {"max-store-size", Size(engine.max_store_bytes), "For the store's plans and machine code"},
      {"threads", Count(engine.threads, 0, 4096), "Threads for each request (default: every core)"},
      {"max-isa", Isa(engine.max_isa),
       "The widest instruction set: avx512, avx2, neon or baseline"},
      {"memory-budget", Size(engine.memory_budget_bytes),
       "For all requests and handles together, such as 8GiB (default: 4/5 of the memory)"},
      {"max-queue", Count(engine.max_queued, 0), "Requests that may wait for memory"},
      {"max-calls", Count(server.max_calls), "Calls in progress at once, the waiting ones too"},
      {"max-message-size", MessageSize(server.max_message_bytes), "Of one message of a request"},
      {"max-handles", Count(server.max_handles), "Stored tensors and loaded models"},
      {"max-handle-memory", Size(server.max_handle_bytes),
       "For all handles together (default: 3/4 of the memory budget)"},
      {"handle-ttl", Seconds(server.handle_ttl_seconds),
       "How long a tensor or a model that no call uses is kept"},
      {"default-timeout", Seconds(engine.default_timeout_seconds),
       "How long a call that has no deadline may take"},
      {"stall-timeout", Seconds(server.stall_seconds), "How long a stream may wait for its caller"},
      {"drain-timeout", Seconds(server.drain_seconds, /*may_be_zero=*/true),
       "How long running calls may go on after SIGTERM or SIGINT"},
      {"max-operands", Count(limits.operands), "Of an expression or a node"},
      {"max-rank", Count(limits.rank), "Axes of a tensor"},
      {"max-nodes", Count(limits.nodes), "Of a graph, with its subgraphs and inlined functions"},
      {"max-nesting", Count(limits.nesting), "Depth of subgraphs and of local functions"},
      {"max-kernel-size", Count(limits.kernel_instructions), "Instructions of a compiled kernel"},
  };
}

std::string NameOfKey(std::string_view key) {
  std::string name = CLI::detail::to_lower(std::string(key));
  std::ranges::replace(name, '_', '-');
  return name;
}

Layer ReadEnvironment() {
  Layer layer;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (!text.starts_with(kVariablePrefix) || equals == std::string_view::npos) continue;
    const std::string variable(text.substr(0, equals));
    // Kubernetes sets such variables in every pod, for each service whose name starts like ours.
    if (variable.find("_PORT") != std::string::npos || variable.ends_with("_SERVICE_HOST"))
      continue;
    layer[NameOfKey(variable.substr(kVariablePrefix.size()))] = {
        std::string(text.substr(equals + 1)), variable};
  }
  return layer;
}

// CLI11 would also take a '#' between quotes for the start of a comment.
std::string WithoutComment(const std::string& line) {
  char quote = 0;
  char last = ' ';
  for (size_t i = 0; i < line.size(); last = line[i++]) {
    const bool starts_word = last == ' ' || last == '\t' || last == '=';
    if (quote != 0) {
      if (line[i] == quote) quote = 0;
    } else if (starts_word && (line[i] == '"' || line[i] == '\'')) {
      quote = line[i];
    } else if (line[i] == '#' && (starts_word || last == '"' || last == '\'')) {
      return line.substr(0, i);
    }
  }
  if (quote != 0) Refuse("a quote is not closed");
  return line;
}

// No refusal shows the line, since the file may be one of tokens that was named by mistake.
std::optional<CLI::ConfigItem> ParseLine(std::string line) {
  CLI::detail::trim(line);
  if (line.empty() || line.starts_with('#') || line.starts_with(';')) return std::nullopt;
  if (line.starts_with('[')) Refuse("settings have no sections; remove this line");
  line = WithoutComment(line);
  // No setting is a list, so "8 GiB" and "[::1]:7461" are each one value.
  CLI::ConfigBase format;
  format.comment('\n')->arrayBounds('\n', '\n')->arrayDelimiter('\n')->parentSeparator('\n');
  std::istringstream stream(line);
  const std::vector<CLI::ConfigItem> items = format.from_config(stream);
  // A token in base64 ends with '=', and would pass for a key with no value.
  if (items.size() != 1 || line.find('=') == std::string::npos || line.ends_with('=')) {
    Refuse("expected KEY = VALUE; an empty value is \"\"");
  }
  return items[0];
}

// Runs `read`, and puts `source` before the message of its failure.
void Naming(const std::string& source, const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    const bool named = std::string_view(error.what()).starts_with(source);
    Refuse(named ? error.what() : fmt::format("{}: {}", source, error.what()));
  }
}

// A line at a time, so that each value knows its line.
Layer ReadFile(const Given& path) {
  std::string text = wire::ReadSmallFile(path.text, path.source);
  if (text.find('\0') != std::string::npos) Refuse(path.text + " is not text in UTF-8");
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');

  Layer layer;
  std::istringstream lines(text);
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    const std::string place = fmt::format("{}:{}", path.text, number);
    Naming(place, [&] {
      const std::optional<CLI::ConfigItem> item = ParseLine(line);
      if (!item) return;
      const Given given = {item->inputs.at(0), fmt::format("{}: {:?}", place, item->name)};
      if (!layer.emplace(NameOfKey(item->name), given).second) {
        Refuse("{:?} is set twice", item->name);
      }
    });
  }
  return layer;
}

void AddFlag(CLI::App& app, const Setting& setting, Layer& flags) {
  const std::string flag = "--" + setting.name;
  const auto keep = [&flags, flag, name = setting.name](const CLI::results_t& texts) {
    // An empty variable of the shell must not make it swallow a flag such as --token-file.
    if (texts.back().starts_with("--")) Refuse(flag + " needs a value, but a flag follows it");
    flags[name] = {texts.back(), flag};
    return true;
  };
  CLI::Option* const option = app.add_option(flag, keep, setting.help);
  option->take_last()->type_name(setting.field.type)->default_str(setting.field.default_text);
  if (setting.field.type.empty()) option->expected(0);
}

// Last first, as CLI11 takes them. It would give `--store=` the next argument for its value.
std::vector<std::string> ArgumentsOf(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string argument = argv[i];
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
      argument.pop_back();
      arguments.emplace_back();
    }
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

}  // namespace

std::optional<Settings> ReadSettings(int argc, char** argv) {
  Settings settings;
  settings.server.engine.store_path = DefaultStorePath();
  const std::vector<Setting> table = Describe(settings);

  Layer given;
  CLI::App app("Serves einloom over gRPC.", "einloomd");
  app.footer(
      "A setting such as --max-calls may also be the variable EINLOOMD_MAX_CALLS, or a line\n"
      "`max-calls = 64` in the file of --config. A flag beats a variable, which beats the file.");
  app.set_version_flag("--version", "einloomd " + Version());
  std::string checked_address;
  app.add_option("--check-health", checked_address,
                 "Don't serve, but ask the admin endpoint at ADDRESS, and exit with 0 if its "
                 "daemon is ready or else 1. Without ADDRESS, that of --admin-listen")
      ->type_name("[ADDRESS]")
      ->expected(0, 1);
  AddFlag(app, {"config", {.type = "FILE"}, "Settings, as lines of KEY = VALUE"}, given);
  for (const Setting& setting : table) AddFlag(app, setting, given);
  try {
    app.parse(ArgumentsOf(argc, argv));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    Refuse("{}; see --help", error.what());
  }
  const bool checks_health = app.count("--check-health") > 0;
  if (!checked_address.empty()) return Settings{.check_health = checked_address};

  // A merge keeps what is there. CLI11's own layering would put the file above the environment.
  given.merge(ReadEnvironment());
  if (const auto config = given.extract("config"); config && !config.mapped().text.empty()) {
    given.merge(ReadFile(config.mapped()));
  }
  for (const auto& entry : given) {
    const Given& value = entry.second;
    const auto setting = std::ranges::find(table, entry.first, &Setting::name);
    if (setting == table.end()) Refuse(value.source + " is not a setting; see --help");
    if (checks_health && setting->name != "admin-listen") continue;
    Naming(value.source, [&] { setting->field.set(value.text); });
  }

  if (checks_health) {
    if (settings.admin_listen.empty()) Refuse("--check-health needs an ADDRESS, or --admin-listen");
    settings.check_health = settings.admin_listen;
  } else if (settings.server.tokens.empty()) {
    settings.server.tokens = wire::ReadTokens(std::nullopt);
  }
  return settings;
}

}  // namespace einloom
