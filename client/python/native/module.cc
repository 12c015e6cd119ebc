// The functions of einloom._native. _native.pyi gives their signatures.
#include <algorithm>
#include <array>
#include <complex>

#include "base/byte_size.h"
#include "base/output_file.h"
#include "base/refuse.h"
#include "client/python/native/arrays.h"
#include "client/python/native/held_engine.h"
#include "client/python/native/interpreter.h"
#include "client/python/native/quick_call.h"
#include "client/python/native/service.h"
#include "client/python/native/xla_handler.h"
#include "engine/api/engine.h"
#include "engine/core/affinity.h"
#include "engine/core/float_mode.h"
#include "engine/core/openmp_team.h"
#include "wire/address.h"
#include "wire/token_file.h"

namespace einloom::python {
namespace {

using Arguments = std::span<PyObject* const>;

struct Recipe {
  static constexpr const char* kName = "einloom.Recipe";
  ContractRequest request;
};

struct Planned {
  static constexpr const char* kName = "einloom.Planned";
  PlannedCall call;
};

struct Source {
  static constexpr const char* kName = "einloom.Source";
  ModelSource source;
};

// This and the next keep their engine, which they must not outlive.
struct Loaded {
  static constexpr const char* kName = "einloom.Loaded";
  std::shared_ptr<Engine> engine;
  KeptModel model;
};

struct Written {
  static constexpr const char* kName = "einloom.Written";
  std::shared_ptr<Engine> engine;
  OptimizedModel model;
};

std::vector<int64_t> IntegersOf(PyObject* tuple) {
  std::vector<int64_t> integers;
  ForEach(tuple, [&](PyObject* it) { integers.push_back(IntegerOf(it)); });
  return integers;
}

std::vector<std::vector<int64_t>> ListsOf(PyObject* tuples) {
  std::vector<std::vector<int64_t>> lists;
  ForEach(tuples, [&](PyObject* it) { lists.push_back(IntegersOf(it)); });
  return lists;
}

std::complex<double> ComplexOf(PyObject* number) {
  const std::complex value(PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number));
  if (PyErr_Occurred() != nullptr) throw Raised();
  return value;
}

Object Open(Arguments arguments) { return Wrap(HeldEngine(IntegerOf(arguments[0]))); }

Object Threads(Arguments arguments) {
  return Integer(Unwrap<HeldEngine>(arguments[0]).ThreadsOfCaller());
}

Object LimitThreads(Arguments arguments) {
  Unwrap<HeldEngine>(arguments[0]).LimitThreads(IntegerOf(arguments[1]));
  return Share(Py_None);
}

// A forked child must not run the destructor of an engine that vanished threads were using.
Object Abandon(Arguments arguments) { return Share(Py_NewRef(arguments[0])); }

ContractResult RunContraction(PyObject* held, const ContractRequest& request) {
  const std::shared_ptr<Engine> engine = Unwrap<HeldEngine>(held).GetFor(request.operands);
  return WithoutGil([&](const CallContext& context) { return engine->Contract(request, context); });
}

// None if `read` finds that the call needs NumPy's rules, which Python has.
template <typename Read>
Object Try(PyObject* held, PyObject* out, const Read& read, bool scalars = true) {
  QuickCall call(out);
  if (!read(call)) return Share(Py_None);
  Tensor result = RunContraction(held, call.request()).tensor;
  return out != Py_None ? Share(out) : ToArray(std::move(result), scalars);
}

Object TryEinsum(Arguments arguments) {
  return Try(arguments[0], arguments[2],
             [&](QuickCall& call) { return call.ReadEinsum(arguments[1]); });
}

Object TryInSemiring(Arguments arguments) {
  return Try(arguments[0], arguments[2], [&](QuickCall& call) {
    call.SetSemiring(ParseSemiring(TextOf(arguments[3])));
    return call.ReadEinsum(arguments[1]);
  });
}

Object TryTensordot(Arguments arguments) {
  return Try(
      arguments[0], Py_None,
      [&](QuickCall& call) { return call.ReadTensordot(arguments[1], arguments[2], arguments[3]); },
      false);
}

Object TryPlan(Arguments arguments) {
  return Try(arguments[0], arguments[3], [&](QuickCall& call) {
    return call.ReadPlanned(Unwrap<Planned>(arguments[1]).call, arguments[2]);
  });
}

// Takes a recipe, or the expression if that is all there is to it.
ContractRequest RequestOf(PyObject* recipe) {
  return PyUnicode_Check(recipe) ? ContractRequest{std::string(TextOf(recipe))}
                                 : Unwrap<Recipe>(recipe).request;
}

Object ValueAndGradients(ContractResult result, bool has_value, bool scalars) {
  const Object value = has_value ? ToArray(std::move(result.tensor), scalars) : Share(Py_None);
  return Tuple(value,
               TupleOf(result.gradients, [](const Tensor& it) { return ToArray(it, false); }));
}

Object TryGradients(Arguments arguments) {
  const bool is_planned = PyCapsule_IsValid(arguments[1], Planned::kName) != 0;
  const PlannedCall* const planned = is_planned ? &Unwrap<Planned>(arguments[1]).call : nullptr;
  const bool needs_value = arguments[5] == Py_True;
  QuickCall call(Py_None);
  const bool has_operands = planned ? call.ReadPlanned(*planned, arguments[2])
                                    : call.ReadOperands(RequestOf(arguments[1]), arguments[2]);
  if (!has_operands || !call.ReadGradients(arguments[3], arguments[4], needs_value, planned))
    return Share(Py_None);
  return ValueAndGradients(RunContraction(arguments[0], call.request()), needs_value, true);
}

Object MakePlanned(Arguments arguments) {
  PlannedCall call{Unwrap<Recipe>(arguments[0]).request, ParseDType(TextOf(arguments[1])),
                   ListsOf(arguments[2]), IntegersOf(arguments[3]), Share(arguments[4])};
  return Wrap(Planned{std::move(call)});
}

Object Finish(Arguments arguments) {
  const std::shared_ptr<Engine> engine = Unwrap<HeldEngine>(arguments[0]).Get();
  WithoutGil([&](const CallContext& /*context*/) { engine->FinishBackgroundWork(); });
  return Share(Py_None);
}

Object Resolve(Arguments arguments) {
  Subscripts subscripts;
  if (PyUnicode_Check(arguments[0])) {
    subscripts = std::string(TextOf(arguments[0]));
  } else {
    auto& labels = subscripts.emplace<IntegerSubscripts>();
    labels.inputs = ListsOf(Own(PySequence_GetItem(arguments[0], 0)).get());
    const Object output = Own(PySequence_GetItem(arguments[0], 1));
    if (output.get() != Py_None) labels.output = IntegersOf(output.get());
  }
  const IntegerSubscripts resolved = ResolveLabels(subscripts, ListsOf(arguments[1]));
  const auto as_tuple = [](const std::vector<int64_t>& term) { return TupleOf(term, Integer); };
  return Tuple(TupleOf(resolved.inputs, as_tuple), as_tuple(resolved.output.value_or(Shape())));
}

Object CallInStandardMode(Arguments arguments) {
  const FloatModeScope standard_mode;
  return Own(PyObject_CallNoArgs(arguments[0]));
}

Object MakeRecipe(Arguments arguments) { return Wrap(Recipe{ReadRecipe(BytesOf(arguments[0]))}); }

// From the arguments that Contract and Differentiate start with, after the engine.
ContractRequest ReadContraction(Arguments arguments, Loans& loans) {
  ContractRequest request = RequestOf(arguments[1]);
  ForEach(arguments[2], [&](PyObject* it) { request.operands.push_back({loans.Borrow(it)}); });
  request.result_dtype = ParseDType(TextOf(arguments[3]));
  if (arguments[4] != Py_None) {
    request.slices = {IntegerOf(PyTuple_GetItem(arguments[4], 0)),
                      IntegerOf(PyTuple_GetItem(arguments[4], 1))};
  }
  return request;
}

Object Contract(Arguments arguments) {
  Loans loans(4);
  ContractRequest request = ReadContraction(arguments, loans);
  if (arguments[5] != Py_None) request.out = loans.Borrow(arguments[5], true);
  request.alpha = ComplexOf(arguments[6]);
  request.beta = ComplexOf(arguments[7]);
  ContractResult result = RunContraction(arguments[0], request);
  const Object value = request.out ? Share(Py_None) : ToArray(std::move(result.tensor), false);
  return Tuple(value, Integer(result.exponent));
}

// Takes an address, a shape, and strides in elements.
Tensor TensorAt(DType dtype, PyObject* place) {
  const auto item = [&](Py_ssize_t index) { return Share(PyTuple_GetItem(place, index)); };
  void* const data = PyLong_AsVoidPtr(item(0).get());
  return {dtype, IntegersOf(item(1).get()), IntegersOf(item(2).get()), data};
}

// For PyTorch, whose own ways to lend a tensor cost more than a small contraction, lack bfloat16,
// or fix its storage's size for good. It gives the value, or with `wrt` the gradients, and then the
// last tensor is the cotangent.
Object ContractAt(Arguments arguments) {
  const ThreadsScope threads(static_cast<int>(IntegerOf(arguments[1])));
  const OpenMpScope team(reinterpret_cast<OpenMpParallel>(PyLong_AsVoidPtr(arguments[6])));
  ContractRequest request{std::string(TextOf(arguments[2]))};
  const DType dtype = ParseDType(TextOf(arguments[3]));
  ForEach(arguments[4], [&](PyObject* it) { request.operands.push_back({TensorAt(dtype, it)}); });
  const std::vector<int64_t> wrt = IntegersOf(arguments[5]);
  if (!wrt.empty() && !request.operands.empty()) {
    request.gradients = {{wrt.begin(), wrt.end()}, request.operands.back().tensor, false};
    request.operands.pop_back();
  }
  ContractResult result = RunContraction(arguments[0], request);
  if (wrt.empty()) return Tuple(ToArray(std::move(result.tensor), false));
  return TupleOf(result.gradients, [](const Tensor& it) { return ToArray(it, false); });
}

Object HandlerForXla(Arguments arguments) {
  void* const handler = XlaHandler(Unwrap<HeldEngine>(arguments[0]).Get());
  return Own(PyCapsule_New(handler, nullptr, nullptr));
}

Object Differentiate(Arguments arguments) {
  Loans loans(4);
  ContractRequest request = ReadContraction(arguments, loans);
  GradientRequest& gradients = request.gradients.emplace();
  ForEach(arguments[5],
          [&](PyObject* it) { gradients.wrt.push_back(static_cast<int>(IntegerOf(it))); });
  if (arguments[6] != Py_None) gradients.cotangent = loans.Borrow(arguments[6]);
  gradients.needs_value = arguments[7] == Py_True;
  return ValueAndGradients(RunContraction(arguments[0], request), gradients.needs_value, false);
}

Object SplitPlan(Arguments arguments) {
  return TupleOf(Split(BytesOf(arguments[0])), [](const auto& part) {
    return Tuple(TupleOf(part.first, Integer), Bytes(part.second));
  });
}

Object Call(Arguments arguments) {
  const std::shared_ptr<Engine> engine = Unwrap<HeldEngine>(arguments[0]).Get();
  Question question{TextOf(arguments[1]), BytesOf(arguments[2])};
  Loans loans(4);
  ForEach(arguments[3], [&](PyObject* it) { question.tensors.push_back(loans.Borrow(it)); });
  if (PyCapsule_IsValid(arguments[4], Source::kName) != 0) {
    question.source = &Unwrap<Source>(arguments[4]).source;
  } else if (arguments[4] != Py_None) {
    question.model = Unwrap<Loaded>(arguments[4]).model.loaded.get();
  }
  Answer answer =
      WithoutGil([&](const CallContext& context) { return Ask(*engine, question, context); });
  Object model = Share(Py_None);
  if (answer.loaded) model = Wrap(Loaded{engine, *std::move(answer.loaded)});
  if (answer.written) model = Wrap(Written{engine, *std::move(answer.written)});
  return Tuple(TupleOf(answer.messages, Bytes),
               TupleOf(answer.tensors, [](const Tensor& it) { return ToArray(it, false); }), model);
}

Object SourceOfPath(Arguments arguments) {
  return Wrap(Source{OpenModel(std::string(BytesOf(arguments[0])))});
}

Object SourceOfBytes(Arguments arguments) {
  const auto copy = std::make_shared<std::string>(BytesOf(arguments[0]));
  return Wrap(Source{{.file = {*copy, copy}}});
}

// The model must have at most one file of data, as those of `FilesOfModel` do.
Object SourceOfFiles(Arguments arguments) {
  const auto copy = [](PyObject* bytes) {
    const auto text = std::make_shared<std::string>(BytesOf(bytes));
    return graph::Bytes{*text, text};
  };
  return Wrap(Source{{copy(arguments[0]),
                      [data = copy(arguments[1])](const std::string& /*name*/) { return data; }}});
}

// The ONNX file, and the pieces of its data. With the weights outside it, none is copied here.
Object FilesOfModel(Arguments arguments) {
  const OptimizedModel model{Unwrap<Loaded>(arguments[0]).model.read, /*external_data=*/true};
  const graph::OnnxBytes bytes = SerializeModel(model, "model.onnx.data");
  return Tuple(Bytes(bytes.file), TupleOf(bytes.external, [](const graph::Bytes& piece) {
                 return ToBuffer(piece.view, piece.owner, false);
               }));
}

Object FilesOfSource(Arguments arguments) {
  return TupleOf(FilesToSend(Unwrap<Source>(arguments[0]).source), [](const auto& file) {
    return Tuple(Text(file.first), ToBuffer(file.second.view, file.second.owner, false));
  });
}

Object AssembleModel(Arguments arguments) {
  std::vector<std::string_view> pieces;
  ForEach(arguments[0], [&](PyObject* it) { pieces.push_back(BytesOf(it)); });
  MemoryBudget budget;
  return Wrap(Written{nullptr, Assemble(pieces, budget)});
}

Object WriteWholeFile(Arguments arguments) {
  const std::string path(BytesOf(arguments[0]));
  const std::string_view bytes = BytesOf(arguments[1]);
  WithoutGil([&](const CallContext& context) {
    OutputFile file(path, context);
    file.Write(bytes);
    file.Commit();
  });
  return Share(Py_None);
}

Object Save(Arguments arguments) {
  const OptimizedModel& model = Unwrap<Written>(arguments[0]).model;
  const std::string path(BytesOf(arguments[1]));
  WithoutGil([&](const CallContext& /*context*/) { SaveModel(model, path); });
  return Share(Py_None);
}

Object Serialize(Arguments arguments) {
  OptimizedModel model = Unwrap<Written>(arguments[0]).model;
  model.external_data = false;
  const graph::OnnxBytes bytes = SerializeModel(model, "model.onnx.data");
  if (!bytes.external.empty()) Refuse("the model is too large for one file; use save()");
  return Bytes(bytes.file);
}

Object ReadAddress(Arguments arguments) {
  const wire::Address address = wire::ParseAddress(TextOf(arguments[0]));
  return Tuple(Text(wire::GrpcAddress(address)),
               Own(PyBool_FromLong(wire::IsLocal(address) ? 1 : 0)));
}

Object ReadToken(Arguments arguments) {
  if (arguments[0] != Py_None) {
    wire::CheckToken(TextOf(arguments[0]), "the token");
    return Share(arguments[0]);
  }
  std::optional<std::string> file;
  if (arguments[1] != Py_None) file = BytesOf(arguments[1]);
  const std::vector<std::string> tokens = wire::ReadTokens(file);
  return Text(tokens.empty() ? "" : tokens.front());
}

Object ReadSize(Arguments arguments) { return Integer(ParseByteSize(TextOf(arguments[0]))); }

Object Release(Arguments /*arguments*/) { return Integer(ReleaseMemory()); }

Object VersionOfEngine(Arguments /*arguments*/) { return Text(Version()); }

template <Function kFunction, size_t kArguments>
PyMethodDef Method(const char* name) {
  const auto enter = +[](PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
    return Enter(kFunction, {arguments, static_cast<size_t>(count)}, kArguments);
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(enter)), METH_FASTCALL};
}

