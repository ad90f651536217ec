// Builds a program without any knowledge of MLIR:
//
//   ProgramBuilder b;
//   Mesh line = b.mesh({{"tp", 2}});
//   auto x = b.input("x", {ElementType::F32, {4, 6}});
//   auto w = b.weight("w", {ElementType::F32, {6, 8}, b.shard(line, {{}, {"tp"}})});
//   b.output(b.elementwise("gelu", {b.einsum("bk,kn->bn", x, w)}));
//   Expected<Executable> executable = b.compile();
//
// docs/reference/ops.md says what each op means.

#ifndef MESHFUSE_COMPILER_PROGRAMBUILDER_H
#define MESHFUSE_COMPILER_PROGRAMBUILDER_H

#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Runtime/HostTensor.h"

#include <source_location>

namespace meshfuse {

/// Where a part of a program comes from: by default, the C++ line that builds it.
struct SourceLocation {
  SourceLocation(std::source_location caller = std::source_location::current())
      : file(caller.file_name()), line(caller.line()), column(caller.column()) {}
  SourceLocation(std::string file, unsigned line, unsigned column)
      : file(std::move(file)), line(line), column(column) {}

  std::string file;
  unsigned line = 0;
  unsigned column = 0;
};

/// Each call checks its arguments. The first error is kept, with its location; later calls then do
/// nothing, and `status`, `text` and `compile` return it. For one thread at a time.
class ProgramBuilder {
public:
  /// Without a sharding, the compiler chooses one.
  struct Type {
    ElementType element = ElementType::F32;
    Shape shape;
    std::optional<Sharding> sharding;
  };

  /// A tensor of the program; cheap to copy.
  class Value {
    friend class ProgramBuilder;
    const void *handle = nullptr;
  };
  using Values = std::vector<Value>;

  enum class Comparison : uint8_t { Eq, Ne, Lt, Le, Gt, Ge };

  struct ScatterOptions {
    /// Whether updates are added, or else overwrite.
    bool add = false;
    int64_t batch = 0;
    /// Promises that no two indices are equal.
    bool unique = false;
  };

  struct AttentionOptions {
    std::optional<Value> mask;
    /// Query `s` sees key `t` only if `t <= s + causal`.
    std::optional<int64_t> causal;
    std::optional<double> scale;
  };

  struct CustomCallOptions {
    /// How the call may be split, such as "b*->b*". Empty keeps every dimension whole.
    std::string factors;
    std::string config;
  };

  ProgramBuilder();
  ProgramBuilder(ProgramBuilder &&) noexcept;
  ProgramBuilder &operator=(ProgramBuilder &&) noexcept;
  ~ProgramBuilder();

  /// Declares a mesh. Values that no sharding reaches are replicated on the first. A mesh made
  /// elsewhere is declared at its first use.
  Mesh mesh(std::vector<MeshAxis> axes, std::vector<DeviceId> devices = {},
            const SourceLocation &at = {});
  /// `dims` names the axes that split each dimension. Set units and partial axes on the result.
  Sharding shard(const Mesh &mesh, const std::vector<std::vector<std::string>> &dims,
                 const SourceLocation &at = {});

  /// The arguments of the program, in order. A name may be empty.
  Value input(const std::string &name, const Type &type, const SourceLocation &at = {});
  Value weight(const std::string &name, const Type &type, const SourceLocation &at = {});
  Value state(const std::string &name, const Type &type, const SourceLocation &at = {});
  /// The results, in order. Each state needs one update, which is a result in the state's memory.
  void output(Value value, const std::string &name = "", const SourceLocation &at = {});
  void update(Value state, Value value, const SourceLocation &at = {});

  /// Defines a function, which compiles once however often it is called. `body` builds its results
  /// from its arguments, and may use no other values.
  void function(const std::string &name, const std::vector<Type> &arguments,
                const std::function<Values(const Values &)> &body, const SourceLocation &at = {});
  /// Returns nothing after an error.
  Values call(const std::string &function, const Values &arguments, const SourceLocation &at = {});
  /// Returns a value for each of `results`, even after an error.
  Values customCall(const std::string &kernel, const Values &inputs,
                    const std::vector<Type> &results, const CustomCallOptions &options,
                    const SourceLocation &at = {});

