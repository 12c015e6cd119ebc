// einloom plan: shows how an expression, or each job of a file, would be contracted.

#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/graphviz.h"
#include "client/cli/job_loop.h"
#include "client/cli/json_line.h"
#include "client/cli/plan_file.h"
#include "client/cli/progress.h"
#include "client/cli/timeout.h"

namespace einloom {
namespace {

PlanFormat FormatToAskFor(DrawingFormat format) {
  if (format == DrawingFormat::kText) return PlanFormat::kText;
  return format == DrawingFormat::kStableHlo ? PlanFormat::kStableHlo : PlanFormat::kDot;
}

PlanResult FindPlan(PlanRequest request, const PlanArgs& args, const std::string& title,
                    Session& session) {
  request.options = args.options;
  if (args.plan) PlanFile(*args.plan).ApplyTo(request);
  if (args.format || !session.json()) {
    request.format = FormatToAskFor(args.format.value_or(DrawingFormat::kText));
  }
  Progress progress(title);
  progress.Begin("planning");
  Service& client = session.client();
  PlanResult plan =
      WithinTimeout("the planning", session, progress.context(),
                    [&](const CallContext& context) { return client.Plan(request, context); });
  if (args.format == DrawingFormat::kSvg) {
    progress.Begin("drawing");
    plan.drawing = RenderSvg(plan.drawing, progress.context());
  }
  return plan;
}

std::vector<JsonField> FieldsOfSlicedLabel(const NamedSlice& slice) {
  return {{"label", slice.label}, {"block", slice.block}};
}

void PrintPlan(const std::string& name, const std::vector<Shape>& shapes, const PlanResult& plan,
               const PlanArgs& args, bool json) {
  if (!json) {
    const bool is_text = args.format.value_or(DrawingFormat::kText) == DrawingFormat::kText;
    if (args.jobs && is_text) PrintLine("== " + name);
    return PrintLines(plan.drawing);
  }
  std::vector<JsonField> fields = {
      {"name", name},
      {"path", plan.path},
      {"sliced", JsonList(plan.sliced, FieldsOfSlicedLabel)},
      {"shapes", JsonList(shapes, [](const Shape& shape) { return JsonValue(shape); })},
      {"shape", plan.shape},
      {"multiply_adds", plan.multiply_adds},
      {"extra_multiply_adds", plan.extra_multiply_adds},
      {"peak_bytes", plan.peak_bytes},
      {"slices", plan.slices},
      {"cached", plan.cached}};
  if (args.format) fields.emplace_back("drawing", plan.drawing);
  PrintJsonLine(fields);
}

}  // namespace

ExitStatus RunPlan(const PlanArgs& args, Session& session) {
  if (args.jobs) {
    return RunJobs(ReadJobFile(*args.jobs), session, [&](const Job& job, const std::string& title) {
      const PlanRequest request{job.Expression(), job.Shapes(), job.ElementType()};
      PrintPlan(job.name(), request.shapes, FindPlan(request, args, title, session), args,
                session.json());
    });
  }
  if (!args.expression) Refuse("give an expression and --shapes, or --jobs FILE");
  const PlanRequest request{*args.expression, args.shapes, args.dtype};
  PrintPlan(*args.expression, args.shapes, FindPlan(request, args, "", session), args,
            session.json());
  return ExitStatus::kDone;
}

}  // namespace einloom
