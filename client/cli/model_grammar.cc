// The arguments of infer, call, run, onnx, abstract and ranges.

#include <map>

#include "client/cli/grammar.h"

namespace einloom {
namespace {

void DeclareInfer(CLI::App& app, InferArgs& args) {
  DeclareOperator(app, args.op, "Such as Nx3x?, int64:4, a constant =[2,-1] or @FILE, or none");
  AddValue(app, "--dtype", "TYPE", args.dtype, ParseDType,
           "Of arguments that name no type (default: float32)");
}

template <typename Args>
void AddRunOptions(CLI::App& app, Args& args) {
  using enum CallMode;
  const auto modes = OneOf<CallMode>({{"compile", kCompile}, {"compute", kCompute}});
  AddValue(app, "--mode", "MODE", args.mode, modes, "compile (default) or compute");
  AddValue(app, "--repeat", "N", args.repeat, ParseCount, "Run it N more times, and time the best");
}

void DeclareCall(CLI::App& app, CallArgs& args) {
  DeclareOperator(app, args.op, "A.npy, FILE.npz:NAME, or none to leave one out",
                  ValueForm::kArgument);
  AddRepeatable(app, "-o,--output", "FILE", args.outputs,
                "An .npy for each result, or one .npz (default: show them)", ValueForm::kOutput);
  AddRunOptions(app, args.request);
  AddDumpOption(app, args.request.dump);
}

void DeclareRun(CLI::App& app, RunArgs& args) {
  AddModel(app, args.model);
  AddText(app, "--inputs", "FILE", args.input_archive,
          "An .npz or .safetensors of the inputs, by name");
  AddRepeatable(app, "--input", "NAME=FILE", args.inputs, "One input: A.npy, or FILE.npz:NAME",
                ValueForm::kNamedArray);
  AddOutput(app, "-o,--outputs", args.archive, "Write the outputs as .npz (default: show them)");
  AddRepeatable(app, "--output", "NAME", args.options.outputs,
                "Return this tensor of the graph (default: its outputs)");
  app.add_flag("--find-non-finite", args.options.find_non_finite,
               "Name the first node that gives NaN or an infinity, in compute mode");
  app.add_flag("--profile", args.options.profile, "Show the time of each node");
  AddRunOptions(app, args);
  AddDumpOption(app, args.options.dump);
}

void DeclareOptimize(CLI::App& app, OptimizeArgs& args) {
  AddModel(app, args.model);
  AddOutput(app, "-o,--output", args.output, "Where to write the new model",
            ValueForm::kModelOutput)
      ->required();
  using enum RewriteStage;
  const auto stages =
      OneOf<RewriteStage>({{"tree", kTree}, {"layout", kLayout}, {"matmul", kMatMul}});
  AddValue(app, "--stage", "STAGE", args.options.stage, stages,
           "tree, layout or matmul (default), which leaves no Einsum");
  AddDimOption(app, args.options.dims, "The likely size of a dimension, which stays symbolic");
  app.add_flag("--float16-intermediates", args.options.float16_intermediates,
               "Don't widen reordered float16 contractions, though they may overflow");
}

void DeclareCompare(CLI::App& app, CompareArgs& args) {
  AddText(app, "A", "", args.first, "An .onnx file")->required();
  AddText(app, "B", "", args.second, "One with the same inputs and outputs")->required();
  AddDimOption(app, args.dims, "The size of a symbolic dimension (default: 8)");
  AddText(app, "--inputs", "FILE", args.input_archive, "An .npz of inputs; the others are random");
  AddValue(app, "--seed", "N", args.seed, ParseCount, "Of the random inputs (default: 0)");
  using enum Runtime;
  const auto runtimes = OneOf<Runtime>({{"onnxruntime", kOnnxRuntime}, {"einloom", kEinloom}});
  AddValue(app, "--runtime", "NAME", args.runtime, runtimes, "onnxruntime (default) or einloom");
  AddValue(app, "--tolerance", "X", args.tolerance, ParseTolerance,
           "As a share of an output's largest magnitude (default: by its type)");
  AddValue(app, "--min-seconds", "S", args.min_seconds, ParseSeconds,
           "How long to repeat the runs (default: 1)");
}

void AddOnnxCommands(CLI::App& onnx, Invocation& invocation) {
  onnx.require_subcommand(1);
  AddJobCommand(*onnx.add_subcommand("optimize", "Rewrite a model's Einsum nodes"), invocation,
                DeclareOptimize, RunOptimize);
  AddCommand(*onnx.add_subcommand("compare", "Compare the results and times of two models"),
             invocation, DeclareCompare, RunCompare);
}

void AddCapOption(CLI::App& app, int64_t& max_blocks) {
  AddValue(app, "--max-blocks", "N", max_blocks, ParseCount,
           "Merge a tensor's blocks past this many (default: 4096)");
}

void DeclareAbstract(CLI::App& app, AbstractArgs& args) {
  AddText(app, "QUERY", "", args.query, "JSON of {op, attrs, inputs} or {inputs, nodes, outputs}",
          ValueForm::kFile)
      ->required();
  AddCapOption(app, args.max_blocks);
}

// One flag fills two fields, so AddValues can't declare it.
void AddDimRangeOption(CLI::App& app, RangesRequest& request) {
  const auto assign = [&request](const std::vector<std::string>& texts) {
    SizesAndRanges given = ParseSizesAndRanges(texts);
    request.dims = std::move(given.sizes);
    request.dim_ranges = std::move(given.ranges);
  };
  Repeating(AddSetter(app, {"--dim", ValueForm::kNamedRange, assign}, "NAME=SIZE|LO:HI",
                      "The size of a named dimension, or a range such as seq=1:512"));
}

void AddConversionOptions(CLI::App& app, RangesArgs& args) {
  RangesRequest& request = args.request;
  const auto halves = OneOf<DType>({{"float16", DType::kFloat16}, {"bfloat16", DType::kBFloat16}});
  auto* as = AddValue(app, "--as", "TYPE", request.as, halves,
                      "Analyse it as if converted to float16 or bfloat16");
  AddOutput(app, "-o,--output", args.output,
            "Write the mixed-precision model, which then sets the exit status",
            ValueForm::kModelOutput)
      ->needs(as);
  AddValue(app, "--tolerance", "X", request.tolerance, ParseTolerance,
           "An output's greatest error, as a share of its greatest magnitude (default: 1%, or 5% "
           "in bfloat16). With it, -o needs no proof for status 0")
      ->needs(as);
  AddRepeatable(app, "--keep", "PATTERN", request.keep_nodes,
                "Keep the nodes with such a name or operator in float32")
      ->needs(as);
  AddRepeatable(app, "--convert", "PATTERN", request.convert_nodes,
                "Convert such nodes, unless --keep has them")
      ->needs(as);
}

void DeclareRanges(CLI::App& app, RangesArgs& args) {
  RangesRequest& request = args.request;
  AddModel(app, args.model);
  AddValues(app, "--input", "PATTERN=LO:HI", request.inputs, ParseNamedRanges,
            "The values of inputs, such as x=-1:1 or 'past.*=0:inf'; * stands for any text");
  AddValues(app, "--weight", "PATTERN=LO:HI", request.weights, ParseNamedRanges,
            "The same for weights");
  AddDimRangeOption(app, request);
  AddValues(app, "--shape", "NAME=SHAPE", request.shapes, ParseNamedShapes,
            "The shape of an input, such as x=1x3", ValueForm::kNamedShape);
  AddConversionOptions(app, args);
  AddText(app, "--samples", "FILE", args.samples, "An .npz of real data, named as the inputs are");
  AddOutput(app, "--witness", args.witness, "Write inputs that show a defect, as .npz");
  AddOutput(app, "--report", args.report, "Write a page of the ranges and the errors, as HTML");
  AddCapOption(app, request.max_blocks);
  AddValue(app, "--search-seconds", "S", request.search_seconds, ParseSeconds,
           "The longest search for a witness (default: 10)");
}

}  // namespace

void AddModelCommands(CLI::App& app, Invocation& invocation) {
  AddCommand(*app.add_subcommand("infer", "Infer the types of an operator's results"), invocation,
             DeclareInfer, RunInfer);
  AddJobCommand(*app.add_subcommand("call", "Run an operator on arrays"), invocation, DeclareCall,
                RunCall);
  AddJobCommand(*app.add_subcommand("run", "Run an ONNX model on arrays"), invocation, DeclareRun,
                RunModel);
  AddOnnxCommands(*app.add_subcommand("onnx", "Rewrite and compare ONNX models"), invocation);
  AddJobCommand(*app.add_subcommand("abstract", "Apply operators to blocks of intervals"),
                invocation, DeclareAbstract, RunAbstract);
  AddJobCommand(*app.add_subcommand("ranges", "Find whether an ONNX model can give NaN or Inf"),
                invocation, DeclareRanges, RunRanges);
}

}  // namespace einloom
