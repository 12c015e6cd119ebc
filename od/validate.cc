#include "od/validate.h"

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "einloom/v1/domain_spec.pb.h"
#include "od/checks/checks.h"
#include "od/text.h"

namespace einloom::od {
namespace {

using v1::TypeSpec;

constexpr size_t kMaxBytes = 16 << 20;
constexpr int kMaxRank = 64;

template <typename Specs>
NameIndex IndexByName(const Specs& specs) {
  NameIndex index;
  for (int i = 0; i < specs.size(); ++i) index.emplace(specs[i].name(), i);
  return index;
}

void CheckDomain(const v1::DomainSpec& spec, const ValidateOptions& options, Report& report) {
  const auto where = [&](const char* key) {
    const std::string_view gap = spec.name().empty() ? "" : " ";
    return fmt::format("{}: domain{}{}", PlaceOf(spec, key), gap, Printable(spec.name()));
  };
  if (spec.name().empty()) {
    report.Add(where("name"), "it has no name; CREATE_DOMAIN gives one");
  } else if (!IsDomainName(spec.name())) {
    report.Add(where("name"), "a name is a letter and then up to {} letters, digits, '_' and '.'",
               kMaxNameLength - 1);
  } else if (spec.name().starts_with("ai.onnx") && !options.built_in) {
    report.Add(where("name"), "names that start with 'ai.onnx' are reserved for built-in domains");
  }
  if (!spec.has_id()) {
    report.Add(where("id"), "it has no id; choose one from 0 to {}", kFirstBuiltInId - 1);
  } else if (spec.id() > kMaxDomainId) {
    report.Add(where("id"), "the id {} doesn't fit in an opcode's 6 bits; choose one from 0 to {}",
               spec.id(), kFirstBuiltInId - 1);
  } else if (spec.id() >= kFirstBuiltInId && !options.built_in) {
    report.Add(where("id"), "the id {} is reserved for built-in domains; choose one from 0 to {}",
               spec.id(), kFirstBuiltInId - 1);
  }
}

std::string TypePlace(const v1::DomainSpec& spec, int index) {
  return PlaceOf(spec.types(index), fmt::format("types[{}]", index));
}

std::string WhereType(const v1::DomainSpec& spec, int index) {
  return fmt::format("{}: type {}", TypePlace(spec, index), Printable(spec.types(index).name()));
}

void CheckElements(const TypeSpec& type, const std::string& where, Report& report) {
  const bool is_array = type.trait() == TypeSpec::ARRAY;
  if (type.trait() == TypeSpec::PRIMITIVE) {
    if (type.prime_types_size() != 1) {
      report.Add(where, "a primitive has exactly one prime type, not {}", type.prime_types_size());
    }
  } else if (!is_array && !type.prime_types().empty()) {
    report.Add(where, "only a primitive or an array has prime types");
  }
  for (const int prime : type.prime_types()) {
    if (prime == v1::PRIME_TYPE_UNSPECIFIED || !v1::PrimeType_IsValid(prime)) {
      report.Add(where, "{} is not a prime type", prime);
    } else if (prime == v1::PRIME_TYPE_VOID && is_array) {
      report.Add(where, "an array's elements can't be VOID");
    }
  }
  if (type.has_dims() && !is_array) report.Add(where, "only an array has dimensions");
  if (type.dims().sizes_size() > kMaxRank) {
    report.Add(where, "it has {} axes, and the most is {}", type.dims().sizes_size(), kMaxRank);
  }
  for (const int64_t size : type.dims().sizes()) {
    if (size < -1) report.Add(where, "the size {} is negative; -1 stands for any size", size);
  }
}

void CheckReferences(const TypeSpec& type, const std::string& where, Validation& validation) {
  Report& report = validation.report;
  const bool is_signature = type.trait() == TypeSpec::SIGNATURE;
  const bool is_pointer = type.trait() == TypeSpec::POINTER;
  if (!type.members().empty() && type.trait() != TypeSpec::RECORD && !is_signature) {
    report.Add(where, "only a record or a signature has members");
  }
  std::set<std::string_view> names;
  for (const TypeSpec::Member& member : type.members()) {
    const std::string at = fmt::format("{}: member {}", where, Printable(member.name()));
    CheckIdentifier(member.name(), at, report);
    if (!names.insert(member.name()).second) report.Add(at, "the name is already taken");
    if (!validation.types.contains(member.type())) {
      report.Add(at, "its type {} is not declared", Quoted(member.type()));
    }
  }
  if (type.target().empty()) {
    if (is_pointer) report.Add(where, "a pointer needs a target, the type that it points to");
  } else if (!is_pointer && !is_signature) {
    report.Add(where, "only a pointer or a signature has a target");
  } else if (!validation.types.contains(type.target())) {
    report.Add(where, "its target {} is not declared", Quoted(type.target()));
  }
}

// The types that must be complete before this one is. As in C, a record that is only pointed to
// need not be.
std::vector<int> PartsOf(const TypeSpec& type, const Validation& validation) {
  std::vector<int> parts;
  const auto add = [&](const std::string& name) {
    const auto found = validation.types.find(name);
    if (name.empty() || found == validation.types.end()) return;
    const bool is_record = validation.spec.types(found->second).trait() == TypeSpec::RECORD;
    if (type.trait() != TypeSpec::POINTER || !is_record) parts.push_back(found->second);
  };
  for (const TypeSpec::Member& member : type.members()) add(member.type());
  add(type.target());
  return parts;
}

// The search keeps its own stack, since a chain of types can be as long as the spec.
void CheckCycles(Validation& validation) {
  enum class State { kNew, kOpen, kDone };
  struct Visit {
    int type;
    std::vector<int> parts;
  };
  const v1::DomainSpec& spec = validation.spec;
  std::vector<State> states(spec.types_size(), State::kNew);
  std::vector<Visit> stack;
  const auto open = [&](int type) {
    states[type] = State::kOpen;
    stack.push_back({type, PartsOf(spec.types(type), validation)});
  };
  for (int root = 0; root < spec.types_size(); ++root) {
    if (states[root] == State::kNew) open(root);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.parts.empty()) {
        states[visit.type] = State::kDone;
        stack.pop_back();
        continue;
      }
      const int part = visit.parts.back();
      visit.parts.pop_back();
      if (states[part] == State::kNew) {
        open(part);
      } else if (states[part] == State::kOpen) {
        validation.report.Add(
            WhereType(spec, visit.type),
            "it contains itself, through {}; only a pointer to a record may close a cycle",
            Quoted(spec.types(part).name()));
      }
    }
  }
}

