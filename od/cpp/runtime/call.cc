#include "od/cpp/runtime/call.h"

#include <algorithm>
#include <utility>

namespace einloom::od::rules {
namespace {

void CheckCount(const OperatorInfo& op, size_t count) {
  size_t least = op.arg_num;
  for (const ArgumentInfo& argument : op.arguments) least -= argument.optional ? 1 : 0;
  const bool is_variadic = !op.arguments.empty() && op.arguments.back().variadic;
  if (count >= least && (is_variadic || count <= op.arg_num)) return;
  const std::string more = is_variadic          ? " or more"
                           : least < op.arg_num ? Join(" to ", op.arg_num)
                                                : "";
  Fail(Join("it takes ", least, more, " argument(s), but got ", count));
}

// Whether all that the declaration asks for is known. Calls `refuse` with what was expected.
template <typename Refusal>
bool CheckArray(const TypeInfo& declared, const TensorType& given, const Refusal& refuse) {
  bool is_settled = true;
  const std::vector<PrimeType>& allowed = declared.prime_types;
  if (given.prime_type == PrimeType::kUnknown) {
    is_settled = allowed.empty();
  } else if (!allowed.empty() && std::ranges::find(allowed, given.prime_type) == allowed.end()) {
    std::string names;
    for (const PrimeType type : allowed)
      names += Join(names.empty() ? "" : " or ", NumpyName(type));
    refuse(Join("have elements of ", names));
  }
  if (!declared.dims && declared.trait != Trait::kPrimitive) return is_settled;
  if (!given.dims) return false;
  std::span<const int64_t> sizes;
  if (declared.dims) sizes = *declared.dims;
  if (sizes.size() != given.dims->size()) refuse(Join("have the rank ", sizes.size()));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] < 0) continue;
    const auto* size = std::get_if<int64_t>(&(*given.dims)[axis]);
    if (size == nullptr) {
      is_settled = false;
    } else if (*size != sizes[axis]) {
      refuse(Join("have the size ", sizes[axis], " on axis ", axis));
    }
  }
  return is_settled;
}

void CheckArgument(size_t position, const std::optional<TensorType>& given) {
  Run& run = Run::Current();
  const std::vector<ArgumentInfo>& all = run.op.arguments;
  const ArgumentInfo declared =
      all.empty() ? ArgumentInfo{} : all[std::min(position, all.size() - 1)];
  const auto subject = [&] {
    return Join("argument ", position, all.empty() ? "" : Join(" (", declared.name, ")"));
  };
  if (!given) {
    if (!declared.optional || declared.variadic) Fail(Join(subject(), " can't be left out"));
    return;
  }
  const auto refuse = [&](std::string_view expected) {
    Fail(Join(subject(), " must ", expected, ", but is ", Repr(Value(*given))));
  };
  for (size_t axis = 0; given->dims && axis < given->dims->size(); ++axis) {
    const auto* size = std::get_if<int64_t>(&(*given->dims)[axis]);
    if (size != nullptr && *size < 0) refuse("have no negative size");
  }
  const TypeInfo* type = FindType(run.domain, declared.type);
  bool is_settled = true;
  if (type == nullptr || type->trait == Trait::kArray || type->trait == Trait::kPrimitive) {
    if (!given->type_name.empty()) refuse("be a tensor");
    is_settled = type == nullptr || CheckArray(*type, *given, refuse);
  } else if (given->type_name != type->name) {
    is_settled = false;
    if (!given->type_name.empty() || given->prime_type != PrimeType::kUnknown || given->dims) {
      refuse(Join("be of the type ", type->name));
    }
  }
  if (is_settled) return;
  const Value text = NewString(Join(subject(), " is of the type ", type->name));
  run.NotePending(run.op.file, run.op.line, text.text());
}

