// Pieces of reports for people.

#ifndef MESHFUSE_SUPPORT_TEXT_H
#define MESHFUSE_SUPPORT_TEXT_H

#include "meshfuse/Support/Error.h"

#include <cstdint>
#include <set>
#include <span>
#include <string_view>
#include <vector>

namespace meshfuse {

/// "1 kernel", "2 kernels".
std::string countOf(int64_t count, const char *noun);

/// "rank 1", "ranks 1, 3".
std::string describeSet(std::string_view noun, const std::set<int> &members);

/// "0-3,6" from ascending numbers. Once the text is longer than `longest`, it ends in a count.
std::string describeRanges(std::span<const int64_t> numbers, std::string_view separator = ",",
                           size_t longest = SIZE_MAX);

/// "0-3, 6" from ascending ids. A long list ends in a count.
std::string describeDevices(const std::vector<int32_t> &devices);

using TextRow = std::vector<std::string>;

/// Indented, with the columns aligned. All rows have as many cells.
std::string tabulate(const std::vector<TextRow> &rows);

} // namespace meshfuse

#endif // MESHFUSE_SUPPORT_TEXT_H
