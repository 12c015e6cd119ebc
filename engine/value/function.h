// Named functions, and the step from a C++ function of Scalars and arrays to the one form that the
// library calls.
#ifndef ENGINE_VALUE_FUNCTION_H_
#define ENGINE_VALUE_FUNCTION_H_

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "engine/value/scalar.h"
#include "engine/value/value.h"

namespace einloom::value {

// Wraps a function or a lambda, but not one with `auto` parameters. It takes Scalars, Values,
// Vectors, Matrices and Tensors, or one std::vector<Value>, and returns one of those or nothing.
class Definition {
 public:
  Definition() = default;
  template <typename F>
    requires(!std::same_as<F, Definition>) && requires(F f) { std::function(f); }
  // NOLINTNEXTLINE(google-explicit-constructor)
  Definition(F function) : call_(Wrap(std::function(std::move(function)))) {}

  explicit operator bool() const { return static_cast<bool>(call_); }
  std::vector<Value> operator()(const std::vector<Value>& arguments) const {
    return call_(arguments);
  }

 private:
  using Call = std::function<std::vector<Value>(const std::vector<Value>&)>;

  static void ExpectArguments(size_t given, size_t taken);

  template <typename Result, typename... Args>
  static Call Wrap(std::function<Result(Args...)> function) {
    return [function =
                std::move(function)](const std::vector<Value>& arguments) -> std::vector<Value> {
      const auto call = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        if constexpr ((std::same_as<std::decay_t<Args>, std::vector<Value>> || ...)) {
          return function(arguments);
        } else {
          ExpectArguments(arguments.size(), sizeof...(Args));
          return function(std::decay_t<Args>(arguments[kIndex])...);
        }
      };
      if constexpr (std::is_void_v<Result>) {
        call(std::index_sequence_for<Args...>());
        return {};
      } else {
        return {call(std::index_sequence_for<Args...>())};
      }
    };
  }

  Call call_;
};

namespace internal {

struct FunctionBody {
  std::string name;
  std::optional<DType> result;
  Definition definition;
};

}  // namespace internal

// A function of a kernel. It is recorded once for each set of types and layouts that it is called
// with, so it must get the kernel's Scalars and arrays as arguments, and not by capture. It takes
// Scalars by value and arrays by reference, and returns a Scalar or nothing. Calls may nest 200
// deep.
class Function {
 public:
  Function(std::string name, Definition definition) : Function(std::move(name)) {
    Define(std::move(definition));
  }

  // Declares it, so that functions can call themselves and each other.
  explicit Function(std::string name, std::optional<DType> result = std::nullopt)
      : body_(std::make_shared<internal::FunctionBody>(
            internal::FunctionBody{std::move(name), result})) {}
  void Define(Definition definition);

  template <typename... Args>
  Scalar operator()(const Args&... args) const {
    return Call({Value(args)...});
  }
  Scalar Call(const std::vector<Value>& arguments) const;

 private:
  std::shared_ptr<internal::FunctionBody> body_;
};

}  // namespace einloom::value

#endif  // ENGINE_VALUE_FUNCTION_H_