void CheckTypes(Validation& validation) {
  const v1::DomainSpec& spec = validation.spec;
  Report& report = validation.report;
  for (int i = 0; i < spec.types_size(); ++i) {
    const TypeSpec& type = spec.types(i);
    const std::string where = WhereType(spec, i);
    CheckIdentifier(type.name(), where, report);
    if (const int first = validation.types.at(type.name()); first != i) {
      report.Add(where, "the name is already taken, at {}", TypePlace(spec, first));
    }
    if (type.trait() == TypeSpec::TRAIT_UNSPECIFIED || !TypeSpec::Trait_IsValid(type.trait())) {
      report.Add(where, "it needs a trait: PRIMITIVE, POINTER, ARRAY, RECORD or SIGNATURE");
      continue;
    }
    CheckElements(type, where, report);
    CheckReferences(type, where, validation);
  }
  CheckCycles(validation);
}

}  // namespace

void CheckIdentifier(std::string_view name, std::string_view where, Report& report) {
  if (name.empty()) {
    report.Add(where, "it has no name");
  } else if (!IsIdentifier(name)) {
    report.Add(where,
               "the name is not an identifier; use up to {} ASCII letters, digits and '_', and "
               "start with no digit",
               kMaxNameLength);
  }
}

Faults Validate(const v1::DomainSpec& spec, const ValidateOptions& options) {
  if (const size_t bytes = spec.ByteSizeLong(); bytes > kMaxBytes) {
    return {fmt::format("{}: domain {}: it takes {} bytes, and the most is {}; split it",
                        PlaceOf(spec, "name"), Printable(spec.name()), bytes, kMaxBytes)};
  }
  Validation validation{spec, IndexByName(spec.types()), IndexByName(spec.functions())};
  CheckDomain(spec, options, validation.report);
  CheckTypes(validation);
  CheckOperators(validation);
  CheckUses(validation, CheckFunctions(validation));
  return validation.report.Take();
}

}  // namespace einloom::od
