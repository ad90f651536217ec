// Both strategies of attention, and its gradient, against their definitions in doubles. The
// conformance suite has the half types.

#include "Harness.h"

#include <cmath>

namespace meshfuse::codegen::test {
namespace {

constexpr float kInfinity = INFINITY;
/// Numbers of queries that take each strategy, with two heads for each key head.
constexpr std::array<int64_t, 2> kFewAndMany = {2, 19};

/// Of row `i` of `x` and row `j` of `y`, which have `depth` columns.
double dot(const std::vector<float> &x, int64_t i, const std::vector<float> &y, int64_t j,
           int64_t depth) {
  double sum = 0;
  for (int64_t d = 0; d < depth; ++d)
    sum += double{x[i * depth + d]} * y[j * depth + d];
  return sum;
}

/// Adds `factor` times row `j` of `y` to row `i` of `sums`.
void addRow(std::vector<double> &sums, int64_t i, double factor, const std::vector<float> &y,
            int64_t j, int64_t depth) {
  for (int64_t d = 0; d < depth; ++d)
    sums[i * depth + d] += factor * y[j * depth + d];
}

struct Problem {
  explicit Problem(AttentionKernel shape) : kernel(std::move(shape)) {}

  /// Gives a mask with these strides the elements `at(index)`.
  void setMask(ElementType type, std::vector<int64_t> strides, auto at) {
    int64_t last = (kernel.batch - 1) * strides[0] + (kernel.heads - 1) * strides[1] +
                   (kernel.queries - 1) * strides[2] + (kernel.keys - 1) * strides[3];
    for (int64_t index = 0; index <= last; ++index) {
      added.push_back(at(index));
      kept.push_back(added.back() == 0 ? 1 : 0);
    }
    kernel.maskType = type;
    kernel.maskStrides = std::move(strides);
  }

  double bias(int64_t b, int64_t h, int64_t s, int64_t t) const {
    if (kernel.causal && t - s - firstQuery > kernel.causalOffset)
      return -kInfinity;
    const std::vector<int64_t> &by = kernel.maskStrides;
    return by.empty() ? 0 : added[b * by[0] + h * by[1] + s * by[2] + t * by[3]];
  }

  /// The places of the keys that `row` sees, and their probabilities.
  std::vector<std::pair<int64_t, double>> weighKeys(int64_t row) const {
    int64_t h = row % kernel.heads;
    int64_t s = row / kernel.heads % kernel.queries;
    int64_t b = row / kernel.heads / kernel.queries;
    std::vector<std::pair<int64_t, double>> scores;
    double largest = -kInfinity;
    for (int64_t t = 0; t < kernel.keys; ++t) {
      if (bias(b, h, s, t) == -kInfinity)
        continue;
      int64_t place =
          (b * kernel.keys + t) * kernel.keyHeads + h / (kernel.heads / kernel.keyHeads);
      double product = dot(query, row, key, place, kernel.depth);
      scores.emplace_back(place, kernel.scale * product + bias(b, h, s, t));
      largest = std::max(largest, scores.back().second);
    }
    double total = 0;
    for (auto &[place, score] : scores)
      total += score = std::exp(score - largest);
    for (auto &[place, score] : scores)
      score /= total;
    return scores;
  }

  std::vector<double> attend() const {
    std::vector<double> result(rows * kernel.valueDepth);
    for (int64_t row = 0; row < rows; ++row)
      for (auto [place, weight] : weighKeys(row))
        addRow(result, row, weight, value, place, kernel.valueDepth);
    return result;
  }

