// Lists, ranges and strings.
#include <algorithm>
#include <limits>

#include "od/cpp/runtime/operations.h"

namespace einloom::od::rules {
namespace {

// An unknown list may be any of the known ones, so none of those could be trusted afterwards.
Items& ListToChange(Value value) {
  if (value.kind == Kind::kUnknown) Stop();
  if (value.kind != Kind::kList) FailType("a list", value);
  return *value.list;
}

int64_t PlaceToChange(Value index) {
  if (index.IsSymbolic()) Stop();
  return IntegerOf(index);
}

// How many of start, start + step, ... come before `stop`.
int64_t CountSteps(int64_t start, int64_t stop, int64_t step) {
  if (step == 0) FailType("a step other than 0", step);
  if (step > 0 ? start >= stop : start <= stop) return 0;
  const auto bits = [](int64_t number) { return static_cast<uint64_t>(number); };
  const uint64_t last = step > 0 ? (bits(stop) - bits(start) - 1) / bits(step)
                                 : (bits(start) - bits(stop) - 1) / (0 - bits(step));
  if (last >= bits(std::numeric_limits<int64_t>::max())) Fail("a range is too long for 64 bits");
  return static_cast<int64_t>(last + 1);
}

Value Fold(Args args, Value start, Operation* combine) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  Value total = args.Or(1, start);
  for (const Value item : ItemsOf(args[0])) total = combine({total, item});
  return total;
}

}  // namespace

Value SequenceOf(Value value) {
  if (value.IsList()) return value;
  if (value.kind != Kind::kString) FailType("a list", value);
  Items& characters = NewList(value.length);
  for (std::string_view rest = value.text(); !rest.empty();) {
    characters.push_back(TakeCharacter(rest));
  }
  return characters;
}

const Items& ItemsOf(Value value) {
  if (value.kind != Kind::kList) return *ToList({SequenceOf(value)}).list;
  Charge(SizeOf(value));
  return *value.list;
}

size_t PositionOf(int64_t index, int64_t size, std::string_view what) {
  if (index < -size || index >= size) {
    Fail(Join(what, " ", index, " is out of range for a length of ", size));
  }
  return static_cast<size_t>(index < 0 ? index + size : index);
}

Value Repeat(Value sequence, int64_t count) {
  const bool is_text = sequence.kind == Kind::kString;
  const int64_t size = is_text ? sequence.length : SizeOf(sequence);
  if (size == 0 || count <= 0) return is_text ? Value("") : NewList(0);
  // Past this bound the charge fails anyway, and within it the product can't overflow.
  constexpr int64_t kTooMany = 2 * kMaxSteps * kBytesPerStep;
  const int64_t total = std::min(size, kTooMany) * std::min(count, kTooMany);
  if (is_text) {
    Charge(total / kBytesPerStep);
    std::string text;
    while (count-- > 0) text += sequence.text();
    return NewString(text);
  }
  Items& items = NewList(total);
  for (int64_t i = 0; i < total; ++i) items.push_back(ItemAt(sequence, i % size));
  return items;
}

Value List(Args args) {
  Items& items = NewList(std::ssize(args));
  items.assign(args.begin(), args.end());
  return items;
}

Value ToList(Args args) {
  if (args.empty()) return NewList(0);
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  return Repeat(SequenceOf(args[0]), 1);
}

Value Copy(Args args) {
  if (args[0].kind != Kind::kList && args[0].kind != Kind::kUnknown) FailType("a list", args[0]);
  return ToList(args);
}

Value Index(Args args) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  const Value list = SequenceOf(args[0]);
  if (args[1].IsSymbolic()) return kUnknown;
  return ItemAt(list, static_cast<int64_t>(PositionOf(IntegerOf(args[1]), SizeOf(list), "index")));
}

Value Slice(Args args) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  const Value list = SequenceOf(args[0]);
  if (std::ranges::any_of(args, &Value::IsSymbolic)) return kUnknown;
  const int64_t size = SizeOf(list);
  const int64_t step = args[3].kind == Kind::kNone ? 1 : IntegerOf(args[3]);
  // Going backwards, -1 stands for the place before the first item.
  const int64_t low = step < 0 ? -1 : 0;
  const int64_t high = size + low;
  const auto bound = [&](Value given, int64_t otherwise) {
    if (given.kind == Kind::kNone) return otherwise;
    const int64_t index = IntegerOf(given);
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t start = bound(args[1], step < 0 ? high : low);
  const int64_t count = CountSteps(start, bound(args[2], step < 0 ? low : high), step);
  if (list.kind == Kind::kRange) {
    return NewRange({static_cast<uint64_t>(ItemAt(list, start).integer),
                     list.range->step * static_cast<uint64_t>(step), count});
  }
  Items& items = NewList(count);
  for (int64_t i = 0; i < count; ++i) items.push_back(ItemAt(list, start + i * step));
  return args[0].kind == Kind::kString ? Format(Args(items)) : items;
}

