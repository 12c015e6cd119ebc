#include "server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <memory>

namespace einloom {

void Log(LogLevel level, std::string_view event, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger made("einloomd", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  constexpr std::array kLevels = {spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  const spdlog::level::level_enum severity = kLevels[static_cast<size_t>(level)];
  if (message.empty()) {
    logger.log(severity, event);
  } else {
    logger.log(severity, fmt::format("{} message={:?}", event, message));
  }
}

}  // namespace einloom
