#ifndef MESHFUSE_LIB_PLANNER_FORMATS_DECIMALPOINT_H
#define MESHFUSE_LIB_PLANNER_FORMATS_DECIMALPOINT_H

#include <clocale>

namespace meshfuse::planner {

/// While it lives, this thread prints a half as "0.5". LLVM prints fractions with printf, and so as
/// "0,5" in a host that has called setlocale(3), which neither JSON nor SVG can take.
class DecimalPoint {
public:
  DecimalPoint() = default;
  DecimalPoint(const DecimalPoint &) = delete;
  DecimalPoint &operator=(const DecimalPoint &) = delete;
  ~DecimalPoint() { ::uselocale(previous); }

private:
  static locale_t getPlainLocale() {
    static locale_t plain = ::newlocale(LC_ALL_MASK, "C", nullptr);
    return plain;
  }

  locale_t previous = ::uselocale(getPlainLocale());
};

} // namespace meshfuse::planner

#endif // MESHFUSE_LIB_PLANNER_FORMATS_DECIMALPOINT_H
