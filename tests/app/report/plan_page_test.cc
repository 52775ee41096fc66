#include "shardwright/app/report/plan_page.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/app/report/plan_terms.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using Catch::Approx;

TEST_CASE("a forecast adds up to its plan") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  EngineOptions options = Sgd(0.1, 6, {2, 3});
  options.throttle.link = 1e6;
  const Forecast forecast = Must(MakeForecast(model, options));
  const PlanSummary& plan = forecast.plan;
  REQUIRE(forecast.micro_steps == plan.micro_steps);

  int64_t fullest = 0;
  double waits = 0;
  double computed = 0;
  double end = 0;
  for (size_t i = 0; i < forecast.memory.size(); ++i) {
    int64_t bytes = 0;
    for (const report::Category& category : report::kCategories)
      bytes += forecast.memory[i].*category.bytes;
    fullest = std::max(fullest, bytes);
    const Timeline::Span& span = forecast.timeline.spans[i];
    end = std::max(end, span.end);
    if (forecast.timeline.ops[span.op].metadata.stream != StreamId::kCompute)
      continue;
    waits += forecast.waits[i];
    computed = span.end;
  }
  CHECK(fullest == plan.device_bytes - plan.memory.gaps);
  CHECK(end == Approx(plan.step_seconds));
  CHECK(waits > 0);
  CHECK(waits + end - computed == Approx(report::ExposedSeconds(plan)));
}

TEST_CASE("each point of a curve is the plan for that budget") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  EngineOptions options = Sgd(0.1, 6, {2, 3});
  options.sharding.stage.reset();
  options.offload = EngineOptions::Offload::None();
  const Forecast forecast = Must(MakeForecast(model, options));
  REQUIRE(forecast.curves.size() == 3);
  CHECK(forecast.curves[0].seconds.front().has_value());
  for (const Forecast::Curve& curve : forecast.curves) {
    CHECK(curve.seconds.back().has_value());
    for (size_t i = 0; i < forecast.budgets.size(); i += 2) {
      options.compile.pipeline = curve.pipeline;
      options.memory.device = forecast.budgets[i];
      const absl::StatusOr<PlanSummary> plan = Engine::Plan(model, options);
      CHECK(curve.seconds[i].value_or(0) ==
            Approx(plan.ok() ? plan->step_seconds : 0));
    }
  }
}

class Hostile : public nn::Model {
 public:
  Tensor Loss(nn::Inputs& inputs) const override {
    return layer_(inputs.Floats("x", {2}));
  }

 private:
  nn::Linear layer_{this, "</title><b onload='x'>&", 2, 2};
};

TEST_CASE("names and paths stay text") {
  Forecast forecast = Must(MakeForecast(Hostile(), Sgd(0.1, 2, {2, 3})));
  forecast.plan.machine = forecast.curves[0].pipeline =
      forecast.plan.options.compile.pipeline = "\"><b>";
  forecast.plan.notes = {"<b>"};
  const std::string page = report::PlanToHtml(forecast, "<b>.yaml", 1);
  CHECK(absl::StrContains(page,
                          "&lt;/title&gt;&lt;b onload=&#39;x&#39;&gt;&amp;"));
  for (const char* text : {"<b>", "<b ", "<script", "://", "nan", "inf"}) {
    CAPTURE(text);
    CHECK(!absl::StrContains(page, text));
  }
}

}  // namespace
}  // namespace shardwright::testing