  /// The gradients for the query, the key and the value.
  std::array<std::vector<double>, 3> differentiate(const std::vector<float> &gradient) const {
    std::vector<double> forQuery(query.size()), forKey(key.size()), forValue(value.size());
    for (int64_t row = 0; row < rows; ++row) {
      auto weights = weighKeys(row);
      double mean = 0;
      for (auto [place, weight] : weights)
        mean += weight * dot(gradient, row, value, place, kernel.valueDepth);
      for (auto [place, weight] : weights) {
        double forProduct =
            kernel.scale * weight * (dot(gradient, row, value, place, kernel.valueDepth) - mean);
        addRow(forQuery, row, forProduct, key, place, kernel.depth);
        addRow(forKey, place, forProduct, query, row, kernel.depth);
        addRow(forValue, place, weight, gradient, row, kernel.valueDepth);
      }
    }
    return {forQuery, forKey, forValue};
  }

  AttentionKernel kernel;
  int64_t firstQuery = 0;
  int64_t rows = kernel.batch * kernel.queries * kernel.heads;
  int64_t places = kernel.batch * kernel.keys * kernel.keyHeads;
  std::vector<float> query = noise<float>(rows * kernel.depth);
  std::vector<float> key = noise<float>(places * kernel.depth, -2, 3);
  std::vector<float> value = noise<float>(places * kernel.valueDepth, -1, 4);
  std::vector<float> added;
  std::vector<uint8_t> kept;
};

AttentionKernel grouped(int64_t queries, int64_t keys) {
  return {F32, 2, queries, keys, 4, 2, 12, 9, 0.3};
}

class Attention : public KernelTest {
protected:
  void check(Problem problem) {
    std::vector<float> got(problem.rows * problem.kernel.valueDepth, NAN);
    runProblem(problem, {}, {bytesOf(got)});
    EXPECT_TRUE(isClose(got, problem.attend())) << describe(problem.kernel);
  }

  void checkGradient(Problem problem) {
    problem.kernel.isGradient = true;
    std::vector<double> exact = problem.attend();
    std::vector<float> output(exact.begin(), exact.end());
    std::vector<float> gradient = noise<float>(std::ssize(output), -1, 1);
    std::array got = {problem.query, problem.key, problem.value};
    runProblem(problem, {bytesOf(output), bytesOf(gradient)},
               {bytesOf(got[0]), bytesOf(got[1]), bytesOf(got[2])});
    std::array want = problem.differentiate(gradient);
    for (size_t operand = 0; operand < got.size(); ++operand)
      EXPECT_TRUE(isClose(got[operand], want[operand], 1e-5))
          << describe(problem.kernel) << ", operand " << operand;
  }

private:
  static Bytes bytesOf(auto &vector) { return std::as_writable_bytes(std::span(vector)); }

  static std::string describe(const AttentionKernel &kernel) {
    return concat(kernel.queries, " queries, ", kernel.keys, " keys, depth ", kernel.depth);
  }