Value Store(Args args) {
  Items& items = ListToChange(args[1]);
  items[PositionOf(PlaceToChange(args[2]), std::ssize(items), "index")] = args[0];
  return kNone;
}

Value Unpack(Args args) {
  if (args[0].kind == Kind::kUnknown) {
    Defer();
    return kUnknown;
  }
  if (SizeOf(SequenceOf(args[0])) != args[1].integer) {
    FailType(Join(args[1].integer, " item(s) to unpack"), args[0]);
  }
  return ToList({args[0]});
}

Value Append(Args args) {
  Charge(1);
  ListToChange(args[0]).push_back(args[1]);
  return kNone;
}

Value Extend(Args args) {
  Items& items = ListToChange(args[0]);
  if (args[1].kind == Kind::kUnknown) Stop();
  // By position, since a list may be extended with itself.
  const Items& more = ItemsOf(args[1]);
  for (size_t i = 0, count = more.size(); i < count; ++i) items.push_back(more[i]);
  return kNone;
}

Value Insert(Args args) {
  Items& items = ListToChange(args[0]);
  const int64_t size = std::ssize(items);
  const int64_t index = PlaceToChange(args[1]);
  const int64_t position = std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  Charge(1 + size - position);
  items.insert(items.begin() + position, args[2]);
  return kNone;
}

Value Pop(Args args) {
  Items& items = ListToChange(args[0]);
  const size_t position = PositionOf(PlaceToChange(args.Or(1, -1)), std::ssize(items), "index");
  const auto place = items.begin() + static_cast<int64_t>(position);
  Charge(items.end() - place);
  const Value item = *place;
  items.erase(place);
  return item;
}

Value Len(Args args) {
  return args[0].kind == Kind::kUnknown ? kUnknown : SizeOf(SequenceOf(args[0]));
}

Value Range(Args args) {
  if (std::ranges::any_of(args, &Value::IsSymbolic)) return kUnknown;
  const int64_t start = args.size() > 1 ? IntegerOf(args[0]) : 0;
  const int64_t stop = IntegerOf(args.Or(1, args[0]));
  const int64_t step = IntegerOf(args.Or(2, 1));
  return NewRange(
      {static_cast<uint64_t>(start), static_cast<uint64_t>(step), CountSteps(start, stop, step)});
}

Value Zip(Args args) {
  Items& lists = NewList(std::ssize(args));
  for (const Value value : args) {
    if (value.kind == Kind::kUnknown) return kUnknown;
    lists.push_back(SequenceOf(value));
  }
  const int64_t count = lists.empty() ? 0 : SizeOf(std::ranges::min(lists, {}, SizeOf));
  Items& rows = NewList(count);
  for (int64_t i = 0; i < count; ++i) {
    Items& row = NewList(std::ssize(lists));
    for (const Value list : lists) row.push_back(ItemAt(list, i));
    rows.push_back(row);
  }
  return rows;
}

Value Enumerate(Args args) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  const Value list = SequenceOf(args[0]);
  const Value start = args.Or(1, 0);
  if (!start.IsSymbolic()) IntegerOf(start);
  Items& rows = NewList(SizeOf(list));
  for (int64_t i = 0; i < SizeOf(list); ++i) {
    rows.push_back(List({Add({start, i}), ItemAt(list, i)}));
  }
  return rows;
}

Value Reversed(Args args) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  return Slice({SequenceOf(args[0]), kNone, kNone, -1});
}

Value Sum(Args args) { return Fold(args, 0, Add); }
Value Prod(Args args) { return Fold(args, 1, Multiply); }

// Otherwise two different unknowns would make the same name.
Value Format(Args args) {
  const auto is_known = [](Value part) { return IsKnown({part}).integer != 0; };
  return std::ranges::all_of(args, is_known) ? Message(args) : kUnknown;
}

Value Message(Args args) {
  std::string text;
  for (const Value part : args) {
    const bool is_text = part.kind == Kind::kString || part.kind == Kind::kName;
    const std::string shown = is_text ? "" : Repr(part, 1000);
    const std::string_view piece = is_text ? part.text() : shown;
    ChargeText(piece);
    text += piece;
  }
  return NewString(text);
}

Value Refuse(Args args) { Fail(args[0].text()); }

}  // namespace einloom::od::rules
