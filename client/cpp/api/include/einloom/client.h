// The way in: a Client does its work either in this process or in a daemon, and has the same calls
// for both. The last argument of each call can give it a deadline, or a way to cancel it.
#ifndef CLIENT_CPP_API_INCLUDE_EINLOOM_CLIENT_H_
#define CLIENT_CPP_API_INCLUDE_EINLOOM_CLIENT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "base/export.h"
#include "einloom/einsum.h"
#include "einloom/onnx_model.h"
#include "einloom/tensor_view.h"

namespace einloom {

class Service;

struct LocalOptions {
  int threads = 0;                  // For each call. 0 means every core that the process may use.
  int64_t memory_budget_bytes = 0;  // For all calls. 0 means four fifths of the machine's memory.
  // The file of plans, machine code and domains. By default it is the one that the program
  // `einloom` uses. An empty path keeps everything in memory.
  std::optional<std::string> store{};
  // Told of trouble that doesn't stop the work, on any thread. By default it goes to stderr.
  std::function<void(const std::string&)> on_warning{};
};

struct DaemonOptions {
  bool tls = false;  // Trusting the system's certificate authorities.
  // A PEM file of the authorities to trust instead. It implies `tls`.
  std::optional<std::string> tls_ca{};
  std::optional<std::string> token{};  // By default that of EINLOOM_TOKEN, if it is set.
  bool insecure = false;               // Lets the token travel to another machine without TLS.
};

// Thread-safe. Its copies share one engine or one connection. An engine remembers the contractions
// that it has prepared, so keep one Client for the whole program.
class EINLOOM_EXPORT Client {
 public:
  static Client Local(const LocalOptions& options = {});

  // `address` is HOST:PORT or unix:PATH. It connects at the first call, which throws Error
  // (kUnavailable) if the daemon can't be reached.
  static Client Connect(const std::string& address, const DaemonOptions& options = {});

  // Moving copies too, so that no Client is ever empty.
  Client(const Client&) = default;
  Client& operator=(const Client&) = default;

  // `subscripts` is text such as "ij,jk->ik", or an IntegerSubscripts.
  OwnedTensor Contract(const Subscripts& subscripts, const std::vector<TensorView>& operands,
                       const EinsumOptions& options = {}, const CallContext& context = {}) const;

  // Writes the result into `out`, which may have any strides that keep its elements apart, and may
  // overlap an operand. If a local call is stopped, `out` may be partly written.
  void ContractInto(const MutableTensorView& out, const Subscripts& subscripts,
                    const std::vector<TensorView>& operands, const EinsumOptions& options = {},
                    const CallContext& context = {}) const;

  // Finds the order and the cost of a contraction from its operands' shapes alone.
  EinsumPlan Plan(const Subscripts& subscripts, const std::vector<std::vector<int64_t>>& shapes,
                  const PlanningOptions& options = {}, const CallContext& context = {}) const;

  // Reads an ONNX file, and the external data in its folder. Neither is needed afterwards.
  OnnxModel LoadModel(const std::string& path, const CallContext& context = {}) const;

  // Takes the contents of an ONNX file that has no external data, and copies them.
  OnnxModel LoadModel(std::span<const std::byte> bytes, const CallContext& context = {}) const;

 private:
  explicit Client(std::shared_ptr<Service> service);

  std::shared_ptr<Service> service_;
};

}  // namespace einloom

#endif  // CLIENT_CPP_API_INCLUDE_EINLOOM_CLIENT_H_
