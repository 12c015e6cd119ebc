#include "engine/ops/body/sequences.h"

#include <algorithm>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/containers.h"
#include "engine/ops/body/whole.h"
#include "engine/value/operators.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;

// Up to this length a loop over a list is unrolled, and its items stay known.
constexpr size_t kMostUnrolledItems = 16;

SequencePointer Make(Sequence sequence) {
  return std::make_shared<const Sequence>(std::move(sequence));
}

// Unsigned, so that bounds far apart don't overflow.
Scalar RangeLength(const Scalar& start, const Scalar& stop, const Scalar& step) {
  const Scalar low = Select(step > 0, start, stop);
  const Scalar high = Select(step > 0, stop, start);
  const Scalar distance = Cast<uint64_t>(high) - Cast<uint64_t>(low);
  const Scalar rounds = (distance - 1) / Max(Cast<uint64_t>(Abs(step)), 1) + 1;
  return Select(high > low, Cast<int64_t>(Min(rounds, uint64_t{INT64_MAX})), 0);
}

bool Is(const Num& number, int64_t integer) {
  return number.known() && number.integer() == integer;
}

SequencePointer InStep(Stage& stage, const std::vector<SequencePointer>& parts) {
  Sequence zip{.length = parts.empty() ? Int(0) : parts[0]->length, .used = stage.NewCell(Int(0))};
  for (const SequencePointer& part : parts) {
    if (&part != parts.data()) {
      const Num shorter = Compare(stage, "<", part->length, zip.length);
      zip.length = Choose(stage, shorter, part->length, zip.length);
    }
    zip.reorders_sums |= part->reorders_sums;
    zip.unroll |= part->unroll;
    zip.depth = std::max(zip.depth, part->depth + 1);
    zip.lists.insert(zip.lists.end(), part->lists.begin(), part->lists.end());
  }
  constexpr int kMostDepth = 16;
  if (zip.depth > kMostDepth) stage.Fail("iterators nest more than {} deep", kMostDepth);
  zip.at = [&stage, parts](const Num& position) {
    std::vector<Object> items;
    items.reserve(parts.size());
    for (const SequencePointer& part : parts) items.push_back(part->at(position));
    return stage.NewList(std::move(items));
  };
  return Make(std::move(zip));
}

}  // namespace

SequencePointer SequenceOf(Stage& stage, const Object& object) {
  if (const Whole* whole = WholeOf(object)) return Make(whole->Items());
  if (const auto* sequence = std::get_if<SequencePointer>(&object)) {
    if (Cell* used = (*sequence)->used) {
      if (!Is(std::get<Num>(used->value), 0))
        stage.Fail("an iterator can be gone through only once; keep list() of it");
      stage.Write(used, Int(1));
    }
    return *sequence;
  }
  const auto at = [&stage, object](const Num& position) {
    const Object index = position;
    return GetItem(stage, object, {&index, 1});
  };
  if (const auto* list = std::get_if<List*>(&object)) {
    const size_t size = (*list)->items.size();
    return Make({.length = Int(static_cast<int64_t>(size)),
                 .at = at,
                 .unroll = size <= kMostUnrolledItems,
                 .lists = {{*list, size}}});
  }
  const auto* array = std::get_if<std::shared_ptr<const Array>>(&object);
  if (array == nullptr || (*array)->shape.empty())
    stage.Fail("{} has no items to go through", Describe(object));
  return Make({SizeOf(stage, **array, 0), at});
}

