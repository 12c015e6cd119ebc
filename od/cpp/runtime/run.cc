#include "od/cpp/runtime/run.h"

#include <algorithm>
#include <utility>

#include "od/cpp/runtime/call.h"

namespace einloom::od::rules {
namespace {

constexpr int64_t kStepsBetweenPolls = 1 << 14;

std::string PlaceText(std::string_view file, uint32_t line) {
  if (file.empty()) return line == 0 ? "" : Join("line ", line);
  return line == 0 ? OneLine(file, 200) : Join(OneLine(file, 200), ":", line);
}

void AddPart(std::string& text, std::string_view separator, std::string_view part) {
  if (!text.empty() && !part.empty()) text += separator;
  text += part;
}

// Without the run's memory or steps, which may be what has run out.
std::string AttributeText(std::string_view name) {
  const Run& run = Run::Current();
  const auto found = std::ranges::find(run.op.attributes, name, &AttributeInfo::name);
  if (found == run.op.attributes.end()) return "None";
  const auto& attribute = run.attributes[static_cast<size_t>(found - run.op.attributes.begin())];
  return attribute ? AttributeRepr(*attribute) : "None";
}

}  // namespace

Frame::Frame(std::string_view file, std::span<const std::string_view> names, Args arguments)
    : file_(file),
      names_(names),
      caller_(Run::Current().frame),
      depth_(caller_ != nullptr ? caller_->depth_ + 1 : 1) {
  if (depth_ > kMaxDepth) Fail(Join("calls nest more than ", kMaxDepth, " deep"));
  Charge(1 + std::ssize(names) / 16);
  variables_.resize(names.size());
  std::copy_n(arguments.begin(), std::min(arguments.size(), names.size()), variables_.begin());
  Run::Current().frame = this;
}

Frame::~Frame() { Run::Current().frame = caller_; }

Value Frame::Read(const Value& variable) const {
  if (variable.kind != Kind::kUnbound) return variable;
  const auto slot = static_cast<size_t>(&variable - variables_.data());
  Fail(Join("'", names_[slot], "' is read before it is assigned"));
}

void Frame::At(const Site& site) {
  site_ = site;
  Charge(site.steps);
}

std::string Frame::Describe(std::string_view detail) const {
  std::string text = PlaceText(file_, site_.line);
  AddPart(text, ": ", OneLine(site_.text, 400));
  AddPart(text, "; ", detail);
  std::string values;
  for (std::string_view rest = site_.shown; !rest.empty() && values.size() < 1000;) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    if (name.starts_with('.')) {
      AddPart(values, ", ",
              Join(OneLine(name.substr(1), 80), " = ", AttributeText(name.substr(1))));
      continue;
    }
    const auto slot = static_cast<size_t>(std::ranges::find(names_, name) - names_.begin());
    if (slot == names_.size()) continue;
    const Value value = variables_[slot];
    if (value.kind == Kind::kUnbound || value.kind >= Kind::kContext) continue;
    AddPart(values, ", ", Join(OneLine(name, 80), " = ", Repr(value)));
  }
  AddPart(text, "; ", values);
  return text;
}

Run::Run(const DomainInfo& of, const OperatorInfo& called, const std::function<void()>& poll)
    : domain(of),
      op(called),
      outer_(std::exchange(current_, this)),
      poll_(poll),
      next_check_(kStepsBetweenPolls),
      memory_(first_block_.data(), first_block_.size(), std::pmr::new_delete_resource()) {}

void Run::ChargeSlowly(int64_t steps) {
  if (steps > kMaxSteps - steps_) Fail(Join("the rule takes more than ", kMaxSteps, " steps"));
  steps_ += steps;
  next_check_ = std::min(kMaxSteps, steps_ + kStepsBetweenPolls);
  if (poll_) poll_();
}

void Run::NotePending(std::string_view file, uint32_t line, std::string_view text) {
  Charge((std::ssize(file) + std::ssize(text)) / 64);
  if (!noted_.emplace(line, file, text).second) return;
  inference.pending.push_back({std::string(file), line, std::string(text)});
}

void Fail(std::string_view message, std::string_view detail) {
  const Run& run = Run::Current();
  std::string where;
  if (run.frame != nullptr) {
    where = run.frame->Describe(detail);
    const Frame* caller = run.frame->caller();
    for (int shown = 0; caller != nullptr && shown < 3; caller = caller->caller(), ++shown) {
      const std::string place = PlaceText(caller->file(), caller->site().line);
      if (!place.empty()) AddPart(where, "; ", Join("called from ", place));
    }
  }
  std::string text = Join(run.domain.name, ".", run.op.name, ": ", OneLine(message, 600));
  throw RuleError(where.empty() ? text : Join(text, " (", where, ")"));
}

void FailType(std::string_view expected, Value found) {
  Fail(Join("expected ", expected, ", but found ", Repr(found)));
}

void Defer() {
  Run& run = Run::Current();
  run.NotePending(run.frame->file(), run.frame->site().line, run.frame->site().text);
}

void Stop() {
  Defer();
  ResultSet retyped = 0;
  for (const Frame* frame = Run::Current().frame; frame != nullptr; frame = frame->caller()) {
    retyped |= frame->site().retyped;
  }
  throw Stopped{retyped};
}

Items& NewList(int64_t capacity) {
  Charge(std::max<int64_t>(capacity, 1));
  std::pmr::polymorphic_allocator<> allocator(&Run::Current().memory());
  Items& items = *allocator.new_object<Items>();
  items.reserve(static_cast<size_t>(capacity));
  return items;
}

Value NewString(std::string_view text, Kind kind) {
  Charge(1 + std::ssize(text) / kBytesPerStep);
  auto* copy = static_cast<char*>(Run::Current().memory().allocate(text.size() + 1, 1));
  std::ranges::copy(text, copy);
  return Value(std::string_view(copy, text.size()), kind);
}

Value NewRange(const Progression& progression) {
  Charge(1);
  std::pmr::polymorphic_allocator<> allocator(&Run::Current().memory());
  Value value = Kind::kRange;
  value.range = allocator.new_object<Progression>(progression);
  return value;
}

}  // namespace einloom::od::rules
