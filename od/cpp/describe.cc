#include "od/cpp/describe.h"

#include <algorithm>

#include "einloom/v1/domain_spec.pb.h"
#include "od/cpp/runtime/call.h"
#include "od/properties.h"

namespace einloom::od {
namespace {

// The run-time library can't include these, so it repeats their numbers.
static_assert(static_cast<int>(rules::PrimeType::kComplex64) == v1::PRIME_TYPE_COMPLEX_64);
static_assert(static_cast<int>(rules::PrimeType::kVoid) == v1::PRIME_TYPE_VOID);
static_assert(static_cast<int>(rules::Trait::kSignature) == v1::TypeSpec::Trait_MAX);
static_assert(static_cast<int>(rules::AttributeType::kGraph) == v1::AttributeSpec::Type_MAX);
static_assert(static_cast<size_t>(rules::Category::kCall) + 1 == kCategories.size());
static_assert(rules::Property::kLibCall == PropertyBit(kProperties.back()));

rules::Attribute ListOf(const v1::Constant::List& list) {
  std::vector<int64_t> integers;
  std::vector<double> numbers;
  std::vector<std::string> strings;
  for (const v1::Constant& item : list.items()) {
    if (item.has_string_value()) {
      strings.push_back(item.string_value());
    } else if (item.has_float_value()) {
      numbers.push_back(item.float_value());
    } else {
      integers.push_back(item.has_bool_value() ? item.bool_value() : item.int_value());
      numbers.push_back(static_cast<double>(integers.back()));
    }
  }
  if (!strings.empty()) return strings;
  if (numbers.size() > integers.size()) return numbers;
  return integers;
}

std::optional<rules::Attribute> AttributeOf(const v1::Constant& constant) {
  if (constant.has_bool_value()) return constant.bool_value();
  if (constant.has_int_value()) return constant.int_value();
  if (constant.has_float_value()) return constant.float_value();
  if (constant.has_string_value()) return constant.string_value();
  if (constant.has_type_value()) return static_cast<rules::PrimeType>(constant.type_value());
  if (constant.has_list_value()) return ListOf(constant.list_value());
  return std::nullopt;
}

rules::TypeInfo DescribeType(const v1::TypeSpec& type) {
  rules::TypeInfo info{.name = type.name(),
                       .trait = static_cast<rules::Trait>(type.trait()),
                       .description = type.description(),
                       .target = type.target()};
  for (const int prime : type.prime_types()) {
    info.prime_types.push_back(static_cast<rules::PrimeType>(prime));
  }
  if (type.has_dims()) info.dims.emplace(type.dims().sizes().begin(), type.dims().sizes().end());
  for (const auto& member : type.members()) info.members.push_back({member.name(), member.type()});
  return info;
}

}  // namespace

rules::DomainInfo DescribeDomain(const v1::DomainSpec& domain) {
  rules::DomainInfo info{domain.name(), domain.id(), domain.description(), {}, {}};
  for (const v1::TypeSpec& type : domain.types()) info.types.push_back(DescribeType(type));
  std::ranges::sort(info.types, {}, &rules::TypeInfo::name);
  return info;
}

rules::OperatorInfo DescribeOperator(const v1::OperatorSpec& op) {
  rules::OperatorInfo info{
      .name = op.name(),
      .display_name = op.display_name().empty() ? op.name() : op.display_name(),
      .description = op.description(),
      .since_version = std::max<uint32_t>(op.since_version(), 1),
      .category = static_cast<rules::Category>(CategoryNumber(CategoryOf(op)).value_or(0)),
      .properties = PropertyBits(op.properties()),
      .arg_num = op.arguments().empty() ? op.arg_num() : static_cast<uint32_t>(op.arguments_size()),
      .fld_num = op.fld_num(),
      .res_num = op.has_res_num() ? op.res_num() : 1,
      .variadic_results = op.variadic_results(),
      .attributes = DescribeAttributes(op),
      .einsum = op.einsum(),
      .file = op.place().file(),
      .line = op.place().line()};
  for (const v1::ArgumentSpec& argument : op.arguments()) {
    info.arguments.push_back({argument.name(), argument.type(), argument.description(),
                              argument.optional(), argument.variadic()});
  }
  return info;
}

std::vector<rules::AttributeInfo> DescribeAttributes(const v1::OperatorSpec& op) {
  std::vector<rules::AttributeInfo> infos;
  infos.reserve(op.attributes_size());
  for (const v1::AttributeSpec& attribute : op.attributes()) {
    const auto type = static_cast<rules::AttributeType>(attribute.type());
    infos.push_back({attribute.name(), type, attribute.description(), attribute.required()});
    if (const auto written = AttributeOf(attribute.default_value())) {
      infos.back().default_value = rules::CoerceAttribute(*written, type);
    }
  }
  return infos;
}

}  // namespace einloom::od
