// The arguments of the commands under compile.

#include "client/cli/grammar.h"

namespace einloom {
namespace {

void AddCodeOptions(CLI::App& app, CompileArgs& args) {
  CompileSettings& settings = args.settings;
  AddOutput(app, "-o,--output", args.output, "An object file, .o, or a shared library, .so")
      ->required();
  AddOutput(app, "--header", args.header, "The C header (default: the output's, with .h)");
  // A job has a "name" of its own, so there this is "prefix".
  AddText(app, "--name,--prefix", "NAME", settings.name,
          "The C names' prefix (default: the output's name)");
  AddText(app, "--cpu", "CPU", settings.cpu,
          "Such as x86-64-v3 or neoverse-n1 (default: the one that compiles)");
  app.add_flag("--separate-weights", settings.separate_weights,
               "Put the weights in a file beside the output, with .weights");
  AddDimOption(app, settings.dims, "Fix a named size, which is otherwise an argument");
}

void AddTypeOption(CLI::App& app, CompileArgs& args) {
  AddValue(app, "--dtype", "TYPE", args.dtype, ParseDType,
           "Of those that name no type (default: float32)");
}

void DeclareModel(CLI::App& app, CompileArgs& args) {
  AddModel(app, args.model);
  AddCodeOptions(app, args);
}

void DeclareEinsum(CLI::App& app, CompileArgs& args) {
  AddText(app, "EXPR", "", args.expression, "An expression such as ij,jk->ik")->required();
  AddRepeatable(app, "OPERANDS", "", args.op.arguments,
                "Such as Nx3, float64:3x4, or a constant @FILE", ValueForm::kType)
      ->required();
  AddTypeOption(app, args);
  AddOwnPlanOptions(app, args.options, args.plan);
  AddPlanOptions(app, args.options);
  AddCodeOptions(app, args);
}

void DeclareOneOperator(CLI::App& app, CompileArgs& args) {
  DeclareOperator(app, args.op, "Such as Nx3, int64:4, a constant =[2,-1] or @FILE, or none");
  AddTypeOption(app, args);
  AddCodeOptions(app, args);
}

}  // namespace

void AddCompileCommands(CLI::App& compile, Invocation& invocation) {
  compile.require_subcommand(1);
  AddJobCommand(*compile.add_subcommand("model", "Compile an ONNX model"), invocation, DeclareModel,
                RunCompile);
  AddJobCommand(*compile.add_subcommand("einsum", "Compile a contraction"), invocation,
                DeclareEinsum, RunCompile);
  AddJobCommand(*compile.add_subcommand("operator", "Compile one operator"), invocation,
                DeclareOneOperator, RunCompile);
}

}  // namespace einloom
