#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <fstream>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "server/log.h"

namespace einloom {
namespace {

using Families = std::vector<prometheus::MetricFamily>;

template <typename T>
using ByName = std::map<std::string, T, std::less<>>;

struct MethodMetrics {
  prometheus::Histogram* seconds = nullptr;
  ByName<prometheus::Counter*> calls;  // By code.
};

// A name that ends in "_total" is a counter's, as Prometheus has it.
template <typename Number>
prometheus::ClientMetric& Add(Families& families, const std::string& name, Number value,
                              const std::string& help) {
  const auto type =
      name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
  prometheus::ClientMetric metric;
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
  families.push_back({name, help, type, {metric}});
  return families.back().metric[0];
}

void AddService(Families& to, const ServiceStatus& service) {
  Add(to, "einloom_build_info", 1, "The version and the instruction set in use.").label = {
      {"version", service.version}, {"isa", service.isa}};
  Add(to, "einloom_threads", service.threads, "Threads for each request.");
  Add(to, "einloom_calls_in_progress", service.calls, "Calls that run or wait.");
  Add(to, "einloom_queued_requests", service.queued, "Requests that wait for memory.");
  Add(to, "einloom_memory_used_bytes", service.memory_used_bytes, "Charged to the memory budget.");
  Add(to, "einloom_memory_budget_bytes", service.memory_budget_bytes, "The memory budget.");
  Add(to, "einloom_handles", service.handles, "Stored tensors and loaded models.");
  Add(to, "einloom_handle_bytes", service.handle_bytes, "Memory that handles hold.");
  Add(to, "einloom_plans_made_total", service.plans_made, "Plans that were searched for.");
  Add(to, "einloom_plans_cached", service.plans_cached, "Plans in memory.");
  Add(to, "einloom_kernels_compiled_total", service.kernels_compiled, "Kernels compiled.");
  Add(to, "einloom_kernels_loaded_total", service.kernels_loaded, "Kernels read from the store.");
  Add(to, "einloom_code_bytes", service.code_bytes, "Machine code in memory.");
  Add(to, "einloom_store_bytes", service.store_bytes, "Size of the store's files.");
}

void AddProcess(Families& to, std::chrono::system_clock::time_point start) {
  Add(to, "process_start_time_seconds",
      std::chrono::duration<double>(start.time_since_epoch()).count(), "In Unix time.");
  Add(to, "process_cpu_seconds_total", static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
      "User and system time.");
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    Add(to, "process_virtual_memory_bytes", mapped_pages * page, "Virtual memory.");
    Add(to, "process_resident_memory_bytes", resident_pages * page, "Resident memory.");
  }
}

}  // namespace

struct Metrics::Impl {
  const std::chrono::system_clock::time_point start = std::chrono::system_clock::now();
  const prometheus::Histogram::BucketBoundaries bounds = {
      0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
      0.25,   0.5,     1,      2.5,   5,      10,    30,   60,    300};
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& calls = prometheus::BuildCounter()
                                                       .Name("einloom_calls_total")
                                                       .Help("Calls that have ended.")
                                                       .Register(registry);
  prometheus::Family<prometheus::Histogram>& seconds =
      prometheus::BuildHistogram()
          .Name("einloom_call_duration_seconds")
          .Help("How long calls took, with their wait in the queue.")
          .Register(registry);

  std::mutex mutex;
  // Guarded by `mutex`. It saves each call from building and hashing a map of labels.
  ByName<MethodMetrics> methods;
};

Metrics::Metrics() : impl_(std::make_unique<Impl>()) {}

Metrics::~Metrics() = default;

void Metrics::Count(const CallRecord& call) {
  const std::lock_guard lock(impl_->mutex);
  auto method = impl_->methods.find(call.method);
  if (method == impl_->methods.end()) {
    const std::string name(call.method);
    const MethodMetrics first = {&impl_->seconds.Add({{"method", name}}, impl_->bounds)};
    method = impl_->methods.emplace(name, first).first;
  }
  ByName<prometheus::Counter*>& calls = method->second.calls;
  auto counter = calls.find(call.code);
  if (counter == calls.end()) {
    const std::string code(call.code);
    counter =
        calls.emplace(code, &impl_->calls.Add({{"method", method->first}, {"code", code}})).first;
  }
  counter->second->Increment();
  method->second.seconds->Observe(call.seconds);
}

std::string Metrics::Text(bool ready, const std::optional<ServiceStatus>& status) const {
  Families families = impl_->registry.Collect();
  Add(families, "einloom_ready", ready, "1 if it takes calls, and 0 while it starts or drains.");
  Add(families, "einloom_log_lines_dropped_total", DroppedLogLines(),
      "Lines that the log's reader was too slow for.");
  if (status) AddService(families, *status);
  AddProcess(families, impl_->start);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace einloom
