// The patterns by which rules and pins name a model's arguments.

#ifndef MESHFUSE_LIB_PLANNER_PLANS_PATTERNS_H
#define MESHFUSE_LIB_PLANNER_PLANS_PATTERNS_H

#include "meshfuse/Planner/Model.h"

#include "llvm/Support/GlobPattern.h"

namespace meshfuse::planner {

/// The indices of the tensors whose names match a shell-style `pattern`, or are that very text, as
/// one with brackets may be. Fails if the pattern is malformed.
inline Expected<std::vector<size_t>> findMatches(const std::string &pattern,
                                                 const std::vector<ModelTensor> &tensors) {
  constexpr size_t kMostAlternativesInBraces = 1024;
  auto glob = llvm::GlobPattern::create(pattern, kMostAlternativesInBraces);
  if (!glob)
    return Error(llvm::toString(glob.takeError()));
  std::vector<size_t> matches;
  for (size_t index = 0; index < tensors.size(); ++index)
    if (tensors[index].name == pattern || glob->match(tensors[index].name))
      matches.push_back(index);
  return matches;
}

} // namespace meshfuse::planner

#endif // MESHFUSE_LIB_PLANNER_PLANS_PATTERNS_H
