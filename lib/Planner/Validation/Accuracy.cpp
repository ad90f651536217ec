// How far predictions lie from measurements, and the reports of that.

#include "meshfuse/Planner/Validate.h"

#include "Formats/Json.h"
#include "Reports/Figures.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace meshfuse::planner {
namespace {

constexpr int64_t kReportVersion = 1;

double getError(const MeasuredRun &run, double predicted) {
  return (predicted - run.milliseconds) / run.milliseconds;
}

std::vector<std::pair<const char *, int64_t>> listSettings(const MeasuredRun &run) {
  return {{"gpus", run.deviceCount()},      {"layers", run.sizes.layers},
          {"hidden", run.sizes.hidden},     {"heads", run.sizes.heads},
          {"sequence", run.sizes.sequence}, {"batch", run.sizes.batch},
          {"tensor", run.split.tensor},     {"data", run.split.data},
          {"pipeline", run.split.pipeline}, {"microbatch", run.split.microbatch}};
}

} // namespace

Accuracy measureAccuracy(const std::vector<MeasuredRun> &runs,
                         const std::vector<double> &predictedMilliseconds) {
  Accuracy accuracy;
  std::map<std::pair<GptSizes, int64_t>, std::vector<size_t>> choices;
  for (auto [index, run, predicted] : llvm::enumerate(runs, predictedMilliseconds)) {
    double error = std::abs(getError(run, predicted));
    accuracy.meanError += error / static_cast<double>(runs.size());
    accuracy.worstError = std::max(accuracy.worstError, error);
    choices[{run.sizes, run.deviceCount()}].push_back(index);
  }
  std::erase_if(choices, [](const auto &choice) { return choice.second.size() < 2; });
  accuracy.choices = std::ssize(choices);
  for (const std::vector<size_t> &plans : llvm::make_second_range(choices)) {
    size_t chosen = std::ranges::min(plans, {}, [&](size_t i) { return predictedMilliseconds[i]; });
    size_t best = std::ranges::min(plans, {}, [&](size_t i) { return runs[i].milliseconds; });
    accuracy.meanRegret +=
        getError(runs[best], runs[chosen].milliseconds) / static_cast<double>(choices.size());
  }
  return accuracy;
}

std::string validationToText(const std::vector<MeasuredRun> &runs,
                             const std::vector<double> &predictedMilliseconds) {
  std::vector<TextRow> rows(1);
  llvm::append_range(rows[0], llvm::make_first_range(listSettings({})));
  llvm::append_values(rows[0], "measured ms", "simulated ms", "error");
  for (auto [run, predicted] : llvm::zip_equal(runs, predictedMilliseconds)) {
    TextRow &row = rows.emplace_back();
    for (auto [name, count] : listSettings(run))
      row.push_back(std::to_string(count));
    row.push_back(llvm::formatv("{0:F1}", run.milliseconds));
    row.push_back(llvm::formatv("{0:F1}", predicted));
    row.push_back((predicted < run.milliseconds ? "" : "+") +
                  formatPercent(getError(run, predicted)));
  }
  Accuracy accuracy = measureAccuracy(runs, predictedMilliseconds);
  std::string text = concat(tabulate(rows), "\nMean error ", formatPercent(accuracy.meanError),
                            " over ", countOf(std::ssize(runs), "run"), "; the worst is ",
                            formatPercent(accuracy.worstError), ".\n");
  if (accuracy.choices > 0)
    text += concat("The plan simulated as fastest measured ", formatPercent(accuracy.meanRegret),
                   " slower than the best, on average over ", countOf(accuracy.choices, "choice"),
                   ".\n");
  return text;
}

std::string validationToJson(const std::vector<MeasuredRun> &runs,
                             const std::vector<double> &predictedMilliseconds) {
  Accuracy accuracy = measureAccuracy(runs, predictedMilliseconds);
  return writeJsonObject([&](llvm::json::OStream &out) {
    out.attribute("format", "meshfuse-validation");
    out.attribute("version", kReportVersion);
    out.attributeArray("runs", [&] {
      for (auto [run, predicted] : llvm::zip_equal(runs, predictedMilliseconds)) {
        out.objectBegin();
        for (auto [name, count] : listSettings(run))
          out.attribute(name, count);
        writeNumber(out, "measured_ms", run.milliseconds);
        writeNumber(out, "predicted_ms", predicted);
        writeNumber(out, "error", getError(run, predicted));
        out.objectEnd();
      }
    });
    writeNumber(out, "mean_error", accuracy.meanError);
    writeNumber(out, "worst_error", accuracy.worstError);
    out.attribute("choices", accuracy.choices);
    writeNumber(out, "mean_regret", accuracy.meanRegret);
  });
}

} // namespace meshfuse::planner