  Value reshard(Value input, const Sharding &sharding, const SourceLocation &at = {});

  Value constant(const HostTensor &tensor, const SourceLocation &at = {});
  /// `value` everywhere. An integer type must hold it exactly.
  Value full(const Type &type, double value, const SourceLocation &at = {});
  Value iota(const Type &type, int64_t dim, const SourceLocation &at = {});
  Value randomBits(Value key, const Type &type, const SourceLocation &at = {});

  /// Any op whose operands and result have one type, by its name: "exp", "gelu_tanh", "max"...
  Value elementwise(const std::string &op, const Values &operands, const SourceLocation &at = {});
  Value add(Value a, Value b, const SourceLocation &at = {});
  Value sub(Value a, Value b, const SourceLocation &at = {});
  Value mul(Value a, Value b, const SourceLocation &at = {});
  Value div(Value a, Value b, const SourceLocation &at = {});
  Value compare(Comparison comparison, Value a, Value b, const SourceLocation &at = {});
  Value select(Value condition, Value onTrue, Value onFalse, const SourceLocation &at = {});
  Value cast(Value input, ElementType element, const SourceLocation &at = {});

  /// Dimension `i` of `input` becomes dimension `dims[i]` of `shape`.
  Value broadcast(Value input, const Shape &dims, const Shape &shape,
                  const SourceLocation &at = {});
  Value transpose(Value input, const Shape &dims, const SourceLocation &at = {});
  Value reshape(Value input, const Shape &shape, const SourceLocation &at = {});
  /// With no `steps`, each is 1.
  Value slice(Value input, const Shape &starts, const Shape &shape, const Shape &steps = {},
              const SourceLocation &at = {});
  Value concat(const Values &inputs, int64_t dim, const SourceLocation &at = {});
  /// Puts `input` at `starts` of `shape`, and `value` around it.
  Value pad(Value input, const Shape &starts, const Shape &shape, double value,
            const SourceLocation &at = {});

  Value gather(Value input, Value indices, int64_t dim, int64_t batch = 0,
               const SourceLocation &at = {});
  Value scatter(Value input, Value indices, Value updates, int64_t dim,
                const ScatterOptions &options, const SourceLocation &at = {});
  Value dynamicSlice(Value input, Value offset, int64_t dim, int64_t size,
                     const SourceLocation &at = {});
  Value dynamicUpdate(Value input, Value offset, Value update, int64_t dim,
                      const SourceLocation &at = {});

  /// Without `element`, these two give their operand's type.
  Value reduce(Reduction kind, Value input, const Shape &dims,
               std::optional<ElementType> element = {}, const SourceLocation &at = {});
  Value einsum(const std::string &equation, Value lhs, Value rhs,
               std::optional<ElementType> element = {}, const SourceLocation &at = {});
  Value argmax(Value input, int64_t dim, ElementType element = ElementType::I64,
               const SourceLocation &at = {});
  Value scan(Reduction kind, Value input, int64_t dim, const SourceLocation &at = {});
  Value attention(Value query, Value key, Value value, const AttentionOptions &options,
                  const SourceLocation &at = {});

  /// The element type and shape, without a sharding. That of a scalar if `value` is not valid.
  Type typeOf(Value value) const;

  Status status() const;
  /// The program so far as IR with its locations, which `CompileCache::compileSource` takes too.
  Expected<std::string> text() const;
  Expected<Executable> compile(const CompileOptions &options = {}) const;

private:
  class Draft;
  struct Op;

  /// Adds `op` and returns its only result.
  Value create(const Op &op, const SourceLocation &at);

  std::unique_ptr<Draft> draft;
};

} // namespace meshfuse

#endif // MESHFUSE_COMPILER_PROGRAMBUILDER_H