// Checks the arguments, and returns them as the rule's `args`.
Value BindArguments(const OperatorInfo& op, const Arguments& arguments) {
  size_t count = arguments.size();
  while (count > 0 && !arguments[count - 1]) --count;
  CheckCount(op, count);
  const bool is_variadic = !op.arguments.empty() && op.arguments.back().variadic;
  const size_t size = std::max<size_t>(count, op.arg_num - (is_variadic ? 1 : 0));
  Items& items = NewList(static_cast<int64_t>(size));
  items.resize(size, kNone);
  for (size_t i = 0; i < count; ++i) {
    CheckArgument(i, arguments[i]);
    if (arguments[i]) items[i] = *arguments[i];
  }
  return items;
}

void Forget(std::vector<TensorType>& results, ResultSet retyped) {
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].dims.reset();
    if ((retyped & ResultBit(i)) != 0) results[i] = {};
  }
}

}  // namespace

Inference RunRule(const DomainInfo& domain, const OperatorInfo& op,
                  const std::function<Value(Args)>& rule, const Arguments& arguments,
                  const Attributes& attributes, int num_results,
                  const std::function<void()>& poll) {
  Run run(domain, op, poll);
  const Value args = BindArguments(op, arguments);
  try {
    run.attributes = CheckAttributes(op.attributes, attributes);
  } catch (const RuleError& error) {
    Fail(error.what());
  }
  if (!arguments.empty() && arguments[0]) run.first_argument = &*arguments[0];
  ResizeResults(num_results != 0 ? num_results : int64_t{op.res_num});
  std::vector<TensorType>& results = run.inference.results;
  try {
    if (op.einsum.empty()) {
      rule({Kind::kContext, args, Kind::kAttributes});
    } else {
      InferEinsum(Args(*args.list));
    }
  } catch (const Stopped& stopped) {
    Forget(results, stopped.retyped);
  }
  if (num_results != 0 && std::ssize(results) != num_results) {
    Fail(Join("it has ", results.size(), " result(s), but ", num_results, " were asked for"));
  }
  return std::move(run.inference);
}

void ResizeResults(int64_t count) {
  Run& run = Run::Current();
  if (count != run.op.res_num && !run.op.variadic_results) {
    Fail(Join("it has ", run.op.res_num, " result(s), not ", count));
  }
  if (count < 0 || count > kMaxResults) {
    Fail(Join("it can have 0 to ", kMaxResults, " results, not ", count));
  }
  std::vector<TensorType>& results = run.inference.results;
  if (count < std::ssize(results)) results.resize(static_cast<size_t>(count));
  while (std::ssize(results) < count) {
    Charge(1);
    results.push_back(run.first_argument != nullptr ? CopyType(*run.first_argument) : TensorType{});
  }
}

TensorType CopyType(const TensorType& type) {
  ChargeText(type.type_name);
  for (size_t axis = 0; type.dims && axis < type.dims->size(); ++axis) {
    Charge(1);
    if (const auto* name = std::get_if<std::string>(&(*type.dims)[axis])) ChargeText(*name);
  }
  return {type.prime_type, type.dims, nullptr, type.type_name};
}

const OperatorInfo* FindVersion(const DomainInfo& domain, uint32_t opcode, uint32_t version) {
  const OperatorInfo* found = nullptr;
  for (const auto& op :
       std::ranges::equal_range(domain.operators, opcode, {}, &OperatorInfo::opcode)) {
    if (version == 0 || op.since_version <= version) found = &op;
  }
  return found;
}

const OperatorInfo& RequireVersion(const DomainInfo& domain, uint32_t opcode, uint32_t version) {
  if (const OperatorInfo* op = FindVersion(domain, opcode, version)) return *op;
  const OperatorInfo* newest = FindVersion(domain, opcode, 0);
  if (newest == nullptr) throw RuleError(Join(domain.name, " has no opcode ", opcode));
  throw RuleError(Join(domain.name, ".", newest->name, " is not in version ", version));
}

const TypeInfo* FindType(const DomainInfo& domain, std::string_view name) {
  const auto found = std::ranges::lower_bound(domain.types, name, {}, &TypeInfo::name);
  return found != domain.types.end() && found->name == name ? &*found : nullptr;
}

}  // namespace einloom::od::rules
