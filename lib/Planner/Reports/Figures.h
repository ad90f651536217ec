// What all forms of a simulation's report say.

#ifndef MESHFUSE_LIB_PLANNER_REPORTS_FIGURES_H
#define MESHFUSE_LIB_PLANNER_REPORTS_FIGURES_H

#include "meshfuse/Planner/Quantity.h"
#include "meshfuse/Planner/Reports.h"
#include "meshfuse/Support/Text.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/MapVector.h"

#include <array>
#include <map>

namespace meshfuse::planner {

/// Each share with its name, in the order of the struct.
std::array<std::pair<const char *, double>, 5> listShares(const TimeShares &shares);
/// The part of the step in which kernels run.
double getUtilization(const TimeShares &shares, const Simulation &simulation);
/// `amount` for each second of the step; 0 if that takes no time.
double perSecond(double amount, const Simulation &simulation);
/// The product operations of the mean device.
double getMeanFlops(const Simulation &simulation);

/// "12.3%".
std::string formatPercent(double fraction);

/// A table in which devices with the same cells share a row.
class DeviceTable {
public:
  void add(llvm::ArrayRef<DeviceId> devices, const TextRow &cells);
  /// `header`, and then each row after its devices, in the order in which they first came.
  std::vector<TextRow> listRows(TextRow header) const;

private:
  llvm::MapVector<TextRow, std::vector<DeviceId>, std::map<TextRow, unsigned>> devicesByCells;
};

/// Rows of a label and a value.
std::vector<TextRow> listSubject(const Subject &subject);
std::vector<TextRow> listHeadlines(const Simulation &simulation);
/// Tables whose first row is the header.
std::vector<TextRow> listStages(const Simulation &simulation);
std::vector<TextRow> listGroups(const Simulation &simulation);

} // namespace meshfuse::planner

#endif // MESHFUSE_LIB_PLANNER_REPORTS_FIGURES_H
