#include "engine/core/affinity.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fork.h"
#include "engine/core/described_machine.h"
#include "engine/core/machine.h"

namespace einloom {
namespace {

std::atomic<int> threads_of_process = 0;  // Until SetThreads.
thread_local int threads_of_scope = 0;

// A question starts LLVM's and Intel's runtimes, so they are asked only if they may have bound us.
bool MayOpenMpBind() {
  constexpr std::array kSettings = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                    "KMP_AFFINITY"};
  return std::ranges::any_of(kSettings, [](const char* name) {
    return std::getenv(name) != nullptr;  // NOLINT(concurrency-mt-unsafe): we never set one.
  });
}

// Each Python wheel may bring its own, under a name with a suffix and outside the global scope.
std::vector<std::string> LoadedOpenMpRuntimes() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* found) {
        const std::string_view path = library->dlpi_name;
        const std::string_view name = path.substr(path.rfind('/') + 1);
        if (name.starts_with("libgomp") || name.starts_with("libomp") ||
            name.starts_with("libiomp"))
          static_cast<std::vector<std::string>*>(found)->emplace_back(path);
        return 0;
      },
      &paths);
  return paths;
}

std::vector<cpu_set_t> PlacesOf(const std::string& runtime) {
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(runtime.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  if (!library) return {};
  const auto find = [&](const char* name) { return dlsym(library.get(), name); };
  const auto count_places = reinterpret_cast<int (*)()>(find("omp_get_num_places"));
  const auto count_cpus = reinterpret_cast<int (*)(int)>(find("omp_get_place_num_procs"));
  const auto list_cpus = reinterpret_cast<void (*)(int, int*)>(find("omp_get_place_proc_ids"));
  if (count_places == nullptr || count_cpus == nullptr || list_cpus == nullptr) return {};
  std::vector<cpu_set_t> places(count_places());
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cpus(count_cpus(place));
    list_cpus(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &places[place]);
  }
  return places;
}

// A runtime draws its places from the affinity that it found, so `taskset` still holds.
cpu_set_t WithOtherPlaces(const cpu_set_t& own) {
  cpu_set_t all = own;
  if (!MayOpenMpBind()) return all;
  const DelayFork delay;  // A child would inherit the loader's locks.
  for (const std::string& runtime : LoadedOpenMpRuntimes()) {
    const std::vector<cpu_set_t> places = PlacesOf(runtime);
    const auto is_own = [&](const cpu_set_t& place) { return CPU_EQUAL(&place, &own); };
    if (std::ranges::none_of(places, is_own)) continue;
    for (const cpu_set_t& place : places) CPU_OR(&all, &all, &place);
  }
  return all;
}

cpu_set_t AffinityOf(pid_t thread) {
  cpu_set_t cpus{};
  if (sched_getaffinity(thread, sizeof(cpus), &cpus) != 0) CPU_ZERO(&cpus);
  return cpus;
}

}  // namespace

cpu_set_t CpusOfCaller() {
  // Looking through the libraries takes as long as a small contraction.
  thread_local cpu_set_t last_own{};
  thread_local cpu_set_t last_all{};
  const cpu_set_t own = AffinityOf(0);
  if (!CPU_EQUAL(&own, &last_own)) {
    last_all = WithOtherPlaces(own);
    last_own = own;
  }
  return last_all;
}

int CoresAmong(const cpu_set_t& cpus) {
  const int count = CPU_COUNT(&cpus);
  if (count == 0 || DescribedMachine()) return ThisMachine().cores;
  return std::min(count, ThisMachine().cores);
}

int CoresOfCaller() { return CoresAmong(CpusOfCaller()); }

int CoresOfMachine() { return ThisMachine().cores; }

int CoresOfProcess() {
  cpu_set_t cpus = CpusOfCaller();
  const cpu_set_t of_main = WithOtherPlaces(AffinityOf(getpid()));
  CPU_OR(&cpus, &cpus, &of_main);
  return CoresAmong(cpus);
}

int SetThreads(int most) { return threads_of_process = std::clamp(most, 1, CoresOfProcess()); }

ThreadsScope::ThreadsScope(int most) : outer_(threads_of_scope) {
  threads_of_scope = std::clamp(most, 1, CoresOfProcess());
}

ThreadsScope::~ThreadsScope() { threads_of_scope = outer_; }

int ThreadsOr(int own) {
  if (threads_of_scope != 0) return threads_of_scope;
  const int threads = threads_of_process;
  return threads != 0 ? threads : own;
}

}  // namespace einloom