SequencePointer Range(Stage& stage, std::span<const Object> arguments) {
  const Num start = arguments.size() > 1 ? AsInteger(stage, arguments[0]) : Int(0);
  const Num stop = AsInteger(stage, arguments[arguments.size() > 1 ? 1 : 0]);
  const Num step = arguments.size() > 2 ? AsInteger(stage, arguments[2]) : Int(1);
  stage.Require(Truth(stage, step), "the step of a range can't be 0");
  if (Is(start, 0) && Is(step, 1)) {
    return Make({stage.Apply(
                     kPythonInt, [](const Scalar& n) { return Max(n, 0); }, stop),
                 [](const Num& position) { return position; }});
  }
  const bool non_negative =
      step.known() && (step.integer() > 0 ? start.non_negative : stop.non_negative || Is(stop, -1));
  const auto at = [&stage, start, step, non_negative](const Num& position) {
    Num item = Binary(stage, "+", start, Binary(stage, "*", position, step));
    item.non_negative |= non_negative;
    item.distinct_in = position.distinct_in;
    return item;
  };
  if (Is(step, 1) && start.known() && start.non_negative) {
    // In this form, the checks of indices can be hoisted.
    const auto length = [](const Scalar& from, const Scalar& to) { return Max(to, from) - from; };
    return Make({stage.Apply(kPythonInt, length, start, stop), at});
  }
  return Make({stage.Apply(kPythonInt, &RangeLength, start, stop, step), at});
}

SequencePointer Zip(Stage& stage, std::span<const Object> arguments) {
  std::vector<SequencePointer> parts;
  parts.reserve(arguments.size());
  for (const Object& argument : arguments) parts.push_back(SequenceOf(stage, argument));
  return InStep(stage, parts);
}

SequencePointer Enumerate(Stage& stage, std::span<const Object> arguments) {
  const SequencePointer items = SequenceOf(stage, arguments[0]);
  const Num start = arguments.size() > 1 ? AsInteger(stage, arguments[1]) : Int(0);
  const auto count = [&stage, start](const Num& position) {
    return Is(start, 0) ? position : Binary(stage, "+", start, position);
  };
  return InStep(stage, {Make({items->length, count}), items});
}

SequencePointer Reversed(Stage& stage, const Object& object) {
  const SequencePointer items = SequenceOf(stage, object);
  if (items->depth > 0) stage.Fail("an iterator can't be reversed; use list() first");
  const auto at = [&stage, items](const Num& position) {
    Num back = Binary(stage, "-", Binary(stage, "-", items->length, Int(1)), position);
    back.non_negative = true;
    back.distinct_in = position.distinct_in;
    return items->at(back);
  };
  return Make({items->length, at, items->unroll, 1, stage.NewCell(Int(0)), items->lists,
               items->reorders_sums});
}

SequencePointer ReorderSums(Stage& stage, const Object& object) {
  Sequence items = *SequenceOf(stage, object);
  if (items.used != nullptr) items.used = stage.NewCell(Int(0));
  items.reorders_sums = true;
  return Make(std::move(items));
}

Exits ForEach(Stage& stage, Cell* flow, const Sequence& sequence,
              const std::function<Exits(const Object&)>& body) {
  const std::string* place = stage.place();
  return Repeat(
      stage, flow, sequence.length, sequence.unroll,
      [&](const Num& round) {
        const Exits exits = body(sequence.at(round));
        const auto resized = [](const auto& list) {
          return list.first->items.size() != list.second;
        };
        // The number of rounds is fixed beforehand, whereas Python would follow the list.
        if ((exits & (kFallsThrough | kContinues)) != 0 &&
            std::ranges::any_of(sequence.lists, resized)) {
          stage.MoveTo(place);
          stage.Fail("this loop changes the length of its list; go through a copy, or use while");
        }
        return exits;
      },
      sequence.reorders_sums);
}

Stream StreamOf(Stage& stage, const Object& object) {
  return [&stage, sequence = SequenceOf(stage, object)](const Visitor& visit) {
    ForEach(stage, stage.NewCell(FlowNumber(Flow::kOnward)), *sequence,
            [&](const Object& item) { return visit(item), kFallsThrough; });
  };
}

List* Collect(Stage& stage, const Stream& stream) {
  List* list = stage.NewList({});
  stream([&](const Object& item) { stage.Splice(list, list->items.size(), 0, {item}); });
  return list;
}

}  // namespace einloom::ops::body
