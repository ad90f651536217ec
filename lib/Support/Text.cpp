#include "meshfuse/Support/Text.h"

#include <algorithm>

namespace meshfuse {

std::string countOf(int64_t count, const char *noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

std::string describeSet(std::string_view noun, const std::set<int> &members) {
  std::string text = concat(noun, members.size() == 1 ? "" : "s");
  const char *separator = " ";
  for (int member : members)
    text += concat(std::exchange(separator, ", "), member);
  return text;
}

std::string describeRanges(std::span<const int64_t> numbers, std::string_view separator,
                           size_t longest) {
  std::string text;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    if (text.size() > longest)
      return concat(text, " and ", numbers.size() - first, " more");
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1)
      ++last;
    text += concat(first ? separator : "", numbers[first],
                   last > first ? concat("-", numbers[last]) : "");
  }
  return text;
}

std::string describeDevices(const std::vector<int32_t> &devices) {
  constexpr size_t kLongestDeviceList = 24;
  return describeRanges(std::vector<int64_t>(devices.begin(), devices.end()), ", ",
                        kLongestDeviceList);
}

std::string tabulate(const std::vector<TextRow> &rows) {
  std::vector<size_t> widths(rows.empty() ? 0 : rows.front().size());
  for (const TextRow &row : rows)
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  std::string text;
  for (const TextRow &row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column)
      if (widths[column] > 0)
        line += "  " + row[column] + std::string(widths[column] - row[column].size(), ' ');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

} // namespace meshfuse
