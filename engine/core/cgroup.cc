#include "engine/core/cgroup.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

namespace einloom {
namespace {

// A mounted hierarchy.
struct Mount {
  std::string top;  // The group that is at `folder`. A container is often shown only its own.
  std::string folder;
  bool unified = false;  // Of version 2.
  std::string options;   // In version 1, these name its controllers.
};

bool Lists(const std::string& list, const std::string& item) {
  return ("," + list + ",").find("," + item + ",") != std::string::npos;
}

// The kernel writes a space as \040, and so on.
std::string Unescape(std::string path) {
  const auto is_octal = [](char c) { return c >= '0' && c <= '7'; };
  for (size_t at = 0; at + 3 < path.size(); ++at) {
    const std::string digits = path.substr(at + 1, 3);
    if (path[at] == '\\' && std::ranges::all_of(digits, is_octal))
      path.replace(at, 4, 1, static_cast<char>(std::stoi(digits, nullptr, 8)));
  }
  return path;
}

std::vector<Mount> MountsUnder(const std::string& root) {
  std::vector<Mount> mounts;
  std::ifstream file(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream stream(line);
    const std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
    // After six fields and some optional ones come a dash, the type, the source and the options.
    const auto dash = std::ranges::find(words, "-");
    if (dash - words.begin() < 6 || words.end() - dash < 4) continue;
    if (dash[1] == "cgroup" || dash[1] == "cgroup2")
      mounts.push_back({Unescape(words[3]), Unescape(words[4]), dash[1] == "cgroup2", dash[3]});
  }
  return mounts;
}

// The folders of the process's group and of those above it, in a hierarchy with this controller.
std::vector<std::string> Ancestry(const std::string& root, const Mount& mount,
                                  const std::string& controller) {
  if (!mount.unified && !Lists(mount.options, controller)) return {};
  std::vector<std::string> folders = {root + mount.folder + "/"};
  const std::string top = mount.top.ends_with('/') ? mount.top : mount.top + "/";
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (mount.unified ? !controllers.empty() : !Lists(controllers, controller)) continue;
    // The mount shows some other part of the hierarchy.
    if (!(path + "/").starts_with(top) || path.starts_with("/..")) return {};
    std::istringstream names(path.substr(top.size() - 1));
    for (std::string name; std::getline(names, name, '/');) {
      if (!name.empty()) folders.push_back(folders.back() + name + "/");
    }
  }
  return folders;
}

// Those that the file starts with. "max" and -1, which mean no limit, end them.
std::vector<int64_t> PositiveNumbersIn(const std::string& path) {
  std::vector<int64_t> numbers;
  std::ifstream file(path);
  for (int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

void Lower(std::optional<int64_t>& limit, int64_t to) { limit = std::min(limit.value_or(to), to); }

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  for (const Mount& mount : MountsUnder(root)) {
    for (const std::string& folder : Ancestry(root, mount, "cpu")) {
      // The quota, and then the period.
      std::vector<int64_t> times =
          PositiveNumbersIn(folder + (mount.unified ? "cpu.max" : "cpu.cfs_quota_us"));
      std::ranges::copy(PositiveNumbersIn(folder + "cpu.cfs_period_us"), std::back_inserter(times));
      if (times.size() == 2) Lower(limits.cores, (times[0] - 1) / times[1] + 1);
    }
    for (const std::string& folder : Ancestry(root, mount, "memory")) {
      // Past memory.high the process is not killed, but it is all but stopped.
      for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        constexpr int64_t kNoLimit = int64_t{1} << 62;  // Version 1 writes a number above this.
        for (const int64_t bytes : PositiveNumbersIn(folder + name)) {
          if (bytes < kNoLimit) Lower(limits.memory_bytes, bytes);
        }
      }
    }
  }
  return limits;
}

}  // namespace einloom
