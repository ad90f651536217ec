// Runs compiled programs on numbers.

#ifndef MESHFUSE_TEST_EMBEDDING_PROGRAMS_H
#define MESHFUSE_TEST_EMBEDDING_PROGRAMS_H

#include "../Runtime/Builder.h"
#include "meshfuse/meshfuse.h"

namespace meshfuse::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;
using enum ElementType;

/// `numbers`, placed for the argument with this number.
inline Array argumentOf(const Executor &executor, size_t argument, const Numbers &numbers) {
  return arrayOf(executor.platform(), must(argumentLayout(executor.executable(), argument)),
                 numbers);
}

inline Numbers numbersOf(const Array &array) { return numbersOf(must(array.assemble())); }

/// The results of a run on `inputs`, in a program whose weights, if any, are its last arguments.
inline std::vector<Numbers> resultsOf(Executor &executor, const std::vector<Numbers> &inputs) {
  std::vector<Array> arrays;
  for (const Numbers &input : inputs)
    arrays.push_back(argumentOf(executor, arrays.size(), input));
  std::vector<Numbers> results;
  for (const Array &result : must(executor.run(arrays)))
    results.push_back(numbersOf(result));
  return results;
}

} // namespace meshfuse::testing

#endif // MESHFUSE_TEST_EMBEDDING_PROGRAMS_H
