// The methods that read arguments and shapes, and those of `ctx` that set the results.
#include <algorithm>

#include "od/cpp/runtime/call.h"
#include "od/cpp/runtime/operations.h"

namespace einloom::od::rules {
namespace {

// More elements than this, if none is known, are as well told by one unknown.
constexpr int64_t kMaxUnknownElements = 1 << 16;

template <typename Read>
Value OnTensor(Value value, Read read) {
  if (value.kind == Kind::kUnknown) return kUnknown;
  if (value.kind != Kind::kTensor) FailType("an argument", value);
  return read(*value.tensor);
}

// Names are copied, since a result's may be overwritten.
Value ShapeOf(const TensorType& type) {
  if (!type.dims) return kUnknown;
  Items& items = NewList(std::ssize(*type.dims));
  for (const Dim& dim : *type.dims) {
    if (const auto* size = std::get_if<int64_t>(&dim)) {
      items.push_back(*size);
    } else {
      const auto* name = std::get_if<std::string>(&dim);
      items.push_back(name != nullptr && !name->empty() ? NewString(*name, Kind::kName) : kUnknown);
    }
  }
  return items;
}

// Any count past the limit of steps is given as just past it.
std::optional<int64_t> CountElements(const TensorType& type) {
  if (!type.dims) return std::nullopt;
  Charge(std::ssize(*type.dims));
  int64_t count = 1;
  for (const Dim& dim : *type.dims) {
    const auto* size = std::get_if<int64_t>(&dim);
    if (size == nullptr) return std::nullopt;
    count = std::min(count * std::clamp<int64_t>(*size, 0, kMaxSteps + 1), kMaxSteps + 1);
  }
  return count;
}

Value ElementsOf(const TensorType& type) {
  const std::optional<int64_t> count = CountElements(type);
  if (!count || (!type.element && *count > kMaxUnknownElements)) return kUnknown;
  Items& items = NewList(*count);
  for (int64_t i = 0; i < *count; ++i) {
    const Element element = type.element ? type.element(i) : Element();
    const auto convert = []<typename T>(T held) -> Value {
      if constexpr (std::is_same_v<T, std::monostate>) {
        return kUnknown;
      } else {
        return held;
      }
    };
    items.push_back(std::visit(convert, element));
  }
  return items;
}

Value ReadNchw(Value shape, int64_t axis) {
  if (shape.kind == Kind::kUnknown) return kUnknown;
  if (!shape.IsList() || SizeOf(shape) != 4) FailType("a list of four, as NCHW", shape);
  return ItemAt(shape, axis);
}

Dim DimOf(Value value) {
  if (value.kind == Kind::kUnknown) return {};
  if (value.kind == Kind::kName || value.kind == Kind::kString) {
    ChargeText(value.text());
    return std::string(value.text());
  }
  if (!value.IsInteger()) FailType("a size or a name as a dimension", value);
  if (value.integer < 0) Fail(Join("a result can't have the negative size ", value.integer));
  return value.integer;
}

std::vector<TensorType>& ResultsOf(Value ctx) {
  if (ctx.kind != Kind::kContext) FailType("ctx", ctx);
  return Run::Current().inference.results;
}

// The result that the optional operand at `position` names.
TensorType& ResultOf(Args args, size_t position) {
  std::vector<TensorType>& results = ResultsOf(args[0]);
  const Value index = args.Or(position, 0);
  if (index.IsSymbolic()) Stop();
  return results[PositionOf(IntegerOf(index), std::ssize(results), "result")];
}

Value WriteNchw(Args args, int64_t axis) {
  const TensorType& result = ResultOf(args, 2);
  if (result.dims && result.dims->size() != 4) FailType("a result of rank 4, as NCHW", result);
  return SetOutDim({args[0], axis, args[1], args.Or(2, 0)});
}

TensorType DeclaredType(Value name) {
  ChargeText(name.text());
  const TypeInfo* declared = FindType(Run::Current().domain, name.text());
  if (declared == nullptr) Fail(Join("the type ", Repr(name), " is not declared"));
  TensorType type;
  if (declared->trait != Trait::kArray && declared->trait != Trait::kPrimitive) {
    type.type_name = declared->name;
    return type;
  }
  if (declared->prime_types.size() == 1) type.prime_type = declared->prime_types[0];
  if (declared->dims || declared->trait == Trait::kPrimitive) type.dims.emplace();
  if (!declared->dims) return type;
  Charge(std::ssize(*declared->dims));
  for (const int64_t size : *declared->dims) {
    Dim& dim = type.dims->emplace_back();
    if (size >= 0) dim = size;
  }
  return type;
}

}  // namespace

Value GetElemType(Args args) {
  return OnTensor(args[0], [](const TensorType& type) { return type.prime_type; });
}

Value HasShape(Args args) {
  return OnTensor(args[0], [](const TensorType& type) { return type.dims.has_value(); });
}

Value GetRank(Args args) {
  return OnTensor(args[0],
                  [](const TensorType& type) { return type.dims ? type.dims->size() : kUnknown; });
}

Value HasValue(Args args) {
  return OnTensor(args[0], [](const TensorType& type) { return type.element != nullptr; });
}

Value GetTypeName(Args args) {
  return OnTensor(args[0], [](const TensorType& type) { return std::string_view(type.type_name); });
}

Value GetShape(Args args) { return OnTensor(args[0], ShapeOf); }
Value GetValue(Args args) { return OnTensor(args[0], ElementsOf); }

Value GetBatchSize(Args args) { return ReadNchw(args[0], 0); }
Value GetChannels(Args args) { return ReadNchw(args[0], 1); }
Value GetHeight(Args args) { return ReadNchw(args[0], 2); }
Value GetWidth(Args args) { return ReadNchw(args[0], 3); }

Value SetOutBatchSize(Args args) { return WriteNchw(args, 0); }
Value SetOutChannels(Args args) { return WriteNchw(args, 1); }
Value SetOutHeight(Args args) { return WriteNchw(args, 2); }
Value SetOutWidth(Args args) { return WriteNchw(args, 3); }

Value SetOutShape(Args args) {
  TensorType& result = ResultOf(args, 2);
  std::optional<std::vector<Dim>> dims;
  if (args[1].kind != Kind::kUnknown) {
    if (!args[1].IsList()) FailType("a list of dimensions", args[1]);
    const Items& items = ItemsOf(args[1]);
    dims.emplace().reserve(items.size());
    for (const Value item : items) dims->push_back(DimOf(item));
  }
  result.dims = std::move(dims);
  result.type_name.clear();
  return kNone;
}

Value SetOutDim(Args args) {
  TensorType& result = ResultOf(args, 3);
  Dim dim = DimOf(args[2]);
  if (!result.dims) return kNone;
  std::vector<Dim>& dims = *result.dims;
  if (args[1].IsSymbolic()) {
    Charge(std::ssize(dims));
    dims = std::vector<Dim>(dims.size());
  } else {
    dims[PositionOf(IntegerOf(args[1]), std::ssize(dims), "axis")] = std::move(dim);
  }
  return kNone;
}

Value SetOutElemType(Args args) {
  TensorType& result = ResultOf(args, 2);
  if (args[1].kind != Kind::kPrimeType && args[1].kind != Kind::kUnknown) {
    FailType("a PrimeType", args[1]);
  }
  result.prime_type = static_cast<PrimeType>(args[1].integer);
  result.type_name.clear();
  return kNone;
}

Value SetOutType(Args args) {
  TensorType& result = ResultOf(args, 2);
  if (args[1].kind == Kind::kTensor) {
    result = CopyType(*args[1].tensor);
  } else if (args[1].kind == Kind::kString) {
    result = DeclaredType(args[1]);
  } else {
    if (args[1].kind != Kind::kUnknown) FailType("an argument or the name of a type", args[1]);
    result = {};
  }
  return kNone;
}

Value GetOutShape(Args args) { return ShapeOf(ResultOf(args, 1)); }
Value GetOutElemType(Args args) { return ResultOf(args, 1).prime_type; }
Value GetResNum(Args args) { return ResultsOf(args[0]).size(); }

Value SetResNum(Args args) {
  ResultsOf(args[0]);
  if (args[1].IsSymbolic()) Stop();
  ResizeResults(IntegerOf(args[1]));
  return kNone;
}

}  // namespace einloom::od::rules
