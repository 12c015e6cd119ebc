#include "engine/aot/variant.h"

#include <algorithm>

#include "base/call_scope.h"
#include "base/refuse.h"

namespace einloom::aot {
namespace {

// A step's nests, and the program from which its code will be made.
constexpr int64_t kBytesOfStep = 16 << 10;

[[noreturn]] void RefuseStop(const model::Walk::Stop& stop) {
  const model::Op& op = *stop.op;
  Refuse("{} can't be compiled ahead of time, since {}", op.site->description,
         op.IsIf()              ? "the branch that it takes depends on elements"
         : op.IsLoop()          ? "the engine runs its rounds one by one"
         : !stop.needed.empty() ? "it reads a shape, an axis or a bound from an input that is not "
                                  "a constant"
                                : "the shapes of its results depend on elements");
}

}  // namespace

VariantMaker::VariantMaker(const graph::Graph& graph, const Interface& interface,
                           const model::Services& host, const Target& target)
    : interface_(interface),
      host_(host),
      ahead_(host),
      body_(model::Wire(graph, host.find_domain)),
      constants_(!interface.sizes.empty()),
      workers_(host.target.threads),
      session_{host, {&CurrentContext(), host.budget, &workers_}, constants_},
      folder_(host, session_.limits) {
  ahead_.target = target;
  folder_.compiles = true;
  // Operators are defined for the target's kernels, though the host works out their constants.
  folder_.multiplies_bytes = model::Folder(ahead_, session_.limits).multiplies_bytes;
  for (const Name& output : interface.outputs) wanted_.push_back(body_.names.at(output.given));
}

ops::Terms VariantMaker::InputsOf(Variant& variant) const {
  Sizes sizes;
  for (const int64_t value : variant.example) {
    const Size symbol = variant.symbols.Add(interface_.sizes[sizes.size()].in_c, value);
    sizes.push_back(value >= kLeastOpenSize ? symbol : Size(value));
  }
  ops::Terms inputs;
  for (const Interface::Input& input : interface_.inputs) {
    Sizes shape;
    for (const auto& [size, number] : input.shape)
      shape.push_back(size >= 0 ? sizes[size] : Size(number));
    variant.input_bytes.push_back(ByteSize(input.dtype, shape));
    inputs.push_back(ops::Input(input.dtype, shape));
  }
  return inputs;
}

std::optional<model::Walk::Stop> VariantMaker::Walk(const ops::Terms& inputs, Symbols& symbols,
                                                    ops::Terms& outputs) {
  model::Walk walk(body_, {}, {wanted_.begin(), wanted_.end()});
  for (size_t i = 0; i < inputs.size(); ++i)
    walk.values[body_.names.at(interface_.inputs[i].name.given)] = inputs[i];
  if (std::optional<model::Walk::Stop> stop = walk.Advance(session_, &symbols)) return stop;
  outputs.clear();
  for (const model::TensorId id : wanted_) outputs.push_back(walk.values.at(id));
  if (std::ranges::any_of(outputs, &ops::Term::IsSequence))
    Refuse(
        "an output is a sequence, and only tensors can be returned; end with ConcatFromSequence");
  return std::nullopt;
}

std::unique_ptr<Variant> VariantMaker::Lower(const Point& example) {
  CurrentContext().ThrowIfStopped();
  auto variant = std::make_unique<Variant>();
  variant->example = example;
  Symbols& symbols = variant->symbols;
  symbols.Blame("the inputs");
  const ops::Terms inputs = InputsOf(*variant);
  std::optional<model::Walk::Stop> stop;
  try {
    ops::Terms outputs;
    stop = Walk(inputs, symbols, outputs);
    // What came before a size was fixed can now be folded and fused further.
    if (symbols.HasFixedAny()) stop = Walk(inputs, symbols, outputs);
    symbols.Blame("the kernels");
    if (!stop) variant->lowered = model::LowerTerms(inputs, outputs, {ahead_, &constants_});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    variant->refusal = error;
  }
  if (stop) RefuseStop(*stop);
  variant->reservation = host_.budget->Reserve(
      kBytesOfStep * std::ssize(variant->lowered.program.steps), "the steps to compile");
  return variant;
}

}  // namespace einloom::aot
