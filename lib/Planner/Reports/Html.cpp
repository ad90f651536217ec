// The report as one page. All text passes through `escape`, and the page's policy forbids scripts.

#include "Charts.h"
#include "Figures.h"
#include "Formats/DecimalPoint.h"
#include "Formats/Json.h"

#include "llvm/ADT/StringExtras.h"

namespace meshfuse::planner {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em }
h2 { font-size: 1.15em; margin: 1.8em 0 .2em }
p { margin: .2em 0 .6em; opacity: .85 }
div { overflow-x: auto }
table { border-collapse: collapse; margin: .8em 0; font-variant-numeric: tabular-nums }
th, td { padding: .15em 1.2em .15em 0; text-align: left; vertical-align: top }
.pairs td { overflow-wrap: anywhere }
.pairs th { width: 9em }
.columns { white-space: nowrap }
.columns tr { border-bottom: 1px solid #8884 }
svg { width: 100%; font-size: 12px }
text { fill: currentColor; dominant-baseline: central; text-anchor: middle }
.label { text-anchor: end }
.inside { fill: #fff; pointer-events: none }
.grid { stroke: #8884 }
.capacity { stroke: #d33; stroke-dasharray: 6 4 }
.use { fill: none; stroke-width: 1.4 }
span::before { content: "■ "; color: var(--c) }
span { margin-right: 1em; white-space: nowrap }
rect { fill: var(--c) }
.forward { --c: #2b6cb0 }
.backward { --c: #c05621 }
.weights { --c: #2f855a }
.communication { --c: #805ad5 }
.other { --c: #2c7a7b }
.idle { --c: #858b95 }
</style>
)";

std::string escape(const std::string &text) {
  std::string escaped;
  llvm::raw_string_ostream out(escaped);
  llvm::printHTMLEscaped(*toJsonText(text).getAsString(), out);
  return escaped;
}

enum class Header : uint8_t { FirstColumn, FirstRow };

std::string toTable(const std::vector<TextRow> &rows, Header header) {
  bool isPairs = header == Header::FirstColumn;
  std::string html = concat("<div><table class=\"", isPairs ? "pairs" : "columns", "\">\n");
  for (auto [row, cells] : llvm::enumerate(rows)) {
    html += "<tr>";
    for (auto [column, cell] : llvm::enumerate(cells)) {
      const char *tag = (isPairs ? column : row) == 0 ? "th" : "td";
      html += concat('<', tag, '>', escape(cell), "</", tag, '>');
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string toLegend(llvm::ArrayRef<const char *> kinds) {
  std::string html;
  for (const char *kind : kinds)
    html += concat("<span class=\"", kind, "\">", kind, "</span> ");
  return concat("<p>", html, "</p>\n");
}

std::string showTimeline(const Simulation &simulation) {
  if (llvm::all_of(simulation.groups, [](auto &group) { return group.memoryOverTime.empty(); }))
    return "<p>This simulation kept no timeline, of its tasks or of its memory.</p>\n";
  if (llvm::all_of(simulation.groups, [](auto &group) { return group.tasks.empty(); }))
    return "<p>The program has no stages or micro-batches. Its trace shows each kernel.</p>\n";
  return "<p>Each box is a task on one micro-batch. The last backward task may be two, with a send "
         "between.</p>\n" +
         toLegend({"forward", "backward", "weights"}) + drawTimeline(simulation);
}

} // namespace

std::string simulationAsHtml(const Simulation &simulation, const Subject &subject) {
  DecimalPoint point;
  return concat(
      kHead, "<title>Simulated step: ", escape(subject.model), "</title>\n",
      "<h1>Simulated step</h1>\n", toTable(listSubject(subject), Header::FirstColumn),
      toTable(listHeadlines(simulation), Header::FirstColumn), "<h2>Pipeline</h2>\n",
      showTimeline(simulation), "<h2>Utilisation</h2>\n",
      toLegend(llvm::to_vector(llvm::make_first_range(listShares({})))),
      drawUtilization(simulation), toTable(listStages(simulation), Header::FirstRow),
      "<h2>Memory</h2>\n",
      "<p>In use on each stage's fullest device, from blue for the first stage to orange for the "
      "last. Where a device's capacity is near, it is a dashed line.</p>\n",
      drawMemory(simulation), toTable(listGroups(simulation), Header::FirstRow), "</html>\n");
}

} // namespace meshfuse::planner