Object MakeModule(Arguments /*arguments*/) {
  static std::array methods = {
      Method<Open, 1>("open"),
      Method<Threads, 1>("threads"),
      Method<LimitThreads, 2>("limit_threads"),
      Method<Abandon, 1>("abandon"),
      Method<Finish, 1>("finish"),
      Method<TryEinsum, 3>("try_einsum"),
      Method<TryInSemiring, 4>("try_in_semiring"),
      Method<TryTensordot, 4>("try_tensordot"),
      Method<TryPlan, 4>("try_plan"),
      Method<TryGradients, 6>("try_gradients"),
      Method<MakePlanned, 5>("planned"),
      Method<Resolve, 2>("resolve"),
      Method<CallInStandardMode, 1>("call_in_standard_mode"),
      Method<MakeRecipe, 1>("recipe"),
      Method<Contract, 8>("contract"),
      Method<ContractAt, 7>("contract_at"),
      Method<HandlerForXla, 1>("xla_handler"),
      Method<Differentiate, 8>("differentiate"),
      Method<SplitPlan, 1>("split"),
      Method<Call, 5>("call"),
      Method<SourceOfPath, 1>("source_of_path"),
      Method<SourceOfBytes, 1>("source_of_bytes"),
      Method<SourceOfFiles, 2>("source_of_files"),
      Method<FilesOfModel, 1>("files_of_model"),
      Method<FilesOfSource, 1>("files_of"),
      Method<AssembleModel, 1>("assemble"),
      Method<Save, 2>("save"),
      Method<WriteWholeFile, 2>("write_file"),
      Method<Serialize, 1>("serialize"),
      Method<ReadAddress, 1>("read_address"),
      Method<ReadToken, 2>("read_token"),
      Method<ReadSize, 1>("read_size"),
      Method<Release, 0>("release_memory"),
      Method<VersionOfEngine, 0>("version"),
      PyMethodDef{},
  };
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "einloom._native", nullptr, -1,
                                methods.data()};
  PrepareArrays();
  return Own(PyModule_Create(&definition));
}

}  // namespace
}  // namespace einloom::python

// NOLINTNEXTLINE(readability-identifier-naming): threadpoolctl knows a library by a C symbol.
extern "C" Py_EXPORTED_SYMBOL int einloom_cores_of_caller() { return einloom::CoresOfCaller(); }

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): Python names it.
PyMODINIT_FUNC PyInit__native() {
  return einloom::python::Enter(einloom::python::MakeModule, {}, 0);
}