  /// `further` are the operands between the value and the mask.
  void runProblem(Problem &problem, const std::vector<Bytes> &further,
                  const std::vector<Bytes> &results) {
    std::vector buffers = {bytesOf(problem.query), bytesOf(problem.key), bytesOf(problem.value)};
    buffers.insert(buffers.end(), further.begin(), further.end());
    if (!problem.added.empty())
      buffers.push_back(problem.kernel.maskType == I1 ? bytesOf(problem.kept)
                                                      : bytesOf(problem.added));
    buffers.insert(buffers.end(), results.begin(), results.end());
    origins = {problem.firstQuery};
    runRequest({"attention", problem.kernel}, buffers);
  }
};
INSTANTIATE_TEST_SUITE_P(Cpu, Attention, testing::ValuesIn(KernelTest::archs()),
                         [](const auto &arch) { return arch.index ? "Baseline" : "Host"; });

TEST_P(Attention, TakesAnyShape) {
  check(Problem({F32, 1, 200, 130, 2, 2, 64, 64, 0.125}));
  check(Problem({F32, 1, 9, 64, 1, 1, 256, 255, -0.05}));
  check(Problem({F32, 2, 5, 3, 1, 1, 1, 3}));
  check(Problem({F32, 1, 1, 300, 70, 70, 8, 5, 0.4}));
  check(Problem({F32, 2, 1, 128, 3, 1, 255, 256, 0.05}));
  check(Problem(grouped(1, 0)));
}

TEST_P(Attention, CountsCausalReachFromTheGlobalQuery) {
  for (int64_t queries : {2, 110})
    for (auto [firstQuery, offset] :
         {std::pair<int64_t, int64_t>{0, -1}, {120, 7}, {5, INT64_MAX}}) {
      Problem problem(grouped(queries, 150));
      problem.kernel.causal = true;
      problem.kernel.causalOffset = offset;
      problem.firstQuery = firstQuery;
      check(problem);
    }
}

TEST_P(Attention, AppliesMasks) {
  constexpr int64_t kKeys = 267;
  for (int64_t queries : kFewAndMany) {
    // Whole blocks are hidden before and after the window, and the first query sees nothing.
    Problem window(grouped(queries, kKeys));
    window.setMask(I1, {0, 0, kKeys, 1}, [](int64_t index) {
      return index >= kKeys && index % kKeys >= 128 && index % kKeys < 200 ? 0 : -kInfinity;
    });
    check(window);

    Problem added(grouped(queries, kKeys));
    added.kernel.causal = true;
    added.kernel.causalOffset = 260;
    added.setMask(F32, {4 * kKeys, kKeys, 0, 1}, [](int64_t index) {
      return index % 5 ? static_cast<float>(index % 7) : -kInfinity;
    });
    check(added);

    Problem byQuery(grouped(queries, kKeys));
    byQuery.setMask(I1, {queries, 0, 1, 0},
                    [](int64_t index) { return index % 2 ? 0 : -kInfinity; });
    check(byQuery);
  }
}

TEST_P(Attention, IgnoresWhatHiddenKeysHold) {
  for (int64_t queries : kFewAndMany)
    for (bool causal : {false, true}) {
      Problem problem(grouped(queries, 70));
      // Either way, the first query does not see the last keys, and the last one does.
      problem.kernel.causal = causal;
      problem.kernel.causalOffset = 70 - queries;
      if (!causal)
        problem.setMask(F32, {0, 0, 70, 1},
                        [](int64_t index) { return index == 69 ? -kInfinity : 0; });
      problem.value.back() = NAN;
      problem.key[problem.key.size() / 2 - 1] = NAN;
      check(problem);
    }
}

TEST_P(Attention, GivesNaNForScoresThatAreNotFinite) {
  for (int64_t queries : kFewAndMany) {
    Problem problem({F32, 1, queries, 140, 4, 4, 1, 2});
    problem.key = noise<float>(problem.places, 1, 2);
    problem.query[0] = NAN;
    problem.query[1] = kInfinity;
    // Unlike a row whose keys are hidden, one whose scores are all minus infinity is undefined.
    problem.query[2] = -kInfinity;
    check(problem);
  }
}

TEST_P(Attention, GradientTakesAnyShape) {
  // Several work items share each key head, and each takes several groups of tiles.
  checkGradient(Problem({F32, 2, 75, 21, 4, 2, 255, 256, 0.05}));
  // The weights of the last keys are computed twice.
  Problem causal(grouped(19, 333));
  causal.kernel.causal = true;
  causal.kernel.causalOffset = 310;
  checkGradient(causal);
}

TEST_P(Attention, GradientIgnoresWhatHiddenKeysHold) {
  constexpr int64_t kKeys = 267;
  Problem problem(grouped(19, kKeys));
  // The first query sees nothing, and none sees the first block or the last key.
  problem.setMask(F32, {0, 0, kKeys, 1}, [](int64_t index) {
    bool isSeen = index >= kKeys && index % kKeys >= 64 && index % kKeys < kKeys - 1;
    return isSeen ? static_cast<float>(index % 3) : -kInfinity;
  });
  problem.query.front() = problem.key.back() = problem.value.back() = NAN;
  checkGradient(problem);
}

} // namespace
} // namespace meshfuse::codegen::test
